"""What a browser keeps for us, and the proof that a form came from one of our pages."""

import secrets
from contextlib import suppress
from hmac import compare_digest
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from fastapi import Request, Response
from itsdangerous import BadData, URLSafeSerializer

from bythebook.adapters.server.access import access_of
from bythebook.domain import sign_ins
from bythebook.domain.errors import Refused
from bythebook.domain.text import encodable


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


VISIT = Cookie("visit", sign_ins.LIFE.seconds)  # a sign-in's secret, or a guest's mark
FLOW = Cookie("flow", 600)  # what must come back from a provider of single sign-on
NOTICE = Cookie("notice", 60)  # the message that the next page opens with


def guest_mark(why: Literal["new", "left", "ended"]) -> str:
    """It says why they are signed out, and makes their form as hard to forge as any other."""
    return f"guest.{why}.{secrets.token_urlsafe()}"


def why_a_guest(request: Request) -> str | None:
    """None if the cookie is that of a sign-in, good or not."""
    visit = VISIT.get(request) or guest_mark("new")
    return visit.split(".")[1] if visit.startswith("guest.") else None


def form_key(visit: str) -> str:
    """Derived from the cookie, so that any server can check it, and no other site can know it."""
    return _signer(visit, "form").dumps(None)


def require_own_form(request: Request, given: str) -> None:
    visit = VISIT.get(request)
    if not visit or not compare_digest(encodable(given).encode(), form_key(visit).encode()):
        raise Refused(
            "forbidden",
            "This form is from an earlier sign-in, or from another site, so nothing was done. "
            "Open the page again, and send it from there.",
        )


def leave_notice(request: Request, response: Response, text: str) -> None:
    """It is signed, so that nothing else that can set a cookie can speak in our name."""
    NOTICE.set(request, response, _signer(VISIT.get(request), "notice").dumps(encodable(text)))


def notice_of(request: Request) -> str:
    with suppress(BadData):
        return str(_signer(VISIT.get(request), "notice").loads(NOTICE.get(request)))
    return ""


def _signer(visit: str, purpose: str) -> URLSafeSerializer:
    return URLSafeSerializer(encodable(visit), salt=purpose)


def _is_https(request: Request) -> bool:
    return access_of(request).settings.url.startswith("https:")
