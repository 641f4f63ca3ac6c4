"""Executing a step's command: the lease, the attempts, and what a crash leaves."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from bythebook.domain.errors import Refused
from bythebook.domain.events import CheckNeeded, Decision, derived_id
from bythebook.domain.progress import Evidence, Execution, Outcome, StepStatus
from bythebook.domain.roles import Policy, Roles
from bythebook.domain.run import guards, holds, proof
from bythebook.domain.run.events import (
    CommandEnded,
    CommandStarted,
    HoldAnswered,
    LeaseEnded,
    LeaseTaken,
    RerunAllowed,
    StepClosed,
)
from bythebook.domain.run.guards import Caller, Result
from bythebook.domain.run.state import HoldKind, ProtocolRun, StepRef

UNASKED_RERUNS = 5  # of one step: a command that kills its worker must not do so for ever

Survivors = Mapping[str, Sequence[int]]  # by step: the live processes of its interrupted command


def commands_due(run: ProtocolRun) -> list[str]:
    """The current steps that the engine can execute."""
    return [step for step in run.current if run.spec(step).run]


def require_command(run: ProtocolRun, caller: Caller) -> None:
    """An agent asks the engine to execute its current step."""
    guards.require_no_failure(run, caller)
    guards.require_no_hold(run, None, "execute", caller)
    if not commands_due(run):
        current = [guards.label(run, step, caller) for step in run.current[:1]]
        problem = f"There is no command in {current[0]}" if current else "Every step is closed"
        raise Refused("nothing_to_execute", f"{problem}, so the engine has nothing to execute.")


def take_lease(run: ProtocolRun, lease_id: str, process: str, caller: Caller) -> Decision:
    guards.require_control(run, caller)
    guards.require_no_hold(run, None, "execute", caller)
    yield LeaseTaken(**caller.metadata, lease_id=lease_id, epoch=run.epoch + 1, process=process)


def end_lease(run: ProtocolRun, lease_id: str, survivors: Survivors, caller: Caller) -> Decision:
    """Ends the caller's own lease, or one whose holder is gone.

    A command with no completion record is neither run again nor passed over: it holds the run.
    A check of it, if the caller brings one, is advice for whoever answers, and closes nothing.
    """
    if run.lease is None or run.lease.id != lease_id:
        return
    lapsed = caller.epoch != run.lease.epoch
    yield LeaseEnded(**caller.metadata, lapsed=lapsed)
    needs = []
    for step in filter(run.in_doubt, run.current):
        if _reruns_unasked(run, step, survivors):
            yield RerunAllowed(**caller.metadata, step=step)
            continue
        reason = f"{holds.named(run, step)} was interrupted, and may or may not have taken effect."
        if alive := survivors.get(step):
            reason += f" Its processes are still alive ({_pids(alive)})."
            reason += " Nothing reruns until they are gone."
        if advice := caller.checks.get(CheckNeeded(run.id, step)):
            yield proof.check_ran(step, advice, caller)
            verdict = "passes" if advice.outcome is Outcome.SUCCEEDED else "does not pass"
            reason += f" As advice only: its check {verdict} now (it {advice.summary})."
        needs.append(holds.HoldRequest(HoldKind.INTERRUPTED, step, reason))
    yield from holds.opened(run, needs, caller)


def release_idempotent(run: ProtocolRun, survivors: Survivors, caller: Caller) -> Decision:
    """An idempotent step was held only because its old processes were alive."""
    for hold in run.holds:
        step = hold.step_id
        if hold.kind is not HoldKind.INTERRUPTED or step is None or hold.inherited_from:
            continue
        if _reruns_unasked(run, step, survivors):
            note = "The step is idempotent, and its old processes are gone."
            yield HoldAnswered(**caller.metadata, hold_id=hold.id, choice="retry", note=note)
            yield RerunAllowed(**caller.metadata, step=step)


def earlier_commands(run: ProtocolRun, step: str) -> set[StepRef]:
    """The interrupted commands whose processes must be gone before this step's may begin."""
    earlier = {
        hold.inherited_from or StepRef(run.id, step)
        for hold in run.holds + run.past_holds
        if hold.kind is HoldKind.INTERRUPTED and hold.step_id == step
    }
    return earlier | {StepRef(run.id, step)} if run.in_doubt(step) else earlier


