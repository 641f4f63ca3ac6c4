"""The locks that were last known, kept where the next hook finds them if the store is away."""

from pydantic import TypeAdapter, ValidationError

from bythebook.adapters.hosts.hooks.glance import ANY_SESSION, locks_memo
from bythebook.adapters.hosts.memos import Memo
from bythebook.domain.calls.locks import Rule

_RULES = TypeAdapter(list[Rule])


class KnownLocks:
    """By "user/session". A session that has none of its own has those that hold with no run."""

    def __init__(self, db: str) -> None:
        self._db = db

    def get(self, key: str, default: list[Rule], /) -> list[Rule]:
        noted = self._memo(key).read() or locks_memo(self._db, ANY_SESSION).read()
        try:
            return _RULES.validate_json(noted.get("rules", ""))
        except ValidationError:
            return default

    def __setitem__(self, key: str, rules: list[Rule], /) -> None:
        if self._memo(key).read().get("rules") != (text := _RULES.dump_json(rules).decode()):
            self._memo(key).write(rules=text)

    def pop(self, key: str, default: None, /) -> None:
        self._memo(key).forget()

    def _memo(self, key: str) -> Memo:
        return locks_memo(self._db, key.partition("/")[2])
