"""A call that an agent's host has had judged, and then sends to the team server's own guard.

The guard takes it over. So it is judged in the host's conversation, and counts only once.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from bythebook.domain.guard.judge import Shown

_MOST = 10_000


class Announced(NamedTuple):
    user: str
    session: str
    key: str


@dataclass
class Guarded:
    """It is kept in memory. A call that it has lost is judged twice, which only refuses more."""

    tools: tuple[str, ...] = ()
    _digests: dict[Announced, str | None] = field(default_factory=dict)  # None once it is taken

    def announce(self, user: str, session: str, call: Shown) -> None:
        if call.tool in self.tools:
            self._digests[Announced(user, session, call.key)] = call.digest
            if len(self._digests) > _MOST:
                self._digests.pop(next(iter(self._digests.copy())), None)

    def take(self, user: str, digest: str) -> Announced | None:
        calls = reversed(self._digests.copy().items())  # other threads may change it
        if found := next((it for it, own in calls if (it.user, own) == (user, digest)), None):
            self._digests[found] = None
        return found

    def was_taken(self, user: str, session: str, call: Shown) -> bool:
        """Asked once its host has seen it end, so it can be taken no more."""
        if self._digests.get(ended := Announced(user, session, call.key), "") is None:
            return True
        self._digests.pop(ended, None)
        return False
