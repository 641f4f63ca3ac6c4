"""An endpoint for each route of the table. It builds the route's operation, and dispatches it."""

import inspect
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from inspect import Parameter
from types import NoneType
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, create_model
from pydantic.fields import FieldInfo

from bythebook.adapters.remote.routes import ROUTES, Route
from bythebook.adapters.server.access import only_for
from bythebook.adapters.server.routes.common import Encoded, Page, Paging, RequestId, from_request
from bythebook.adapters.server.routes.request_session import (
    AnySession,
    RequestCaller,
    RequestSession,
)
from bythebook.dispatch.declaration import SESSION, Operation
from bythebook.runs.reports import CheckReport

_REPORTS = Field(
    default=None,
    description="Send [] to offer to run checks. One that is needed comes back with status 428: "
    "run it, and repeat the request with its report added.",
)


@cache
def router() -> APIRouter:
    api = APIRouter()
    for served in ROUTES:
        route = served.operation
        api.add_api_route(
            route.path,
            _endpoint(served),
            methods=[route.verb],
            name=route.name,
            description=inspect.getdoc(route.function),
            tags=[served.tag],
            dependencies=[only_for(*route.roles, drivers=route.drives)],
            response_model=_reply_model(route),
            status_code=204 if route.reply is NoneType else 200,
        )
    return api


def _endpoint(served: Route) -> Any:
    route = served.operation
    names = {each.sent_as or name: name for name, each in route.arguments.items()}

    def endpoint(caller: RequestCaller, body: Any = (), paging: Any = None, **fields: Any) -> Any:
        fields |= dict(body)
        dispatcher = caller.dispatcher(fields.pop("reports") if route.checks else None)
        if route.drives:
            dispatcher = replace(dispatcher, policy=dispatcher.policy._replace(executes=True))
        given = {names[name]: value for name, value in fields.items()}
        given = {n: v for n, v in given.items() if v != route.arguments[n].default}
        reply = served.serve(dispatcher, given)
        if route.reply_key == "items":
            reply = paging.of(reply, route.order) if paging else Page(items=reply)
        elif route.reply_key:
            reply = {route.reply_key: reply}
        return _response(route, reply)

    # FastAPI reads what a route takes from its endpoint's signature.
    vars(endpoint)["__signature__"] = inspect.Signature(list(_parameters(route)))
    return endpoint


def _response(route: Operation, reply: Any) -> Response:
    """FastAPI would do the same, but in yet another thread."""
    if route.reply is NoneType:
        return Response(status_code=204)
    writer = _writer(route)
    return Response(writer.dump_json(writer.validate_python(reply)), media_type="application/json")


@cache
def _writer(route: Operation) -> TypeAdapter[Any]:
    return TypeAdapter(_reply_model(route))


def _parameters(route: Operation) -> Iterator[Parameter]:
    in_session = AnySession if route.path.startswith(SESSION) else RequestCaller
    caller = RequestSession if route.in_own_session else in_session
    yield _parameter("caller", Annotated[caller, from_request(caller)])
    if route.order:
        yield _parameter("paging", Paging)
    body: dict[str, Any] = {}
    for name, (kind, default, sent_as) in route.arguments.items():
        field = FieldInfo.from_annotation(kind)
        if name == "request_id":
            yield _parameter(name, RequestId, None)
        elif sent_as in route.in_path:
            yield _parameter(sent_as, Encoded)
        elif sent_as and route.verb in ("GET", "DELETE"):
            query = Annotated[field.annotation, Query(description=field.description)]  # type: ignore[name-defined]
            yield _parameter(sent_as, query, default)
        elif sent_as:
            body[sent_as] = (kind, ... if name in route.required else default)
    if route.checks:
        body["reports"] = (list[CheckReport] | None, _REPORTS)
    if body:
        name, config = f"{route.name}_body", ConfigDict(extra="forbid")
        yield _parameter("body", create_model(name, __config__=config, **body))


def _parameter(name: str, kind: Any, default: Any = Parameter.empty) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=kind, default=default)


def _reply_model(route: Operation) -> Any:
    if route.reply_key == "items":
        return Page[route.reply.__args__[0]]  # type: ignore[name-defined]
    if route.reply_key:
        return _holding(route.reply_key, route.reply)
    return None if route.reply is NoneType else route.reply


@cache
def _holding(key: str, kind: Any) -> type[BaseModel]:
    fields: dict[str, Any] = {key: kind}
    return create_model(key.title(), **fields)
