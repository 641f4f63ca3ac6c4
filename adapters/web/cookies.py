"""What a browser keeps for us, and the proof that a form came from one of our pages."""

import hmac
from typing import NamedTuple
from urllib.parse import urlsplit

from fastapi import Request, Response

from bythebook.adapters.server.access import access_of
from bythebook.adapters.web.link import VISIT_SECONDS
from bythebook.domain.errors import Refused


class Cookie(NamedTuple):
    purpose: str
    seconds: int

    def get(self, request: Request) -> str:
        return request.cookies.get(self._name(request), "")

    def set(self, request: Request, response: Response, value: str) -> None:
        """With no value, the browser drops it."""
        response.set_cookie(
            self._name(request),
            value,
            max_age=self.seconds if value else 0,
            secure=_is_https(request),
            httponly=True,
            samesite="lax",  # strict would sign out whoever follows a link from a chat
        )

    def _name(self, request: Request) -> str:
        """A browser shares cookies among a host's ports, so each server names its own."""
        port = urlsplit(access_of(request).settings.url).port
        prefix = "__Host-" if _is_https(request) else ""
        return f"{prefix}bythebook-{self.purpose}{f'-{port}' if port else ''}"


VISIT = Cookie("visit", VISIT_SECONDS)  # a token, the link's secret, or a guest's random mark
NOTICE = Cookie("notice", 60)  # which message the next page opens with


def form_key(visit: str) -> str:
    """Derived from the cookie, so that any server can check it, and no other site can know it."""
    return hmac.new(visit.encode(errors="replace"), b"form", "sha256").hexdigest()


def require_own_form(request: Request, given: str) -> None:
    visit = VISIT.get(request)
    if not visit or not (given.isascii() and hmac.compare_digest(given, form_key(visit))):
        raise Refused(
            "forbidden",
            "This form is from an earlier sign-in, or from another site, so nothing was done. "
            "Open the page again, and send it from there.",
        )


def _is_https(request: Request) -> bool:
    return access_of(request).settings.url.startswith("https:")
