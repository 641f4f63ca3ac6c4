"""What takes the place of the SDK's `Runner`."""

from collections.abc import AsyncIterator, Callable
from typing import Any, Literal

from agents import (
    Agent,
    RunConfig,
    RunHooks,
    Runner,
    RunResult,
    RunResultStreaming,
    RunState,
    StreamEvent,
    Usage,
)

from bythebook.adapters.hosts.frameworks.openai_agents.conversation import (
    Conversation,
    Instructions,
    Items,
    message,
    received,
)
from bythebook.adapters.hosts.frameworks.openai_agents.equipment import Equipment
from bythebook.adapters.hosts.frameworks.sessions import Sessions, Source, warn_of_escape
from bythebook.adapters.hosts.frameworks.uses import record_a_no
from bythebook.aio import in_thread
from bythebook.domain.errors import Refused
from bythebook.session import Session

Input = str | Items | RunState[Any]

_ON_THE_SERVER = ("conversation_id", "previous_response_id", "auto_previous_response_id")


class ByTheBook:
    """`await ByTheBook(engine).run(agent, prompt, session=history)`, with `Runner`'s arguments.

    With an engine, the session is `session.session_id`, else `conversation_id`, else the run
    config's `group_id`. `source` may also be one session, or a function from `context` to one.
    """

    def __init__(self, source: "Source[Any] | None" = None) -> None:
        how = "Pass session=, conversation_id= or RunConfig(group_id=) to the run"
        self._sessions = Sessions(source, how)

    async def run(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResult:
        turn = await in_thread(self._turn, starting_agent, input, options)
        while True:
            with turn.conversation.current():
                result = await Runner.run(**turn.arguments)
            if not await in_thread(turn.goes_on, result):
                return result

    def run_sync(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResult:
        turn = self._turn(starting_agent, input, options)
        while True:
            with turn.conversation.current():
                result = Runner.run_sync(**turn.arguments)
            if not turn.goes_on(result):
                return result

    def run_streamed(self, starting_agent: Agent[Any], input: Input, **options: Any) -> "Stream":
        return Stream(lambda: self._turn(starting_agent, input, options))

    def equip(self, agent: Agent[Any], **options: Any) -> Agent[Any]:
        """The copy that a run with these options uses. `RunState.from_json` needs it."""
        return Equipment(self._session(options)).fit(agent)

    def _turn(self, agent: Agent[Any], input: Input, options: dict[str, Any]) -> "Turn":
        return Turn(self._session(options), agent, input, options)

    def _session(self, options: dict[str, Any]) -> Session:
        config = options.get("run_config") or {}
        conversation = (
            getattr(options.get("session"), "session_id", None)
            or options.get("conversation_id")
            or (config.get("group_id") if isinstance(config, dict) else config.group_id)
        )
        return self._sessions.find(options.get("context"), conversation)


class Stream:
    """The events of all a turn's runs. Other attributes are the latest `RunResultStreaming`'s."""

    def __init__(self, begin: Callable[[], "Turn"]) -> None:
        self._begin = begin
        self._latest: RunResultStreaming | None = None
        self._cancelled = False
        self._events = self._stream()
        self.is_complete = False

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or self._latest is None:
            raise AttributeError(f"There is no {name} yet. The run starts in stream_events().")
        return getattr(self._latest, name)

    def stream_events(self) -> AsyncIterator[StreamEvent]:
        return self._events

    def cancel(self, mode: Literal["immediate", "after_turn"] = "immediate") -> None:
        """The application's own stop, which the gate lets through."""
        self._cancelled = True
        if self._latest:
            self._latest.cancel(mode)

    async def _stream(self) -> AsyncIterator[StreamEvent]:
        turn = await in_thread(self._begin)
        try:
            while not self._cancelled:
                with turn.conversation.current():
                    self._latest = Runner.run_streamed(**turn.arguments)
                async for event in self._latest.stream_events():
                    yield event
                if self._cancelled or not await in_thread(turn.goes_on, self._latest):
                    break
        except GeneratorExit:
            if not self._cancelled:
                how = "its stream was dropped. Read it to the end, or call cancel()."
                self.cancel()
                warn_of_escape(turn.session, how)
            raise
        finally:
            self.is_complete = True


class Turn:
    """One run of the SDK, and one more for each stop that is blocked.

    `arguments` are those of the next run. Making a turn, and `goes_on`, wait for the store.
    """

    def __init__(
        self, session: Session, agent: Agent[Any], input: Input, options: dict[str, Any]
    ) -> None:
        self.session = session
        self._equipment = Equipment(session)
        self._spent = Usage()
        self.conversation = Conversation(session, any(map(options.get, _ON_THE_SERVER)))
        agent, config = self._equipment.fit(agent), options.get("run_config") or {}
        config = RunConfig(**config) if isinstance(config, dict) else config
        latest = [message(input)] if isinstance(input, str) else input
        if isinstance(latest, list) and any(item.get("role") == "user" for item in latest[-1:]):
            session.new_turn()
        if isinstance(input, RunState):
            self._resume(input)
        else:
            input = self.conversation.with_reminder(input)
        ours = self.conversation.options(config, options.get("hooks") or RunHooks())
        self.arguments = {"starting_agent": agent, "input": input, **options, **ours}

    def goes_on(self, result: RunResult | RunResultStreaming) -> bool:
        result.context_wrapper.usage.add(self._spent)
        if result.interruptions or not (nudge := self.session.stop_nudge()):
            return False
        self._spent = result.context_wrapper.usage
        given = self.arguments
        if given.get("previous_response_id") or given.get("auto_previous_response_id"):
            given["previous_response_id"] = result.last_response_id
        keepers = ("session", "conversation_id", "previous_response_id")
        history = [] if any(given.get(k) is not None for k in keepers) else result.to_input_list()
        given["input"] = [*history, *self.conversation.with_reminder([message(nudge)])]
        given["starting_agent"] = self._equipment.fit(result.last_agent)
        given["context"] = result.context_wrapper.context
        return True

    def _resume(self, saved: RunState[Any]) -> None:
        if not isinstance(getattr(saved._current_agent, "instructions", None), Instructions):
            how = (
                "a saved run has no tools, reminder or locks. Restore it with "
                "RunState.from_json(book.equip(agent, session=...), saved)."
            )
            if self.session.has_rules():
                raise Refused("invalid_argument", f"No call could be judged, since {how}")
            warn_of_escape(self.session, how)
        assert saved._context
        for item in saved.get_interruptions():
            name, call_id = item.name or "", item.call_id or ""
            answer = saved._context.get_approval_status(name, call_id, existing_pending=item)
            if answer:
                self.conversation.approved.add(call_id)
            elif answer is False:
                record_a_no(self.session, name, received(item.agent, name, item.arguments))
