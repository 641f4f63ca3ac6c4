"""A LangChain middleware. Its async hooks are the plain ones, on a worker thread."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
    hook_config,
)
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.runtime import Runtime, get_runtime
from langgraph.types import Command

from bythebook.adapters.hosts.frameworks.ordering import Turnstile
from bythebook.adapters.hosts.frameworks.sessions import Sessions, Source, tools_beside
from bythebook.aio import in_thread
from bythebook.sessions.session import Session
from bythebook.tools.tool import Tool

State = AgentState[Any]
ToolOutput = ToolMessage | Command[Any]

_NUDGE = "bythebook"  # the name on the gate's messages, which tells them from a person's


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
        if any(isinstance(m, HumanMessage) and m.name != _NUDGE for m in state["messages"][-1:]):
            session.new_turn()

    async def abefore_agent(self, state: State, runtime: Runtime[Any]) -> None:
        await in_thread(self.before_agent, state, runtime)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return handler(self._briefed(request))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        return await handler(await in_thread(self._briefed, request))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolOutput]
    ) -> ToolOutput:
        return handler(self._with_tool(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolOutput]]
    ) -> ToolOutput:
        return await handler(await in_thread(self._with_tool, request))

    @hook_config(can_jump_to=["model"])
    def after_agent(self, state: State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        if not (nudge := self._session(runtime).stop_nudge()):
            return None
        withdrawn = {"structured_response": None} if "structured_response" in state else {}
        return {"jump_to": "model", "messages": [HumanMessage(nudge, name=_NUDGE)], **withdrawn}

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

    def _briefed(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        """The tools are added for each request, since they depend on the session."""
        session = self._session(request.runtime)
        taken = [t.get("name") if isinstance(t, dict) else t.name for t in request.tools]
        ours = [_declared(tool) for tool in tools_beside(session, taken)]
        request = request.override(tools=[*request.tools, *ours])
        if reminder := session.reminder():
            return request.override(system_message=_extended(request.system_message, reminder))
        return request

    def _with_tool(self, request: ToolCallRequest) -> ToolCallRequest:
        if request.tool is not None:
            return request
        runtime = get_runtime()
        session, call = self._session(runtime), request.tool_call
        tools = {tool.name: tool for tool in session.tools()}
        if call["name"] not in tools:
            return request
        # A task that is run again from a checkpoint keeps its id. A model may reuse call ids.
        request_id = runtime.execution_info.task_id if runtime.execution_info else None
        batch, line = _batch(request, set(tools))

        def make(*_: object, **__: object) -> ToolMessage:
            with self._turnstile.in_order(batch, line, call["id"]):
                result = session.call(call["name"], call["args"], request_id=request_id)
            return ToolMessage(
                result.text,
                tool_call_id=call["id"],
                name=call["name"],
                status="success" if result.ok else "error",
            )

        async def amake(*_: object, **__: object) -> ToolMessage:
            return await in_thread(make)

        return request.override(tool=_declared(tools[call["name"]], func=make, coroutine=amake))


def _declared(tool: Tool, **how: Any) -> StructuredTool:
    return StructuredTool(
        name=tool.name, description=tool.description, args_schema=tool.schema, **how
    )


def _extended(system: SystemMessage | None, text: str) -> SystemMessage:
    """Some providers take a system message only at the start."""
    if system is None:
        return SystemMessage(text)
    if isinstance(system.content, str):
        return system.model_copy(update={"content": f"{system.content}\n\n{text}"})
    return system.model_copy(update={"content": [*system.content, {"type": "text", "text": text}]})


def _batch(request: ToolCallRequest, ours: set[str]) -> tuple[object, list[object]]:
    """The response that asked for this call, and its calls to us that have no result yet."""
    answered = set()
    for message in reversed(request.state["messages"]):
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
        elif isinstance(message, AIMessage):
            calls = [c for c in message.tool_calls if c["name"] in ours and c["id"] not in answered]
            return message.id, [call["id"] for call in calls]
    return None, []
