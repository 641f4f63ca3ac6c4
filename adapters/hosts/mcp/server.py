"""An MCP server over whichever engine and session each request turns out to belong to."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any, NamedTuple, TypeVar

import mcp_types as types
from anyio import to_thread
from mcp import MCPError
from mcp.server import Server, ServerRequestContext

from bythebook.adapters.hosts.mcp import resources, tools
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.engine import Engine
from bythebook.sessions.session import Session

INSTRUCTIONS = """\
bythebook holds this team's agreed procedures (protocols) and records how each was carried out. \
Before a task that may have one, search with the skills tool. Once a protocol is started, its \
steps close in order, with evidence, and the turn does not end until the run is finished, failed, \
cancelled or held for a person. After losing context, protocol {"op": "status"} finds the run."""

# Where clients name the conversation, in a request's `_meta`: ours, VS Code, ChatGPT and Codex.
_SESSION_KEYS = ("bythebook/session", "vscode.conversationId", "openai/session", "threadId")

Request = ServerRequestContext[Any, Any]
Result = TypeVar("Result")


class Caller(NamedTuple):
    engine: Engine
    session: Session
    is_reminded: bool = False  # by its host, so that results need not carry the reminder


Identify = Callable[[Request], Caller]


def server(identify: Identify) -> Server[Any]:
    """`identify` runs on a worker thread for each request, and may raise `Refused`."""

    def handler(
        answer: Callable[[Caller, Any], Result],
    ) -> Callable[[Request, Any], Awaitable[Result]]:
        async def handle(request: Request, params: object) -> Result:
            try:
                return await to_thread.run_sync(lambda: answer(identify(request), params))
            except Refused as refusal:
                raise MCPError(types.INVALID_PARAMS, str(refusal), refusal.code) from None
            except StoreUnavailable as error:
                raise MCPError(types.INTERNAL_ERROR, str(error), error.code) from None

        return handle

    return Server(
        "bythebook",
        version=version("bythebook"),
        instructions=INSTRUCTIONS,
        on_list_tools=handler(lambda caller, _: tools.listed(caller.session)),
        on_call_tool=handler(
            lambda caller, call: tools.call(caller.session, call, not caller.is_reminded)
        ),
        on_list_resources=handler(lambda caller, _: resources.listed(*caller[:2])),
        on_list_resource_templates=handler(lambda caller, _: resources.templates()),
        on_read_resource=handler(lambda caller, read: resources.read(*caller[:2], read.uri)),
    )


def named_session(request: Request) -> str | None:
    """The conversation's id, if the client sent one. A model cannot write to `_meta`."""
    meta: dict[str, Any] = dict(request.meta or {})
    return next((str(meta[key]) for key in _SESSION_KEYS if meta.get(key) is not None), None)
