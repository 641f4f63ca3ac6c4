"""A step is worked on, checked and closed, or an attempt at it is refused."""

import zlib
from typing import Annotated

from bythebook.domain.events import Erasable, Event, FreeText
from bythebook.domain.progress import (
    Artifact,
    Evidence,
    Outcome,
    Progress,
    SkipCause,
    StepStatus,
    merged,
)
from bythebook.domain.run.events.holds import withdraw
from bythebook.domain.run.state import (
    ProtocolRun,
)


class StepMarked(Event, topic="ProtocolRun.StepMarked"):
    """An open step was set to in_progress, or back to pending."""

    step: str
    status: StepStatus

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        progress = run.progress_of(self.step)._replace(status=self.status, since=self.at)
        return run.with_progress(self.step, progress)


class StepNoted(Event, topic="ProtocolRun.StepNoted"):
    """What an attempt has produced, at a step that stays open."""

    step: str
    summary: Annotated[str, Erasable("")] = ""
    artifacts: Annotated[tuple[Artifact, ...], Erasable(())] = ()

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        progress = run.progress_of(self.step).noted(self.summary, self.artifacts)
        return run.with_progress(self.step, progress)


class FeedbackGiven(Event, topic="ProtocolRun.FeedbackGiven"):
    step: str
    feedback: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        progress = run.progress_of(self.step)._replace(feedback=self.feedback)
        return run.with_progress(self.step, progress)


class TaskLaunched(Event, topic="ProtocolRun.TaskLaunched"):
    step: str
    host: str
    ref: str
    description: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        progress = run.progress_of(self.step).waiting_for(self.host, self.ref, self.description)
        return run.with_progress(self.step, progress)


class TaskEnded(Event, topic="ProtocolRun.TaskEnded"):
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

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        before = run.progress_of(self.step)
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
        )
        agenda, is_step = run.agenda, self.step in run.numbers
        if is_step:
            place = agenda.index(self.step)
            agenda = agenda[:place] + agenda[place + 1 :]
        if run.holds:
            run = withdraw(run, [hold for hold in run.holds if hold.step_id == self.step])
        return run._replace(
            progress={**run.progress, self.step: closed},
            agenda=agenda,
            closed_steps=run.closed_steps + is_step,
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
