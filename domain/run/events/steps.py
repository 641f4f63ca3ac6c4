"""A step is worked on, checked and closed, or an attempt at it is refused."""

import zlib
from typing import Annotated, Any

from pydantic import Field

from bythebook.domain.attachments import Attachment
from bythebook.domain.events import Erasable, Event, FreeText
from bythebook.domain.progress import (
    Artifact,
    Carried,
    Evidence,
    Outcome,
    Progress,
    SkipCause,
    StepStatus,
    merged,
)
from bythebook.domain.run.events.holds import withdraw
from bythebook.domain.run.instances import Point, PointKind
from bythebook.domain.run.state import (
    Deviation,
    Output,
    ProtocolRun,
)

_DEVIATIONS = (SkipCause.WAIVED, SkipCause.NOT_APPLICABLE, SkipCause.UNEXPLAINED)


class StepMarked(Event, topic="ProtocolRun.StepMarked"):
    """An open step was set to in_progress, or back to pending."""

    step: str
    status: StepStatus

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        progress = run.progress_of(self.step)._replace(status=self.status, since=self.at)
        if self.status is StepStatus.IN_PROGRESS:
            return run.with_begun(self.step, progress)
        return run.with_progress(self.step, progress)


class StepNoted(Event, topic="ProtocolRun.StepNoted"):
    """What an attempt has produced, at a step that stays open."""

    step: str
    summary: Annotated[str, Erasable("")] = ""
    artifacts: Annotated[tuple[Artifact, ...], Erasable(())] = ()
    note: Annotated[str, Erasable("")] = ""

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        progress = run.progress_of(self.step).noted(self.summary, self.artifacts)
        return run.with_progress(self.step, progress._replace(note=self.note or progress.note))


class FileAttached(Event, topic="ProtocolRun.FileAttached"):
    """A file is kept as evidence for a step. Its bytes are in a stream of their own."""

    step: str
    size: int
    sha256: str
    name: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        file = self.model_dump(include={"name", "size", "sha256", "by", "at"})
        return run._replace(attachments=(*run.attachments, Attachment(**file, step_id=self.step)))


class FeedbackGiven(Event, topic="ProtocolRun.FeedbackGiven"):
    """A person has commented on a step."""

    step: str
    feedback: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        progress = run.progress_of(self.step)._replace(feedback=self.feedback)
        return run.with_progress(self.step, progress)


class TaskLaunched(Event, topic="ProtocolRun.TaskLaunched"):
    """A background task keeps a step open."""

    step: str
    host: str
    ref: str
    description: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        progress = run.progress_of(self.step).waiting_for(self.host, self.ref, self.description)
        return run.with_progress(self.step, progress)


class TaskEnded(Event, topic="ProtocolRun.TaskEnded"):
    """A background task of a step has ended."""

    step: str
    host: str
    ref: str
    status: str | None = None

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        progress = run.progress_of(self.step).released_from(self.host, self.ref)
        return run.with_progress(self.step, progress)


class StepClosed(Event, topic="ProtocolRun.StepClosed"):
    """A step or post-check is done, failed or skipped, for good."""

    step: str
    status: StepStatus
    evidence: Evidence
    skip_cause: SkipCause | None = None
    validation: FreeText
    summary: Annotated[str, Erasable("")] = ""
    artifacts: Annotated[tuple[Artifact, ...], Erasable(())] = ()
    outputs: Annotated[dict[str, str], Erasable({})] = Field(default={})
    decided_by: str | None = None  # the instance whose condition or list left this one out
    carried: Carried | None = None
    ran_on: str | None = None  # the git tree after its command, if it is carried over
    untouched: bool = False  # it failed before anybody could begin it

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        before = run.progress_of(self.step)
        has_failed = self.status is StepStatus.FAILED
        is_begun = self.status is StepStatus.DONE or (has_failed and not self.untouched)
        closed = Progress(
            self.status,
            self.at,
            self.validation,
            self.evidence,
            self.skip_cause,
            self.summary or before.summary,
            merged(before.artifacts, self.artifacts),
            before.feedback,
            before.execution,
            begun=before.begun or (run.steps_begun + 1 if is_begun else 0),
            closed_by=self.by,
            outputs=self.outputs,
            carried=self.carried,
        )
        if run.declared.outputs and (self.carried or self.outputs or self.step in run.current):
            run = give_outputs(_keep_for_group(run, self.step), self.step, self.outputs)
            run = keep_outputs_seen(run, self.step)
        if self.outputs or self.evidence is Evidence.REPORTED:  # the run goes on by their word
            run = run.with_worker(self.by)
        if self.ran_on:
            run = run._replace(ran_on=run.ran_on | {self.step: self.ran_on})
        if run.holds:
            run = withdraw(run, [hold for hold in run.holds if hold.step_id == self.step])
        if self.skip_cause in _DEVIATIONS and not self.decided_by:
            run = run._replace(deviations=(*run.deviations, self._deviation()))
        # The step at which a run failed does not stop the rollback that follows.
        stops = has_failed and (not run.rollback or run.instances[self.step].in_rollback)
        is_step = not run.is_post_check(self.step)
        return run._replace(
            progress={**run.progress, self.step: closed},
            agenda=_without(run, self.step) if is_step else run.agenda,
            closed_steps=run.closed_steps + is_step,
            steps_begun=max(run.steps_begun, closed.begun),
            failed_step=run.failed_step or (self.step if stops else None),
            refusals=(),
            paused=None,
        )

    def _deviation(self) -> Deviation:
        kind: Any = str(self.skip_cause)
        return Deviation(kind, self.step, self.validation, self.by, self.at)


