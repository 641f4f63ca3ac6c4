"""Steps, runs and holds as callers see them. These classes are public."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from operator import attrgetter
from typing import Any, Literal, Self

from pydantic_core import to_jsonable_python

from bythebook.domain.attachments import Attachment
from bythebook.domain.calls.patterns import describe
from bythebook.domain.checkouts import Checkout
from bythebook.domain.documents import (
    CheckCondition,
    Condition,
    ExpressionCondition,
    Parameter,
    ValueCondition,
)
from bythebook.domain.progress import (
    Artifact,
    Evidence,
    Outcome,
    Progress,
    SkipCause,
    StepStatus,
    Wait,
)
from bythebook.domain.run import approvals, execution, outputs, rollback, state
from bythebook.domain.run.actions import ActionKind, next_action
from bythebook.domain.run.instances import Instance, Point
from bythebook.domain.run.state import (
    APPROVALS,
    Driver,
    HoldKind,
    HoldStatus,
    ProtocolRun,
    Ruling,
    RunStatus,
)
from bythebook.domain.run.steps import may_not_apply

# Each reply builds a step's view, which is too often for `View.of`.
_progress = attrgetter(
    *("status", "validation", "evidence", "skip_cause", "summary", "feedback", "artifacts"),
    *("waits", "needs_approval"),
)

ROLLBACKS = {"running": "rolling back", "done": "rolled back", "failed": "not wholly rolled back"}


class View:
    @classmethod
    def of(cls, *sources: object, **given: Any) -> Self:
        """A field that is not given is the attribute of that name, of the first source with one."""
        for source in sources:
            wanted = vars(cls)["__dataclass_fields__"].keys() - given.keys()
            given |= {name: getattr(source, name) for name in wanted if hasattr(source, name)}
        return cls(**given)

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON, with times in ISO 8601."""
        plain: dict[str, Any] = to_jsonable_python(self)
        return plain


@dataclass
class Heading(View):
    """Something that a step is inside: a heading, a pass of a loop or a protocol that is used."""

    id: str
    text: str
    description: str
    pass_number: int  # 0 unless it is a pass
    passes: int | None  # how many there are, or at most for a `repeat`; none until that is known
    uses: str | None  # as Name@version

    @property
    def which_pass(self) -> str:
        return f", {self.pass_number} of {self.passes}" if self.passes else ""


@dataclass
class Step(View):
    index: int  # in the whole plan, counted from 1; for a post-check, among the post-checks
    text: str
    description: str
    origin: str  # "protocol" or "agent"
    run_id: str | None
    step_id: str | None
    command: str | None
    check: str | None
    approval: bool
    status: StepStatus
    validation: str | None
    evidence: Evidence | None
    skip_cause: SkipCause | None
    summary: str
    feedback: str
    artifacts: tuple[Artifact, ...]
    waits: tuple[Wait, ...]  # the background tasks that keep it open
    needs_approval: str  # what the agent asks of the user, on a step of its own
    kind: Literal["step", "post-check", "undo", "on_failure"] = "step"
    within: tuple[Heading, ...] = ()  # from the outside in; a step that is a pass is the last
    outputs: dict[str, str] = field(default_factory=dict)  # those that it gave
    asks_for: dict[str, Parameter] = field(default_factory=dict)  # the outputs that it must give
    may_not_apply: bool = False  # a note is enough to skip it as not applicable
    unlocks: tuple[str, ...] = ()
    done_by: tuple[str, ...] = ()
    wait_until: datetime | None = None
    note: str = ""  # the latest word on it while it is open
    closed_by: str | None = None
    approved_by: tuple[str, ...] = ()
    carried_from: str | None = None  # the run in which it was done, if that is an earlier one
    attachments: tuple[Attachment, ...] = ()
    skipped_after: str = ""  # what had been done all the same, as in "its command succeeded"
    replaced: bool = False  # the run went back to before it, so it no longer counts


@dataclass
class Answer(View):
    choice: str | None
    note: str
    by: str
    via: str
    at: datetime


