"""Everything that can happen to a run, and what each event does to its state."""

import zlib
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated

from bythebook.domain.documents import Protocol
from bythebook.domain.events import Erasable, Event, FreeText
from bythebook.domain.progress import (
    OPEN,
    Artifact,
    Evidence,
    Execution,
    Outcome,
    Progress,
    SkipCause,
    StepStatus,
    merged,
)
from bythebook.domain.run.state import (
    Answer,
    Hold,
    HoldKind,
    HoldStatus,
    Lease,
    ProtocolRun,
    RunStatus,
    StepRef,
)

# Beginning and ending


class Started(Event, topic="ProtocolRun.Started"):
    """Freezes the protocol: later edits to the catalog do not reach the run (C3)."""

    run_id: str
    session: str
    protocol_id: str
    version: int
    content_hash: str
    protocol: Protocol
    carried_from: str | None = None
    params: Annotated[dict[str, str], Erasable({})]
    folder: FreeText

    def mutate(self, _: None) -> ProtocolRun:
        return ProtocolRun(
            id=self.run_id,
            protocol_id=self.protocol_id,
            version=self.version,
            content_hash=self.content_hash,
            protocol=self.protocol,
            params=self.params,
            folder=self.folder,
            started_at=self.at,
            user=self.by,
            users=(self.by,),
            session=self.session,
            carried_from=self.carried_from,
            progress=(Progress(),) * (len(self.protocol.steps) + len(self.protocol.post_checks)),
            fields={},
        )


class Finished(Event, topic="ProtocolRun.Finished"):
    """The report is the claim for each post-check that nothing else has closed."""

    report: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        claimed = Progress(StepStatus.DONE, self.at, evidence=Evidence.CLAIMED)
        return _end(run, RunStatus.DONE, self.at, claimed)._replace(report=self.report)


class Cancelled(Event, topic="ProtocolRun.Cancelled"):
    reason: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return _abandon(run, RunStatus.CANCELLED, self.at, self.reason)


class Failed(Event, topic="ProtocolRun.Failed"):
    reason: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return _abandon(run, RunStatus.FAILED, self.at, self.reason)


class HandedOver(Event, topic="ProtocolRun.HandedOver"):
    user: str
    session: str

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(user=self.user, users=(*run.users, self.user), session=self.session)


class LeftOpen(Event, topic="ProtocolRun.LeftOpen"):
    """The stop gate reached its cap, and the agent's turn ended with the run open (D7)."""


# Steps


class StepMarked(Event, topic="ProtocolRun.StepMarked"):
    """An open step was set to in_progress, or back to pending."""

    step: str
    status: StepStatus

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        progress = run.progress_of(self.step)._replace(status=self.status, since=self.at)
        return run._replace(progress=run.with_progress(self.step, progress))


class StepNoted(Event, topic="ProtocolRun.StepNoted"):
    """What an attempt has produced, at a step that stays open (F3)."""

    step: str
    summary: Annotated[str, Erasable("")] = ""
    artifacts: Annotated[tuple[Artifact, ...], Erasable(())] = ()

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        progress = run.progress_of(self.step).noted(self.summary, self.artifacts)
        return run._replace(progress=run.with_progress(self.step, progress))


class FeedbackGiven(Event, topic="ProtocolRun.FeedbackGiven"):
    step: str
    feedback: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        progress = run.progress_of(self.step)._replace(feedback=self.feedback)
        return run._replace(progress=run.with_progress(self.step, progress))


class TaskLaunched(Event, topic="ProtocolRun.TaskLaunched"):
    step: str
    host: str
    ref: str
    description: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        progress = run.progress_of(self.step).waiting_for(self.host, self.ref, self.description)
        return run._replace(progress=run.with_progress(self.step, progress))


class TaskEnded(Event, topic="ProtocolRun.TaskEnded"):
    step: str
    host: str
    ref: str
    status: str | None = None

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        progress = run.progress_of(self.step).released_from(self.host, self.ref)
        return run._replace(progress=run.with_progress(self.step, progress))


class StepClosed(Event, topic="ProtocolRun.StepClosed"):
    """A step or post-check is done, failed or skipped, for good (I2)."""

    step: str
    status: StepStatus
    evidence: Evidence
    skip_cause: SkipCause | None = None
    validation: FreeText
    summary: Annotated[str, Erasable("")] = ""
    artifacts: Annotated[tuple[Artifact, ...], Erasable(())] = ()

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        slot, count = run.slot(self.step), len(run.protocol.steps)
        progress = list(run.progress)
        progress[slot] = Progress(
            self.status,
            self.at,
            self.validation,
            self.evidence,
            self.skip_cause,
            self.summary or progress[slot].summary,
            merged(progress[slot].artifacts, self.artifacts),
            progress[slot].feedback,
            progress[slot].execution,
        )
        first_open = run.first_open
        while first_open < count and progress[first_open].status not in OPEN:
            first_open += 1
        if run.holds:
            run = _withdraw(run, [hold for hold in run.holds if hold.step_id == self.step])
        return run._replace(
            progress=tuple(progress),
            first_open=first_open,
            closed_steps=run.closed_steps + (slot < count),
            failed_step=run.failed_step or (self.step if self.status == "failed" else None),
            refusals=(),
        )


