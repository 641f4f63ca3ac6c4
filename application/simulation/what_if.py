"""Answers "what if?" about a protocol, by running it again and again with one thing changed.

Each branch and each mishap is tried once, on the first path that reaches it. So the number of runs
grows with the size of the protocol, and not with the number of its paths.
"""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bythebook.domain import parameters
from bythebook.domain.documents import Parameter, Protocol, ValueCondition
from bythebook.domain.progress import StepStatus
from bythebook.domain.run.instances import Instance, Path
from bythebook.domain.run.state import HoldKind, ProtocolRun, Ruling
from bythebook.domain.text import one_line
from bythebook.domain.validation.finding import located_steps
from bythebook.projections.views import View, condition_text
from bythebook.simulation.players import Players
from bythebook.simulation.world import Fate, Question, World

Definition = tuple[str, Path]  # the protocol that has it, and where
Script = Mapping[tuple[str, Definition | str], str]  # the answers that are not the usual ones

_MISHAPS: dict[str, dict[str, str]] = {
    "command": {Fate.FAILS: "fails", Fate.CRASHES_AFTER: "is cut off by a crash"},
    "call": {Fate.CRASHES_AFTER: "is cut off by a crash"},
    "step": {"failed": "fails"},
    "hold": {"reject": "is rejected"},
}
_NEED_JUDGEMENT = (HoldKind.INTERRUPTED, HoldKind.BLOCKED)
_IDLE_MOVES = 20  # in a row, after which a run is taken to be stuck


@dataclass
class Named(View):
    id: str
    text: str


@dataclass
class Case(View):
    kind: str  # "branch" or "mishap"
    what_if: str
    given: list[str]  # the other things that it takes to get there
    ends: str
    done: list[Named]
    undone: list[Named]
    left: list[Named]  # what had an effect that still stands, if the run did not end as done


@dataclass
class Simulation(View):
    name: str
    cases: list[Case]  # the first is the one where all goes well
    no_undo: list[Named]  # steps with a command or a locked call that a later failure leaves
    not_reached: list[str]  # the titles of steps that no case did


class _Scenario(NamedTuple):
    kind: str
    changes: tuple[str, ...]  # in words
    script: Script


def simulate(protocols: Sequence[Protocol], params: Mapping[str, str]) -> Simulation:
    """`protocols` has the one to run, and then those that it uses. Other values are made up."""
    main = protocols[0]
    optional = {n: p.model_copy(update={"default": ""}) for n, p in main.params.items()}
    parameters.bind(main.model_copy(update={"params": optional}), params)
    cases, no_undo, reached = [], dict[Definition, Named](), set[Definition]()
    waiting, tried = deque([_Scenario("branch", (), {})]), set[object]()
    while waiting:
        with _Trial(protocols, params, waiting.popleft()) as trial:
            trial.play()
            cases.append(trial.case())
            no_undo = dict(trial.without_undo()) | no_undo
            reached |= trial.reached()
            tried |= {_branch(trial.run, each, each.holds) for each in trial.run.rulings}
            for key, scenario in trial.variations():
                waiting += [] if key in tried else [scenario]
                tried.add(key)
            everything = {source: each.protocol for source, each in trial.run.used.items()}
    written = (each for pair in ({"": main} | everything).items() for each in _written(*pair))
    not_reached = [title for definition, title in written if definition not in reached]
    return Simulation(main.name, cases, list(no_undo.values()), not_reached)


