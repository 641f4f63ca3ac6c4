"""Everything outside the engine: how commands and calls end, and what they really did."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple

from bythebook.commands.orders import MARK, CheckOrder
from bythebook.commands.runner import Command, CommandResult
from bythebook.domain.documents import Parameter, Protocol
from bythebook.domain.errors import Refused
from bythebook.domain.progress import Outcome
from bythebook.domain.run.guards import Result
from bythebook.domain.run.state import RUN, ProtocolRun
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.session import Session
from bythebook.simulation.samples import SampleCall, Samples, for_made_up_values, without_versions
from bythebook.simulation.sandbox import Sandbox
from bythebook.simulation.stand_ins import Crash

OPERATOR = "operator"
FOLDER = "/sandbox"


class Question(NamedTuple):
    """Something that the protocol leaves open. The first option is the one where all goes well."""

    kind: Literal["command", "call", "step", "check", "if", "until", "hold", "value", "which"]
    about: str  # the id of an instance, or the name of a value
    options: Sequence[str]


Chooser = Callable[[Question], str]


class Fate(StrEnum):
    SUCCEEDS = "succeeds"
    FAILS = "fails"
    CRASHES_AFTER = "takes effect, and the engine crashes"
    CRASHES_BEFORE = "has no effect yet when the engine crashes"
    NO_RESULT = "takes effect, and gives no result"
    TIMES_OUT = "takes effect, and times out"
    NO_OUTPUTS = "succeeds, and writes no outputs"
    CANNOT_BEGIN = "cannot begin"

    @property
    def has_effect(self) -> bool:
        return self not in (Fate.FAILS, Fate.CRASHES_BEFORE, Fate.CANNOT_BEGIN)


_RESULTS = {
    Fate.FAILS: CommandResult(1),
    Fate.NO_RESULT: CommandResult(None),
    Fate.TIMES_OUT: CommandResult(None, timed_out=True),
    Fate.NO_OUTPUTS: CommandResult(0),
    Fate.CANNOT_BEGIN: CommandResult(None, began=False),
}
_CALL_ENDINGS = list(Fate)[: list(Fate).index(Fate.NO_RESULT) + 1]
_EXIT_CODES = {"passes": 0, "fails": 1, "yes": 0, "no": 1, "neither": 2}


@dataclass(frozen=True)
class Attempt:
    """One time that a step's work was really tried, whatever the log says of it."""

    run_id: str
    step_id: str
    title: str
    kind: Literal["command", "call", "person"]
    ending: Fate
    values: Mapping[str, str]  # the parameters, outputs and loop variables that the step had


class World(Sandbox):
    """Has the first of the protocols run. The others are those that it uses."""

    refusal: Refused  # the latest

    def __init__(self, protocols: Sequence[Protocol], choose: Chooser) -> None:
        super().__init__()
        self.choose = choose
        self.protocol, self.samples = protocols[0], Samples(protocols)
        self.operator = self.another_engine(OPERATOR)
        self.watched = True  # the agent's host reports its tool calls
        self.session_id = "chat"
        self.runs: dict[str, ProtocolRun] = {}  # as they were last committed, oldest first
        self.pinned = "the first version"
        self.meanwhile: Callable[[], object] = bool  # is done while each command runs
        self.attempts: list[Attempt] = []
        self.story: list[str] = []
        for protocol in reversed(without_versions(protocols)):
            self.operator.catalog.add(for_made_up_values(protocol))

    @property
    def agent(self) -> Session:
        return self.engine.session(self.session_id, folder=FOLDER, watched=self.watched)

    @property
    def run(self) -> ProtocolRun:
        """The latest."""
        return next(reversed(self.runs.values()))

    @property
    def effects(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.ending.has_effect]

    def took_effect(self, run_id: str, step: str) -> bool:
        return any((each.run_id, each.step_id) == (run_id, step) for each in self.effects)

    def value(self, name: str, spec: Parameter) -> str:
        return self.choose(Question("value", name, self.samples.values(name, spec)))

    def values(self, specs: Mapping[str, Parameter]) -> dict[str, str]:
        return {name: self.value(name, spec) for name, spec in specs.items() if not spec.secret}

    def act(self, what: str, call: Callable[[], object]) -> str | None:
        """Tells the story of one move. Returns the code of a refusal, or "crash"."""
        self.story.append(what)
        try:
            call()
        except Refused as refusal:
            self.story.append(f"  It is refused: {refusal.code}.")
            self.refusal = refusal
            return refusal.code
        except Crash:
            self.story.append("  The engine crashes, and is restarted.")
            self.restart()
            return "crash"
        finally:
            for fault in self._faults:
                raise fault
        return None

    def attempt(self, step: str, kind: Literal["command", "call", "person"], ending: Fate) -> None:
        run = self.run
        title, values = run.title(step), run.values(step)
        self.attempts.append(Attempt(run.id, step, title, kind, ending, values))
        if kind != "person":
            self.story.append(f'  The {kind} of {step} "{title}" {ending}.')
        if ending in (Fate.CRASHES_BEFORE, Fate.CRASHES_AFTER):
            raise Crash

    def call(self, call: SampleCall, step: str | None) -> Fate:
        """The tool is entered. The call may be no step's work."""
        if step is None:
            return Fate.SUCCEEDS
        ending = Fate(self.choose(Question("call", step, _CALL_ENDINGS)))
        self.attempt(step, "call", ending)
        return ending

    def _run(self, command: Command) -> CommandResult:
        with self._noting_faults():
            return self._command(command)

    def _command(self, command: Command) -> CommandResult:
        step = command.env[MARK].partition("/")[2]
        spec = self.run.spec(step)
        possible = {Fate.TIMES_OUT: spec.timeout, Fate.NO_OUTPUTS: spec.outputs}
        endings = [each for each in Fate if possible.get(each, True)]
        ending = Fate(self.choose(Question("command", step, endings)))
        self.attempt(step, "command", ending)
        self.meanwhile()
        return _RESULTS.get(ending) or CommandResult(0, outputs=self.values(spec.outputs))

    def _check(self, order: CheckOrder) -> Result:
        of, step = order.id.of, order.id.step_id
        if of == "pins":
            return Result(Outcome.SUCCEEDED, 0, 0, self.pinned)
        options = ("passes", "fails") if of == "check" else ("yes", "no", "neither")
        verdict = self.choose(Question(of, step, options))
        self.story.append(f"  The `{of}` of {step}: {verdict}.")
        exit_code = _EXIT_CODES[verdict]
        return Result(Outcome.FAILED if exit_code else Outcome.SUCCEEDED, exit_code, 0, "")

    def _committed(self, uow: UnitOfWork) -> None:
        self.runs |= {stream.id: uow.states[stream.id] for stream in uow.changed(RUN)}