def start_command(
    run: ProtocolRun, step: str, roles: Roles, survivors: Sequence[int], caller: Caller
) -> Decision:
    guards.require_control(run, caller)
    guards.require_turn(run, step, "execute", caller)
    _require_allowed_roles(run, roles, caller)
    if survivors:
        raise Refused(
            "busy",
            f"The interrupted command of {guards.label(run, step, caller)} is still running "
            f"({_pids(survivors)}). Wait for it or end it, then resume.",
        )
    execution, timeout = run.progress_of(step).execution, run.spec(step).timeout
    if execution is None:
        deadline = caller.metadata["at"] + timedelta(seconds=timeout) if timeout else None
        execution = Execution(derived_id("execution", run.id, step), 0, deadline)
    elif execution.outcome is not Outcome.FAILED:
        raise Refused(
            "already_executed",
            f"The command of {guards.label(run, step, caller)} has run, and is not repeated.",
        )
    yield CommandStarted(
        **caller.metadata,
        step=step,
        execution_id=execution.id,
        attempt=execution.attempt + 1,
        deadline=execution.deadline,
    )


def end_command(run: ProtocolRun, step: str, result: Result, caller: Caller) -> Decision:
    """Records how an attempt ended. A failed attempt fails the step once no retry is left."""
    guards.require_control(run, caller)
    execution = run.progress_of(step).execution
    if execution and execution.outcome:
        return  # the worker did not hear that its record had been committed
    yield CommandEnded(
        **caller.metadata,
        step=step,
        outcome=result.outcome,
        exit_code=result.exit_code,
        seconds=result.seconds,
        output=result.output,
    )
    attempt = execution.attempt if execution else 1
    spent = result.outcome is Outcome.FAILED and attempt > run.spec(step).retries
    if spent or result.outcome is Outcome.TIMED_OUT:
        yield _failed(step, f"The command {result.summary} on attempt {attempt}.", caller)


def give_up(run: ProtocolRun, step: str, caller: Caller) -> Decision:
    """The deadline, which all attempts share, came before the next retry."""
    guards.require_control(run, caller)
    yield _failed(step, "The command failed, and its deadline passed before a retry.", caller)


def has_attempt_left(run: ProtocolRun, step: str) -> bool:
    execution = run.progress_of(step).execution
    untried_or_failed = execution is None or execution.outcome is Outcome.FAILED
    return untried_or_failed and run.is_open(step) and not run.failed_step


def has_succeeded(run: ProtocolRun, step: str) -> bool:
    execution = run.progress_of(step).execution
    return execution is not None and execution.outcome is Outcome.SUCCEEDED


def close_executed(run: ProtocolRun, step: str, caller: Caller) -> Decision:
    """Closes a step whose command succeeded. If its check refuses, the command is not repeated."""
    guards.require_control(run, caller)
    if not (run.is_open(step) and has_succeeded(run, step)):
        return
    run.progress_of(step).require_settled()
    evidence, validation = Evidence.PROVEN, "The command exited 0."
    if run.spec(step).check:
        if need := proof.missing(run, step, caller):
            yield need
            return
        evidence, ran = proof.require(run, step, caller)
        yield from ran
        validation = "The command and its check exited 0."
    yield StepClosed(
        **caller.metadata,
        step=step,
        status=StepStatus.DONE,
        evidence=evidence,
        validation=validation,
    )


def _reruns_unasked(run: ProtocolRun, step: str, survivors: Survivors) -> bool:
    is_safe = run.spec(step).idempotent and not survivors.get(step)
    return is_safe and run.reruns.count(step) < UNASKED_RERUNS


def _require_allowed_roles(run: ProtocolRun, roles: Roles, caller: Caller) -> None:
    """No member of a group starts while any is denied."""
    for step in run.current:
        if roles.policy_for(run.spec(step)) is Policy.DENY:
            code = "role_denied"
            raise guards.Blocked(
                code,
                f"The role {run.spec(step).role} may not run commands, so "
                f"{guards.label(run, step, caller)} cannot be executed. An operator can change "
                "the role's policy or waive the step.",
                step,
            ).recording(guards.attempt(run, code, step, "execute", caller))


def _failed(step: str, how: str, caller: Caller) -> StepClosed:
    return StepClosed(
        **caller.metadata,
        step=step,
        status=StepStatus.FAILED,
        evidence=Evidence.PROVEN,
        validation=how,
    )


def _pids(pids: Sequence[int]) -> str:
    return "pid " + ", ".join(map(str, pids[:10]))
