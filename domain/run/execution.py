"""Executing a step's command: the lease, the attempts, and what a crash leaves."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from bythebook.domain.calls.call import Call
from bythebook.domain.calls.patterns import compiled
from bythebook.domain.documents import CallPattern
from bythebook.domain.errors import Refused
from bythebook.domain.events import CheckNeeded, Decision, by_the_system, derived_id
from bythebook.domain.progress import Evidence, Execution, Outcome, StepStatus
from bythebook.domain.roles import RolePolicy, Roles
from bythebook.domain.run import guards, holds, marks, outputs, proof
from bythebook.domain.run.actions import ActionKind, next_action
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
from bythebook.domain.run.state import Hold, HoldKind, ProtocolRun, StepRef

UNASKED_RERUNS = 5  # of one step: a command that kills its worker must not do so for ever
CALL_SEEN = "The host saw its call succeed."

Survivors = Mapping[str, Sequence[int]]  # by step: the live processes of its interrupted command


def commands_due(run: ProtocolRun) -> list[str]:
    """The current steps that the engine can execute."""
    return [step for step in run.current if run.spec(step).run and not run.waits_until(step)]


def require_command(run: ProtocolRun, caller: Caller) -> None:
    """An agent asks the engine to execute its current step."""
    guards.require_no_failure(run, caller)
    guards.require_no_hold(run, None, "execute", caller)
    if commands_due(run):
        return
    problem = "Every step is closed"
    if step := next(run.open_steps, None):
        if run.undecided or run.waits_until(step):
            guards.require_turn(run, step, "execute", caller)
        problem = f"There is no command in {guards.label(run, step, caller)}"
    raise Refused("nothing_to_execute", f"{problem}, so the engine has nothing to execute.")


def take_lease(run: ProtocolRun, lease_id: str, process: str, caller: Caller) -> Decision:
    guards.require_control(run, caller)
    guards.require_no_hold(run, None, "execute", caller)
    if needs := [_made_by_agent(run, s) for s in run.current if _may_have_been_made(run, s)]:
        yield from holds.opened(run, needs, caller)
        return
    yield LeaseTaken(**caller.metadata, lease_id=lease_id, epoch=run.epoch + 1, process=process)


def is_its_command(run: ProtocolRun, step: str, pattern: CallPattern) -> bool:
    """Whether the pattern lets an agent do what the step's command does, which is for once."""
    spec = run.spec(step)
    is_once = bool(spec.run and not spec.idempotent)
    return is_once and bool(compiled(pattern).catches(Call("Bash", {"command": spec.run})))


def _may_have_been_made(run: ProtocolRun, step: str) -> bool:
    """With `done_by`, the call would have left a record of its own."""
    if not run.unlocked_calls.get(step) or run.progress_of(step).execution:
        return False
    is_asked = run.is_granted(step, HoldKind.REPEAT)
    return not is_asked and any(is_its_command(run, step, each) for each in run.unlocks(step))


def _made_by_agent(run: ProtocolRun, step: str) -> holds.HoldRequest:
    reason = (
        f"{holds.named(run, step)} may be a repeat. The agent has made a call like its command. "
        "Answer done to go on without it."
    )
    return holds.HoldRequest(HoldKind.REPEAT, step, reason)


