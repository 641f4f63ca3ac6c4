"""One turn of a conversation: a run of the SDK, and one more for each stop that is blocked."""

from typing import Any

from agents import Agent, RunConfig, RunResult, RunResultStreaming, RunState, Usage

from bythebook.adapters.hosts.frameworks.openai_agents.conversation import (
    Conversation,
    Items,
    is_equipped,
    message,
)
from bythebook.adapters.hosts.frameworks.openai_agents.equipment import Equipment
from bythebook.adapters.hosts.frameworks.sessions import warn_of_escape
from bythebook.sessions.session import Session

Input = str | Items | RunState[Any]

_ON_THE_SERVER = ("conversation_id", "previous_response_id", "auto_previous_response_id")


class Turn:
    """`arguments` are those of the next run. Making a turn, and `goes_on`, wait for the store."""

    def __init__(
        self, session: Session, agent: Agent[Any], input: Input, options: dict[str, Any]
    ) -> None:
        self.session = session
        self._equipment = Equipment(session)
        self._spent = Usage()
        self.conversation = Conversation(session, any(map(options.get, _ON_THE_SERVER)))
        agent, config = self._equipment.fit(agent), options.get("run_config") or {}
        config = RunConfig(**config) if isinstance(config, dict) else config
        if _is_human(input):
            session.new_turn()
        if not isinstance(input, RunState):
            input = self.conversation.with_reminder(input)
        ours = self.conversation.options(config, options.get("hooks"))
        self.arguments = {"starting_agent": agent, "input": input, **options, **ours}

    def goes_on(self, result: RunResult | RunResultStreaming) -> bool:
        result.context_wrapper.usage.add(self._spent)
        if not is_equipped(result.last_agent):
            warn_of_escape(
                self.session,
                "a saved run went on without tools, reminder or locks. Restore it with "
                "RunState.from_json(book.equip(agent, session=...), saved).",
            )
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


def _is_human(input: Input) -> bool:
    if isinstance(input, list):
        return any(item.get("role") == "user" for item in input[-1:])
    return isinstance(input, str)
