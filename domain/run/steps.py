"""Moving a run's step, as an agent or a person says."""

from contextlib import nullcontext

from bythebook.domain.calls.patterns import describe
from bythebook.domain.documents import Step
from bythebook.domain.errors import Refused
from bythebook.domain.events import Decision
from bythebook.domain.progress import OPEN, Evidence, SkipCause, StepStatus, Update
from bythebook.domain.run import approvals, execution, guards, holds, outputs, proof, rollback
from bythebook.domain.run.events import (
    FeedbackGiven,
    FileAttached,
    Noted,
    StepClosed,
    StepMarked,
    StepNoted,
)
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import HoldKind, ProtocolRun
from bythebook.domain.text import one_line


def update(run: ProtocolRun, step: str, report: Update, caller: Caller) -> Decision:
    guards.require_control(run, caller)
    guards.require_turn(run, step, report.status, caller)
    if report.status in OPEN:
        yield from _keep_open(run, step, report, caller)
    elif report.status is StepStatus.FAILED:
        yield _closed(step, report, Evidence.CLAIMED, outputs.written(run, step), caller)
    else:
        report.require_validation()
        run.progress_of(step).require_settled()
        is_unexplained = report.status is StepStatus.SKIPPED and report.cause is None
        if report.cause is SkipCause.NOT_APPLICABLE or (is_unexplained and _is_strict(run, step)):
            yield from _pass_over(run, step, report, caller)
            return
        if not execution.has_succeeded(run, step):
            _require_no_record_needed(run, step, report, caller)
        is_done = report.status is StepStatus.DONE
        with rollback.claiming(run, step, caller) if is_done else nullcontext():
            yield from _close(run, step, report, caller)


def attach(
    run: ProtocolRun, step: str, name: str, size: int, sha256: str, caller: Caller
) -> Decision:
    """It is part of an `update`, and is dropped if that is refused."""
    if (step, name, sha256) not in ((a.step_id, a.name, a.sha256) for a in run.attachments):
        yield FileAttached(**caller.metadata, step=step, name=name, size=size, sha256=sha256)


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
    approvals.require_approver(run, step, caller)
    short = approvals.waivers_short(run, [step], reason, caller)
    yield from short or [waived(step, reason, caller)]


def note(text: str, caller: Caller) -> Decision:
    if not text.strip():
        raise Refused("invalid_argument", "A note needs text that is not blank.")
    yield Noted(**caller.metadata, text=text)


def not_applicable(step: str, reason: str, caller: Caller) -> StepClosed:
    return waived(step, reason, caller, SkipCause.NOT_APPLICABLE)


def may_not_apply(spec: Step) -> bool:
    """Whether a note is enough to say that the step does not apply."""
    return not (spec.run or spec.check or spec.approval or spec.done_by)


def waived(
    step: str, reason: str, caller: Caller, cause: SkipCause = SkipCause.WAIVED
) -> StepClosed:
    return StepClosed(
        **caller.metadata,
        step=step,
        status=StepStatus.SKIPPED,
        evidence=Evidence.CLAIMED,
        skip_cause=cause,
        validation=reason,
    )


def _keep_open(run: ProtocolRun, step: str, report: Update, caller: Caller) -> Decision:
    if report.outputs:
        raise Refused("invalid_output", "Outputs are given as a step closes. Mark it done.")
    progress = run.progress_of(step)
    if progress.status is not report.status:
        yield StepMarked(**caller.metadata, step=step, status=report.status)
    said = report.validation if report.validation.strip() else ""
    if report.summary or report.artifacts or said not in ("", progress.note):
        yield StepNoted(
            **caller.metadata,
            step=step,
            summary=report.summary,
            artifacts=report.artifacts,
            note=said,
        )
    if report.needs_approval:
        need = holds.HoldRequest(HoldKind.REVIEW, step, report.needs_approval, asked_by_agent=True)
        yield from holds.opened(run, [need], caller)