@dataclass
class Hold(View):
    """Carries all that an approver must see: what would run, where, and with which values."""

    id: str
    kind: HoldKind
    status: HoldStatus
    choices: tuple[str, ...]
    reason: str
    opened_at: datetime
    asked_by_agent: bool
    field: str | None
    run_id: str
    name: str
    version: int
    user: str
    step_id: str | None
    text: str | None
    description: str | None
    command: str | None
    check: str | None
    params: dict[str, str]
    fields: dict[str, str]
    folder: str
    guidance: list[Answer]
    answer: Answer | None
    # These are the parameters, outputs and loop variables that the step sees.
    values: dict[str, str] = dataclasses.field(default_factory=dict)
    # An answer of done must give these outputs.
    asks_for: dict[str, Parameter] = dataclasses.field(default_factory=dict)
    unlocks: tuple[str, ...] = ()
    pins: str | None = None  # a line for each pinned file, with its SHA-256
    by: tuple[str, ...] = ()  # who may approve, as people and @groups; with none, any operator
    not_by: tuple[str, ...] = ()  # who may not
    count: int = 1
    approvals: list[Answer] = dataclasses.field(default_factory=list)  # so far, of `count`
    expires_at: datetime | None = None
    requested_by: str | None = None
    # These are for the approval of one exact call, whose `run_id` is empty if no run was open.
    session: str | None = None
    tool: str | None = None
    args: dict[str, Any] = dataclasses.field(default_factory=dict)


@dataclass
class Decision(View):
    """How a condition was decided."""

    step_id: str  # of the step or heading that has it
    text: str
    key: str  # "if" or "until"
    condition: str
    answer: bool
    evidence: Evidence
    reason: str
    by: str
    at: datetime


@dataclass
class Deviation(View):
    """Something that the protocol called for, and that was not done as it says."""

    kind: str  # waived, not_applicable, unexplained, no_option, no_pass or extra_pass
    step_id: str
    text: str
    reason: str
    by: str
    at: datetime
    skipped_after: str = ""  # as for a step

    @property
    def how(self) -> str:
        return self.kind.replace("_", " ") + after(self.skipped_after)


@dataclass
class Note(View):
    text: str
    by: str
    at: datetime


@dataclass
class Used(View):
    name: str
    version: int
    content_hash: str


class Move(StrEnum):
    WAIT = "wait"  # the run is held, or has ended
    FAIL = "fail"  # a step has failed
    RUNNING = "running"  # a worker has it
    SLEEP = "sleep"  # until the run's `due_at`
    ANSWER = "answer"  # the run's question
    DECIDE = "decide"  # the engine must run a condition or read pinned files
    FINISH = "finish"
    TASKS = "tasks"  # the step stays open until its background tasks end
    EXECUTE = "execute"  # the step's command
    CALL = "call"  # one of the step's `done_by`
    CALLING = "calling"  # that call has not ended
    CLOSE = "close"  # do the step, and say so


@dataclass
class Next(View):
    """What whoever has the run does now. Replies, the terminal and the pages each word this."""

    move: Move
    steps: tuple[str, ...] = ()  # those that are due. The move is about the first
    owes: tuple[str, ...] = ()  # the outputs that closing it must give


@dataclass
class Run(View):
    id: str
    protocol_id: str
    name: str
    version: int
    content_hash: str
    status: RunStatus
    user: str
    session: str
    started_at: datetime
    ended_at: datetime | None
    params: dict[str, str]
    fields: dict[str, str]
    folder: str
    carried_from: str | None
    preconditions: list[str]
    steps: list[Step]
    post_checks: list[Step]
    holds: list[Hold]  # those that are open
    report: str | None
    reason: str | None
    question: str | None = None  # what must be answered with `decide` before a step is current
    question_id: str | None = None  # of the step or heading that asks it
    outputs: dict[str, str] = field(default_factory=dict)  # the latest of each
    decisions: list[Decision] = field(default_factory=list)
    deviations: list[Deviation] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    uses: list[Used] = field(default_factory=list)
    rollback: Literal["running", "done", "failed"] | None = None
    left: list[str] = field(default_factory=list)  # the titles of the undos that were not done
    on_blocked: str = ""
    watched: bool = False  # the agent's host reports its tool calls
    driver: Driver = Driver.AGENT
    has_locks: bool = False  # some rule is about those calls
    requested_by: str | None = None
    paused: str | None = None  # the reason
    waits_for: str | None = None  # with no hold: to "resume it", "roll it back" or "fail it"
    continued_by: str | None = None
    parked: bool = False  # its session has gone on to another run
    started_on: Checkout | None = None  # the git commit of its folder
    finished_on: Checkout | None = None
    due_at: datetime | None = None  # when a wait ends or an approval expires
    next_action: ActionKind = ActionKind.WAIT
    next: Next = field(default_factory=lambda: Next(Move.WAIT))


