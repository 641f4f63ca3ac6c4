"""What a run's model has been told, and the SDK's hooks through which we see its requests.

No hook of the SDK adds to the history, so a reminder goes into what it does keep: a run's input,
or a tool's result.
"""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from inspect import isawaitable
from typing import Any

from agents import (
    Agent,
    ModelResponse,
    RunConfig,
    RunContextWrapper,
    RunHooks,
    ToolExecutionConfig,
    TResponseInputItem,
)
from agents.run import CallModelData, ModelInputData

from bythebook.adapters.hosts.frameworks.ordering import order_matters
from bythebook.aio import in_thread
from bythebook.projections.repeats import is_news, is_reminded_of_the_run
from bythebook.sessions.session import Session

Items = list[TResponseInputItem]

# It is unset in a run that was not begun by `ByTheBook`.
CURRENT: "ContextVar[Conversation | None]" = ContextVar("bythebook_conversation", default=None)


class Equipped:
    """The instructions of an agent that has a part in the conversation, as no sub-agent has."""


def is_equipped(agent: Agent[Any]) -> bool:
    return isinstance(agent.instructions, Equipped)


class Conversation:
    def __init__(self, session: Session, kept_by_server: bool) -> None:
        self.session = session
        self._kept_by_server = kept_by_server  # then a request holds only what is new
        self._told: list[str] = []
        self._inserted: list[tuple[Items, TResponseInputItem]] = []

    @contextmanager
    def current(self) -> Iterator[None]:
        token = CURRENT.set(self)
        try:
            yield
        finally:
            CURRENT.reset(token)

    def with_reminder(self, input: str | Items) -> str | Items:
        items = [message(input)] if isinstance(input, str) else input
        reminder = self._reminder_after(texts_of(items))
        return [*items, message(reminder)] if reminder else input

    def addition(self, result: str, news: str | None) -> str:
        """What follows a tool's result: its news, and the reminder if that says more."""
        return "\n\n".join(filter(None, [news, self._reminder_after([result, news or ""])]))

    def options(self, config: RunConfig, hooks: RunHooks[Any] | None) -> dict[str, Any]:
        """The caller's own, with ours around them."""
        theirs = config.tool_execution or ToolExecutionConfig()
        execution = replace(theirs, max_function_tool_concurrency=1)  # for calls that are resumed

        async def filter_input(data: CallModelData[Any]) -> ModelInputData:
            if is_equipped(data.agent):
                return await self._request(data, config)
            return await _filtered(data, config)

        async def pace(response: ModelResponse) -> None:
            names = [item.name for item in response.output if item.type == "function_call"]
            ordered = await in_thread(self._order_matters, names)
            most = 1 if ordered else theirs.max_function_tool_concurrency
            execution.max_function_tool_concurrency = most

        return {
            "run_config": replace(
                config, call_model_input_filter=filter_input, tool_execution=execution
            ),
            "hooks": _Hooks(hooks or RunHooks(), pace),
        }

    def _reminder_after(self, texts: Iterable[str]) -> str | None:
        self._told += texts
        reminder = self.session.reminder()
        if not (reminder and is_news(reminder, self._told)):
            return None
        self._told.append(reminder)
        return reminder

    def _order_matters(self, names: list[str]) -> bool:
        return order_matters(names, {tool.name for tool in self.session.tools()}, self.session)

    async def _request(self, data: CallModelData[Any], config: RunConfig) -> ModelInputData:
        """Where a filter has cut the run out of the history, the reminder is put in and held."""
        history = data.model_data.input
        for before, item in self._inserted:
            if history[: len(before)] == before:
                history.insert(len(before), item)
        unfiltered, request = list(history), await _filtered(data, config)
        self._told = [*(self._told if self._kept_by_server else []), *texts_of(request.input)]
        reminder = await in_thread(self.session.reminder)
        if not reminder or is_reminded_of_the_run(reminder, self._told):
            return request
        self._told.append(reminder)
        if not self._kept_by_server:
            self._inserted.append((unfiltered, message(reminder)))
        return replace(request, input=[*request.input, message(reminder)])


class _Hooks(RunHooks[Any]):
    def __init__(
        self, theirs: RunHooks[Any], on_response: Callable[[ModelResponse], Awaitable[None]]
    ) -> None:
        self._theirs, self._on_response = theirs, on_response
        for name in dir(RunHooks()):
            if name.startswith("on_") and name != "on_llm_end":
                setattr(self, name, getattr(theirs, name))

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        await self._on_response(response)
        await self._theirs.on_llm_end(context, agent, response)


def message(text: str) -> TResponseInputItem:
    return {"role": "user", "content": text}


def texts_of(items: Iterable[Any]) -> Iterator[str]:
    for item in items:
        said = item.get("output") or item.get("content") or ""
        parts = said if isinstance(said, list) else [said]
        yield from (str(p.get("text", "") if isinstance(p, dict) else p) for p in parts)


async def settled(value: Any) -> Any:
    """The SDK's callbacks may be plain or async."""
    return await value if isawaitable(value) else value


async def _filtered(data: CallModelData[Any], config: RunConfig) -> ModelInputData:
    theirs = config.call_model_input_filter
    return await settled(theirs(data)) if theirs else data.model_data
