"""The locks that were last known, kept where the next hook finds them if the store is away."""

from pydantic import TypeAdapter, ValidationError

from bythebook.adapters.hosts.hooks.glance import ANY_SESSION, locks_note
from bythebook.adapters.hosts.notes import Note
from bythebook.domain.calls.locks import Rule

_RULES = TypeAdapter(list[Rule])


class KnownLocks:
    """By "user/session". A session that has none of its own has those that hold with no run."""

    def __init__(self, db: str) -> None:
        self._db = db

    def get(self, key: str, default: list[Rule], /) -> list[Rule]:
        noted = self._note(key).read() or locks_note(self._db, ANY_SESSION).read()
        try:
            return _RULES.validate_json(noted.get("rules", ""))
        except ValidationError:
            return default

    def __setitem__(self, key: str, rules: list[Rule], /) -> None:
        if self._note(key).read().get("rules") != (text := _RULES.dump_json(rules).decode()):
            self._note(key).write(rules=text)

    def pop(self, key: str, default: None, /) -> None:
        self._note(key).forget()

    def _note(self, key: str) -> Note:
        return locks_note(self._db, key.partition("/")[2])
