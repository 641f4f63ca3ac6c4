"""A session, which always belongs to the token's person."""

from typing import Annotated, Any

from fastapi import APIRouter
from fastapi import Body as Json

from bythebook.adapters.server.access import AsWorker
from bythebook.adapters.server.routes.common import RequestId
from bythebook.tools.tool import ToolResult

router = APIRouter(prefix="/sessions/{session_id}", tags=["sessions"])


@router.post("/tools/{tool}")
def call_tool(
    engine: AsWorker,
    session_id: str,
    tool: str,
    arguments: Annotated[dict[str, Any], Json()],
    request_id: RequestId = None,
) -> ToolResult:
    return engine.session(session_id).call(tool, arguments, request_id=request_id)
