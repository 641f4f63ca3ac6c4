"""What every page's route does: it checks forms, guards the browser and shows errors as pages."""

from collections.abc import Callable, Coroutine
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from bythebook.adapters.server import problems
from bythebook.adapters.web import cookies
from bythebook.adapters.web.rendering import HEADERS, redirect, render
from bythebook.domain.errors import Refused, StoreUnavailable

Failure = Refused | StoreUnavailable | HTTPException | RequestValidationError

_TYPED = ("text", "note", "reason")  # a form has at most one
_HEADINGS = {
    401: "You are signed out",
    403: "Not allowed",
    404: "Nothing here",
    409: "That was refused",
    422: "That cannot be used",
    503: "The record cannot be read",
}


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            typed = ""
            try:
                if request.method == "POST":
                    form = await request.form()
                    typed = "".join(str(form.get(name, "")) for name in _TYPED)
                    cookies.require_own_form(request, str(form.get("csrf", "")))
                response = await handle(request)
            except (Refused, StoreUnavailable, HTTPException, RequestValidationError) as error:
                response = error_page(request, error, typed)
            finally:
                await request.close()
            return _with_headers(response)

        return guarded


def page_router() -> APIRouter:
    return APIRouter(route_class=_PageRoute)


def error_page(request: Request, error: Failure, typed: str = "") -> Response:
    """What was `typed` is given back, so that a sign-in that has ended loses nobody's work."""
    if isinstance(error, HTTPException):
        status = error.status_code
        message = "No page has this address." if status == 404 else error.detail
    else:
        known = problems.malformed(error) if isinstance(error, RequestValidationError) else error
        status, message = problems.status_of(known), problems.detail_of(known)
    if status == 401 and not typed:
        return _to_sign_in(request)
    heading = _HEADINGS.get(status, HTTPStatus(status).phrase)
    page = render(request, "error", status, heading=heading, message=message, typed=typed)
    return _with_headers(page)


def _to_sign_in(request: Request) -> Response:
    query = request.scope["query_string"].decode("latin-1")
    wanted = quote(request.scope["path"]) + (f"?{query}" if query else "")
    onward = request.method == "GET" and wanted != "/"
    response = redirect(
        request, f"/sign-in?{urlencode({'next': wanted})}" if onward else "/sign-in"
    )
    cookies.VISIT.set(request, response, "")  # a revoked token would count as a guess each time
    return response


def _with_headers(response: Response) -> Response:
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)
    return response
