"""The operations through which a worker drives a run. Their replies are plain data."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, NamedTuple

from pydantic import PositiveInt

from bythebook.dispatch import (
    WORKERS,
    Dispatcher,
    Id,
    Limited,
    Name,
    RequestId,
    Text,
    Transaction,
    operation,
)
from bythebook.dispatch.facade import Declare
from bythebook.dispatch.transaction import roles_for
from bythebook.domain.documents import Parameter
from bythebook.domain.errors import Refused
from bythebook.domain.ids import plan_id
from bythebook.domain.run import ending, execution, guards, holds
from bythebook.domain.run.actions import ActionKind, next_action
from bythebook.domain.run.guards import Blocked, Result
from bythebook.domain.run.state import Lease, ProtocolRun, StepRef
from bythebook.persistence.requests import request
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


def _to_drive(verb: str, name: str, **how: Any) -> Declare:
    route = f"{verb} /runs/{{run_id}}/work/{name}"
    return operation(route, WORKERS, f"work_{name}", drives=True, repeatable=True, **how)


@operation("POST /heartbeat", WORKERS, drives=True, repeatable=True)
def heartbeat(here: Dispatcher, lease_id: Annotated[str, Name("lease's id")]) -> None:
    here.repository.store.heartbeats.beat(lease_id, LEASE_SECONDS)


@_to_drive("GET", "id", key="id")
def find(here: Dispatcher, run_id: Id) -> str:
    """The whole id of a run."""
    return here.run_id(run_id)


@_to_drive("GET", "next")
def look(here: Dispatcher, run_id: str) -> Standing:
    return Standing.of(here.read_run(_whole(here, run_id)))


@_to_drive("GET", "step")
def look_at_step(here: Dispatcher, run_id: str, step: str) -> StepStanding:
    run = here.read_run(_whole(here, run_id))
    _require_step(run, step)
    return StepStanding.of(run, step, here)


@_to_drive("POST", "recover")
def recover(
    here: Dispatcher,
    run_id: Id,
    survivors: dict[str, list[int]] | None = None,
    lease_id: str | None = None,
) -> Standing:
    """Given the `survivors` of interrupted steps, it releases the idempotent ones with none."""

    def decide(tx: Transaction) -> None:
        guards.require_control(tx.run, tx.caller)
        if survivors is not None:
            tx.record(execution.release_idempotent(tx.run, survivors, tx.caller))

    return Standing.of(_commit(here, decide, run_id, lease_id).run)


@operation()
def require_command(here: Dispatcher, run_id: Id, lease_id: str | None = None) -> Standing:
    def decide(tx: Transaction) -> None:
        execution.require_command(tx.run, tx.caller)

    return Standing.of(_commit(here, decide, run_id, lease_id, works=True).run)


@_to_drive("POST", "lease")
def take_lease(
    here: Dispatcher,
    run_id: Id,
    id: Annotated[str, Name("lease's id")],
    process: Annotated[str, Limited("process")],
    session: str = "",
    lease_id: str | None = None,
    request_id: RequestId = None,
) -> Taken:
    """Its request id is that of the `execute` that it begins, in that `session`."""

    def decide(tx: Transaction) -> None:
        tx.record(execution.take_lease(tx.run, id, process, tx.caller))

    asked = request(request_id, plan_id(here.user, session), "execute")
    tx = _commit(here, decide, run_id, lease_id, request_id=asked)
    is_ours = tx.run.lease is not None and tx.run.lease.id == id  # its reply was lost
    return Taken(Standing.of(tx.run), tx.uow.repeated and not is_ours, tx.uow.versions())


@_to_drive("POST", "release")
def end_lease(
    here: Dispatcher,
    run_id: Id,
    ended: Annotated[str, Name("lease's id")],
    survivors: dict[str, list[int]],
    lease_id: str | None = None,
) -> None:
    here.end_lease(_whole(here, run_id), ended, survivors, lease_id)


@_to_drive("POST", "go_on", checks=True)
def go_on(here: Dispatcher, run_id: Id, lease_id: str | None = None) -> None:
    here.catch_up(_whole(here, run_id), lease_id=lease_id, works=True)


@_to_drive("POST", "conclude", checks=True)
def conclude(here: Dispatcher, run_id: Id, lease_id: str | None = None) -> Standing:
    """Does what is next when that is no command: it verifies, asks a person, or ends the run."""

    def decide(tx: Transaction) -> None:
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

    return Standing.of(_commit(here, decide, run_id, lease_id, works=True).run)


@_to_drive("POST", "stall")
def stall(
    here: Dispatcher,
    run_id: Id,
    code: str,
    reason: Annotated[str, Text()],
    step: str | None = None,
    lease_id: str | None = None,
) -> Standing:
    """Holds the run for what was refused to an unattended worker."""

    def decide(tx: Transaction) -> None:
        refusal = Blocked(code, reason, step) if step else Refused(code, reason)
        tx.record(holds.stalled(tx.run, refusal, tx.caller))

    return Standing.of(_commit(here, decide, run_id, lease_id).run)


@_to_drive("POST", "begin", checks=True)
def begin_attempt(
    here: Dispatcher,
    run_id: Id,
    step: str,
    attempt: PositiveInt,
    survivors: list[int],
    lease_id: str | None = None,
) -> tuple[StepStanding, CommandOrder]:
    """Sent again, it records nothing. It gives the order again while the lease is held."""

    def decide(tx: Transaction) -> None:
        run, dispatcher = tx.run, here
        if not (dispatcher.policy.executes or dispatcher.runs_commands_of(run)):
            raise commands_off("the server runs none in this run's folder")
        guards.require_control(run, tx.caller)
        if step not in execution.commands_due(run):
            guards.require_turn(run, step, "execute", tx.caller)
            raise Refused("nothing_to_execute", f"Step {step} has no command.")
        if _attempts(run, step) < attempt:
            roles = roles_for(tx.uow, run)
            tx.record(execution.start_command(run, step, roles, survivors, tx.caller))

    # It works, so that pinned files are read once more, just before the command.
    run = _commit(here, decide, run_id, lease_id, step, works=True).run
    now = StepStanding.of(run, step, here)
    return now, command_order(run, step, now.seconds_left)


@_to_drive("POST", "end")
def end_attempt(
    here: Dispatcher,
    run_id: Id,
    step: str,
    attempt: PositiveInt,
    result: Result,
    lease_id: str | None = None,
) -> StepStanding:
    """It names its attempt, so that a copy which comes late is not taken for the next one's end."""

    def decide(tx: Transaction) -> None:
        is_reported = here.policy.executes
        ended = reports.of_command(result) if is_reported else result
        if _attempts(tx.run, step) == attempt:
            tx.record(execution.end_command(tx.run, step, ended, tx.caller))
        else:
            guards.require_control(tx.run, tx.caller)

    return StepStanding.of(_commit(here, decide, run_id, lease_id, step).run, step, here)


