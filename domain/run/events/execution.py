"""A worker takes a run, and executes its commands."""

from datetime import datetime

from bythebook.domain.events import Event, FreeText
from bythebook.domain.progress import (
    Execution,
    Outcome,
    StepStatus,
)
from bythebook.domain.run.state import (
    Lease,
    ProtocolRun,
)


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
        return run.with_progress(self.step, progress)


class CommandEnded(Event, topic="ProtocolRun.CommandEnded"):
    """The completion record: the only thing that proves how a command ended."""

    step: str
    outcome: Outcome
    exit_code: int | None
    seconds: float
    output: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        progress = run.progress_of(self.step)
        ended = progress.execution and progress.execution._replace(outcome=self.outcome)
        progress = progress._replace(execution=ended)
        return run.with_progress(self.step, progress)


class RerunAllowed(Event, topic="ProtocolRun.RerunAllowed"):
    """An interrupted command may begin again: a person said so, or the step is idempotent."""

    step: str

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        progress = run.progress_of(self.step)._replace(status=StepStatus.PENDING, execution=None)
        return run.with_progress(self.step, progress)._replace(reruns=(*run.reruns, self.step))
