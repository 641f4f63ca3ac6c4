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
from bythebook.adapters.server.guard import limited
from bythebook.adapters.web import cookies, forms
from bythebook.adapters.web.rendering import HEADERS, redirect, render
from bythebook.domain.errors import Refused, StoreUnavailable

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
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def guarded(request: Request) -> Response:
                try:
                    if request.method == "POST":
                        request = limited(request, body_bytes)
                        form = await request.form(max_part_size=body_bytes)
                        request.state.typed = forms.typed_in(form)
                        cookies.require_own_form(request, str(form.get("csrf", "")))
                    return _with_headers(await handle(request))
                except (Refused, StoreUnavailable, HTTPException, RequestValidationError) as error:
                    return error_page(request, error)
                finally:
                    await request.close()

            return guarded

    return APIRouter(route_class=PageRoute)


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
    if cookies.why_a_guest(request) is None:  # a revoked token would count as a guess each time
        cookies.VISIT.set(request, response, cookies.guest_mark("ended"))
    return response


def _with_headers(response: Response) -> Response:
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)
    return response