class _Trial(World):
    """One run, in which all goes well but for what the scenario says."""

    def __init__(
        self, protocols: Sequence[Protocol], params: Mapping[str, str], scenario: _Scenario
    ) -> None:
        super().__init__(protocols, self._answer)
        self._params, self._scenario = params, scenario
        self._asked: list[Question] = []
        self._specs: dict[str, Parameter] = {}  # of the values that were made up

    def play(self) -> None:
        players, idle = Players(self), 0
        if players.start(self._params):
            raise self.refusal
        while self.run.running and idle < _IDLE_MOVES:
            before = self.run
            if any(hold.kind in _NEED_JUDGEMENT for hold in before.holds):
                return
            players.go_on()
            idle = idle + 1 if self.run.agenda is before.agenda else 0

    def value(self, name: str, spec: Parameter) -> str:
        self._specs[name] = spec
        return super().value(name, spec)

    def case(self) -> Case:
        run, (kind, changes, _) = self.run, self._scenario
        done = [s for s in run.step_ids if run.progress_of(s).status is StepStatus.DONE]
        return Case(
            kind,
            changes[-1] if changes else "all goes well",
            list(changes[:-1]),
            self._ending(),
            [self._named(step) for step in done if not run.instances[step].in_rollback],
            [self._named(each) for each in self._undone()],
            [self._named(step) for step in self._left()],
        )

    def reached(self) -> set[Definition]:
        run = self.run
        done = (s for s in run.step_ids if run.progress_of(s).status is StepStatus.DONE)
        return {_definition(run.instances[step]) for step in done}

    def without_undo(self) -> Iterator[tuple[Definition, Named]]:
        run = self.run
        for step in self._left() if run.status == "failed" else ():
            if not any(run.definition_of(each).undo for each in run.lineage(step)):
                yield _definition(run.instances[step]), self._named(step)

    def variations(self) -> Iterator[tuple[object, _Scenario]]:
        """Each other thing that could have happened in this run, under a key of its own."""
        run, (kind, changes, script) = self.run, self._scenario
        for ruling in run.rulings:
            if answer := self._to_turn(ruling):
                words = f"{ruling.point.id} {_turned(run, ruling)}"
                turned = _Scenario(kind, (*changes, words), {**script, **answer})
                yield _branch(run, ruling, not ruling.holds), turned
        for question in self._asked:
            for option, words in _MISHAPS.get(question.kind, {}).items():
                if option in question.options:
                    key = self._key(question)
                    what = f"{question.about} {one_line(run.title(question.about), 28)}"
                    mishap = _Scenario(
                        "mishap", (*changes, f"{what} {words}"), {**script, key: option}
                    )
                    yield (key, option), mishap

    def _to_turn(self, ruling: Ruling) -> Script:
        """What to answer for the condition to go the other way. Nothing, if it cannot."""
        run, (kind, step) = self.run, ruling.point
        condition = run.condition_at(ruling.point)
        if not isinstance(condition, ValueCondition):
            key = kind.value, _definition(run.instances[step])
            return {key: "no" if ruling.holds else "yes"} if condition else {}
        for name in self.samples.origins(condition.value):
            if name in self._specs and name not in self._params:
                for value in self.samples.values(name, self._specs[name]):
                    if condition.holds_for(value) != ruling.holds:
                        return {("value", name): value}
        return {}

    def _answer(self, question: Question) -> str:
        self._asked.append(question)
        answer = self._scenario.script.get(self._key(question))
        has_crashed = any(each.ending is Fate.CRASHES_AFTER for each in self.attempts)
        if answer is None or answer not in question.options:
            return question.options[0]
        return question.options[0] if answer == Fate.CRASHES_AFTER and has_crashed else answer

    def _key(self, question: Question) -> tuple[str, Definition | str]:
        kind, about, _ = question
        is_instance = about and kind != "value"
        return kind, _definition(self.run.instances[about]) if is_instance else about

    def _ending(self) -> str:
        run = self.run
        if run.running:
            return f"held: {run.holds[0].kind}" if run.holds else f"stuck: {self.refusal.code}"
        rollback = {"done": ", rolled back", "failed": ", rollback failed", None: ""}
        again = ", after it runs again" if run.reruns else ""
        return f"{run.status}{rollback.get(run.rollback)}{again}"

    def _undone(self) -> list[str]:
        """The steps and headings whose undo did something, and has nothing left to do."""
        run, undos = self.run, dict[str, list[str]]()
        for step in run.step_ids:
            for each in (each for each in run.lineage(step) if each.is_undo):
                progress = run.progress_of(step)
                undos.setdefault(each.parent or "", []).append(
                    progress.skip_cause or progress.status
                )
        return [each for each, ends in undos.items() if {*ends} - {"not_applicable"} == {"done"}]

    def _left(self) -> list[str]:
        """A person's step counts if it has an undo. Nothing else says that it changes things."""
        run, undone = self.run, self._undone()
        return [
            step
            for step in dict.fromkeys(each.step_id for each in self.effects)
            if run.status != "done" and not run.instances[step].in_rollback
            if (spec := run.spec(step)).run or spec.unlocks or spec.undo
            if not any(run.is_within(step, each) for each in undone)
        ]

    def _named(self, step: str) -> Named:
        return Named(step, self.run.title(step))


def _definition(instance: Instance) -> Definition:
    return instance.source, instance.path


def _branch(run: ProtocolRun, ruling: Ruling, holds: bool) -> object:
    return ruling.point.kind, _definition(run.instances[ruling.point.id]), holds


def _turned(run: ProtocolRun, ruling: Ruling) -> str:
    answer = "no" if ruling.holds else "yes"
    return f"{ruling.point.kind} {one_line(condition_text(run, ruling.point), 36)}: {answer}"


def _written(source: str, protocol: Protocol) -> Iterator[tuple[Definition, str]]:
    for at, step in located_steps(protocol):
        if not step.is_heading and (source or at[0] != "post_checks"):
            yield (source, at), step.title
