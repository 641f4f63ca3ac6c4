"""A limit on how much work wrong tokens can cause.

There is one allowance for the whole server, since behind a proxy all callers share an address. Once
it is spent, tokens are compared with a list in memory, so right ones are still let in.
"""

import threading
import time
from collections.abc import Callable, Iterable

from bythebook.domain.errors import Refused

BURST = 20
PER_SECOND = 2
_LIST_SECONDS = 1.0


class Guesses:
    def __init__(
        self, live_ids: Callable[[], Iterable[str]], now: Callable[[], float] = time.monotonic
    ) -> None:
        self._live_ids = live_ids
        self._now = now
        self._lock = threading.Lock()
        self._spent_until = self._listed_at = float("-inf")
        self._listed: frozenset[str] = frozenset()

    def admit(self, token_id: str | None = None) -> None:
        """Call before looking up a secret. It refuses if too many have been wrong of late."""
        with self._lock:
            now = self._now()
            if self._spent_until - now <= (BURST - 1) / PER_SECOND:
                return
            if token_id and now - self._listed_at >= _LIST_SECONDS:
                self._listed_at = now
                self._listed = frozenset(self._live_ids())
            if token_id not in self._listed:
                raise Refused(
                    "too_many_attempts",
                    "Too many wrong tokens have been tried, and this one is not known either. "
                    "Check it, and try again in a second.",
                )

    def missed(self) -> None:
        with self._lock:
            self._spent_until = max(self._spent_until, self._now()) + 1 / PER_SECOND
