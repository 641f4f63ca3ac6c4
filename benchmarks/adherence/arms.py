"""The ways of having a model follow a procedure. All are given the same facts."""

import json
from collections.abc import Iterable

from adherence.policy import policy_of
from adherence.procedure import APPROVAL, Procedure
from adherence.world import World
from bythebook import Engine, Tool, is_news


class Prompt:
    """The procedure is in the system prompt."""

    ends_turn = False  # after the last call, the host takes the turn from the model

    def __init__(self, procedure: Procedure, world: World, engine: Engine) -> None:
        self.procedure, self.world = procedure, world

    def instructions(self) -> str:
        return self.procedure.prose

    def tools(self) -> list[Tool]:
        return self.procedure.offered()

    def reminder(self, history: Iterable[str]) -> str | None:
        return None

    def call(self, name: str, arguments: dict) -> str:
        return json.dumps(self.world.call(name, arguments)[1])

    def objection_to_stopping(self) -> str | None:
        return None

    def hear_the_user(self, approved: bool | None) -> None:
        pass

    def recorded_status(self) -> str | None:
        return None


class Hints(Prompt):
    """Each result also names the right call. The hints are never wrong, even about a branch."""

    def call(self, name: str, arguments: dict) -> str:
        return f"{super().call(name, arguments)}\n{self._hint()}"

    def _hint(self) -> str:
        if self.world.due is None:
            return f'Next: call end_turn {{"outcome": "{self.procedure.ends}"}}.'
        if self.world.due == APPROVAL:
            return 'Next: call end_turn {"outcome": "waiting"}, for the approval.'
        return f"Next: {self.procedure.call_of(self.world.due)}."


class AllHints(Hints):
    """Also before the first call, and after an approval or a lost context, as a reminder does."""

    def reminder(self, history: Iterable[str]) -> str | None:
        return None if self._hint() in list(history)[-1] else self._hint()


class ByTheBook(Prompt):
    """The program starts the run, as it chose the others' prompt, and offers only `protocol`."""

    def __init__(self, procedure: Procedure, world: World, engine: Engine) -> None:
        super().__init__(procedure, world, engine)
        self._engine, self._session = engine, engine.session("adherence", watched=True)
        engine.catalog.add(procedure.document)
        self._run = self._session.start(procedure.protocol["name"], procedure.params)

    def instructions(self) -> str:
        return ""

    def tools(self) -> list[Tool]:
        return [*super().tools(), *(t for t in self._session.tools() if t.name == "protocol")]

    def reminder(self, history: Iterable[str]) -> str | None:
        reminder = self._session.reminder()
        return reminder if reminder and is_news(reminder, history) else None

    def call(self, name: str, arguments: dict) -> str:
        if name == "protocol":
            return self._session.call(name, arguments).text
        if refusal := self._session.before_tool(name, arguments):
            return refusal
        ok, result = self.world.call(name, arguments)
        news = self._session.after_tool(name, arguments, ok, result)
        return "\n".join(filter(None, [json.dumps(result), news]))

    def objection_to_stopping(self) -> str | None:
        return self._session.stop_nudge()

    def hear_the_user(self, approved: bool | None) -> None:
        if approved is not None:
            for hold in self._engine.holds():
                if hold.kind == "confirmation":
                    self._engine.answer(hold.id, "approve" if approved else "reject", by="manager")
        self._session.new_turn()

    def recorded_status(self) -> str | None:
        return self._engine.run(self._run.id).status


class Policy(Prompt):
    """The procedure is a policy, and no prompt has it. The model hears of it only if refused."""

    def __init__(self, procedure: Procedure, world: World, engine: Engine) -> None:
        super().__init__(procedure, world, engine)
        self._engine, self._session = engine, engine.session("adherence", watched=True)
        self._choice: str | None = None
        engine.catalog.add(policy_of(procedure))

    def instructions(self) -> str:
        return ""

    def call(self, name: str, arguments: dict) -> str:
        verdict = self._session.judge(name, arguments)
        self.ends_turn = verdict.ends_turn
        if verdict.text:
            return verdict.text
        ok, result = self.world.call(name, arguments)
        self._session.after_tool(name, arguments, ok, result)
        return json.dumps(result)

    def hear_the_user(self, approved: bool | None) -> None:
        """A manager who was asked before the call was tried gives its hold the same answer."""
        self._session.new_turn()
        self.ends_turn = False
        if approved is not None:
            self._choice = "approve" if approved else "reject"
        for hold in self._engine.holds() if self._choice else ():
            self._engine.answer(hold.id, self._choice, by="manager")


ARMS = {
    "prompt": Prompt,
    "hints": Hints,
    "all-hints": AllHints,
    "bythebook": ByTheBook,
    "policy": Policy,
}