def end_lease(run: ProtocolRun, lease_id: str, survivors: Survivors, caller: Caller) -> Decision:
    """Ends the caller's own lease, or one whose holder is gone.

    A command with no completion record is neither run again nor passed over: it holds the run.
    A check of it, if the caller brings one, is advice for whoever answers, and closes nothing.
    """
    if run.lease is None or run.lease.id != lease_id:
        return
    lapsed = caller.epoch != run.lease.epoch
    if lapsed:
        caller = caller._replace(metadata=by_the_system(caller.metadata["at"]))
    yield LeaseEnded(**caller.metadata, lapsed=lapsed)
    needs = []
    for step in filter(run.in_doubt, run.current):
        if _reruns_unasked(run, step, survivors):
            yield RerunAllowed(**caller.metadata, step=step)
            continue
        reason = interruption(run, step).reason
        if alive := survivors.get(step):
            reason += f" Its processes are still alive ({_pids(alive)})."
            reason += " Nothing reruns until they are gone."
        if advice := caller.checks.get(CheckNeeded(run.id, step)):
            yield proof.check_ran(step, advice, caller)
            verdict = "passes" if advice.outcome is Outcome.SUCCEEDED else "does not pass"
            reason += f" As advice only: its check {verdict} now (it {advice.summary})."
        needs.append(holds.HoldRequest(HoldKind.INTERRUPTED, step, reason))
    yield from holds.opened(run, needs, caller)


def interruption(run: ProtocolRun, step: str) -> holds.HoldRequest:
    reason = f"{holds.named(run, step)} was interrupted, and may or may not have taken effect."
    return holds.HoldRequest(HoldKind.INTERRUPTED, step, reason)


def not_begun(run: ProtocolRun, step: str) -> holds.HoldRequest:
    reason = (
        f"{holds.named(run, step)} could not begin, so it has had no effect. If its folder is "
        f"gone, name the new one with `bythebook move {run.id[:8]} FOLDER`. Otherwise mend the "
        "cause that the log gives, and answer resolved."
    )
    return holds.HoldRequest(HoldKind.WAITING, step, reason)


def could_not_begin(run: ProtocolRun, hold: Hold) -> bool:
    """Whether the hold is about such a command. What the agent asks at that step is not."""
    if hold.step_id is None or hold.asked_by_agent:
        return False
    execution = run.progress_of(hold.step_id).execution
    return execution is not None and execution.outcome is Outcome.NOT_BEGUN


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
        hold.inherited_from or StepRef(run.id, hold.step_id)
        for hold in run.holds + run.past_holds
        if hold.kind is HoldKind.INTERRUPTED and hold.step_id
        if hold.step_id == step or run.instances[step].in_rollback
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
        execution = Execution(_execution_id(run, step), 0, deadline)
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
    """Records how an attempt ended. A failed attempt fails the step once no retry is left.

    A worker whose run was stopped under it may still say how its command ended, and nothing else.
    """
    was_stopped = run.stopped is not None and caller.epoch == run.stopped.epoch
    if not was_stopped:
        guards.require_control(run, caller)
    execution = run.progress_of(step).execution
    if execution is None or execution.outcome:
        return  # it never began, or the worker did not hear that its record had been committed
    kept = (*run.spec(step).outputs, outputs.UNREAD)
    ended = CommandEnded(
        **caller.metadata,
        step=step,
        outcome=result.outcome,
        exit_code=result.exit_code,
        seconds=result.seconds,
        output=result.output,
        outputs={k: v for k, v in result.outputs.items() if k in kept},
        evidence=result.evidence,
        content=result.content,
    )
    yield ended
    if was_stopped:
        return
    spent = result.outcome is Outcome.FAILED and execution.attempt > run.spec(step).retries
    if spent or result.outcome is Outcome.TIMED_OUT:
        how = f"The command {result.summary} on attempt {execution.attempt}."
        yield _failed(ended.mutate(run), step, how, caller)


def give_up(run: ProtocolRun, step: str, caller: Caller) -> Decision:
    """The deadline, which all attempts share, came before the next retry."""
    guards.require_control(run, caller)
    if run.progress_of(step).execution and has_attempt_left(run, step):
        how = "The command failed, and its deadline passed before a retry."
        yield _failed(run, step, how, caller)


def has_attempt_left(run: ProtocolRun, step: str) -> bool:
    execution = run.progress_of(step).execution
    untried_or_failed = execution is None or execution.outcome is Outcome.FAILED
    return untried_or_failed and run.is_open(step) and not run.failed_step


def has_succeeded(run: ProtocolRun, step: str) -> bool:
    execution = run.progress_of(step).execution
    return execution is not None and execution.outcome is Outcome.SUCCEEDED


