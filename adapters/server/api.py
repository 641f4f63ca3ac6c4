"""The routes for programs: every operation under /v1, MCP, and those for the server's upkeep."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel
from starlette import routing
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp

from bythebook.adapters.server.access import READERS, Access, access_of
from bythebook.adapters.server.endpoints import Endpoint
from bythebook.adapters.server.openapi import Document
from bythebook.adapters.server.routes import ROUTES, Route
from bythebook.adapters.server.shapes import Shape
from bythebook.dispatch import Dispatcher, RequestId, in_session
from bythebook.domain.errors import StoreUnavailable
from bythebook.domain.tokens import Role
from bythebook.tools import toolbox
from bythebook.tools.tool import ToolResult


@dataclass
class ToolDefinition:
    name: str
    description: str
    input_schema: dict[str, Any]


@in_session("GET /tools")
def list_tools(here: Dispatcher) -> list[ToolDefinition]:
    """The agent's tools, for a host that has no library of ours."""
    tools = toolbox.offered(to_sub_agent=bool(here.session.sub_agent))
    return [ToolDefinition(each.name, each.description, each.schema) for each in tools]


@in_session("POST /tools/{tool}")
def call_tool(
    here: Dispatcher, tool: str, arguments: Any, request_id: RequestId = None
) -> ToolResult:
    """Takes the model's arguments as they are. A refusal is a result, with the status 200."""
    return toolbox.call(here, tool, arguments, request_id)


class Me(BaseModel):
    name: str
    role: Role
    reports_checks: bool
    runs_commands: bool  # the token may run a protocol's commands, and report them
    server_runs_commands: bool


def me(request: Request) -> Response:
    """Whose token this is."""
    access = access_of(request)
    who, in_folder = access.bearer(request.headers), access.settings.commands_in
    said = Me(**who._asdict(), name=who.person, server_runs_commands=in_folder is not None)
    return JSONResponse(said.model_dump())


def health(request: Request) -> Response:
    """Answers 200 when the store does."""
    access_of(request).engine.roles()
    return JSONResponse({"status": "ok"})


def metrics(request: Request) -> Response:
    """For Prometheus. While the store is down, a token that was good before may go on scraping."""
    access = access_of(request)
    try:
        access.bearer(request.headers).require(*READERS)
    except StoreUnavailable:
        if not (known := access.last_seen_with(request.headers)) or known.role not in READERS:
            raise
    text = generate_latest(request.app.state.metrics.registry)
    return Response(text, media_type=CONTENT_TYPE_LATEST)


_SHAPES = [
    Shape(Route(vars(call_tool)["operation"], "sessions", None), whole="arguments"),
    Shape(Route(vars(list_tools)["operation"], "sessions", None)),
    # Routes are tried in turn, so those of steps and calls come first.
    *map(Shape, sorted(ROUTES, key=lambda route: not route.operation.checks)),
]


def router(access: Access, mcp: ASGIApp) -> routing.Router:
    operations = [
        routing.Route(f"/v1{it.path}", Endpoint(access, shape), methods=[it.verb], name=it.name)
        for shape in _SHAPES
        for it in [shape.operation]
    ]
    others = [
        routing.Route("/v1/me", me),
        routing.Route("/v1/openapi.json", lambda _: JSONResponse(openapi()), name="openapi"),
        routing.Route("/healthz", health),
        routing.Route("/metrics", metrics),
        routing.Route("/mcp", mcp, name="mcp"),
        routing.Route("/mcp/{name}", mcp, name="mcp"),
    ]
    return routing.Router(operations + others)


@cache
def openapi() -> dict[str, Any]:
    document = Document()
    document.add("/v1/me", me, response_model=Me)
    document.add("/healthz", health, response_model=dict[str, str], dependencies=[])
    document.add("/metrics", metrics, response_class=PlainTextResponse)
    for shape in _SHAPES:
        document.add_operation(shape)
    return document.openapi()
