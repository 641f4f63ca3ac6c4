"""Moving a run's step, as an agent or a person says."""

from bythebook.domain import four_eyes
from bythebook.domain.errors import Refused
from bythebook.domain.events import Decision
from bythebook.domain.progress import OPEN, Evidence, Outcome, SkipCause, StepStatus, Update
from bythebook.domain.run import guards, holds, proof
from bythebook.domain.run.events import (
    FeedbackGiven,
    StepClosed,
    StepMarked,
    StepNoted,
)
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import HoldKind, ProtocolRun


def update(run: ProtocolRun, step: str, report: Update, caller: Caller) -> Decision:
    guards.require_control(run, caller)
    guards.require_turn(run, step, report.status, caller)
    if report.status in OPEN:
        if run.progress_of(step).status is not report.status:
            yield StepMarked(**caller.metadata, step=step, status=report.status)
        if report.summary or report.artifacts:
            yield StepNoted(
                **caller.metadata, step=step, summary=report.summary, artifacts=report.artifacts
            )
        if report.needs_approval:
            need = holds.HoldRequest(
                HoldKind.REVIEW, step, report.needs_approval, asked_by_agent=True
            )
            yield from holds.opened(run, [need], caller)
        return
    evidence = Evidence.CLAIMED
    if report.status is not StepStatus.FAILED:
        report.require_validation()
        run.progress_of(step).require_settled()
        spec = run.spec(step)
        if spec.check:
            if need := proof.missing(run, step, caller):
                yield need
                return
            evidence, ran = proof.require(run, step, caller, report.validation)
            yield from ran
        elif spec.run:
            _require_completion_record(run, step, report, caller)
            evidence = Evidence.PROVEN
    yield StepClosed(
        **caller.metadata,
        step=step,
        status=report.status,
        evidence=evidence,
        skip_cause=SkipCause.ALREADY_DONE if report.status is StepStatus.SKIPPED else None,
        validation=report.validation,
        summary=report.summary,
        artifacts=report.artifacts,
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
    step = run.find_step(step)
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


def _require_completion_record(run: ProtocolRun, step: str, report: Update, caller: Caller) -> None:
    execution = run.progress_of(step).execution
    if execution is None or execution.outcome is not Outcome.SUCCEEDED:
        raise Refused(
            "execution_required",
            f"A note cannot close {guards.label(run, step, caller)}, which has a command and no "
            "check. Have the engine execute it, or ask an operator to waive it.",
        ).recording(guards.attempt(run, "execution_required", step, report.status, caller))