def _close(run: ProtocolRun, step: str, report: Update, caller: Caller) -> Decision:
    spec, has_record = run.spec(step), execution.has_succeeded(run, step)
    observed = [name for name, each in spec.outputs.items() if each.from_]
    if observed and not (has_record and report.outputs.keys().isdisjoint(observed)):
        raise Refused(
            "invalid_output",
            f"{', '.join(observed)} can only be read from the result of the step's call. Make "
            "that call, or ask an operator to waive the step.",
        )
    values = outputs.required(run, step, report.outputs, caller)
    evidence = execution.evidence_of(run, step) if has_record else Evidence.CLAIMED
    if spec.check:
        if need := proof.missing(run, step, caller, values):
            yield need
            return
        checked, ran = proof.require(run, step, caller, report.validation, values)
        evidence = evidence if evidence is Evidence.OBSERVED else checked
        yield from ran
    elif spec.run and report.outputs.keys() - outputs.written(run, step).keys():
        evidence = Evidence.CLAIMED  # the command did not give all that the step does
    elif spec.done_by and not has_record:
        proof.require_review_of_call(run, step, report.validation, caller)
    yield _closed(step, report, evidence, values, caller)


def _pass_over(run: ProtocolRun, step: str, report: Update, caller: Caller) -> Decision:
    label = guards.label(run, step, caller)
    if not may_not_apply(run.spec(step)) or step in run.unlocked_calls:
        raise Refused(
            "waiver_required",
            f"A note cannot say that {label} does not apply, as it has a command, a check, an "
            "approval or a call. Ask an operator to waive it. If it is done, give the cause "
            '"already_done".',
        ).recording(guards.attempt(run, "waiver_required", step, report.status, caller))
    if _is_strict(run, step):
        said = one_line(report.validation, 1000)
        claim = "not to apply" if report.cause else "to be skipped, with no cause"
        why = f"{holds.named(run, step)} is said by {caller.metadata['by']} {claim}: {said}"
        request = holds.HoldRequest(HoldKind.DEVIATION, step, why, claim=report.validation)
        raise Refused(
            "held",
            f"The protocol is strict, so the run is held until an operator agrees that {label} "
            "does not apply. Tell the user and wait.",
        ).recording(holds.opened(run, [request], caller))
    yield _closed(step, report, Evidence.CLAIMED, {}, caller)


def _is_strict(run: ProtocolRun, step: str) -> bool:
    return any(run.protocol_of(each).strict for each in run.lineage(step))


def _closed(
    step: str, report: Update, evidence: Evidence, values: dict[str, str], caller: Caller
) -> StepClosed:
    is_skipped = report.status is StepStatus.SKIPPED
    return StepClosed(
        **caller.metadata,
        step=step,
        status=report.status,
        evidence=evidence,
        skip_cause=report.cause or SkipCause.UNEXPLAINED if is_skipped else None,
        validation=report.validation,
        summary=report.summary,
        artifacts=report.artifacts,
        outputs=values,
    )


def _require_no_record_needed(run: ProtocolRun, step: str, report: Update, caller: Caller) -> None:
    spec = run.spec(step)
    if spec.run and not spec.check:
        code = "execution_required"
        lack = (
            "has a command and no check. Have the engine execute it, or ask an operator to waive it"
        )
    elif spec.done_by and run.watched and report.cause is not SkipCause.ALREADY_DONE:
        calls = " or ".join(describe(pattern, run.values(step)) for pattern in spec.done_by)
        code = "call_required"
        lack = (
            f"closes by itself when this call succeeds: {one_line(calls)}. If it was done by other "
            'means, do not repeat it: skip it with the cause "already_done"'
        )
    else:
        return
    raise Refused(
        code, f"A note cannot close {guards.label(run, step, caller)}, which {lack}."
    ).recording(guards.attempt(run, code, step, report.status, caller))
