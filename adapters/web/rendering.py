"""Templates into responses."""

import shlex
from functools import cache
from hashlib import sha256
from importlib.resources import files
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from bythebook.adapters.server.access import Principal, access_of
from bythebook.adapters.server.problems import status_of
from bythebook.adapters.web import cookies, formatting
from bythebook.domain.errors import Refused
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
        "settings": access_of(request).settings,
        "db_option": _db_option(request, visitor),
        "csrf": cookies.form_key(cookies.VISIT.get(request)),
        "notice": "" if is_update else cookies.notice_of(request),
        "typed": getattr(request.state, "typed", ""),
        "refusal": None,
    }
    if isinstance(refusal := given.get("refusal"), Refused):
        status = status_of(refusal)
    html = _templates.get_template(f"{template}.html").render(shared | given)
    response = HTMLResponse(encodable(html), status)
    if shared["notice"]:
        cookies.NOTICE.set(request, response, "")
    return response


def redirect(request: Request, to: str, notice: str = "") -> Response:
    """The `notice` says what was done."""
    response = RedirectResponse(to, 303)
    if notice:
        cookies.leave_notice(request, response, one_line(notice, _NOTICE_CHARACTERS))
    return response


def download(content: str | bytes, name: str) -> Response:
    """Whatever it holds, a browser saves it and never shows it as one of our pages."""
    packed = quote(encodable(name), safe="")
    named = f'filename="{name}"' if packed == name else f"filename*=UTF-8''{packed}"
    headers = {"Content-Disposition": f"attachment; {named}"}
    return Response(content, headers=headers, media_type="application/octet-stream")


def _db_option(request: Request, visitor: Principal | None) -> str:
    """Only whoever started the server, and so followed its link, is told where the store is."""
    file = request.app.state.store_file if visitor and visitor.token_id is None else None
    return f"--db {shlex.quote(file or 'STORE')}"
