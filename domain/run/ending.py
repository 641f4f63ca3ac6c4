"""The three ways in which a run ends. Stopping needs no lease, so it can always be done."""

from typing import Literal

from bythebook.domain.errors import Refused
from bythebook.domain.events import Decision, Event
from bythebook.domain.progress import Evidence, SkipCause, StepStatus
from bythebook.domain.run import guards, proof, rollback
from bythebook.domain.run.events import (
    Cancelled,
    Failed,
    Finished,
    RollbackBegan,
    StepClosed,
    UndoLeft,
)
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import ProtocolRun
from bythebook.domain.text import one_line

_OPEN_STEPS_NAMED = 10


def finish(run: ProtocolRun, report: str, caller: Caller) -> Decision:
    guards.require_control(run, caller)
    if not report.strip():
        raise Refused(
            "report_required",
            "Finishing needs a report. Say what was done and how each post-check came out.",
        )
    guards.require_no_failure(run, caller)
    _require_closed_steps(run, caller)
    guards.require_no_hold(run, None, "finish", caller)
    proofs: dict[str, proof.Proof] = {}
    for step in run.post_check_ids:
        if run.spec(step).check and run.is_open(step):
            if need := proof.missing(run, step, caller):
                yield need
                return
            try:
                proofs[step] = proof.require(run, step, caller, report)
            except Refused as refusal:
                passed = [ran for each in proofs.values() for ran in each.events]
                raise refusal.recording([*passed, *refusal.events]) from None
    yield from (ran for each in proofs.values() for ran in each.events)
    # Only now that all have passed: a post-check must hold at the end, not once upon a time.
    for step, (evidence, _) in proofs.items():
        yield StepClosed(
            **caller.metadata,
            step=step,
            status=StepStatus.DONE,
            evidence=evidence,
            validation=proof.REVIEWED if evidence is Evidence.CLAIMED else "The check exited 0.",
        )
    unchecked = tuple(s for s in run.post_check_ids if run.is_open(s) and s not in proofs)
    yield Finished(**caller.metadata, report=report, vouched_for=unchecked)


def cancel(run: ProtocolRun, reason: str, caller: Caller) -> Decision:
    """Undoes nothing."""
    _require_stoppable(run, reason, "Cancelling", caller)
    guards.require_no_failure(run, caller)
    yield Cancelled(**caller.metadata, reason=reason, left=rollback.undos_owed(run))


def fail(run: ProtocolRun, reason: str, caller: Caller) -> Decision:
    _require_stoppable(run, reason, "Failing", caller)
    yield failure(run, None, reason, caller)


def give_up(run: ProtocolRun, reason: str, caller: Caller) -> Decision:
    """Ends a rollback where it stands."""
    guards.require_running(run)
    _require_reason(reason, "Giving up")
    if not run.rollback:
        raise Refused("invalid_argument", "The run is not rolling back. Fail it, or cancel it.")
    why = f"{run.reason}\nThe rollback was given up: {reason}"
    yield Failed(**caller.metadata, reason=why, rollback="failed", left=rollback.left(run))


def failure(run: ProtocolRun, at: str | None, reason: str, caller: Caller) -> Event:
    """Begins the rollback if one is owed. Once that has begun, only the undo in hand fails."""
    if run.rollback:
        return UndoLeft(**caller.metadata, step=at or run.agenda[0].id, reason=reason)
    undoing, recovering = rollback.undos_owed(run), rollback.frames_to_recover(run)
    if not (undoing or recovering or run.protocol.on_failure):
        return Failed(**caller.metadata, reason=reason)
    return RollbackBegan(**caller.metadata, reason=reason, undoing=undoing, recovering=recovering)


def end_rollback(run: ProtocolRun, caller: Caller) -> Event:
    left = rollback.left(run)
    how: Literal["done", "failed"] = "failed" if left or rollback.still_inherited(run) else "done"
    return Failed(**caller.metadata, reason=run.reason or "", rollback=how, left=left)


def abandoned(run: ProtocolRun) -> list[str]:
    """The steps that were still open when the run was cancelled or failed."""
    return [s for s in run.step_ids if run.progress_of(s).skip_cause is SkipCause.ABANDONED]


def _require_stoppable(run: ProtocolRun, reason: str, ending: str, caller: Caller) -> None:
    if caller.epoch is None:
        guards.require_running(run)
    else:
        guards.require_control(run, caller)
    _require_reason(reason, ending)
    if run.rollback:
        raise Refused(
            "rolling_back",
            "The run has already failed, and is rolling back. Do each undo, or mark it failed if "
            f"it cannot be done. An operator can end it with `fail {run.id[:8]} --give-up`.",
        )


def _require_reason(reason: str, ending: str) -> None:
    if not reason.strip():
        raise Refused(
            "reason_required",
            f"{ending} a run needs a reason. Say why, and what state things are in.",
        )


def _require_closed_steps(run: ProtocolRun, caller: Caller) -> None:
    if not run.agenda:
        return
    still_open = [step for step in run.step_ids if run.is_open(step)]
    lines = [
        f"- {guards.label(run, step, caller)} is {run.progress_of(step).status}"
        for step in still_open[:_OPEN_STEPS_NAMED]
    ]
    if run.question is not None:
        lines.append(f"- and decide has answered whether this holds: {one_line(run.question)}")
    if len(still_open) > _OPEN_STEPS_NAMED:
        lines.append(f"- and {len(still_open) - _OPEN_STEPS_NAMED} more")
    raise Refused(
        "steps_open", "\n".join(["The run cannot finish until these steps are closed:", *lines])
    ).recording(guards.attempt(run, "steps_open", None, "finish", caller))
