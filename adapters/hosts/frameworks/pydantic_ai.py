"""A pydantic-ai capability."""

from collections.abc import AsyncIterable
from dataclasses import replace
from typing import Any

from pydantic_ai import (
    AbstractToolset,
    DeferredToolRequests,
    FunctionToolset,
    RunContext,
    Tool,
)
from pydantic_ai.capabilities import AbstractCapability, AgentNode, CapabilityOrdering, NodeResult
from pydantic_ai.messages import (
    AgentStreamEvent,
    FinalResultEvent,
    ModelRequest,
    ModelResponse,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.output import OutputContext, PendingModelResponse
from pydantic_graph import End

import bythebook
from bythebook.adapters.hosts.frameworks.pydantic_tools import Watch
from bythebook.adapters.hosts.frameworks.sessions import (
    Sessions,
    Source,
    order_matters,
    warn_of_escape,
)
from bythebook.aio import AsyncSession, in_thread
from bythebook.domain.progress import OPEN
from bythebook.projections.repeats import is_news

# So that it sees the history after others have trimmed it, and stands next to the tools.
_LAST = CapabilityOrdering(position="innermost")
_TOO_LATE = (
    "run_stream() had already taken its final output when the same response opened work. "
    "Use run_stream_events() or run()."
)


class ByTheBook(AbstractCapability[Any]):
    """`Agent(model, capabilities=[ByTheBook(engine)])`.

    With an engine, the session is the run's `conversation_id` and `user_id`. `source` may also be
    one session, or a function from the `RunContext` to a session.
    """

    def __init__(self, source: "Source[RunContext[Any]] | None" = None) -> None:
        self._sessions = Sessions(source, "Pass conversation_id= to the run")

    @classmethod
    def get_serialization_name(cls) -> None:
        """An engine cannot be written in an agent spec."""

    def get_ordering(self) -> CapabilityOrdering:
        return _LAST

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        found = await in_thread(self._sessions.find, ctx, ctx.conversation_id, ctx.user_id)
        session = AsyncSession(found)
        return _Turn(session, await session.tools())


class _Turn(AbstractCapability[Any]):
    def __init__(self, session: AsyncSession, tools: list[bythebook.Tool]) -> None:
        self._session = session
        self._toolset = FunctionToolset[Any]([self._offer(tool) for tool in tools])
        self._watch = Watch(session.sync, set(self._toolset.tools))
        self._declared_final = False  # in the node that is running

    def get_ordering(self) -> CapabilityOrdering:
        return _LAST

    def get_toolset(self) -> FunctionToolset[Any]:
        return self._toolset

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return self._watch.around(toolset)

    async def wrap_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any, handler: Any
    ) -> Any:
        return await self._watch.output(ctx, output_context, output, handler)

    async def before_run(self, ctx: RunContext[Any]) -> None:
        self._watch.expect(ctx.messages)
        if _has_human_input(ctx):
            await self._session.new_turn()

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        requests = [m for m in request_context.messages if isinstance(m, ModelRequest)]
        await self._watch.before_request(ctx, request_context)
        told = (str(getattr(part, "content", "")) for request in requests for part in request.parts)
        if (reminder := await self._session.reminder()) and is_news(reminder, told):
            # As plain user text: the first framed or system part changes the system prompt.
            ctx.enqueue(reminder)
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        """The manager is made anew for each request, so only this response's calls are affected."""
        names, manager = [call.tool_name for call in response.tool_calls], ctx.tool_manager
        ordered = await in_thread(order_matters, names, self._session.sync)
        if ordered and manager and manager.tools:
            manager.tools = {
                name: replace(tool, tool_def=replace(tool.tool_def, sequential=True))
                for name, tool in manager.tools.items()
            }
        return response

    async def after_node_run(
        self, ctx: RunContext[Any], *, node: "AgentNode[Any]", result: "NodeResult[Any]"
    ) -> "NodeResult[Any]":
        pauses = DeferredToolRequests | PendingModelResponse
        stops = isinstance(result, End) and not isinstance(result.data.output, pauses)
        # Only run_stream() goes from a declared result to the end with no node between.
        too_late, self._declared_final = self._declared_final, False
        if stops and (nudge := await self._session.stop_nudge()):
            if too_late:
                warn_of_escape(self._session.sync, _TOO_LATE)
            else:
                ctx.enqueue(nudge, priority="when_idle")
        return result

    @property
    def has_wrap_run_event_stream(self) -> bool:
        """Otherwise every request would be streamed, whether or not the caller asked."""
        return False

    async def wrap_run_event_stream(
        self, ctx: RunContext[Any], *, stream: AsyncIterable[AgentStreamEvent]
    ) -> AsyncIterable[AgentStreamEvent]:
        """`run_stream` ends at the first FinalResultEvent. Without one, it goes by the gate."""
        async for event in super().wrap_run_event_stream(ctx, stream=stream):
            if isinstance(event, FinalResultEvent):
                if await self._may_be_blocked():
                    continue
                self._declared_final = True
            yield event

    async def _may_be_blocked(self) -> bool:
        try:
            steps = await self._session.todo()
        except bythebook.StoreUnavailable:
            return False
        return any(step.status in OPEN for step in steps) or bool(await self._session.reminder())

    def _offer(self, tool: bythebook.Tool) -> Tool[Any]:
        async def call(**arguments: object) -> str:
            return (await self._session.call(tool.name, arguments)).text

        return Tool.from_schema(call, tool.name, tool.description, tool.schema, sequential=True)


def _has_human_input(ctx: RunContext[Any]) -> bool:
    """A UI adapter puts the prompt at the end of the history.

    A run that is resumed has none, though its history may end in an earlier run's reminder.
    """
    fresh = [message for message in ctx.messages[-1:] if message.run_id in (None, ctx.run_id)]
    parts = [part for message in fresh for part in message.parts]
    return ctx.prompt is not None or any(isinstance(part, UserPromptPart) for part in parts)
