"""MCP cannot push a reminder, so results carry it: whole if it is news, or else its first line."""

import threading
from collections import deque
from collections.abc import Hashable

from bythebook.projections.repeats import is_news
from bythebook.sessions.session import Session, address
from bythebook.tools.tool import ToolResult

# A server cannot see what its client has forgotten, so it assumes that little is kept.
_RESULTS_KEPT = 20
_SESSIONS_KEPT = 200


class Reminders:
    def __init__(self) -> None:
        self._told: dict[Hashable, deque[str]] = {}
        self._lock = threading.Lock()

    def after(self, result: ToolResult, reminder: str, session: Session) -> str:
        """A model that is refused may have lost its way, so it gets the whole."""
        who = address(session)
        with self._lock:
            told = self._told[who] = self._told.pop(who, deque(maxlen=_RESULTS_KEPT))
            if len(self._told) > _SESSIONS_KEPT:
                del self._told[next(iter(self._told))]
            is_whole = not result.ok or is_news(reminder, [*told, result.text])
            told.append(f"{result.text}\n{reminder}" if is_whole else result.text)
        return reminder if is_whole else reminder.partition("\n")[0]
