"""Moving a run's step, as an agent or a person says."""

from bythebook.domain import four_eyes
from bythebook.domain.errors import Refused
from bythebook.domain.events import Decision
from bythebook.domain.progress import OPEN, Evidence, Outcome, SkipCause, StepStatus, Update
from bythebook.domain.run import guards, holds
from bythebook.domain.run.events import (
    AttemptRefused,
    FeedbackGiven,
    StepClosed,
    StepMarked,
    StepNoted,
)
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.proof import require_proof
from bythebook.domain.run.state import HoldKind, ProtocolRun


def update(run: ProtocolRun, step: str, said: Update, caller: Caller) -> Decision:
    guards.require_control(run, caller)
    yield from guards.require_turn(run, step, said.status, caller)
    if said.status in OPEN:
        if run.progress_of(step).status is not said.status:
            yield StepMarked(**caller.metadata, step=step, status=said.status)
        if said.summary or said.artifacts:
            yield StepNoted(
                **caller.metadata, step=step, summary=said.summary, artifacts=said.artifacts
            )
        if said.needs_approval:
            need = holds.HoldRequest(
                HoldKind.REVIEW, step, said.needs_approval, asked_by_agent=True
            )
            yield from holds.opened(run, [need], caller)
        return
    evidence = Evidence.CLAIMED
    if said.status is not StepStatus.FAILED:
        said.require_validation()
        run.progress_of(step).require_settled()
        spec = run.spec(step)
        if spec.check:
            evidence = yield from require_proof(run, step, caller, said.validation)
        elif spec.run:
            yield from _require_completion_record(run, step, said, caller)
            evidence = Evidence.PROVEN
    yield StepClosed(
        **caller.metadata,
        step=step,
        status=said.status,
        evidence=evidence,
        skip_cause=SkipCause.ALREADY_DONE if said.status is StepStatus.SKIPPED else None,
        validation=said.validation,
        summary=said.summary,
        artifacts=said.artifacts,
    )


def give_feedback(run: ProtocolRun, step: str, feedback: str, caller: Caller) -> Decision:
    """It moves no step, so it needs no lease."""
    guards.require_running(run)
    guards.require_open(run, step, caller)
    if feedback != run.progress_of(step).feedback:
        yield FeedbackGiven(**caller.metadata, step=step, feedback=feedback)


def waive(run: ProtocolRun, step: str, reason: str, caller: Caller) -> Decision:
    """An operator excuses a step or post-check. The log shows it as waived, never as done."""
    guards.require_control(run, caller)
    if step not in run.step_ids + run.post_check_ids:
        last = " and ".join(
            f"{ids[0]} to {ids[-1]}" for ids in (run.step_ids, run.post_check_ids) if ids
        )
        raise Refused("no_such_step", f"The run has no step {step!r:.50}. It has {last}.")
    if not reason.strip():
        raise Refused("reason_required", "A waiver needs a reason. Say why the step is excused.")
    guards.require_open(run, step, caller)
    guards.require_no_failure(run, caller)
    require_second_person(run, caller)
    yield waived(step, reason, caller)


def require_second_person(run: ProtocolRun, caller: Caller) -> None:
    four_eyes.require_other(caller, "started this run or has worked on it", *run.users)


def waived(step: str, reason: str, caller: Caller) -> StepClosed:
    return StepClosed(
        **caller.metadata,
        step=step,
        status=StepStatus.SKIPPED,
        evidence=Evidence.CLAIMED,
        skip_cause=SkipCause.WAIVED,
        validation=reason,
    )


def _require_completion_record(
    run: ProtocolRun, step: str, said: Update, caller: Caller
) -> Decision:
    execution = run.progress_of(step).execution
    if execution is None or execution.outcome is not Outcome.SUCCEEDED:
        code = "execution_required"
        attempt = AttemptRefused(**caller.metadata, code=code, step=step, attempted=said.status)
        yield from guards.logged(run, attempt)
        raise Refused(
            code,
            f"A note cannot close {guards.label(run, step, caller)}, which has a command and no "
            "check. Have the engine execute it, or ask an operator to waive it.",
        )
