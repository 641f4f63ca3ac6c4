"""Templates into responses."""

from functools import cache
from hashlib import sha256
from importlib.resources import files

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from bythebook.adapters.web import formatting
from bythebook.adapters.web.cookies import NOTICE, VISIT, form_key
from bythebook.domain.tokens import Role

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

# A cookie names one of these, and holds no words of its own.
_NOTICES = {
    "answered": "Your answer is in the run's log.",
    "guided": "Your note is in the run's log. The hold is still open.",
    "published": "Published. New runs use this version, and running ones keep theirs.",
    "unchanged": "The catalog already says exactly this, so there is no new version.",
    "proposed": "Proposed. Nothing changes until an operator accepts it.",
    "rejected": "Rejected. The catalog is as it was.",
    "signed-out": "You are signed out.",
}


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
_templates.globals.update(static=_static_url, url=formatting.url)


def render(request: Request, template: str, status: int = 200, **given: object) -> Response:
    visitor = getattr(request.state, "visitor", None)
    shared = {
        "visitor": visitor,
        "may_act": visitor is not None and visitor.role is Role.OPERATOR,
        "csrf": form_key(VISIT.get(request)),
        "notice": _NOTICES.get(NOTICE.get(request)),
        "refusal": None,
    }
    html = _templates.get_template(f"{template}.html").render(shared | given)
    response = HTMLResponse(html.encode(errors="replace"), status)
    if shared["notice"]:
        NOTICE.set(request, response, "")
    return response


def redirect(request: Request, to: str, notice: str = "") -> Response:
    response = RedirectResponse(to, 303)
    if notice:
        NOTICE.set(request, response, notice)
    return response
