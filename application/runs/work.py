"""The operations through which a worker drives a run. Their replies are plain data."""

from datetime import datetime
from typing import Annotated, NamedTuple

from pydantic import PositiveInt

from bythebook.dispatch.consequences import roles_for
from bythebook.dispatch.dispatcher import Dispatcher, Transaction, WorkerCommand
from bythebook.dispatch.operation import Id, Limited, Name, Operation, RequestId, Text
from bythebook.dispatch.transport import Transport
from bythebook.domain.documents import Parameter
from bythebook.domain.errors import Refused
from bythebook.domain.ids import plan_id
from bythebook.domain.run import ending, execution, guards, holds
from bythebook.domain.run.actions import ActionKind, next_action
from bythebook.domain.run.guards import Blocked, Result
from bythebook.domain.run.state import RUN, Lease, ProtocolRun, StepRef
from bythebook.persistence.requests import Request, request
from bythebook.projections import report
from bythebook.projections.views import Step, run_step_view
from bythebook.runs import reports
from bythebook.runs.orders import CommandOrder, command_order, secrets_of
from bythebook.runs.step_runner import commands_off

LEASE_SECONDS = 30.0


class Standing(NamedTuple):
    """Where a run stands, and what it needs next."""

    action: ActionKind
    steps: tuple[str, ...]
    running: bool
    held: bool
    interrupted: dict[str, list[StepRef]]  # the steps in doubt, and whose processes to look for
    secrets: dict[str, Parameter]
    lease: Lease | None
    stopped: Lease | None  # of the worker from whom a cancel or a fail took the run
    due_at: datetime | None

    @classmethod
    def of(cls, run: ProtocolRun) -> "Standing":
        in_doubt = filter(run.in_doubt, run.current)
        interrupted = {step: sorted(execution.earlier_commands(run, step)) for step in in_doubt}
        return cls(
            *next_action(run),
            run.running,
            bool(run.holds),
            interrupted,
            secrets_of(*run.protocols),
            run.lease,
            run.stopped,
            run.due_at,
        )


class StepStanding(NamedTuple):
    view: Step
    attempts: int
    may_attempt: bool
    run_failed: bool
    seconds_left: float | None  # until the deadline that its attempts share
    earlier: list[StepRef]  # the commands whose processes must be gone before it begins

    @classmethod
    def of(cls, run: ProtocolRun, step: str, dispatcher: Dispatcher) -> "StepStanding":
        began, left = run.progress_of(step).execution, None
        if began and began.deadline:
            left = max((began.deadline - dispatcher.clock.now()).total_seconds(), 0)
        return cls(
            run_step_view(run, step, run.number(step)),
            began.attempt if began else 0,
            execution.has_attempt_left(run, step),
            bool(run.failed_step),
            left,
            sorted(execution.earlier_commands(run, step)),
        )


class Taken(NamedTuple):
    standing: Standing
    repeated: bool  # the lease is that of an earlier call with the same request id
    versions: dict[str, int]  # of the streams that were read, once it was taken


class Heartbeat(Operation):
    lease_id: Annotated[str, Name("lease's id")]

    def handle(self, dispatcher: Dispatcher) -> None:
        dispatcher.repository.store.heartbeats.beat(self.lease_id, LEASE_SECONDS)


class Find(Operation):
    """The whole id of a run."""

    run_id: Id

    def handle(self, dispatcher: Dispatcher) -> str:
        return dispatcher.run_id(self.run_id)


class Next(Operation):
    run_id: str

    def handle(self, dispatcher: Dispatcher) -> Standing:
        return Standing.of(_read(dispatcher, self.run_id))


class LookAtStep(Operation):
    run_id: str
    step: str

    def handle(self, dispatcher: Dispatcher) -> StepStanding:
        run = _read(dispatcher, self.run_id)
        _require_step(run, self.step)
        return StepStanding.of(run, self.step, dispatcher)


class TurnCommand(WorkerCommand):
    WORKS = True

    def reply(self, tx: Transaction) -> Standing:
        return Standing.of(tx.run)


class Recover(TurnCommand):
    """Given the `survivors` of interrupted steps, it releases the idempotent ones with none."""

    WORKS = False
    survivors: dict[str, list[int]] | None = None

    def decide(self, tx: Transaction) -> None:
        guards.require_control(tx.run, tx.caller)
        if self.survivors is not None:
            tx.record(execution.release_idempotent(tx.run, self.survivors, tx.caller))


class RequireCommand(TurnCommand):
    def decide(self, tx: Transaction) -> None:
        execution.require_command(tx.run, tx.caller)


