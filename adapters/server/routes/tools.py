"""The agent's tools, for a host that has no library of ours."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Body

from bythebook.adapters.server.access import WORKERS, only_for
from bythebook.adapters.server.routes.common import Encoded, Page, RequestId
from bythebook.adapters.server.routes.request_session import OwnSession
from bythebook.dispatch.declaration import SESSION
from bythebook.tools import toolbox
from bythebook.tools.tool import ToolResult

router = APIRouter(prefix=SESSION, tags=["sessions"], dependencies=[only_for(*WORKERS)])


@dataclass
class ToolDefinition:
    name: str
    description: str
    input_schema: dict[str, Any]


@router.get("/tools")
def list_tools(caller: OwnSession) -> Page[ToolDefinition]:
    tools = toolbox.offered(to_sub_agent=bool(caller.dispatcher().session.sub_agent))
    return Page(items=[ToolDefinition(t.name, t.description, t.schema) for t in tools])


@router.post("/tools/{tool}")
def call_tool(
    caller: OwnSession,
    tool: Encoded,
    arguments: Annotated[dict[str, Any], Body()],
    request_id: RequestId = None,
) -> ToolResult:
    """Takes the model's arguments as they are. A refusal is a result, with the status 200."""
    return toolbox.call(caller.dispatcher(), tool, arguments, request_id)
