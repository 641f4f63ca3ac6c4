"""A worker takes a run, and executes its commands."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from bythebook.domain.events import Erasable, Event, FreeText
from bythebook.domain.progress import (
    Evidence,
    Execution,
    Outcome,
    StepStatus,
)
from bythebook.domain.run.events.holds import with_guidance
from bythebook.domain.run.state import (
    Answer,
    Lease,
    ProtocolRun,
    StepRef,
    UndoOwed,
)


class LeaseTaken(Event, topic="ProtocolRun.LeaseTaken"):
    """A worker drives the run from now on, and no other may."""

    lease_id: str
    epoch: int
    process: FreeText  # it names a machine, and a machine is often named after a person

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        lease = Lease(self.lease_id, self.epoch, self.process)
        return run._replace(lease=lease, epoch=self.epoch, paused=None)


class LeaseEnded(Event, topic="ProtocolRun.LeaseEnded"):
    """The worker has left the run, or was found to be gone."""

    lapsed: bool = False  # its holder died or went silent

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(lease=None)


class CommandStarted(Event, topic="ProtocolRun.CommandStarted"):
    """A step's command is about to begin, so that no side effect goes unrecorded."""

    step: str
    execution_id: str
    attempt: int
    deadline: datetime | None = None

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        before = run.progress_of(self.step)
        cut_short = before.execution is not None and before.execution.cut_short
        progress = before._replace(
            status=StepStatus.IN_PROGRESS,
            since=self.at,
            execution=Execution(
                self.execution_id, self.attempt, self.deadline, cut_short=cut_short
            ),
        )
        return run.with_begun(self.step, progress)


class CommandEnded(Event, topic="ProtocolRun.CommandEnded"):
    """A step's command has ended. Nothing else proves how."""

    step: str
    outcome: Outcome
    exit_code: int | None
    seconds: float
    output: FreeText
    outputs: Annotated[dict[str, str], Erasable({})] = Field(default={})
    evidence: Evidence = Evidence.PROVEN
    content: str | None = None  # the git tree that the folder then held

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        progress = run.progress_of(self.step)
        if progress.execution is None:
            return run
        if self.content and self.outcome is Outcome.SUCCEEDED:
            run = run._replace(ran_on=run.ran_on | {self.step: self.content})
        code = self.exit_code or 0
        was_killed = code < 0 or code > 128 or code == 124  # the last is that of timeout(1)
        ended = progress.execution._replace(
            outcome=self.outcome,
            outputs=self.outputs,
            evidence=self.evidence,
            cut_short=progress.execution.cut_short or was_killed,
        )
        had_no_effect = self.outcome is Outcome.NOT_BEGUN and ended.attempt == 1
        had_no_effect &= self.step not in run.reruns
        begun = 0 if had_no_effect else progress.begun
        return run.with_progress(self.step, progress._replace(execution=ended, begun=begun))


class RerunAllowed(Event, topic="ProtocolRun.RerunAllowed"):
    """An interrupted command may begin again: a person said so, or the step is idempotent."""

    step: str

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        before = run.progress_of(self.step)
        progress = before._replace(status=StepStatus.PENDING, execution=None)
        # A command that never began is still to have its first run.
        return run.with_progress(self.step, progress)._replace(
            reruns=(*run.reruns, self.step) if before.begun else run.reruns,
            open_calls=tuple(call for call in run.open_calls if self.step not in call.once_only),
        )


class FolderSet(Event, topic="ProtocolRun.FolderSet"):
    """Commands run somewhere else from now on."""

    folder: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(folder=self.folder)


class ReconciledElsewhere(Event, topic="ProtocolRun.ReconciledElsewhere"):
    """A later run inherited this run's interrupted step, and somebody answered for it there."""

    step: str
    run_id: str
    choice: str

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        note = answered_in(self.run_id, self.choice)
        run = with_guidance(run, self.step, Answer(None, note, self.by, self.via, self.at))
        return run._replace(reconciled=(*run.reconciled, self.step))


class EffectsInherited(Event, topic="ProtocolRun.EffectsInherited"):
    """Earlier runs left these effects. A step that would repeat one is held when it is reached."""

    effects: Annotated[dict[str, StepRef], Erasable({})]  # by digests, which hold loops' items
    execution_ids: Annotated[dict[str, str], Erasable({})] = Field(default={})
    undos: Annotated[tuple[UndoOwed, ...], Erasable(())] = ()

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(
            effects=run.effects | self.effects,
            execution_ids=run.execution_ids | self.execution_ids,
            undos_inherited=run.undos_inherited + self.undos,
        )


class Continued(Event, topic="ProtocolRun.Continued"):
    """Another run has taken up this one's work, and no third may."""

    run_id: str

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(continued_by=self.run_id)


class Restored(Event, topic="ProtocolRun.Restored"):
    """The run goes on in a copy of its store, which may lack what it did since."""

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(restored=True)


def answered_in(run_id: str, choice: str) -> str:
    return f"Run {run_id[:8]} was held for this too, and was answered: {choice}."