class TakeLease(WorkerCommand):
    """Its request id is that of the `execute` that it begins."""

    id: Annotated[str, Name("lease's id")]
    process: Annotated[str, Limited("process")]
    session: str = ""  # in which that was called
    request_id: RequestId = None

    def request(self, sender: Transport) -> Request | None:
        return request(self.request_id, plan_id(sender.user, self.session), "execute")

    def decide(self, tx: Transaction) -> None:
        tx.record(execution.take_lease(tx.run, self.id, self.process, tx.caller))

    def reply(self, tx: Transaction) -> Taken:
        is_ours = tx.run.lease is not None and tx.run.lease.id == self.id  # its reply was lost
        return Taken(Standing.of(tx.run), tx.uow.repeated and not is_ours, tx.uow.versions())


class Conclude(TurnCommand):
    """Does what is next when that is no command: it verifies, asks a person, or ends the run."""

    def decide(self, tx: Transaction) -> None:
        run, action = tx.run, next_action(tx.run)
        if action.kind is ActionKind.WAIT:
            return
        guards.require_control(run, tx.caller)
        if action.kind is ActionKind.FAIL:
            tx.record(ending.fail(run, report.failure(run), tx.caller))
        elif action.kind is ActionKind.VERIFY:
            tx.record(execution.close_executed(run, action.steps[0], tx.caller))
        elif action.kind in (ActionKind.ASK_PERSON, ActionKind.ANSWER):
            tx.record(holds.need_person(run, action.steps, tx.caller))
        elif action.kind is ActionKind.FINISH:
            tx.record(ending.finish(run, report.success(run), tx.caller))


class Stall(TurnCommand):
    """Holds the run for what was refused to an unattended worker."""

    WORKS = False
    code: str
    reason: Annotated[str, Text()]
    step: str | None = None

    def decide(self, tx: Transaction) -> None:
        code, reason, step = self.code, self.reason, self.step
        refusal = Blocked(code, reason, step) if step else Refused(code, reason)
        tx.record(holds.stalled(tx.run, refusal, tx.caller))


class OfStep(WorkerCommand):
    step: str

    def target(self, tx: Transaction) -> str:
        _require_step(tx.uow.get(RUN, self.run_id), self.step)
        return self.run_id


class BeginAttempt(OfStep):
    """Sent again, it records nothing. It gives the order again while the lease is held."""

    WORKS = True  # so that pinned files are read once more, just before the command
    attempt: PositiveInt
    survivors: list[int]

    def decide(self, tx: Transaction) -> None:
        run, dispatcher = tx.run, tx.dispatcher
        if not (dispatcher.policy.executes or dispatcher.runs_commands_of(run)):
            raise commands_off("the server runs none in this run's folder")
        guards.require_control(run, tx.caller)
        if self.step not in execution.commands_due(run):
            guards.require_turn(run, self.step, "execute", tx.caller)
            raise Refused("nothing_to_execute", f"Step {self.step} has no command.")
        if _attempts(run, self.step) < self.attempt:
            roles = roles_for(tx.uow, run)
            tx.record(execution.start_command(run, self.step, roles, self.survivors, tx.caller))

    def reply(self, tx: Transaction) -> tuple[StepStanding, CommandOrder]:
        now = StepStanding.of(tx.run, self.step, tx.dispatcher)
        return now, command_order(tx.run, self.step, now.seconds_left)


class StepCommand(OfStep):
    def reply(self, tx: Transaction) -> StepStanding:
        return StepStanding.of(tx.run, self.step, tx.dispatcher)


class EndAttempt(StepCommand):
    """It names its attempt, so that a copy which comes late is not taken for the next one's end."""

    attempt: PositiveInt
    result: Result  # whose output was masked as it came

    def decide(self, tx: Transaction) -> None:
        is_reported = tx.dispatcher.policy.executes
        result = reports.of_command(self.result) if is_reported else self.result
        if _attempts(tx.run, self.step) == self.attempt:
            tx.record(execution.end_command(tx.run, self.step, result, tx.caller))
        else:
            guards.require_control(tx.run, tx.caller)


class GiveUp(StepCommand):
    def decide(self, tx: Transaction) -> None:
        tx.record(execution.give_up(tx.run, self.step, tx.caller))


class CloseStep(StepCommand):
    def decide(self, tx: Transaction) -> None:
        tx.record(execution.close_executed(tx.run, self.step, tx.caller))


def _attempts(run: ProtocolRun, step: str) -> int:
    began = run.progress_of(step).execution
    return began.attempt if began and run.spec(step).run else 0


def _require_step(run: ProtocolRun, step: str) -> None:
    if step not in run.numbers and step not in run.post_check_ids:
        raise Refused("no_such_step", f"The run has no step with the id {step!r:.50}.")


def _read(dispatcher: Dispatcher, run_id: str) -> ProtocolRun:
    return dispatcher.read_run(dispatcher.run_id(run_id) if dispatcher.policy.remote else run_id)