@_to_drive("POST", "give_up")
def give_up(here: Dispatcher, run_id: Id, step: str, lease_id: str | None = None) -> StepStanding:
    def decide(tx: Transaction) -> None:
        tx.record(execution.give_up(tx.run, step, tx.caller))

    return StepStanding.of(_commit(here, decide, run_id, lease_id, step).run, step, here)


@_to_drive("POST", "close", checks=True)
def close_step(
    here: Dispatcher, run_id: Id, step: str, lease_id: str | None = None
) -> StepStanding:
    def decide(tx: Transaction) -> None:
        tx.record(execution.close_executed(tx.run, step, tx.caller))

    return StepStanding.of(_commit(here, decide, run_id, lease_id, step).run, step, here)


def _commit(
    here: Dispatcher,
    decide: Callable[[Transaction], None],
    run_id: str,
    lease_id: str | None,
    step: str | None = None,
    **how: Any,
) -> Transaction:
    def checked(tx: Transaction) -> None:
        if step is not None:
            _require_step(tx.run, step)
        decide(tx)

    return here.commit(checked, run_id=_whole(here, run_id), lease_id=lease_id, **how)


def _attempts(run: ProtocolRun, step: str) -> int:
    began = run.progress_of(step).execution
    return began.attempt if began and run.spec(step).run else 0


def _require_step(run: ProtocolRun, step: str) -> None:
    if step not in run.numbers and step not in run.post_check_ids:
        raise Refused("no_such_step", f"The run has no step with the id {step!r:.50}.")


def _whole(here: Dispatcher, run_id: str) -> str:
    """A worker gives the whole id, so only a server has to look it up."""
    return here.run_id(run_id) if here.policy.remote else run_id
