"""The one-time link, which lets whoever started the server in before there is any token.

It lives in this process alone, so it adds nothing to the store and ends with the server.
"""

import secrets
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from bythebook.adapters.server.settings import Settings
from bythebook.domain.tokens import Role

LINK_SECONDS = 60 * 60
VISIT_SECONDS = 12 * 60 * 60


def role_of_link(settings: Settings) -> Role:
    """Its name is only a login's, which four eyes would take for a second person."""
    return Role.AUDITOR if settings.four_eyes else Role.OPERATOR


class _Grant(NamedTuple):
    secret: str
    person: str
    until: float


class Link:
    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._now = now
        self._lock = threading.Lock()
        self._unused: _Grant | None = None
        self._visit: _Grant | None = None

    def issue(self, person: str) -> str:
        self._unused = self._grant(person, LINK_SECONDS)
        return self._unused.secret

    def redeem(self, secret: str) -> str | None:
        """Exchanges the link's secret, which a terminal has shown, for one that nobody has seen."""
        with self._lock:
            if (person := self._holder(self._unused, secret)) is None:
                return None
            self._unused, self._visit = None, self._grant(person, VISIT_SECONDS)
            return self._visit.secret

    def visitor(self, secret: str) -> str | None:
        return self._holder(self._visit, secret)

    def end(self, secret: str) -> None:
        if self.visitor(secret):
            self._visit = None

    def _grant(self, person: str, seconds: float) -> _Grant:
        return _Grant(secrets.token_urlsafe(32), person, self._now() + seconds)

    def _holder(self, grant: _Grant | None, secret: str) -> str | None:
        if grant is None or self._now() >= grant.until:
            return None
        same = secrets.compare_digest(grant.secret.encode(), secret.encode(errors="replace"))
        return grant.person if same else None
