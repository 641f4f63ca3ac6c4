"""What every page's route does: it checks forms, guards the browser and renders templates."""

import shlex
from collections.abc import Callable, Coroutine, Iterable
from functools import cache
from hashlib import sha256
from http import HTTPStatus
from importlib.resources import files
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse, StreamingResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from bythebook.adapters.server import problems
from bythebook.adapters.server.access import Principal, access_of
from bythebook.adapters.server.guard import limited
from bythebook.adapters.server.problems import status_of
from bythebook.adapters.web import cookies, formatting, forms
from bythebook.dispatch.policy import ANSWERERS
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.text import encodable, one_line
from bythebook.domain.tokens import Role
from bythebook.projections import keys

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

_NOTICE_CHARACTERS = 300  # at 12 bytes each, they still fit a cookie


@cache
def static_files() -> dict[str, bytes]:
    folder = files("bythebook.adapters.web") / "static"
    return {each.name: each.read_bytes() for each in folder.iterdir() if each.is_file()}


@cache
def _static_url(name: str) -> str:
    """It changes with the file, so a browser may keep the file for good."""
    return f"/static/{name}?{sha256(static_files()[name]).hexdigest()[:12]}"


_templates = Environment(
    loader=PackageLoader("bythebook.adapters.web"),
    autoescape=True,
    finalize=formatting.visible,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(formatting.FILTERS)
_templates.globals.update(static=_static_url, url=formatting.url, keys_of=keys.of)


def render(request: Request, template: str, status: int = 200, **given: object) -> Response:
    """A `refusal` among what is given sets the status, and is shown above the page."""
    visitor = getattr(request.state, "visitor", None)
    is_update = "seen" in request.query_params  # an open page asks, and would not show a notice
    shared = {
        "visitor": visitor,
        "may_act": visitor is not None and visitor.role is Role.OPERATOR,
        "may_answer": visitor is not None and visitor.role in ANSWERERS,
        "home": home_of(visitor and visitor.role),
        "settings": access_of(request).settings,
        "db_option": _db_option(request, visitor),
        "csrf": cookies.form_key(cookies.VISIT.get(request)),
        "notice": "" if is_update else cookies.notice_of(request),
        "typed": getattr(request.state, "typed", ""),
        "files": getattr(request.state, "files", []),
        "refusal": None,
    }
    if isinstance(refusal := given.get("refusal"), Refused):
        status = status_of(refusal)
    html = _templates.get_template(f"{template}.html").render(shared | given)
    response = HTMLResponse(encodable(html), status)
    if shared["notice"]:
        cookies.NOTICE.set(request, response, "")
    return response


def home_of(role: Role | None) -> str:
    return {Role.APPROVER: "/approvals", Role.AGENT: "/tokens"}.get(role or Role.OPERATOR, "/")


def redirect(request: Request, to: str, notice: str = "", tone: str = "good") -> Response:
    """The `notice` says what was done."""
    response = RedirectResponse(to, 303)
    if notice:
        cookies.leave_notice(request, response, one_line(f"{tone} {notice}", _NOTICE_CHARACTERS))
    return response


def download(parts: Iterable[str] | Iterable[bytes], name: str) -> Response:
    """Whatever it holds, a browser saves it and never shows it as one of our pages."""
    packed = quote(encodable(name), safe="")
    named = f'filename="{name}"' if packed == name else f"filename*=UTF-8''{packed}"
    headers = {"Content-Disposition": f"attachment; {named}"}
    return StreamingResponse(parts, headers=headers, media_type="application/octet-stream")


def _db_option(request: Request, visitor: Principal | None) -> str:
    """Only whoever started the server, and so followed its link, is told where the store is."""
    file = request.app.state.store_file if visitor and visitor.by_link else None
    return f"--db {shlex.quote(file or 'STORE')}"


Handler = Callable[[Request], Coroutine[Any, Any, Response]]
Failure = Refused | StoreUnavailable | HTTPException | RequestValidationError

_HEADINGS = {
    401: "You are signed out",
    403: "Not allowed",
    404: "Nothing here",
    409: "That was refused",
    413: "That is too large",
    422: "That cannot be used",
    503: "The record cannot be read",
}


def page_router(body_bytes: int = 2 * forms.MIB) -> APIRouter:
    class PageRoute(APIRoute):
        def get_route_handler(self) -> Handler:
            handle = super().get_route_handler()

            async def guarded(request: Request) -> Response:
                try:
                    if request.method == "POST":
                        request = limited(request, body_bytes)
                        form = await request.form(max_part_size=body_bytes)
                        request.state.typed = forms.typed_in(form)
                        request.state.files = [each.filename for each in forms.chosen(form)]
                        cookies.require_own_form(request, str(form.get("csrf", "")))
                    return _with_headers(await _answer(handle, request))
                except (Refused, StoreUnavailable, HTTPException, RequestValidationError) as error:
                    return error_page(request, error)
                finally:
                    await request.close()

            return guarded

    return APIRouter(route_class=PageRoute)


async def _answer(handle: Handler, request: Request) -> Response:
    try:
        return await handle(request)
    except Refused as refusal:
        show: Callable[..., Response] | None = getattr(request.state, "show_refusal", None)
        if show:
            return await run_in_threadpool(show, refusal=refusal)
        raise


def error_page(request: Request, error: Failure) -> Response:
    """What was typed is given back, so that a sign-in that has ended loses nobody's work."""
    if isinstance(error, HTTPException):
        status = error.status_code
        message = "No page has this address." if status == 404 else error.detail
    else:
        known = malformed(error) if isinstance(error, RequestValidationError) else error
        status, message = problems.status_of(known), problems.detail_of(known)
    if status == 401 and not getattr(request.state, "typed", ""):
        return _with_headers(_to_sign_in(request))
    heading = _HEADINGS.get(status, HTTPStatus(status).phrase)
    return _with_headers(render(request, "error", status, heading=heading, message=message))


def malformed(error: RequestValidationError) -> Refused:
    first = error.errors()[0]
    wanted = {"int": "a whole number", "date": "a day, such as 2030-01-31"}
    must_be = wanted.get(first["type"].partition("_")[0])
    cause = f"must be {must_be}" if must_be else f"cannot be used. {first['msg']}"
    return Refused("invalid_argument", f"`{first['loc'][-1]}` {cause}.")


def _to_sign_in(request: Request) -> Response:
    asked = [pair for pair in request.query_params.multi_items() if pair[0] != "seen"]
    wanted = quote(request.scope["path"]) + (f"?{urlencode(asked)}" if asked else "")
    onward = request.method == "GET" and wanted != "/"
    response = redirect(
        request, f"/sign-in?{urlencode({'next': wanted})}" if onward else "/sign-in"
    )
    if cookies.why_a_guest(request) is None:
        cookies.VISIT.set(request, response, cookies.guest_mark("ended"))
    return response


def _with_headers(response: Response) -> Response:
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)
    return response


router = page_router()  # for the style sheet, the scripts and the icon

_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


@router.get("/static/{name}")
async def asset(name: str) -> Response:
    media_type = _TYPES.get(name.rpartition(".")[2])
    if media_type is None or name not in static_files():
        raise HTTPException(404)
    headers = {"Cache-Control": "max-age=31536000, immutable"}
    return Response(static_files()[name], headers=headers, media_type=media_type)
