"""Errors as problem details (RFC 9457), with the engine's own code and message."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from bythebook.dispatch.arguments import problems_in
from bythebook.domain.errors import BrokenChain, Refused, StoreUnavailable
from bythebook.domain.text import encodable
from bythebook.logs import log
from bythebook.runs.orders import CheckOrder
from bythebook.runs.reports import CheckOrdered

MEDIA_TYPE = "application/problem+json"

_STATUSES = {
    "unauthorized": 401,
    "forbidden": 403,
    "four_eyes": 403,
    "wrong_origin": 403,
    "not_found": 404,
    "too_large": 413,
    "wrong_host": 421,
    "invalid_argument": 422,
    "invalid_document": 422,
    "invalid_parameter": 422,
    "request_reused": 422,
    "unknown_choice": 422,
    "check_ordered": 428,
    "too_many_attempts": 429,
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


class Problem(BaseModel):
    title: str
    status: int
    code: str
    detail: str
    check: CheckOrder | None = None  # with the code `check_ordered`


_CONTENT: dict[str, Any] = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
DOCUMENTED: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "Refused. Nothing has changed.", "model": Problem, "content": _CONTENT},
    "503": {"description": "The store is unavailable. Try again.", "content": _CONTENT},
}


def status_of(error: Refused | StoreUnavailable) -> int:
    """Most refusals are a matter of the state that a run is in, which is a conflict."""
    if isinstance(error, StoreUnavailable):
        return 503
    return 404 if error.code.startswith("no_such_") else _STATUSES.get(error.code, 409)


def detail_of(error: Refused | StoreUnavailable) -> str:
    if isinstance(error, StoreUnavailable) and not isinstance(error, BrokenChain):
        # The cause names the database, which callers are not to know of.
        log("store_unavailable", logging.WARNING, cause=str(error))
        return "The server cannot use its store just now. Try again."
    return str(error)


def malformed(error: RequestValidationError) -> Refused:
    return Refused("invalid_argument", problems_in(error.errors()))


def response(error: Refused | StoreUnavailable) -> JSONResponse:
    status, detail = status_of(error), detail_of(error)
    order = error.order if isinstance(error, CheckOrdered) else None
    return _problem(status, error.code, detail, _HEADERS.get(status), order)


def install(app: FastAPI) -> None:
    @app.exception_handler(Refused)
    @app.exception_handler(StoreUnavailable)
    async def refused(_: Request, error: Refused | StoreUnavailable) -> JSONResponse:
        return response(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        return response(malformed(error))

    @app.exception_handler(HTTPException)
    async def unrouted(_: Request, error: HTTPException) -> JSONResponse:
        code = HTTPStatus(error.status_code).name.lower()
        return _problem(error.status_code, code, error.detail, error.headers)


def _problem(
    status: int,
    code: str,
    detail: str,
    headers: Mapping[str, str] | None,
    check: CheckOrder | None = None,
) -> JSONResponse:
    text = encodable(detail)  # it may quote input that is not Unicode
    body = Problem(
        title=HTTPStatus(status).phrase, status=status, code=code, detail=text, check=check
    )
    return JSONResponse(
        body.model_dump(mode="json", exclude_none=True), status, headers, MEDIA_TYPE
    )