def next_move(run: ProtocolRun) -> Next:
    kind, steps = next_action(run)
    if run.running and run.lease:
        return Next(Move.RUNNING)
    if kind not in (ActionKind.EXECUTE, ActionKind.VERIFY, ActionKind.ASK_PERSON):
        return Next(Move(kind), steps)
    if not run.current:  # the report answers for the post-checks
        return Next(Move.FINISH)
    ready = (step for step in run.current if not run.waits_until(step))
    steps = tuple(sorted(ready, key=lambda step: bool(run.progress_of(step).waits)))
    spec, has_succeeded = run.spec(step := steps[0]), execution.has_succeeded(run, step)
    if run.progress_of(step).waits:
        return Next(Move.TASKS, steps)
    if spec.run and not has_succeeded:
        return Next(Move.EXECUTE, steps)
    if spec.done_by and run.watched and not has_succeeded:
        return Next(Move.CALLING if run.in_doubt(step) else Move.CALL, steps)
    owed = (name for name in spec.outputs if name not in outputs.written(run, step))
    return Next(Move.CLOSE, steps, tuple(owed))


def own_step_view(index: int, text: str, description: str, progress: Progress) -> Step:
    no_protocol = ("agent", None, None, None, None, False)
    view = Step(index, text, description, *no_protocol, *_progress(progress))
    view.note = progress.note
    return view


def run_step_view(run: ProtocolRun, step: str, index: int) -> Step:
    spec, progress, instance = run.spec(step), run.progress_of(step), run.instances[step]
    text, description = run.fill(spec.title, step), run.fill(spec.description, step)
    written = ("protocol", run.id, step, spec.run, spec.check, bool(spec.approval))
    view = Step(index, text, description, *written, *_progress(progress))
    view.note, view.may_not_apply = progress.note, may_not_apply(spec)
    view.outputs, view.asks_for = dict(progress.outputs), spec.outputs
    view.wait_until, view.skipped_after = run.waits_until(step), skipped_after(run, step)
    view.closed_by, view.approved_by = progress.closed_by, run.approvers_of(step)
    if run.attachments:
        view.attachments = tuple(each for each in run.attachments if each.step_id == step)
    if progress.carried:
        view.closed_by, view.carried_from = progress.carried.closed_by, progress.carried.run_id
    if instance.in_rollback:
        view.kind = "undo" if any(each.is_undo for each in run.lineage(step)) else "on_failure"
    elif instance.only_verifies:
        view.kind = "post-check"
    if instance.parent:
        view.within = headings(run, step)
    if run.declared.needs_watching:
        view.unlocks, view.done_by = unlocked_by(run, step), done_by(run, step)
    return view


def skipped_after(run: ProtocolRun, step: str) -> str:
    """A step that is waived or abandoned reads as never done, though its command may have run."""
    progress = run.progress_of(step)
    tried = progress.execution
    is_passed_over = progress.skip_cause in (SkipCause.WAIVED, SkipCause.ABANDONED)
    if not (is_passed_over and tried) or tried.outcome is Outcome.NOT_BEGUN:
        return ""
    what = "command" if run.spec(step).run else "call"
    return f"its {what} {'succeeded' if tried.outcome is Outcome.SUCCEEDED else 'was tried'}"


def after(skipped_after: str) -> str:
    return skipped_after and f" after {skipped_after}"


def headings(run: ProtocolRun, step: str) -> tuple[Heading, ...]:
    around = [each for each in run.covering(step) if each.id != step or each.pass_number]
    return tuple(_heading(run, each) for each in reversed(around))


def unlocked_by(run: ProtocolRun, step: str) -> tuple[str, ...]:
    return tuple(
        describe(pattern, run.values(each.id))
        for each in run.covering(step)
        for pattern in run.definition_of(each).unlocks
    )


def done_by(run: ProtocolRun, step: str) -> tuple[str, ...]:
    return tuple(describe(pattern, run.values(step)) for pattern in run.spec(step).done_by)


def condition_text(run: ProtocolRun, point: Point) -> str:
    condition = run.condition_at(point) or "no earlier option holds"
    return run.fill(condition, point.id) if isinstance(condition, str) else worded(condition)


def worded(condition: Condition) -> str:
    match condition:
        case ValueCondition():
            values = " or ".join(condition.is_ or condition.is_not)
            return f"{condition.value} is {'' if condition.is_ else 'not '}{values}"
        case CheckCondition():
            return f"`{condition.check}` succeeds"
        case ExpressionCondition():
            return condition.expr
    return condition


