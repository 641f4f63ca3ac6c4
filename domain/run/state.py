"""What is known about a run, and the questions that rules and views ask of it."""

from collections.abc import Iterator
from datetime import datetime
from enum import StrEnum
from itertools import takewhile
from typing import Literal, NamedTuple

from bythebook.domain.attachments import Attachment
from bythebook.domain.checkouts import Checkout
from bythebook.domain.documents import PLACEHOLDER, CallPattern, Condition, Protocol, Shell, Step
from bythebook.domain.errors import Refused
from bythebook.domain.events import ERASED, Aggregate
from bythebook.domain.facts import Facts
from bythebook.domain.progress import OPEN, WORKED_ON, Evidence, Progress
from bythebook.domain.run.declarations import Declarations
from bythebook.domain.run.instances import (
    Instance,
    InstanceKind,
    Point,
    PointKind,
    UsedProtocol,
    definition_at,
)

_UNTOUCHED = Progress()


class RunStatus(StrEnum):
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Driver(StrEnum):
    """Who moves a run on when nothing holds it."""

    AGENT = "agent"  # whoever works in its session
    EXECUTOR = "executor"  # in a session that was made for this run alone
    SERVER = "server"  # likewise, and its starter has left that to the team's server


class HoldKind(StrEnum):
    CONFIRMATION = "confirmation"
    PERMISSION = "permission"
    REVIEW = "review"
    INTERRUPTED = "interrupted"
    WAITING = "waiting"
    MANUAL = "manual"
    QUESTION = "question"  # a condition in words, which the executor cannot answer
    CONDITION = "condition"  # a condition's check gave no answer
    BLOCKED = "blocked"  # no option holds, or a loop has had all its passes
    DEVIATION = "deviation"  # from a strict protocol
    CALL = "call"  # one exact call, which is a session's business and not a run's
    REDO = "redo"  # that would repeat a side effect
    REPEAT = "repeat"  # of what an earlier run did, or of what a restored store has forgotten


class HoldStatus(StrEnum):
    OPEN = "open"
    ANSWERED = "answered"
    WITHDRAWN = "withdrawn"


CHOICES = {
    HoldKind.CONFIRMATION: ("approve", "skip", "reject"),
    HoldKind.PERMISSION: ("approve", "skip", "reject"),
    HoldKind.REVIEW: ("approve", "skip", "reject"),
    HoldKind.INTERRUPTED: ("done", "retry", "fail"),
    HoldKind.REPEAT: ("done", "retry", "fail"),
    HoldKind.WAITING: ("resolved", "fail"),
    HoldKind.MANUAL: ("done", "skip", "fail"),
    HoldKind.QUESTION: ("yes", "no", "fail"),
    HoldKind.CONDITION: ("retry", "yes", "no", "fail"),
    HoldKind.BLOCKED: ("retry", "skip", "fail"),
    HoldKind.DEVIATION: ("approve", "reject"),
    HoldKind.CALL: ("approve", "reject"),
    HoldKind.REDO: ("approve", "reject"),
}
APPROVALS = (HoldKind.CONFIRMATION, HoldKind.PERMISSION)  # these cover what they showed


class StepRef(NamedTuple):
    run_id: str
    step_id: str


class UndoOwed(NamedTuple):
    title: str
    marks: tuple[str, ...]  # of the step that it would undo


class Answer(NamedTuple):
    choice: str | None  # with none, the note is guidance and the hold stays open
    note: str
    by: str
    via: str
    at: datetime


class Hold(NamedTuple):
    id: str
    kind: HoldKind
    step_id: str | None
    reason: str
    opened_at: datetime
    field: str | None = None
    asked_by_agent: bool = False
    inherited_from: StepRef | None = None  # an earlier run's step that was never reconciled
    status: HoldStatus = HoldStatus.OPEN
    guidance: tuple[Answer, ...] = ()
    answer: Answer | None = None
    wake_withheld: bool = False
    fields: dict[str, str] = {}  # noqa: RUF012 (these three are as they were when it opened)
    folder: str = ""
    pins: str | None = None  # a line for each pinned file; with none, they could not be read
    expires_at: datetime | None = None
    approvals: tuple[Answer, ...] = ()  # those before the last that was needed
    expired: bool = False
    claim: str = ""  # the reason that was given for a deviation or a redo

    @property
    def approvers(self) -> tuple[str, ...]:
        answers = (*self.approvals, self.answer)
        return tuple(each.by for each in answers if each and each.choice == "approve")


