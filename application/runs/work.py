"""How a worker drives a run: it takes the lease, claims work, reports results and lets go.

What comes next is decided here, where the store is. Each operation can safely be sent twice.
"""

from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import Annotated, Any, NamedTuple

from pydantic import PositiveInt

from bythebook.commands import reports
from bythebook.commands.orders import CommandOrder, command_order, secrets_of
from bythebook.commands.step_runner import commands_off
from bythebook.dispatch import (
    WORKERS,
    Dispatcher,
    Id,
    Limited,
    Name,
    RequestId,
    Text,
    Transaction,
    checkouts,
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
from bythebook.projections import report as wording
from bythebook.projections.views import Step, run_step_view
from bythebook.runs import attention

LEASE_SECONDS = 30.0


LeaseId = Annotated[str, Name("lease's id")]
Survivors = dict[str, list[int]]  # by step: the live processes of its interrupted commands


class StepStanding(NamedTuple):
    view: Step
    attempts: int
    may_attempt: bool
    run_failed: bool
    seconds_left: float | None  # until the deadline that its attempts share
    earlier: list[StepRef]  # the commands whose processes must be gone before it begins

    @classmethod
    def of(cls, run: ProtocolRun, step: str, now: datetime) -> "StepStanding":
        began = run.progress_of(step).execution
        deadline = began.deadline if began else None
        return cls(
            run_step_view(run, step, run.number(step)),
            _attempts(run, step),
            execution.has_attempt_left(run, step),
            bool(run.failed_step),
            max((deadline - now).total_seconds(), 0) if deadline else None,
            sorted(execution.earlier_commands(run, step)),
        )


class Standing(NamedTuple):
    """Where a run stands, and what it needs next."""

    id: str
    action: ActionKind
    due: dict[str, StepStanding]  # the steps whose commands are next
    running: bool
    held: bool
    interrupted: dict[str, list[StepRef]]  # the steps in doubt, and whose processes to look for
    secrets: dict[str, Parameter]
    lease: Lease | None
    stopped: Lease | None  # of the worker from whom a cancel or a fail took the run
    due_at: datetime | None
    folder: str

    @classmethod
    def of(cls, run: ProtocolRun, now: datetime) -> "Standing":
        action, steps = next_action(run)
        in_doubt = filter(run.in_doubt, run.current)
        return cls(
            run.id,
            action,
            {s: StepStanding.of(run, s, now) for s in steps if action is ActionKind.EXECUTE},
            run.running,
            bool(run.holds),
            {step: sorted(execution.earlier_commands(run, step)) for step in in_doubt},
            secrets_of(*run.protocols),
            run.lease,
            run.stopped,
            run.due_at,
            run.folder,
        )

    @property
    def is_idle(self) -> bool:
        return self.held or self.action in (ActionKind.WAIT, ActionKind.SLEEP)

    def is_past(self, steps: Iterable[str]) -> bool:
        """The run is to fail, or can go on without these steps, as a rollback does."""
        goes_on = not (self.is_idle or self.interrupted) and self.due.keys().isdisjoint(steps)
        return self.action is ActionKind.FAIL or goes_on


class Taken(NamedTuple):
    standing: Standing  # whose lease is not the caller's if there is nothing for them to do
    versions: dict[str, int]  # of the streams that were read


class Claimed(NamedTuple):
    step: StepStanding | None = None
    order: CommandOrder | None = None


def _to_drive(name: str, **how: Any) -> Declare:
    route = f"POST /runs/{{run_id}}/work/{name}"
    return operation(route, WORKERS, f"work_{name}", drives=True, repeatable=True, **how)


@_to_drive("look")
def look(here: Dispatcher, run_id: Id, lease_id: LeaseId | None = None) -> Standing:
    """Where the run stands. A lease that is named is kept alive."""
    if lease_id:
        here.repository.store.beat(lease_id, LEASE_SECONDS)
    return Standing.of(here.read_run(here.run_id(run_id)), here.clock.now())


@_to_drive("lease")
def take_lease(
    here: Dispatcher,
    run_id: Id,
    id: LeaseId,
    process: Annotated[str, Limited("process")],
    survivors: Survivors,
    session: str = "",
    request_id: RequestId = None,
) -> Taken:
    """Recovers the run, and leases it if there is work. With a `session`, that is an agent's
    `execute`, whose request id this has.
    """
    run = here.read_run(_whole(here, run_id))
    if not (run.lease and run.lease.id == id):  # or else only the reply was lost
        now = Standing.of(run := recover(here, run.id, survivors), here.clock.now())
        if (here.policy.executes and not now.due) if session else now.is_idle:
            return Taken(now, {})
    # The heartbeat comes first, so that a lease is never seen without one.
    here.repository.store.beat(id, LEASE_SECONDS)
    tx = here.commit(
        lambda tx: tx.record(execution.take_lease(tx.run, id, process, tx.caller)),
        request(request_id, plan_id(here.user, session), "execute"),
        run_id=run.id,
    )
    return Taken(Standing.of(tx.run, here.clock.now()), tx.uow.versions())


def recover(here: Dispatcher, run_id: str, survivors: Survivors) -> ProtocolRun:
    """Takes over from a dead worker, and opens or releases the holds that are due."""

    def decide(tx: Transaction) -> None:
        guards.require_control(tx.run, tx.caller)
        tx.record(execution.release_idempotent(tx.run, survivors, tx.caller))

    attention.notice_copy(here, here.read_run(run_id))
    return here.commit(decide, run_id=run_id).run


@_to_drive("claim", checks=True)
def claim(
    here: Dispatcher,
    run_id: Id,
    lease_id: str | None = None,
    step: str | None = None,
    attempt: PositiveInt = 1,
    survivors: tuple[int, ...] = (),
) -> Claimed:
    """Begins that attempt at a step, and gives its order. With none left, it closes the step.

    With no step, it does what is next when that is neither a command nor the end.
    """
    run = here.read_run(_whole(here, run_id))
    commit = partial(here.commit, run_id=run.id, lease_id=lease_id)
    if step is None:
        commit(_conclude, works=True)
        return Claimed()
    _require_step(run, step)
    if not (here.policy.executes or here.runs_commands_of(run)):
        raise commands_off("the server runs none in this run's folder")

    if execution.has_attempt_left(run, step) or _attempts(run, step) == attempt:
        # It works, so that pinned files are read once more, just before the command.
        run = commit(partial(_begin, step, attempt, survivors), works=True).run
    else:
        run = commit(lambda tx: tx.record(execution.close_executed(tx.run, step, tx.caller))).run
        if next_action(run).kind is ActionKind.DECIDE:
            here.catch_up(run.id, lease_id=lease_id, works=True)
    now = StepStanding.of(run, step, here.clock.now())
    has_begun = now.attempts == attempt
    return Claimed(now, command_order(run, step, now.seconds_left) if has_begun else None)


@_to_drive("report")
def report(
    here: Dispatcher,
    run_id: Id,
    step: str,
    attempt: PositiveInt,
    result: Result,
    lease_id: str | None = None,
) -> StepStanding:
    """It names its attempt, so that a copy which comes late is not taken for the next one's end."""
    ended = reports.of_command(result) if here.policy.executes else result

    def decide(tx: Transaction) -> None:
        _require_step(tx.run, step)
        if _attempts(tx.run, step) == attempt:
            tx.record(execution.end_command(tx.run, step, ended, tx.caller))
        else:
            guards.require_control(tx.run, tx.caller)

    tx = here.commit(decide, run_id=_whole(here, run_id), lease_id=lease_id)
    return StepStanding.of(tx.run, step, here.clock.now())


@_to_drive("finish", checks=True, checkout=True)
def finish(here: Dispatcher, run_id: Id, lease_id: str | None = None) -> None:
    """Ends the run as done or fails it, if that is what is next."""

    def decide(tx: Transaction) -> None:
        kind = next_action(run := tx.run).kind
        if kind is ActionKind.FINISH:
            end = ending.finish(run, wording.success(run), tx.caller)
        elif kind is ActionKind.FAIL:
            end = ending.fail(run, wording.failure(run), tx.caller)
        else:
            return
        tx.record(checkouts.noted(end, run.folder, here.policy))

    here.commit(decide, run_id=_whole(here, run_id), lease_id=lease_id, works=True)


@_to_drive("release", checks=True)
def release(
    here: Dispatcher, run_id: Id, ended: LeaseId, survivors: Survivors, lease_id: str | None = None
) -> None:
    """Ends the caller's own lease, or one whose holder it knows to be dead."""
    here.end_lease(_whole(here, run_id), ended, survivors, lease_id)


@_to_drive("stall")
def stall(
    here: Dispatcher, run_id: Id, code: str, reason: Annotated[str, Text()], step: str | None = None
) -> None:
    """Holds the run for what was refused to an unattended worker."""
    refusal = Blocked(code, reason, step) if step else Refused(code, reason)
    here.commit(
        lambda tx: tx.record(holds.stalled(tx.run, refusal, tx.caller)), run_id=_whole(here, run_id)
    )


def _begin(step: str, attempt: int, survivors: tuple[int, ...], tx: Transaction) -> None:
    run, now = tx.run, StepStanding.of(tx.run, step, tx.metadata["at"])
    guards.require_control(run, tx.caller)
    if step not in execution.commands_due(run):
        guards.require_turn(run, step, "execute", tx.caller)
        raise Refused("nothing_to_execute", f"Step {step} has no command.")
    if now.attempts >= attempt:
        return
    if now.seconds_left == 0 and now.attempts:
        tx.record(execution.give_up(run, step, tx.caller))
    else:
        tx.record(execution.start_command(run, step, roles_for(tx.uow, run), survivors, tx.caller))


def _conclude(tx: Transaction) -> None:
    """Verifies a step, or asks a person."""
    run, action = tx.run, next_action(tx.run)
    if action.kind is ActionKind.WAIT:
        return
    guards.require_control(run, tx.caller)
    if action.kind is ActionKind.VERIFY:
        tx.record(execution.close_executed(run, action.steps[0], tx.caller))
    elif action.kind in (ActionKind.ASK_PERSON, ActionKind.ANSWER):
        tx.record(holds.need_person(run, action.steps, tx.caller))


def _attempts(run: ProtocolRun, step: str) -> int:
    began = run.progress_of(step).execution
    return began.attempt if began and run.spec(step).run else 0


def _require_step(run: ProtocolRun, step: str) -> None:
    if step not in run.numbers and step not in run.post_check_ids:
        raise Refused("no_such_step", f"The run has no step with the id {step!r:.50}.")


def _whole(here: Dispatcher, run_id: str) -> str:
    """A worker gives the whole id, so only a server has to look it up."""
    return here.run_id(run_id) if here.policy.remote else run_id
