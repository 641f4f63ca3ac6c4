"""What a run's model has been told, and the SDK's hooks through which we see its requests.

No hook of the SDK adds to the history, so a reminder goes into what it does keep: a run's input,
or a tool's result.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import agents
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

from bythebook.adapters.hosts.frameworks.sessions import (
    admit_remote_tools,
    order_matters,
    warn_of_escape,
)
from bythebook.adapters.hosts.frameworks.uses import ToolUse, as_received, asks_the_user, settled
from bythebook.aio import in_thread
from bythebook.projections.repeats import is_news, is_reminded_of_the_run
from bythebook.session import Session

Items = list[TResponseInputItem]

_HOOKS = [name for name in dir(RunHooks()) if name.startswith("on_")]
# What OpenAI runs itself, and no pattern means but by its name. Any other may reach anything.
SELF_CONTAINED = (
    *(agents.WebSearchTool, agents.FileSearchTool, agents.ImageGenerationTool, agents.ComputerTool),
    *(agents.CodeInterpreterTool, agents.ToolSearchTool, agents.ProgrammaticToolCallingTool),
)

# It is unset in a run that was not begun by `ByTheBook`.
CURRENT: "ContextVar[Conversation | None]" = ContextVar("bythebook_conversation", default=None)


class Instructions:
    """An agent's own, unchanged. They mark our copy of it, and notice a run that goes round us."""

    def __init__(self, original: Agent[Any], session: Session) -> None:
        self.original, self.session = original, session

    async def __call__(self, context: RunContextWrapper[Any], agent: Agent[Any]) -> Any:
        reminder = None if CURRENT.get() else await in_thread(self.session.reminder)
        if reminder:
            how = "its agent was given to Runner, where no call is locked either."
            warn_of_escape(self.session, f"{how} Run it through ByTheBook instead.")
        return await self.original.get_system_prompt(context)


class Conversation:
    def __init__(self, session: Session, kept_by_server: bool) -> None:
        self.session = session
        self._kept_by_server = kept_by_server  # then a request holds only what is new
        self.news: list[str | None] = []  # of calls that have ended, for the next result to bring
        self.approved: set[str | None] = set()  # the ids of calls, by the user
        self.running: dict[
            str, ToolUse
        ] = {}  # commands that go on in a sandbox, by its ids for them
        self._agent: Agent[Any] | None = None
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

    async def refusal(self, use: ToolUse) -> str | None:
        verdict = await use.judge("approved" if use.id in self.approved else "hold")
        self.approved.discard(use.id)
        if verdict.ends_turn and self._agent:
            self._agent.tool_use_behavior = "stop_on_first_tool"
        return verdict.text

    def addition(self, result: str = "") -> str:
        """What follows a tool's result: the news, and the reminder if that says more."""
        news, self.news = list(filter(None, self.news)), []
        return "\n\n".join(filter(None, [*news, self._reminder_after([result, *news])]))

    def options(self, config: RunConfig, hooks: RunHooks[Any]) -> dict[str, Any]:
        """The caller's own, with ours around them."""
        theirs = config.tool_execution or ToolExecutionConfig()
        execution = replace(theirs, max_function_tool_concurrency=1)  # for calls that are resumed

        async def filter_input(data: CallModelData[Any]) -> ModelInputData:
            remote = [tool for tool in data.agent.tools if not hasattr(tool, "_watching")]
            reach = {tool.name: not isinstance(tool, SELF_CONTAINED) for tool in remote}
            await in_thread(admit_remote_tools, self.session, reach)
            is_ours = isinstance(data.agent.instructions, Instructions)
            self._agent = data.agent if is_ours else self._agent
            return await (self._request if is_ours else _filtered)(data, config)

        async def pace(context: Any, agent: Agent[Any], response: ModelResponse) -> None:
            calls = [item for item in response.output if item.type == "function_call"]
            ordered = await in_thread(order_matters, [each.name for each in calls], self.session)
            if isinstance(agent.instructions, Instructions):
                await in_thread(self._have_asked, agent, calls)
            most = 1 if ordered else theirs.max_function_tool_concurrency
            execution.max_function_tool_concurrency = most
            await hooks.on_llm_end(context, agent, response)

        ours = RunHooks[Any]()
        vars(ours).update({name: getattr(hooks, name) for name in _HOOKS}, on_llm_end=pace)
        paced = replace(config, call_model_input_filter=filter_input, tool_execution=execution)
        return {"run_config": paced, "hooks": ours}

    def _have_asked(self, agent: Agent[Any], calls: list[Any]) -> None:
        """Given a function to decide, the SDK also asks about any arguments that it converts."""
        for twin in agent.tools:
            if isinstance(twin, agents.FunctionTool) and (
                found := getattr(twin, "_watching", None)
            ):
                given = (received(agent, c.name, c.arguments) for c in calls if c.name == twin.name)
                asks = any(asks_the_user(self.session, twin.name, each) for each in given)
                twin.needs_approval = asks or found[0].needs_approval

    def _reminder_after(self, texts: Iterable[str]) -> str | None:
        self._told += texts
        reminder = self.session.reminder()
        if not (reminder and is_news(reminder, self._told)):
            return None
        self._told.append(reminder)
        return reminder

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


def message(text: str) -> TResponseInputItem:
    return {"role": "user", "content": text}


def texts_of(items: Iterable[Any]) -> Iterator[str]:
    for item in items:
        said = item.get("output") or item.get("content") or ""
        parts = said if isinstance(said, list) else [said]
        yield from (str(p.get("text", "") if isinstance(p, dict) else p) for p in parts)


async def _filtered(data: CallModelData[Any], config: RunConfig) -> ModelInputData:
    theirs = config.call_model_input_filter
    return await settled(theirs(data)) if theirs else data.model_data


def received(agent: Any, name: str, arguments: object) -> object:
    """The arguments as the agent's function of that name gets them."""
    for tool in getattr(agent, "tools", ()):
        if isinstance(tool, agents.FunctionTool) and tool.name == name:
            return as_received(arguments, tool.params_json_schema.get("properties", {}))
    return arguments
