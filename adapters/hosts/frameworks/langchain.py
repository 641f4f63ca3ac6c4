"""A LangChain middleware. Its async hooks are the plain ones, on a worker thread."""

from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import replace
from functools import partial, wraps
from itertools import takewhile
from typing import Any, cast

from anyio import CapacityLimiter, to_thread
from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
    hook_config,
)
from langchain_core.messages import AIMessage, HumanMessage, ToolCall, ToolMessage, merge_content
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.runtime import Runtime, get_runtime
from langgraph.types import Command, interrupt

from bythebook.adapters.hosts.endings import Ending, after_error, after_exit, after_failure
from bythebook.adapters.hosts.frameworks.sessions import (
    Sessions,
    Source,
    admit_remote_tools,
    order_matters,
    tools_beside,
)
from bythebook.adapters.hosts.frameworks.turnstile import Turnstile
from bythebook.adapters.hosts.frameworks.uses import ToolUse, as_received, settled
from bythebook.adapters.hosts.payloads import fields, items, mcp_name, translated
from bythebook.aio import in_thread
from bythebook.projections.repeats import is_news
from bythebook.projections.verdicts import Verdict
from bythebook.session import Session
from bythebook.tools.tool import Tool

State = AgentState[Any]
ToolOutput = ToolMessage | Command[Any]
Handler = Callable[[ToolCallRequest], Any]

_OURS = "bythebook"  # the name on our messages, which tells them from a person's
_ENDS_TURN = {"bythebook": "ends the turn"}  # the artifact of a refusal after which the model waits
# LangChain's own tools, by the names of their schemas, since the shell's own name can be chosen.
KINDS = {"_ShellToolInput": "Bash", "grep_search": "Grep", "glob_search": "Glob"}


