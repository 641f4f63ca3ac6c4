"""An MCP server over whichever engine and session each request turns out to belong to."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any, NamedTuple, TypeVar

import mcp_types as types
from anyio import Lock, move_on_after, to_thread
from mcp import MCPError
from mcp.server import Server, ServerRequestContext

from bythebook.adapters.hosts.mcp import prompts, resources, tools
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
_PATIENCE_SECONDS = 10  # a long command must not hold up another conversation for ever

Request = ServerRequestContext[Any, Any]
Result = TypeVar("Result")
Handler = Callable[[Request, Any], Awaitable[Result]]


class Caller(NamedTuple):
    engine: Engine
    session: Session
    is_reminded: bool = False  # by its host, so that results need not carry the reminder


Identify = Callable[[Request], Caller]


def server(identify: Identify, *, in_order: bool = False) -> Server[Any]:
    """`identify` runs on a worker thread for each request, and may raise `Refused`.

    `in_order` is for a single client: the tool calls that it sends at once keep their order.
    """

    def handler(
        answer: Callable[[Caller, Any, Request], Result],
    ) -> Handler[Result]:
        async def handle(request: Request, params: object) -> Result:
            try:
                return await to_thread.run_sync(lambda: answer(identify(request), params, request))
            except Refused as refusal:
                raise MCPError(types.INVALID_PARAMS, str(refusal), refusal.code) from None
            except StoreUnavailable as error:
                raise MCPError(types.INTERNAL_ERROR, str(error), error.code) from None

        return handle

    call_tool = handler(
        lambda caller, call, request: tools.call(
            caller.session, call, not caller.is_reminded, _wants_structure(request)
        )
    )
    return Server(
        "bythebook",
        version=version("bythebook"),
        instructions=INSTRUCTIONS,
        on_list_tools=handler(
            lambda caller, _, request: tools.listed(caller.session, _wants_structure(request))
        ),
        on_call_tool=_one_by_one(call_tool) if in_order else call_tool,
        on_list_resources=handler(lambda caller, page, _: resources.listed(*caller[:2], page)),
        on_list_prompts=handler(lambda caller, page, _: prompts.listed(caller.engine, page)),
        on_get_prompt=handler(lambda caller, get, _: prompts.get(caller.engine, get)),
        on_list_resource_templates=handler(lambda *_: resources.templates()),
        on_read_resource=handler(lambda caller, read, _: resources.read(*caller[:2], read.uri)),
    )


def named_session(request: Request) -> str | None:
    """The conversation's id, if the client sent one. A model cannot write to `_meta`."""
    meta: dict[str, Any] = dict(request.meta or {})
    return next((str(meta[key]) for key in _SESSION_KEYS if meta.get(key) is not None), None)


def _wants_structure(request: Request) -> bool:
    """Claude Code shows the model a result's JSON in place of its text, later steps and all."""
    client = request.session.client_params
    return client is None or client.client_info.name != "claude-code"


def _one_by_one(handle: Handler[Result]) -> Handler[Result]:
    """Without it, "step 2 is done" could overtake "step 1 is done" on another thread."""
    turn = Lock()

    async def queued(request: Request, params: object) -> Result:
        with move_on_after(_PATIENCE_SECONDS) as waiting:
            await turn.acquire()
        try:
            return await handle(request, params)
        finally:
            if not waiting.cancelled_caught:
                turn.release()

    return queued