def evidence_of(run: ProtocolRun, step: str) -> Evidence:
    """How it is known that the step's command or call ended as it did."""
    execution = run.progress_of(step).execution
    return execution.evidence if execution else Evidence.PROVEN


def close_executed(run: ProtocolRun, step: str, caller: Caller) -> Decision:
    """Closes a step whose command or call succeeded, or that needs only its check.

    If the check refuses, the command is not repeated.
    """
    guards.require_control(run, caller)
    spec, has_record = run.spec(step), has_succeeded(run, step)
    if not (run.is_open(step) and (has_record or _is_to_verify(run, step))):
        return
    run.progress_of(step).require_settled()
    values = outputs.required(run, step, {}, caller)
    evidence = evidence_of(run, step)
    validation = CALL_SEEN if evidence is Evidence.OBSERVED else "The command exited 0."
    if spec.check:
        if need := proof.missing(run, step, caller, values):
            yield need
            return
        checked, ran = proof.require(run, step, caller, outputs=values)
        yield from ran
        if evidence is Evidence.OBSERVED:
            validation += " The check exited 0." if ran else ""
        else:
            both = "The command and its check exited 0." if has_record else "The check exited 0."
            evidence, validation = checked, both if ran else proof.REVIEWED
    yield StepClosed(
        **caller.metadata,
        step=step,
        status=StepStatus.DONE,
        evidence=evidence,
        validation=validation,
        outputs=values,
    )


def _execution_id(run: ProtocolRun, step: str) -> str:
    """It serves as an idempotency key, so it is new only for other work or an allowed repeat."""
    is_idempotent = run.spec(step).idempotent
    if is_idempotent and any(each.name != each.id for each in run.lineage(step)):
        for other, progress in run.progress.items():
            if progress.execution and marks.are_one(run, step, other):
                return progress.execution.id
    # A step that was carried over has had no attempt in this run.
    is_first = run.instances[step].name == step
    carried = (other for other, progress in run.progress.items() if progress.carried)
    is_kept = run.execution_ids and (
        is_first or (is_idempotent and any(marks.are_one(run, step, each) for each in carried))
    )
    return (marks.key_kept(run, step) if is_kept else "") or derived_id("execution", run.id, step)


def _is_to_verify(run: ProtocolRun, step: str) -> bool:
    action = next_action(run)
    return action.kind is ActionKind.VERIFY and step in action.steps


def _reruns_unasked(run: ProtocolRun, step: str, survivors: Survivors) -> bool:
    is_wanted = not run.rollback or run.instances[step].in_rollback
    is_safe = is_wanted and run.spec(step).idempotent and not survivors.get(step)
    return is_safe and run.reruns.count(step) < UNASKED_RERUNS


def _require_allowed_roles(run: ProtocolRun, roles: Roles, caller: Caller) -> None:
    """No member of a group starts while any lacks its role's leave."""
    for step in run.current:
        policy = roles.policy_for(run.spec(step))
        if policy is RolePolicy.ASK and not run.is_granted(step, HoldKind.PERMISSION):
            raise Refused("held", f"First, {guards.label(run, step, caller)} needs permission.")
        if policy is RolePolicy.DENY:
            code = "role_denied"
            raise guards.Blocked(
                code,
                f"The role {run.spec(step).role} may not run commands, so "
                f"{guards.label(run, step, caller)} cannot be executed. An operator can change "
                "the role's policy or waive the step.",
                step,
            ).recording(guards.attempt(run, code, step, "execute", caller))


def _failed(run: ProtocolRun, step: str, how: str, caller: Caller) -> StepClosed:
    return StepClosed(
        **caller.metadata,
        step=step,
        status=StepStatus.FAILED,
        evidence=evidence_of(run, step),
        validation=how,
        outputs=outputs.written(run, step),
    )


def _pids(pids: Sequence[int]) -> str:
    return "pid " + ", ".join(map(str, pids[:10]))