class ByTheBook(AgentMiddleware[State, Any, Any]):
    """`create_agent(model, middleware=[ByTheBook(engine)])`.

    With an engine, the session is the run's `thread_id`. `source` may also be one session, or a
    function from the `Runtime` to a session.
    """

    def __init__(self, source: "Source[Runtime[Any]] | None" = None) -> None:
        self._sessions = Sessions(source, 'Pass config={"configurable": {"thread_id": ...}}')
        self._turnstile = Turnstile()

    def before_agent(self, state: State, runtime: Runtime[Any]) -> None:
        session = self._session(runtime)
        if any(isinstance(m, HumanMessage) and m.name != _OURS for m in state["messages"][-1:]):
            session.new_turn()

    async def abefore_agent(self, state: State, runtime: Runtime[Any]) -> None:
        await in_thread(self.before_agent, state, runtime)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        request, added = self._briefed(request)
        return _last_word(request) or _keeping(added, handler(request))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        request, added = await in_thread(self._briefed, request)
        return _last_word(request) or _keeping(added, await handler(request))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> ToolOutput:
        return cast(ToolOutput, _at_once(self._make(request, handler, _on_this_thread)))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> ToolOutput:
        return await self._make(request, handler, _on_its_own_thread)

    @hook_config(can_jump_to=["model"])
    def after_agent(self, state: State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        if not (nudge := self._session(runtime).stop_nudge()):
            return None
        withdrawn = {"structured_response": None} if "structured_response" in state else {}
        return {"jump_to": "model", "messages": [HumanMessage(nudge, name=_OURS)], **withdrawn}

    async def aafter_agent(self, state: State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        return await in_thread(self.after_agent, state, runtime)

    def _session(self, runtime: Runtime[Any]) -> Session:
        info = runtime.execution_info
        session = self._sessions.find(runtime, info and info.thread_id)
        if info and self._sessions.named_by_host:
            # An agent that runs inside a tool call inherits its parent's thread id.
            for caller in info.checkpoint_ns.split("|")[:-1]:
                session = session.child(caller) if caller.startswith("tools:") else session
        return session

    def _briefed(self, request: ModelRequest[Any]) -> tuple[ModelRequest[Any], list[HumanMessage]]:
        """The tools are added for each request, since they depend on the session."""
        session = self._session(request.runtime)
        remote = [str(t.get("type")) for t in request.tools if isinstance(t, dict)]
        admit_remote_tools(session, {kind: kind.startswith("mcp") for kind in remote})
        taken = [t.get("name") if isinstance(t, dict) else t.name for t in request.tools]
        ours = [_declared(tool) for tool in tools_beside(session, taken)]
        reminder, added = session.reminder(), []
        if reminder and is_news(reminder, (message.text for message in request.messages)):
            added = [HumanMessage(reminder, name=_OURS)]
        tools, messages = [*request.tools, *ours], [*request.messages, *added]
        return request.override(tools=tools, messages=messages), added

    async def _make(self, request: ToolCallRequest, handler: Handler, wait: Any) -> ToolOutput:
        asked, session = request.tool_call, await wait(self._session, get_runtime())
        name, call_id = asked["name"], asked["id"]
        response, queue = await wait(_queue, request, session)
        with self._turnstile.arrived(response, queue, call_id) as turn:
            await wait(turn)
            ours = {tool.name: tool for tool in await wait(session.tools)}
            if request.tool is None and name in ours:
                tool: BaseTool = _bound(ours[name], session, asked)
                return cast(ToolOutput, await settled(handler(request.override(tool=tool))))
            use = ToolUse(session, *_translated(request), call_id, wait=wait)
            if (verdict := await _judged(use, asked)).decision != "allow":
                refusal = _answer(asked, verdict.text or "", ok=False)
                refusal.artifact = _ENDS_TURN if verdict.ends_turn else None
                return refusal
            returned: list[object] = []
            if request.tool:
                tool = _keeping_results(request.tool, returned, once=bool(verdict.rule))
                request = request.override(tool=tool)
            ending = partial(_ending, use, returned)
            output = await use.make(lambda: handler(request), ending, pauses=(GraphInterrupt,))
        # Without a result for the news to follow, the reminder brings it.
        if use.news and (message := _result_in(output, call_id)):
            message.content = merge_content(message.content, f"\n\n{use.news}")
        return cast(ToolOutput, output)


def _translated(request: ToolCallRequest) -> tuple[str, object]:
    name, tool = request.tool_call["name"], request.tool
    about = fields(fields(tool and tool.metadata).get("mcp"))
    if server := fields(about.get("server")).get("name"):
        name = mcp_name(server, name)
    kind = KINDS.get(getattr(tool and tool.args_schema, "__name__", ""))
    given: object = request.tool_call["args"]
    if tool and isinstance(tool.args_schema, type) and not kind:  # a function, and not a server's
        given = as_received(given, tool.args)
    name, args = translated(kind, name, given)
    if kind in ("Grep", "Glob"):  # their "/" is the folder that they search
        args["path"] = str(args.get("path", "")).lstrip("/")
    return name, args


async def _judged(use: ToolUse, asked: ToolCall) -> Verdict:
    """The user is asked as `HumanInTheLoopMiddleware` asks, which takes a checkpointer."""
    can_pause = get_config().get("configurable", {}).get("__pregel_checkpointer")
    verdict = await use.judge("interrupt" if can_pause else "hold")
    if verdict.decision != "ask":
        return verdict
    action = {"name": asked["name"], "args": asked["args"], "description": verdict.text}
    review = {"action_name": asked["name"], "allowed_decisions": ["approve", "reject"]}
    answer = interrupt({"action_requests": [action], "review_configs": [review]})
    decisions = [each.get("type") for each in items(fields(answer).get("decisions"))]
    return await use.judge("approved" if answer is True or decisions == ["approve"] else "declined")


def _keeping_results(tool: BaseTool, ended: list[Any], once: bool) -> BaseTool:
    """A copy that notes what the tool returns or raises, since its message may hold only a repr.

    With `once`, a retry by other middleware, which nobody would judge, gets the same again.
    """

    def noting(act: Callable[..., Any]) -> Any:
        @wraps(act)
        async def note(*given: Any, **named: Any) -> object:
            if not (once and ended):
                try:
                    ended.append(await settled(act(*given, **named)))
                except Exception as error:
                    ended.append(error)
            if isinstance(ended[-1], Exception):
                raise ended[-1]
            return ended[-1]

        return note

    run = wraps(tool._run)(lambda *given, **named: _at_once(noting(tool._run)(*given, **named)))
    return tool.model_copy(update={"_run": run, "_arun": noting(tool._arun)})


def _at_once(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """With nothing to wait for, it ends at its first step, and needs no event loop."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise AssertionError


def _last_word(request: ModelRequest[Any]) -> ModelResponse[Any] | None:
    said = (m for m in reversed(request.messages) if m.name != _OURS)
    results = takewhile(lambda message: isinstance(message, ToolMessage), said)
    last = (m for m in results if fields(getattr(m, "artifact", None)).keys() == _ENDS_TURN.keys())
    return next((ModelResponse([AIMessage(refusal.text)]) for refusal in last), None)


async def _on_this_thread(work: Callable[..., Any], *given: object, **named: object) -> Any:
    return work(*given, **named)


async def _on_its_own_thread(work: Callable[..., Any], *given: object, **named: object) -> Any:
    """Calls that wait their turn must not use up the threads that an earlier one needs."""
    work = partial(work, *given, **named)
    return await to_thread.run_sync(work, abandon_on_cancel=True, limiter=CapacityLimiter(1))


def _bound(tool: Tool, session: Session, asked: ToolCall) -> StructuredTool:
    # A task that is run again from a checkpoint keeps its id. A model may reuse call ids.
    request_id = info.task_id if (info := get_runtime().execution_info) else None

    def make(*_: object, **__: object) -> ToolMessage:
        result = session.call(tool.name, asked["args"], request_id=request_id)
        return _answer(asked, result.text, result.ok)

    return _declared(tool, func=make)


def _declared(tool: Tool, **how: Any) -> StructuredTool:
    return StructuredTool(
        name=tool.name, description=tool.description, args_schema=tool.schema, **how
    )


def _keeping(added: list[HumanMessage], response: ModelResponse[Any]) -> ModelResponse[Any]:
    """What the model was sent stays in the state, so the next request begins with this one."""
    return replace(response, result=[*added, *response.result])


def _answer(asked: ToolCall, text: str, ok: bool) -> ToolMessage:
    status = "success" if ok else "error"
    return ToolMessage(text, tool_call_id=asked["id"], name=asked["name"], status=status)


def _ending(use: ToolUse, returned: list[object], output: ToolOutput) -> Ending:
    if not (message := _result_in(output, use.id)):
        return True, None
    text, artifact = str(message.text), fields(message.artifact)
    if use.tool.startswith("Bash:"):
        return after_exit(artifact.get("exit_code"), text), text
    if message.status != "success":
        raised = (after_error(each) for each in returned if isinstance(each, Exception))
        return None if None in raised else after_failure(text), text
    reprs = (each for each in returned if str(each) == text)
    return True, artifact.get("structured_content") or next(reprs, text)


def _result_in(output: ToolOutput, call_id: str | None) -> ToolMessage | None:
    if isinstance(output, ToolMessage):
        return output
    update = getattr(output, "update", None)
    messages = update.get("messages", []) if isinstance(update, dict) else []
    results = (m for m in messages if isinstance(m, ToolMessage) and m.tool_call_id == call_id)
    return next(results, None)


def _queue(request: ToolCallRequest, session: Session) -> tuple[str | None, list[str | None]]:
    """The response, and its calls that have no result yet, if their order matters."""
    answered = set()
    for message in reversed(request.state["messages"]):
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
        elif isinstance(message, AIMessage):
            calls = [call for call in message.tool_calls if call["id"] not in answered]
            if order_matters([call["name"] for call in calls], session):
                return message.id, [call["id"] for call in calls]
            break
    return None, []
