"""Signing in, by the one-time link or with a token, and out."""

import re
from typing import Annotated

from fastapi import Form, Query, Request, Response

from bythebook.adapters.server.access import READERS, access_of
from bythebook.adapters.web.cookies import VISIT, form_key, guest_mark, why_a_guest
from bythebook.adapters.web.routing import page_router, redirect, render
from bythebook.adapters.web.visitors import link_of
from bythebook.domain.errors import Refused

router = page_router()

_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")  # a browser reads //host and /\host as another site


@router.get("/sign-in")
def sign_in_form(request: Request, onward: Annotated[str, Query(alias="next")] = "/") -> Response:
    return _form(request, onward)


@router.post("/sign-in")
def sign_in(
    request: Request, token: Annotated[str, Form()] = "", onward: Annotated[str, Form()] = "/"
) -> Response:
    try:
        access_of(request).authenticate(token.strip()).require(*READERS)
    except Refused as refusal:
        return _form(request, onward, refusal)
    return _admit(request, token.strip(), onward if _OWN_PATH.fullmatch(onward) else "/")


@router.get("/sign-in/{secret}")
def follow_link(request: Request, secret: str) -> Response:
    if visit := link_of(request).redeem(secret):
        return _admit(request, visit, "/")
    if link_of(request).visitor(VISIT.get(request)):  # the same person, clicking it again
        return redirect(request, "/")
    spent = "This link has been used, or has expired. Use a token, or restart the server."
    return _form(request, "/", Refused("unauthorized", spent))


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    link_of(request).end(VISIT.get(request))
    response = redirect(request, "/sign-in")
    VISIT.set(request, response, guest_mark("left"))
    return response


def _admit(request: Request, visit: str, onward: str) -> Response:
    response = redirect(request, onward)
    VISIT.set(request, response, visit)
    return response


def _form(request: Request, onward: str, refusal: Refused | None = None) -> Response:
    visit, why = VISIT.get(request) or guest_mark("new"), why_a_guest(request)
    response = render(
        request, "sign_in", onward=onward, why=why, refusal=refusal, csrf=form_key(visit)
    )
    if not VISIT.get(request):
        VISIT.set(request, response, visit)
    return response