class OutputSupplied(Event, topic="ProtocolRun.OutputSupplied"):
    """A person gave an output that was needed here, and that no step had given."""

    step: str
    name: str
    value: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return give_outputs(run.with_worker(self.by), self.step, {self.name: self.value})


class CheckRan(Event, topic="ProtocolRun.CheckRan"):
    """A step's check or a post-check was run, with this result."""

    step: str
    outcome: Outcome
    exit_code: int | None
    seconds: float
    evidence: Evidence
    output: FreeText
    content: str | None = None  # the git tree that the folder then held

    @property
    def refusal(self) -> str:
        return f"check {self.step} {self.exit_code} {zlib.crc32(self.output.encode())}"

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        count = run.checks_run.get(self.step, 0) + 1
        run = run._replace(checks_run={**run.checks_run, self.step: count})
        if self.outcome is Outcome.SUCCEEDED:
            seen = {self.step: self.content} if self.content else {}
            return run._replace(checked_on=run.checked_on | seen)
        return run._replace(refusals=(*run.refusals, self.refusal))


class AttemptRefused(Event, topic="ProtocolRun.AttemptRefused"):
    """Somebody tried to get past the order of steps, a missing proof or a hold."""

    code: str
    step: str | None
    attempted: str

    @property
    def refusal(self) -> str:
        return f"{self.code} {self.step} {self.attempted}"

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(refusals=(*run.refusals, self.refusal))


def give_outputs(run: ProtocolRun, step: str, values: dict[str, str]) -> ProtocolRun:
    """They can be used in the step's own protocol, and in each one that uses it."""
    if not values:
        return run
    outputs, seen = dict(run.outputs), run.outputs_seen
    for frame in {each.frame for each in run.lineage(step)}:
        before = outputs.get(frame, {})
        outputs[frame] = before | {
            name: Output(value, step, before[name].first_given_by if name in before else step)
            for name, value in values.items()
        }
    own = {step: seen[step] | values} if step in seen else {}
    given = (*run.outputs_given, (step, values))
    return run._replace(outputs=outputs, outputs_given=given, outputs_seen=seen | own)


def take_back_outputs(run: ProtocolRun, step: str) -> ProtocolRun:
    """The outputs are again what they were when the run first came to the step."""
    before, place = run._replace(outputs={}, outputs_given=()), run.place(step)
    for giver, values in run.outputs_given:
        if run.place(giver) < place:
            before = give_outputs(before, giver, values)
    return run._replace(outputs=before.outputs, outputs_given=before.outputs_given)


def keep_outputs_seen(run: ProtocolRun, step: str) -> ProtocolRun:
    """Later steps may give an output anew. This one's text and its undo keep what it saw."""
    seen = {each.id: run.outputs_for(each.id) for each in run.covering(step)}
    seen[step] = run.outputs_seen.get(step, seen[step])
    return run._replace(outputs_seen=run.outputs_seen | seen)


def _keep_for_group(run: ProtocolRun, step: str) -> ProtocolRun:
    """What one member gives must not change what another was approved with, or has run with."""
    members = run.current if step in run.current else ()
    seen = {each: run.outputs_for(each) for each in members if each not in run.outputs_seen}
    return run._replace(outputs_seen=run.outputs_seen | seen)


def _without(run: ProtocolRun, step: str) -> tuple[Point, ...]:
    agenda = run.agenda
    place = agenda.index(Point(PointKind.DO, step))
    if place == 0:
        return agenda[1:]
    condition = Point(PointKind.IF, step)
    return (*(point for point in agenda[:place] if point != condition), *agenda[place + 1 :])
