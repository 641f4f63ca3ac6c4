"""A LangChain middleware. Its async hooks are the plain ones, on a worker thread."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
    hook_config,
)
from langchain_core.messages import AIMessage, HumanMessage, ToolCall, ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.runtime import Runtime, get_runtime
from langgraph.types import Command

from bythebook.adapters.hosts.frameworks.calls import Call
from bythebook.adapters.hosts.frameworks.ordering import ALONE, Place, Turnstile, order_matters
from bythebook.adapters.hosts.frameworks.sessions import Sessions, Source, tools_beside
from bythebook.aio import in_thread
from bythebook.projections.repeats import is_news
from bythebook.sessions.session import Session
from bythebook.tools.tool import Tool

State = AgentState[Any]
ToolOutput = ToolMessage | Command[Any]

_OURS = "bythebook"  # the name on our messages, which tells them from a person's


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
        return _keeping(added, handler(request))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        request, added = await in_thread(self._briefed, request)
        return _keeping(added, await handler(request))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolOutput]
    ) -> ToolOutput:
        request, call, place = self._prepared(request)
        with self._turnstile.in_order(place):
            if call is None:
                return handler(request)
            if refusal := call.begin():
                return _answer(request.tool_call, refusal, ok=False)
            try:
                output = handler(request)
            except Exception:
                call.end(ok=False)
                raise
            return _ended(call, output)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolOutput]]
    ) -> ToolOutput:
        request, call, place = await in_thread(self._prepared, request)
        async with self._turnstile.in_order_async(place):
            if call is None:
                return await handler(request)
            if refusal := await in_thread(call.begin):
                return _answer(request.tool_call, refusal, ok=False)
            try:
                output = await handler(request)
            except Exception:
                await in_thread(call.end, ok=False)
                raise
            return await in_thread(_ended, call, output)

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
        taken = [t.get("name") if isinstance(t, dict) else t.name for t in request.tools]
        ours = [_declared(tool) for tool in tools_beside(session, taken)]
        reminder, added = session.reminder(), []
        if reminder and is_news(reminder, (message.text for message in request.messages)):
            added = [HumanMessage(reminder, name=_OURS)]
        tools, messages = [*request.tools, *ours], [*request.messages, *added]
        return request.override(tools=tools, messages=messages), added

    def _prepared(self, request: ToolCallRequest) -> tuple[ToolCallRequest, Call | None, Place]:
        """Gives a call of ours its tool. Any other is the agent's own, and is watched."""
        runtime, asked = get_runtime(), request.tool_call
        session = self._session(runtime)
        ours = {tool.name: tool for tool in session.tools()}
        place = _place(request, session, set(ours))
        if request.tool is not None or asked["name"] not in ours:
            return request, Call(session, asked["name"], asked["args"], asked["id"]), place
        # A task that is run again from a checkpoint keeps its id. A model may reuse call ids.
        request_id = runtime.execution_info.task_id if runtime.execution_info else None

        def make(*_: object, **__: object) -> ToolMessage:
            result = session.call(asked["name"], asked["args"], request_id=request_id)
            return _answer(asked, result.text, result.ok)

        async def amake(*_: object, **__: object) -> ToolMessage:
            return await in_thread(make)

        tool = _declared(ours[asked["name"]], func=make, coroutine=amake)
        return request.override(tool=tool), None, place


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


def _ended(call: Call, output: ToolOutput) -> ToolOutput:
    """The news follows the tool's own result. Without one, the reminder brings it."""
    message = _result_in(output, call.id)
    if message is None:
        call.end(ok=True)
    elif news := call.end(message.status == "success", str(message.text)):
        if isinstance(message.content, str):
            message.content += f"\n\n{news}"
        else:
            message.content = [*message.content, {"type": "text", "text": f"\n\n{news}"}]
    return output


def _result_in(output: ToolOutput, call_id: str | None) -> ToolMessage | None:
    if isinstance(output, ToolMessage):
        return output
    update = getattr(output, "update", None)
    messages = update.get("messages", []) if isinstance(update, dict) else []
    results = (m for m in messages if isinstance(m, ToolMessage) and m.tool_call_id == call_id)
    return next(results, None)


def _place(request: ToolCallRequest, session: Session, ours: set[str]) -> Place:
    """Among the calls of its response that have no result yet, if their order matters."""
    answered = set()
    for message in reversed(request.state["messages"]):
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
        elif isinstance(message, AIMessage):
            calls = [call for call in message.tool_calls if call["id"] not in answered]
            if order_matters([call["name"] for call in calls], ours, session):
                return Place(message.id, [call["id"] for call in calls], request.tool_call["id"])
            break
    return ALONE
