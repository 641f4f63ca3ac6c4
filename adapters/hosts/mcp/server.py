"""An MCP server over whichever engine and session each request turns out to belong to."""

import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import lru_cache
from importlib.metadata import version
from itertools import count
from typing import Any, NamedTuple, TypeVar

import mcp_types as types
from anyio import Lock, create_task_group, move_on_after, sleep, to_thread
from mcp import MCPError
from mcp.server import Server, ServerRequestContext

from bythebook.adapters.hosts.mcp import catalog, tools
from bythebook.adapters.hosts.mcp.long_calls import LongCalls
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.engine import Engine
from bythebook.logs import log
from bythebook.session import Session, address

INSTRUCTIONS = """\
bythebook holds this team's agreed procedures (protocols) and records how each was carried out. \
Before a task that may have one, search with the skills tool. Once a protocol is started, its \
steps close in order, with evidence, and the turn does not end until the run is finished, failed, \
cancelled or held for a person. After losing context, protocol {"op": "status"} finds the run."""

# Where clients name the conversation, in a request's `_meta`: ours, VS Code, ChatGPT and Codex.
_SESSION_KEYS = ("bythebook/session", "vscode.conversationId", "openai/session", "threadId")
_PATIENCE_SECONDS = 10  # a long command must not hold up another conversation for ever
_PROGRESS_SECONDS = 1.0
_SESSIONS_KEPT, _RESULTS_KEPT = 200, 20
# These give the model a result's JSON, later steps and all, in place of its text or beside it.
_SHOW_THE_JSON = ("claude-code", "codex", "copilot")

Request = ServerRequestContext[Any, Any]
Result = TypeVar("Result")
Handler = Callable[[Request, Any], Awaitable[Result]]


class Caller(NamedTuple):
    engine: Engine
    session: Session
    is_reminded: bool = False  # by its host, so that results need not carry the reminder
    is_judged: bool = False  # by its host's hooks, so that a guard need not judge it again


def server(identify: Callable[[Request], Caller], *, in_order: bool = False) -> Server[Any]:
    """`identify` runs on a worker thread for each request, and may raise `Refused`.

    `in_order` is for a single client: the tool calls that it sends at once keep their order.
    """
    long_calls, turn = LongCalls(), Lock() if in_order else None
    # A server cannot see what its clients have forgotten, so it assumes that little is kept.
    told_to = lru_cache(_SESSIONS_KEPT)(lambda _: deque[str](maxlen=_RESULTS_KEPT))

    async def call_tool(
        request: Request, call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        arrived_at = time.monotonic()
        given = dict(call.arguments or {})
        given.pop("wait_for_previous", None)  # Gemini CLI adds it to every tool, for itself
        call.arguments = given
        async with _reporting_progress(request), _in_turn(turn):
            _, session, is_reminded, _ = await in_worker(identify, request)
            result = await long_calls.result(session, call, request.request_id, arrived_at)
            told = None if is_reminded else told_to(address(session))
            return await in_worker(tools.answer, session, result, told, _wants_structure(request))

    async def cancel(request: Request, notice: types.CancelledNotificationParams) -> None:
        if request.request is None:  # over HTTP, the id may be that of another client's request
            long_calls.cancel(notice)

    def handler(answer: Callable[[Caller, Any, Request], Result]) -> Handler[Result]:
        return lambda request, params: in_worker(lambda: answer(identify(request), params, request))

    def listing(answer: Callable[[Caller], Result], empty: Result) -> Handler[Result]:
        def unless_away(caller: Caller, *_: object) -> Result:
            """Gemini CLI drops a server, tools and all, if one of its lists cannot be had."""
            try:
                return answer(caller)
            except StoreUnavailable:
                log("store_unavailable", logging.WARNING, session=caller.session.id)
                return empty

        return handler(unless_away)

    served = Server(
        "bythebook",
        version=version("bythebook"),
        instructions=INSTRUCTIONS,
        on_list_tools=handler(
            lambda caller, _, request: tools.listed(caller.session, _wants_structure(request))
        ),
        on_call_tool=call_tool,
        on_list_resources=listing(
            lambda caller: catalog.resources(*caller[:2]), types.ListResourcesResult(resources=[])
        ),
        on_list_prompts=listing(
            lambda caller: catalog.prompts(caller.engine), types.ListPromptsResult(prompts=[])
        ),
        on_get_prompt=handler(lambda caller, get, _: catalog.prompt(caller.engine, get)),
        on_list_resource_templates=handler(lambda *_: catalog.templates()),
        on_read_resource=handler(lambda caller, read, _: catalog.resource(*caller[:2], read.uri)),
    )
    served.add_notification_handler(
        "notifications/cancelled", types.CancelledNotificationParams, cancel
    )
    return served


def named_session(request: Request) -> str | None:
    """The conversation's id, if the client sent one. A model cannot write to `_meta`."""
    meta: dict[str, Any] = dict(request.meta or {})
    return next((str(meta[key]) for key in _SESSION_KEYS if meta.get(key) is not None), None)


def _wants_structure(request: Request) -> bool:
    client = request.session.client_params
    name = client.client_info.name.lower() if client else ""
    return not any(host in name for host in _SHOW_THE_JSON)


async def in_worker(function: Callable[..., Result], *arguments: object) -> Result:
    try:
        return await to_thread.run_sync(function, *arguments)
    except Refused as refusal:
        raise MCPError(types.INVALID_PARAMS, str(refusal), refusal.code) from None
    except StoreUnavailable as error:
        raise MCPError(types.INTERNAL_ERROR, str(error), error.code) from None


@asynccontextmanager
async def _in_turn(turn: Lock | None) -> AsyncIterator[None]:
    """Without it, "step 2 is done" could overtake "step 1 is done" on another thread."""
    async with AsyncExitStack() as stack:
        if turn:
            with move_on_after(_PATIENCE_SECONDS):
                await stack.enter_async_context(turn)
        yield


@asynccontextmanager
async def _reporting_progress(request: Request) -> AsyncIterator[None]:
    """Many clients put off their timeout for as long as they hear of progress."""

    async def report() -> None:
        for beats in count(1):
            await sleep(_PROGRESS_SECONDS)
            seconds = beats * _PROGRESS_SECONDS
            await request.session.report_progress(seconds, message=f"Running for {seconds:.0f} s")

    try:
        async with create_task_group() as group:
            group.start_soon(report)
            yield
            group.cancel_scope.cancel()
    except ExceptionGroup as errors:  # the SDK must see an MCPError as itself
        raise errors.exceptions[0] from None