def left_undone(run: ProtocolRun) -> list[str]:
    """After a cancel these are the undos' own titles, as the undos never joined the plan."""
    has_stopped = run.status in ("failed", "cancelled")
    inherited = [each.title for each in rollback.still_inherited(run) if has_stopped]
    if run.rollback:
        return [*map(run.title, run.left), *inherited]
    undos = ((step, run.spec(step).undo) for step in run.left)
    return [run.fill(undo.title, step) for step, undo in undos if undo] + inherited


def _heading(run: ProtocolRun, instance: Instance) -> Heading:
    spec, passes = run.definition_of(instance), None
    if instance.pass_number and instance.parent:
        listed = len(run.items_of(run.instances[instance.parent]))
        passes = spec.repeat.max if spec.repeat else listed or None
    used = run.used.get(spec.uses or "")
    return Heading(
        instance.id,
        run.title(instance.id),
        run.fill(spec.description, instance.id),
        instance.pass_number,
        passes,
        f"{used.protocol.name}@{used.version}" if used else None,
    )


def _decision(run: ProtocolRun, ruling: Ruling) -> Decision:
    point = ruling.point
    return Decision(
        point.id, run.title(point.id), point.kind.value, condition_text(run, point), *ruling[1:]
    )


def _replaced(run: ProtocolRun) -> Iterator[str]:
    """The plan is in the protocol's order, but for the steps that a redo has put after these."""
    earliest = None
    if any(each.name != each.id for each in run.instances.values()):
        for step in (s for s in reversed(run.step_ids) if not run.instances[s].in_rollback):
            if earliest is not None and run.place(step) >= earliest:
                yield step
            else:
                earliest = run.place(step)


def run_view(run: ProtocolRun, positions: list[int]) -> Run:
    """With no positions, as once a run's steps have left the plan, they count from 1."""
    indexes = positions or range(1, len(run.step_ids) + 1)
    steps = [run_step_view(run, *step) for step in zip(run.step_ids, indexes, strict=True)]
    for step in _replaced(run):
        steps[run.number(step) - 1].replaced = True
    return Run.of(
        run,
        name=run.protocol.name,
        params=dict(run.params),
        fields=dict(run.fields),
        preconditions=[run.fill(text) for text in run.protocol.preconditions],
        steps=steps,
        post_checks=[run_step_view(run, p, n) for n, p in enumerate(run.post_check_ids, 1)],
        holds=[hold_view(run, hold) for hold in run.holds],
        question_id=run.undecided.id if run.undecided and run.question is not None else None,
        outputs={name: each.value for name, each in run.outputs.get("", {}).items()},
        decisions=[_decision(run, ruling) for ruling in run.rulings],
        deviations=[
            Deviation(
                d.kind, d.step_id, run.title(d.step_id), *d[2:], skipped_after(run, d.step_id)
            )
            for d in run.deviations
        ],
        notes=[Note(*note) for note in run.notes],
        uses=[Used(u.protocol.name, u.version, u.content_hash) for u in run.used.values()],
        left=left_undone(run),
        on_blocked=run.fill(run.protocol.on_blocked),
        has_locks=run.declared.needs_watching,
        next_action=next_action(run).kind,
        next=next_move(run),
    )


def hold_view(run: ProtocolRun, hold: state.Hold) -> Hold:
    """An approval's fields and folder are those that it covers, whatever they are now."""
    step, shown = hold.step_id, hold if hold.kind in APPROVALS else run
    spec = run.spec(step) if step else None
    terms = approvals.terms(run, step if hold.kind is HoldKind.CONFIRMATION else None)
    return Hold.of(
        hold,
        choices=run.choices(hold),
        reason=approvals.reason_of(run, hold),
        run_id=run.id,
        name=run.protocol.name,
        version=run.version,
        user=run.user,
        text=run.fill(spec.title, step) if spec else None,
        description=run.fill(spec.description, step) if spec else None,
        command=spec.run if spec else None,
        check=spec.check if spec else None,
        params=dict(run.params),
        fields=dict(shown.fields),
        folder=shown.folder,
        guidance=[Answer(*given) for given in hold.guidance],
        answer=Answer(*hold.answer) if hold.answer else None,
        values=run.values(step),
        asks_for=spec.outputs if spec else {},
        unlocks=unlocked_by(run, step) if step else (),
        by=terms.by,
        not_by=run.askers if terms.by or terms.count else (),
        count=approvals.needed(run, hold),
        approvals=[Answer(*given) for given in hold.approvals],
        requested_by=run.requested_by,
    )