class Lease(NamedTuple):
    id: str
    epoch: int
    process: str  # enough for a worker on the same machine to see whether the holder lives


class Output(NamedTuple):
    value: str
    given_by: str
    first_given_by: str


class Ruling(NamedTuple):
    """How a condition was decided."""

    point: Point
    holds: bool
    evidence: Evidence
    reason: str
    by: str
    at: datetime


class Deviation(NamedTuple):
    kind: Literal["waived", "not_applicable", "unexplained", "no_option", "no_pass", "extra_pass"]
    step_id: str
    reason: str
    by: str
    at: datetime


class Note(NamedTuple):
    text: str
    by: str
    at: datetime


class OpenCall(NamedTuple):
    """A call whose end has not been seen."""

    number: int
    tool: str
    step: str | None
    once_only: tuple[str, ...]  # the steps that it both is unlocked by and would close
    may_prove: tuple[str, ...]
    witness: str  # whoever would report its end


class ProtocolRun(NamedTuple):
    id: str
    protocol_id: str
    version: int
    content_hash: str
    protocol: Protocol
    params: dict[str, str]
    folder: str
    started_at: datetime
    user: str
    users: tuple[str, ...]  # everybody who has had it, from its starter on
    session: str
    carried_from: str | None
    instances: dict[str, Instance]
    step_ids: tuple[str, ...]  # in the order of the plan
    numbers: dict[str, int]  # each step's place among those, counted from 1
    post_check_ids: tuple[str, ...]
    agenda: tuple[Point, ...]  # all that is left to do and to decide, in order
    progress: dict[str, Progress]  # of the instances that anything has happened to
    fields: dict[str, str]
    used: dict[str, UsedProtocol]  # by the text of `uses`
    declared: Declarations
    first_run_id: str  # of the runs that were carried over into this one, or its own
    requested_by: str | None
    askers: tuple[str, ...]  # who started or requested it, or a run that it continues
    watched: bool  # the agent's host reports its tool calls
    driver: Driver = Driver.AGENT
    shell: Shell = "sh"  # of the protocols that name none
    head_is_a_file: bool = False  # among its pins, as it began before that named the commit
    status: RunStatus = RunStatus.RUNNING
    closed_steps: int = 0  # kept, so that a step costs the same in a long run
    failed_step: str | None = None
    holds: tuple[Hold, ...] = ()
    past_holds: tuple[Hold, ...] = ()
    lease: Lease | None = None
    epoch: int = 0
    refusals: tuple[str, ...] = ()  # those logged since a step last closed
    reruns: tuple[str, ...] = ()  # a step for each time that it was to run again after a crash
    ended_at: datetime | None = None
    started_on: Checkout | None = None
    finished_on: Checkout | None = None
    stopped_on: Checkout | None = None  # at its cancel or its failure, before any undo
    report: str | None = None
    reason: str | None = None
    checks_run: dict[str, int] = {}  # noqa: RUF012 (how many results each step has in the log)
    ran_on: dict[str, str] = {}  # noqa: RUF012 (the folder's content after each step's command)
    checked_on: dict[str, str] = {}  # noqa: RUF012 (and after its check)
    granted: dict[str, tuple[Hold, ...]] = {}  # noqa: RUF012 (each step's answers in force)
    waivers: tuple[tuple[str, str], ...] = ()  # a step and a person, where it takes several
    lists: dict[str, tuple[str, ...]] = {}  # noqa: RUF012 (each loop's items)
    settled_lists: dict[str, tuple[str, ...]] = {}  # noqa: RUF012 (by name, if they cannot change)
    arguments: dict[str, dict[str, str]] = {}  # noqa: RUF012 (of each frame that was entered)
    outputs: dict[str, dict[str, Output]] = {}  # noqa: RUF012 (the latest, in each frame)
    outputs_given: tuple[tuple[str, dict[str, str]], ...] = ()  # by each instance, in order
    outputs_seen: dict[str, dict[str, str]] = {}  # noqa: RUF012 (by an instance, when it closed)
    rulings: tuple[Ruling, ...] = ()
    reopened: tuple[int, ...] = ()  # the places of the rulings whose question a redo put again
    deviations: tuple[Deviation, ...] = ()
    notes: tuple[Note, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    steps_begun: int = 0
    rollback: Literal["running", "done", "failed"] | None = None
    left: tuple[str, ...] = ()  # the instances whose undo or recovery was not done
    stopped: Lease | None = None  # of the worker from whom a cancel or a fail took the run
    reconciled: tuple[str, ...] = ()  # interrupted steps that a later run has answered for
    effects: dict[str, StepRef] = {}  # noqa: RUF012 (that earlier runs left, by their marks)
    execution_ids: dict[str, str] = {}  # noqa: RUF012 (of earlier runs' commands, likewise)
    undos_inherited: tuple[UndoOwed, ...] = ()  # that earlier runs left
    continued_by: str | None = None
    restored: bool = False  # its store is a copy, and nobody has yet said where the work had got to
    paused: str | None = None  # the reason
    worked_on_by: tuple[str, ...] = ()  # or on a run that it continues. Its user may be missing
    work_when_handed: tuple[int, ...] = ()
    parked: bool = False  # its session has gone on to another run
    in_turn: bool = True  # no end of the agent's present turn is in the log
    calls: int = 0
    call_approvers: tuple[str, ...] = ()  # of single calls that were then made
    facts: Facts = Facts()
    last_proven: tuple[str, ...] = ()  # the steps that the last call to end was the `done_by` of
    last_unsure: tuple[str, ...] = ()  # and those that it may or may not have done
    open_calls: tuple[OpenCall, ...] = ()
    unlocked_calls: dict[str, int] = {}  # noqa: RUF012 (how many each step has made, edits aside)
    called_at: str | None = None  # the step that was in hand at the agent's latest call
    called_early: tuple[str, ...] = ()  # steps whose call was made in spite of its lock

    @property
    def running(self) -> bool:
        return self.status is RunStatus.RUNNING

    @property
    def work(self) -> tuple[int, ...]:
        """Counts, of which one moves whenever somebody does anything in the run."""
        grown = (self.step_ids, self.rulings, self.attachments, self.holds + self.past_holds)
        return (self.closed_steps, self.steps_begun, self.calls, self.epoch, *map(len, grown))

    @property
    def involved(self) -> tuple[str, ...]:
        """Those whose approval is no second pair of eyes: of a step, of a call, or to `attest`."""
        return tuple(dict.fromkeys([*self.askers, *self.worked_on_by, self.user]))

    def with_worker(self, person: str) -> "ProtocolRun":
        is_known = person in self.worked_on_by
        return self if is_known else self._replace(worked_on_by=(*self.worked_on_by, person))

    @property
    def protocols(self) -> list[Protocol]:
        return [self.protocol, *(each.protocol for each in self.used.values())]

    @property
    def protocol_ids(self) -> list[str]:
        return list(dict.fromkeys([self.protocol_id, *(u.protocol_id for u in self.used.values())]))

    @property
    def waits_for(self) -> str | None:
        """What somebody must do, if nothing holds the run and yet it will not move by itself."""
        if not self.running or self.holds or self.lease or self.driver is Driver.SERVER:
            return None
        if self.failed_step:
            return "fail it"
        if self.rollback:
            return "roll it back"
        is_left = self.driver is Driver.EXECUTOR and not self.due_at
        return "resume it" if is_left or self.parked else None

    @property
    def current(self) -> list[str]:
        """The steps that may be worked on: the next one, or the open members of its group."""
        if not self.agenda or self.agenda[0].kind is not PointKind.DO:
            return []
        first = self.agenda[0].id
        if not (group := self.spec(first).parallel):
            return [first]
        parent = self.instances[first].parent

        def is_member(point: Point) -> bool:
            is_sibling = point.kind is PointKind.DO and self.instances[point.id].parent == parent
            return is_sibling and self.spec(point.id).parallel == group

        return [point.id for point in takewhile(is_member, self.agenda)]

    @property
    def undecided(self) -> Point | None:
        """What must be decided before any step is current."""
        return self.agenda[0] if self.agenda and self.agenda[0].kind is not PointKind.DO else None

    @property
    def question(self) -> str | None:
        """The condition in words that whoever does the run must answer now."""
        point = None if self.failed_step else self.undecided
        condition = point and self.condition_at(point)
        return self.fill(condition, point.id) if point and isinstance(condition, str) else None

    @property
    def open_steps(self) -> Iterator[str]:
        return (point.id for point in self.agenda if point.kind is PointKind.DO)

    @property
    def reached(self) -> int:
        """How many steps there are up to the last one that was worked on."""
        worked_on = (step for step, each in self.progress.items() if each.status in WORKED_ON)
        return max((self.numbers.get(step, 0) for step in worked_on), default=0)

    @property
    def due_at(self) -> datetime | None:
        """When the run next moves by the clock alone: a wait ends, or an approval expires."""
        moments = [hold.expires_at for hold in self.holds]
        if self.declared.waits and not self.failed_step:
            moments += [self.waits_until(step) for step in self.current]
        return min(filter(None, moments), default=None)

    @property
    def approvers(self) -> tuple[str, ...]:
        """All who gave an approval in it, or for a step that was carried over into it."""
        given = [by for hold in self.past_holds + self.holds for by in hold.approvers]
        for progress in self.progress.values() if self.carried_from else ():
            given += progress.carried.approved_by if progress.carried else ()
        return tuple(dict.fromkeys([*given, *self.call_approvers]))

    def waits_until(self, step: str) -> datetime | None:
        progress = self.progress_of(step)
        return None if progress.waited else progress.wait_until

    def epoch_of(self, lease_id: str) -> int:
        """Of the lease in force, or of the one that was stopped. Any other has 0."""
        return next((e.epoch for e in (self.lease, self.stopped) if e and e.id == lease_id), 0)

    def number(self, step: str) -> int:
        return self.numbers[step]

    def step_at(self, number: int) -> str:
        return self.step_ids[number - 1]

    def find_step(self, typed: str | int) -> str:
        """The step or post-check that somebody means by an id, or by its number in the run."""
        name = str(typed).lower()
        if name in self.numbers or name in self.post_check_ids:
            return name
        if name.isdecimal() and len(name) < 9 and 1 <= int(name) <= len(self.step_ids):
            return self.step_at(int(name))
        if name in self.instances:
            raise Refused("no_such_step", f"{name} is a heading. Name a step inside it.")
        lists = (self.step_ids, self.post_check_ids)
        known = " and ".join(f"{ids[0]} to {ids[-1]}" for ids in lists if ids)
        raise Refused("no_such_step", f"The run has no step {name!r:.50}. It has {known}.")

    def spec(self, step: str) -> Step:
        return self.definition_of(self.instances[step])

    def definition_of(self, instance: Instance) -> Step:
        spec: Step = definition_at(self.protocol_of(instance), instance.path)
        return spec

    def siblings_of(self, instance: Instance) -> tuple[Step, ...]:
        """The list that has its definition."""
        specs: tuple[Step, ...] = definition_at(self.protocol_of(instance), instance.path[:-1])
        return specs

    def protocol_of(self, instance: Instance) -> Protocol:
        return self.used[instance.source].protocol if instance.source else self.protocol

    def condition_at(self, point: Point) -> Condition | None:
        spec = self.spec(point.id)
        if point.kind is PointKind.UNTIL and spec.repeat:
            return spec.repeat.until
        return spec.if_ if point.kind is PointKind.IF else None

    def lineage(self, step: str) -> Iterator[Instance]:
        """The instance, and those around it from the inside out."""
        next_id: str | None = step
        while next_id:
            yield (instance := self.instances[next_id])
            next_id = instance.parent

    def covering(self, step: str) -> Iterator[Instance]:
        """The instance and the headings whose text and rules cover it. An undo is not covered."""
        for instance in self.lineage(step):
            if instance.kind is not InstanceKind.LOOP or instance.id == step:
                yield instance
            if instance.begins_rollback:
                return

    def unlocks(self, step: str) -> Iterator[CallPattern]:
        return (call for each in self.covering(step) for call in self.definition_of(each).unlocks)

    def is_within(self, step: str, heading: str) -> bool:
        return any(each.id == heading for each in self.lineage(step))

    def place(self, step: str) -> tuple[tuple[bool, int], ...]:
        """Sorts instances in the order in which the protocol has them done."""
        return tuple(
            (each.only_verifies, each.pass_number or int(each.path[-1]))
            for each in reversed(list(self.lineage(step)))
        )

    def items_of(self, loop: Instance) -> tuple[str, ...]:
        return self.lists.get(loop.id) or self.settled_lists.get(loop.name, ())

    def is_post_check(self, step: str) -> bool:
        return self.instances[step].kind is InstanceKind.POST_CHECK

    def can_close(self, step: str) -> bool:
        """It is an open step or post-check, and no heading."""
        return (step in self.numbers or self.is_post_check(step)) and self.is_open(step)

    def progress_of(self, step: str) -> Progress:
        return self.progress.get(step, _UNTOUCHED)

    def is_open(self, step: str) -> bool:
        return self.progress_of(step).status in OPEN

    def in_doubt(self, step: str) -> bool:
        execution = self.progress_of(step).execution
        return execution is not None and execution.in_doubt

    def is_granted(self, step: str, kind: HoldKind) -> bool:
        """An answer is kept for its step, and not asked for again."""
        return any(hold.kind is kind for hold in self.granted.get(step, ()))

    def lacks_approval(self, step: str) -> bool:
        return bool(self.spec(step).approval) and not self.is_granted(step, HoldKind.CONFIRMATION)

    def approvers_of(self, step: str) -> tuple[str, ...]:
        if carried := self.progress_of(step).carried:
            return carried.approved_by
        given = (h for h in self.granted.get(step, ()) if h.kind in (*APPROVALS, HoldKind.REVIEW))
        return tuple(dict.fromkeys(by for hold in given for by in hold.approvers))

    def title(self, step: str) -> str:
        return self.fill(self.spec(step).title, step)

    def fill(self, template: str, step: str | None = None) -> str:
        """Text is stored with its placeholders, so that erasing the values erases it all."""
        if "{{" not in template:
            return template
        protocol = self.protocol_of(self.instances[step]) if step else self.protocol
        shown = {name: "[secret]" if p.secret else ERASED for name, p in protocol.params.items()}
        shown |= self.values(step)
        return PLACEHOLDER.sub(lambda found: shown.get(found[1], found[0]), template)

    def values(self, step: str | None = None) -> dict[str, str]:
        """The parameters, outputs and loop variables that an instance sees."""
        if step is None:
            latest = {name: each.value for name, each in self.outputs.get("", {}).items()}
            return self.params | self.declared.defaults("") | latest
        frame = self.instances[step].frame
        items = {
            name: each.item
            for each in self.lineage(step)
            if each.item is not None and each.frame == frame
            for name in self.definition_of(each).for_each
        }
        outputs = self.outputs_seen[step] if step in self.outputs_seen else self.outputs_for(step)
        return (self.arguments_of(frame) if frame else self.params) | outputs | items

    def arguments_of(self, frame: str) -> dict[str, str]:
        """Before the frame is entered, these are what it would be given now."""
        if frame in self.arguments:
            return self.arguments[frame]
        spec = self.spec(frame)
        params = self.used[spec.uses or ""].protocol.params
        defaults = {name: p.default for name, p in params.items() if p.default is not None}
        return defaults | {name: self.fill(text, frame) for name, text in spec.with_.items()}

    def outputs_for(self, step: str) -> dict[str, str]:
        """An undo sees what its step saw, and a pass of a `for_each` nothing of another's."""
        instance = self.instances[step]
        if not self.declared.outputs:
            return {}
        around = [each for each in self.lineage(step) if each.frame == instance.frame]
        seen, latest = self.declared.defaults(instance.source), self.outputs.get(instance.frame, {})
        if undo := next((each for each in around if each.is_undo), None):
            own = {n: o.value for n, o in latest.items() if self.is_within(o.given_by, undo.id)}
            return seen | self.outputs_seen.get(undo.parent or "", {}) | own
        passes = [each for each in around if each.item is not None]
        return seen | {
            name: output.value
            for name, output in latest.items()
            if all(self._reaches(output, each) for each in passes)
        }

    def _reaches(self, output: Output, this_pass: Instance) -> bool:
        """A loop is known by its definition, as one inside another has many instances."""
        loop = (this_pass.source, this_pass.path)
        is_the_loops_own = loop in ((e.source, e.path) for e in self.lineage(output.first_given_by))
        return not is_the_loops_own or self.is_within(output.given_by, this_pass.id)

    def hold(self, hold_id: str) -> Hold | None:
        return next((hold for hold in self.holds + self.past_holds if hold.id == hold_id), None)

    def choices(self, hold: Hold) -> tuple[str, ...]:
        """A run that has failed does not try again the step that it failed at."""
        if self.rollback and hold.kind is HoldKind.INTERRUPTED and not self.is_rollback(hold):
            return ("done", "fail")
        return CHOICES[hold.kind]

    def is_rollback(self, hold: Hold) -> bool:
        return hold.step_id is not None and self.instances[hold.step_id].in_rollback

    def with_progress(self, step: str, progress: Progress) -> "ProtocolRun":
        return self._replace(progress={**self.progress, step: progress})

    def with_begun(self, step: str, progress: Progress) -> "ProtocolRun":
        """The step may have had an effect from now on, so a rollback would undo it."""
        count = self.steps_begun + (not progress.begun)
        begun = progress if progress.begun else progress._replace(begun=count)
        return self._replace(
            progress={**self.progress, step: begun}, steps_begun=count, paused=None
        )


RUN = Aggregate("ProtocolRun", ProtocolRun)
