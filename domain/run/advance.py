"""What follows any command on a run, or the passing of time, with nobody's say."""

from collections.abc import Iterator
from datetime import timedelta

from bythebook.domain.events import CheckNeeded, Decision, Event
from bythebook.domain.progress import Evidence, Outcome, StepStatus
from bythebook.domain.roles import Roles
from bythebook.domain.run import approvals, effects, ending, execution, flow, holds, outputs, proof
from bythebook.domain.run.events import HoldWithdrawn, StepClosed, WaitBegan, WaitEnded
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.holds import HoldRequest
from bythebook.domain.run.instances import Point, PointKind
from bythebook.domain.run.state import HoldKind, ProtocolRun


def is_at_rest(run: ProtocolRun) -> bool:
    """Whether nothing about the steps that the run has come to can move without a command."""
    if not run.running:
        return True
    if run.holds or run.rollback or run.undecided or run.declared.outputs or run.declared.fields:
        return False
    if run.effects or run.restored or run.called_early:
        return False
    for step in run.current:
        spec = run.spec(step)
        if spec.approval or spec.role or spec.wait or run.progress_of(step).execution:
            return False
    return True


def advance(run: ProtocolRun, roles: Roles, caller: Caller) -> list[Event | CheckNeeded]:
    """The next events that are due. Apply them and ask again, until there are none."""
    if not run.running:
        return []
    if run.rollback and (step := run.failed_step):
        return [ending.failure(run, step, f"{holds.named(run, step)} failed.", caller)]
    if run.rollback and not run.agenda:
        return [ending.end_rollback(run, caller)]
    if run.failed_step:
        return []
    if run.undecided:
        return list(flow.due(run, caller))
    return (
        list(_expire(run, caller))
        or list(approvals.lapse(run, caller))
        or list(_hold(run, roles, caller))
        or list(_close_unasked(run, caller))
    )


def needs_roles(run: ProtocolRun) -> bool:
    return any(run.spec(step).role for step in run.current)


def _expire(run: ProtocolRun, caller: Caller) -> Decision:
    if hold := approvals.expired(run, caller):
        yield HoldWithdrawn(**caller.metadata, hold_id=hold.id, cause="expired")
        reason = f"{holds.named(run, hold.step_id or '')} was not approved in time."
        yield ending.failure(run, hold.step_id, reason, caller)


def _hold(run: ProtocolRun, roles: Roles, caller: Caller) -> Decision:
    """Holds open as soon as a step is reached.

    An agent works first and reports afterwards, so a hold that waited for its report would come
    too late. A hold ends the lease, so it does wait for the commands that are running.
    """
    current = run.current
    asked = {hold.step_id for hold in run.holds if hold.kind is HoldKind.CONFIRMATION}
    needs = [need for step in current for need in _needs(run, step, step in asked, roles, caller)]
    if needs and not (run.lease and any(map(run.in_doubt, current))):
        for step in (need.step for need in needs if need.kind is HoldKind.CONFIRMATION):
            if step and (passed := approvals.checked_ahead(run, step, caller)):
                yield proof.check_ran(step, passed, caller)
        yield from holds.opened(run, needs, caller)


def _needs(
    run: ProtocolRun, step: str, is_asked: bool, roles: Roles, caller: Caller
) -> Iterator[HoldRequest]:
    spec, attempt = run.spec(step), run.progress_of(step).execution
    if attempt and attempt.in_doubt:
        call_is_running = attempt.outcome is None and not spec.run
        if not call_is_running or (run.rollback and not run.instances[step].in_rollback):
            yield execution.interruption(run, step)
        return
    if attempt and attempt.outcome is Outcome.NOT_BEGUN:
        yield execution.not_begun(run, step)
        return
    answered = any(hold.field == spec.wait_for for hold in run.granted.get(step, ()))
    if spec.wait_for and spec.wait_for not in run.fields and not answered:
        reason = f"{holds.named(run, step)} waits for the field {spec.wait_for}."
        yield HoldRequest(HoldKind.WAITING, step, reason, spec.wait_for)
    unset = list(outputs.holds_for_unset(run, Point(PointKind.DO, step)))
    yield from unset
    if all(need.field in run.declared.fields for need in unset):  # an output is shown to approvers
        yield from approvals.asked_for(run, step, is_asked, roles, caller)
    # An answer of done closes the step, so it must not come before the step's approval.
    if not run.lacks_approval(step):
        yield from effects.asked_for(run, step)


def _close_unasked(run: ProtocolRun, caller: Caller) -> Decision:
    """Waits begin and end, and a step with nothing else to prove closes on its wait or its call."""
    if run.holds or not (run.declared.waits or run.declared.needs_watching):
        return
    now = caller.metadata["at"]
    for step in run.current:
        spec, progress = run.spec(step), run.progress_of(step)
        if run.lacks_approval(step):
            continue
        if spec.wait and progress.wait_until is None:
            yield WaitBegan(**caller.metadata, step=step, until=now + timedelta(seconds=spec.wait))
        elif until := run.waits_until(step):
            yield from [WaitEnded(**caller.metadata, step=step)] if until <= now else []
        elif spec.run or spec.check or spec.outputs or progress.waits:
            continue
        elif spec.done_by and execution.has_succeeded(run, step):
            yield _done(step, Evidence.OBSERVED, execution.CALL_SEEN, caller)
        elif spec.wait and not (spec.done_by or spec.unlocks):
            yield _done(step, Evidence.PROVEN, "The wait is over.", caller)


def _done(step: str, evidence: Evidence, how: str, caller: Caller) -> Event:
    return StepClosed(
        **caller.metadata, step=step, status=StepStatus.DONE, evidence=evidence, validation=how
    )