class CheckRan(Event, topic="ProtocolRun.CheckRan"):
    step: str
    outcome: Outcome
    exit_code: int | None
    seconds: float
    evidence: Evidence
    output: FreeText

    @property
    def refusal(self) -> str:
        return f"check {self.step} {self.exit_code} {zlib.crc32(self.output.encode())}"

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        count = run.checks_run.get(self.step, 0) + 1
        run = run._replace(checks_run={**run.checks_run, self.step: count})
        if self.outcome is Outcome.SUCCEEDED:
            return run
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


# Holds


class HoldOpened(Event, topic="ProtocolRun.HoldOpened"):
    """Ends the lease too: nobody drives a run while it waits."""

    hold_id: str
    kind: HoldKind
    step: str | None
    field: str | None = None
    asked_by_agent: bool = False
    inherited_from: StepRef | None = None
    reason: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        hold = Hold(
            self.hold_id,
            self.kind,
            self.step,
            self.reason,
            self.at,
            self.field,
            self.asked_by_agent,
            self.inherited_from,
        )
        return run._replace(holds=(*run.holds, hold), lease=None)


class HoldAnswered(Event, topic="ProtocolRun.HoldAnswered"):
    hold_id: str
    choice: str
    note: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        answer = Answer(self.choice, self.note, self.by, self.via, self.at)
        answered = [
            hold._replace(status=HoldStatus.ANSWERED, answer=answer)
            for hold in run.holds
            if hold.id == self.hold_id
        ]
        return _retire(run, answered)


class GuidanceGiven(Event, topic="ProtocolRun.GuidanceGiven"):
    hold_id: str
    note: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        given = Answer(None, self.note, self.by, self.via, self.at)
        holds = (
            hold._replace(guidance=(*hold.guidance, given)) if hold.id == self.hold_id else hold
            for hold in run.holds
        )
        return run._replace(holds=tuple(holds))


class FieldSet(Event, topic="ProtocolRun.FieldSet"):
    field: str
    value: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(fields={**run.fields, self.field: self.value})


class WakeWithheld(Event, topic="ProtocolRun.WakeWithheld"):
    """A sweep found the hold's field set, but only a person gives permission (E13)."""

    hold_id: str

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        holds = (h._replace(wake_withheld=True) if h.id == self.hold_id else h for h in run.holds)
        return run._replace(holds=tuple(holds))


# Executing


class LeaseTaken(Event, topic="ProtocolRun.LeaseTaken"):
    lease_id: str
    epoch: int
    process: FreeText  # it names a machine, and a machine is often named after a person

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(lease=Lease(self.lease_id, self.epoch, self.process), epoch=self.epoch)


class LeaseEnded(Event, topic="ProtocolRun.LeaseEnded"):
    lapsed: bool = False  # its holder died or went silent

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(lease=None)


class CommandStarted(Event, topic="ProtocolRun.CommandStarted"):
    """Durable before the command begins, so that no side effect goes unrecorded."""

    step: str
    execution_id: str
    attempt: int
    deadline: datetime | None = None

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        progress = run.progress_of(self.step)._replace(
            status=StepStatus.IN_PROGRESS,
            since=self.at,
            execution=Execution(self.execution_id, self.attempt, self.deadline),
        )
        return run._replace(progress=run.with_progress(self.step, progress))


class CommandEnded(Event, topic="ProtocolRun.CommandEnded"):
    """The completion record: the only thing that proves how a command ended (E8)."""

    step: str
    outcome: Outcome
    exit_code: int | None
    seconds: float
    output: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        progress = run.progress_of(self.step)
        ended = progress.execution and progress.execution._replace(outcome=self.outcome)
        progress = progress._replace(execution=ended)
        return run._replace(progress=run.with_progress(self.step, progress))


class RerunAllowed(Event, topic="ProtocolRun.RerunAllowed"):
    """An interrupted command may begin again: a person said so, or the step is idempotent."""

    step: str

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        progress = run.progress_of(self.step)._replace(status=StepStatus.PENDING, execution=None)
        return run._replace(
            progress=run.with_progress(self.step, progress), reruns=(*run.reruns, self.step)
        )


def _abandon(run: ProtocolRun, status: RunStatus, at: datetime, reason: str) -> ProtocolRun:
    note = f"Run {status}: {reason}"
    abandoned = Progress(StepStatus.SKIPPED, at, note, skip_cause=SkipCause.ABANDONED)
    return _end(run, status, at, abandoned)._replace(reason=reason)


def _end(run: ProtocolRun, status: RunStatus, at: datetime, rest: Progress) -> ProtocolRun:
    """Whatever is still open becomes `rest`, and keeps the record of its command."""
    progress = [
        rest._replace(execution=step.execution) if step.status in OPEN else step
        for step in run.progress
    ]
    return _withdraw(run, run.holds)._replace(
        status=status,
        ended_at=at,
        progress=tuple(progress),
        first_open=len(run.protocol.steps),
        closed_steps=len(run.protocol.steps),
        lease=None,
    )


def _withdraw(run: ProtocolRun, holds: Iterable[Hold]) -> ProtocolRun:
    return _retire(run, [hold._replace(status=HoldStatus.WITHDRAWN) for hold in holds])


def _retire(run: ProtocolRun, holds: list[Hold]) -> ProtocolRun:
    if not holds:
        return run
    ids = {hold.id for hold in holds}
    return run._replace(
        holds=tuple(hold for hold in run.holds if hold.id not in ids),
        past_holds=(*run.past_holds, *holds),
    )
