"""Signing in, through a provider, by the one-time link or with a token, and out."""

import re
from typing import Annotated
from urllib.parse import parse_qsl, urlencode

from fastapi import Form, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from bythebook.adapters.server.access import access_of
from bythebook.adapters.server.settings import Provider
from bythebook.adapters.web import provider
from bythebook.adapters.web.cookies import FLOW, VISIT, form_key, guest_mark, why_a_guest
from bythebook.adapters.web.routing import home_of, page_router, redirect, render
from bythebook.dispatch.policy import HOLD_READERS
from bythebook.domain.errors import Refused
from bythebook.domain.sign_ins import Claims
from bythebook.domain.tokens import Role

router = page_router()

Onward = Annotated[str, Query(alias="next")]

_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")  # a browser reads //host and /\host as another site


@router.get("/sign-in")
def sign_in_form(request: Request, onward: Onward = "/") -> Response:
    return _form(request, onward)


@router.post("/sign-in")
def sign_in(
    request: Request, token: Annotated[str, Form()] = "", onward: Annotated[str, Form()] = "/"
) -> Response:
    try:
        who = access_of(request).authenticate(token.strip())
        who.require(*HOLD_READERS)  # an agent must not make itself further tokens
    except Refused as refusal:
        return _form(request, onward, refusal)
    return _admit(request, onward, who.person, who.role, token_id=who.token_id)


@router.get("/sign-in/{secret}")
def follow_link(request: Request, secret: str) -> Response:
    if person := request.app.state.link.redeem(secret):
        return _admit(request, "/", person, None)
    if access_of(request).visitor(VISIT.get(request)):  # the same person, clicking it again
        return redirect(request, "/")
    spent = "This link has been used, or has expired. Use a token, or restart the server."
    return _form(request, "/", Refused("unauthorized", spent))


@router.get("/oidc/start")
async def to_provider(request: Request, onward: Onward = "/") -> Response:
    try:
        url, flow = await provider.begin(*_provider_of(request))
    except Refused as refusal:
        return _form(request, onward, refusal)
    response = redirect(request, url)
    FLOW.set(request, response, urlencode(flow | {"onward": onward}))
    return response


@router.get("/oidc/callback")
async def from_provider(request: Request) -> Response:
    flow = dict(parse_qsl(FLOW.get(request)))
    onward = flow.get("onward", "/")

    def admit(claims: Claims) -> Response:
        who = access_of(request).sign_ins.recognise(claims, _provider_of(request)[0].grants)
        return _admit(request, onward, who.name, who.role, who.groups)

    try:
        claims = await provider.finish(*_provider_of(request), flow, request.query_params)
        response = await run_in_threadpool(admit, claims)
    except Refused as refusal:
        response = _form(request, onward, refusal)
    FLOW.set(request, response, "")
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    access_of(request).sign_ins.end(VISIT.get(request))
    response = redirect(request, "/sign-in")
    VISIT.set(request, response, guest_mark("left"))
    return response


def _provider_of(request: Request) -> tuple[Provider, str]:
    """With the address that it sends the browser back to."""
    settings = access_of(request).settings
    if settings.provider is None:
        raise Refused("not_found", "This server has no single sign-on. See `serve --oidc`.")
    return settings.provider, f"{settings.url}/oidc/callback"


def _admit(
    request: Request,
    onward: str,
    person: str,
    role: Role | None,
    groups: tuple[str, ...] = (),
    token_id: str | None = None,
) -> Response:
    sign_ins = access_of(request).sign_ins
    sign_ins.end(VISIT.get(request))  # or this browser's last one could never be signed out of
    is_wanted = onward != "/" and _OWN_PATH.fullmatch(onward)
    response = redirect(request, onward if is_wanted else home_of(role))
    VISIT.set(request, response, sign_ins.begin(person, role, groups, token_id))
    return response


def _form(request: Request, onward: str, refusal: Refused | None = None) -> Response:
    visit, why = VISIT.get(request) or guest_mark("new"), why_a_guest(request)
    response = render(
        request, "sign_in", onward=onward, why=why, refusal=refusal, csrf=form_key(visit)
    )
    if not VISIT.get(request):
        VISIT.set(request, response, visit)
    return response
