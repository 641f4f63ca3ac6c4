"""A request for an operation: who sent it, in which session, with which fields, and its answer."""

import json
from asyncio import get_running_loop
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import NoneType
from typing import Any, TypeVar
from urllib.parse import unquote

from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from bythebook.adapters.server import problems
from bythebook.adapters.server.access import Access, Principal, WhileTokenLives
from bythebook.adapters.server.guard import BODY_BYTES, limited
from bythebook.adapters.server.settings import REQUESTS_AT_ONCE
from bythebook.adapters.server.shapes import (
    InOwnSession,
    InSession,
    Paging,
    ReportingCheckouts,
    Shape,
)
from bythebook.commands.reports import CheckReport, unreported
from bythebook.dispatch.arguments import problems_in
from bythebook.dispatch.dispatcher import Dispatcher
from bythebook.dispatch.policy import may_not_run_commands
from bythebook.domain import attachments
from bythebook.domain.errors import Refused
from bythebook.domain.run.state import Driver
from bythebook.persistence.repository import Repository

T = TypeVar("T")

_BODY_BYTES_WITH_FILES = attachments.MOST_BYTES * 4 // 3 + BODY_BYTES // 4  # they come in Base64
_THREADS = ThreadPoolExecutor(REQUESTS_AT_ONCE, "bythebook-request")


class Endpoint:
    """An ASGI application. All that needs the store is done in one visit to a thread."""

    def __init__(self, access: Access, shape: Shape) -> None:
        self._access, self._shape, self._operation = access, shape, shape.operation

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        most = _BODY_BYTES_WITH_FILES if self._operation.files else BODY_BYTES
        request = limited(Request(scope, receive), most)
        # A stranger's body is never read.
        if (principal := self._access.last_seen_with(request.headers)) is None:
            principal = await _in_thread(self._access.bearer, request.headers)
        response = await _in_thread(self._answer, principal, request, await request.body())
        await response(scope, receive, send)

    def _answer(self, principal: Principal, request: Request, body: bytes) -> Response:
        """Nothing is recorded or answered until the store has said that the token still lives."""
        repository = (engine := self._access.engine)._repository
        if not (self._operation.in_own_session and principal.token_id):
            return self._serve(self._access.bearer(request.headers), repository, request, body)
        guarded = WhileTokenLives(repository, principal.token_id, engine._transport.clock.now())
        try:
            return self._serve(principal, guarded, request, body)
        finally:
            if not guarded.has_confirmed:
                self._access.bearer(request.headers)

    def _serve(
        self, principal: Principal, repository: Repository, request: Request, body: bytes
    ) -> Response:
        operation, shape = self._operation, self._shape
        principal.require(*operation.roles)
        if operation.drives and not principal.runs_commands:
            raise may_not_run_commands()

        fields = self._in_body(body)
        fields |= {name: unquote(text) for name, text in request.path_params.items()}
        try:
            query = shape.read_query(request.scope["query_string"])
            offer = ReportingCheckouts(
                **{name: fields.pop(name) for name in shape.offers if name in fields}
            )
        except ValidationError as error:
            raise Refused("invalid_argument", problems_in(error.errors())) from None
        fields |= {name: getattr(query, name) for name in shape.in_query}

        dispatcher = self._dispatcher(
            principal, offer.reports, fields.pop("session_id", ""), query, repository=repository
        )
        if offer.checkouts:
            policy = dispatcher.policy._replace(checkouts=offer.checkouts)
            dispatcher = replace(dispatcher, policy=policy)
        given = {shape.names[sent_as]: value for sent_as, value in fields.items()}
        given = {name: it for name, it in given.items() if it != operation.arguments[name].default}
        if missing := operation.required - given.keys():
            raise Refused(
                "invalid_argument", f"`{operation.arguments[min(missing)].sent_as}` is required."
            )
        if shape.has_request_id and (key := request.headers.get("idempotency-key")) is not None:
            given["request_id"] = unquote(key)
        try:
            response = self._response(shape.route.serve(dispatcher, given), query)
        except Refused as refusal:
            response = problems.response(refusal)
        if dispatcher.policy.reports and (order := dispatcher.policy.reports.wanted):
            return problems.response(unreported(order), order)
        return response

    def _in_body(self, body: bytes) -> dict[str, Any]:
        shape, known = self._shape, [*self._shape.in_body, *self._shape.offers]
        try:
            given = json.loads(body) if body and known else {}
        except (ValueError, RecursionError):
            given = None
        if not isinstance(given, dict):
            raise Refused("invalid_argument", "The body must be one JSON object.")
        if shape.whole:
            return {shape.whole: given}
        if unknown := given.keys() - known:
            cause = f"There is no field {min(unknown)!r:.50}. The fields are: {', '.join(known)}."
            raise Refused("invalid_argument", cause)
        return given

    def _dispatcher(
        self,
        principal: Principal,
        reports: list[CheckReport] | None,
        session_id: str,
        query: BaseModel,
        **more: Any,
    ) -> Dispatcher:
        if isinstance(query, InSession):
            more["session"] = query.session(principal.person, session_id)
        if isinstance(query, InOwnSession):
            # A run begins in the caller's folder, unless the server is to run its commands.
            is_theirs = reports is not None and principal.reports_checks
            if (ours := self._access.settings.commands_in) and (
                not is_theirs or query.driver is Driver.SERVER
            ):
                more["session"] = replace(more["session"], folder=ours)
            more |= {"opened_at": query.opened_at} if query.opened_at else {}
        dispatcher = self._access.dispatcher_for(principal, "http", reports, **more)
        if self._operation.drives:
            return replace(dispatcher, policy=dispatcher.policy._replace(executes=True))
        return dispatcher

    def _response(self, reply: Any, query: BaseModel) -> Response:
        operation, writer = self._operation, self._shape.writer
        if operation.reply is NoneType:
            return Response(status_code=204)
        if isinstance(query, Paging) and operation.order:
            reply = query.page(reply, operation.order)
        elif operation.reply_key:
            reply = {operation.reply_key: reply}
        return Response(
            writer.dump_json(writer.validate_python(reply)), media_type="application/json"
        )


def _in_thread(work: Callable[..., T], *given: object) -> Awaitable[T]:
    return get_running_loop().run_in_executor(_THREADS, work, *given)
