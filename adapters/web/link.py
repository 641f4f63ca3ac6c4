"""The one-time link, which lets whoever started the server in before there is any token."""

import secrets
import time
from collections.abc import Callable

from bythebook.domain.tokens import digest_of

LINK_SECONDS = 60 * 60


class Link:
    """It lives in this process alone, and ends with the server."""

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._now = now
        self._unused: dict[str, tuple[str, float]] = {}

    def issue(self, person: str) -> str:
        secret = secrets.token_urlsafe(32)
        self._unused = {digest_of(secret): (person, self._now() + LINK_SECONDS)}
        return secret

    def redeem(self, secret: str) -> str | None:
        """Whose link it is, the first time that it is followed."""
        person, until = self._unused.pop(digest_of(secret), (None, 0))
        return person if self._now() < until else None
