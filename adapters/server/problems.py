"""Errors as problem details (RFC 9457), with the engine's own code and message."""

import logging
from http import HTTPStatus

from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import Response

from bythebook.adapters.remote import RELEASE, SAME_RELEASE
from bythebook.commands.orders import CheckOrder
from bythebook.domain.errors import BrokenChain, Refused, StoreUnavailable
from bythebook.domain.run.guards import Blocked
from bythebook.domain.text import encodable
from bythebook.logs import log

MEDIA_TYPE = "application/problem+json"
OUR_RELEASE = f"{SAME_RELEASE} This is {RELEASE}: install bythebook~={RELEASE}.0."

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
    step: str | None = None  # the step that somebody must do something about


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


def response(
    error: Refused | StoreUnavailable | HTTPException, check: CheckOrder | None = None
) -> Response:
    if isinstance(error, HTTPException):  # no route has the path, or none with that verb
        status, detail = error.status_code, f"There is no such route. {OUR_RELEASE}"
        code = HTTPStatus(status).name.lower()
    else:
        status, code, detail = status_of(error), error.code, detail_of(error)
    step = error.step if isinstance(error, Blocked) else None
    title = HTTPStatus(status).phrase
    body = Problem(
        title=title, status=status, code=code, detail=encodable(detail), check=check, step=step
    )
    return Response(
        body.model_dump_json(exclude_none=True), status, _HEADERS.get(status), MEDIA_TYPE
    )
