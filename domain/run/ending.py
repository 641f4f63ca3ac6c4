"""The three ways in which a run ends. Stopping needs no lease, so it can always be done."""

from bythebook.domain.errors import Refused
from bythebook.domain.events import Decision, Event
from bythebook.domain.progress import Evidence, SkipCause, StepStatus
from bythebook.domain.run import guards, proof, rollback
from bythebook.domain.run.events import Cancelled, Failed, Finished, RollbackBegan, StepClosed
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.holds import named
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
    yield Finished(**caller.metadata, report=report)


def cancel(run: ProtocolRun, reason: str, caller: Caller) -> Decision:
    """Undoes nothing. A run that is rolling back has failed, and that is how it ends."""
    _require_power_to_stop(run, caller)
    _require_reason(reason, "Cancelling")
    if run.rollback:
        yield failure(run, reason, caller)
        return
    guards.require_no_failure(run, caller)
    yield Cancelled(**caller.metadata, reason=reason, left=rollback.undos_owed(run))


def fail(run: ProtocolRun, reason: str, caller: Caller) -> Decision:
    _require_power_to_stop(run, caller)
    _require_reason(reason, "Failing")
    yield failure(run, reason, caller)


def failure(run: ProtocolRun, reason: str, caller: Caller) -> Event:
    """Begins the rollback if one is owed, and gives it up if it has begun."""
    if run.rollback:
        why = f"{run.reason}\nThe rollback was not completed: {reason}"
        undos = [step for step in run.step_ids if run.instances[step].in_rollback]
        left = tuple(s for s in undos if run.is_open(s) or run.progress_of(s).status == "failed")
        return Failed(**caller.metadata, reason=why, rollback="failed", left=left)
    undoing, recovering = rollback.undos_owed(run), rollback.frames_to_recover(run)
    if not (undoing or recovering or run.protocol.on_failure):
        return Failed(**caller.metadata, reason=reason)
    return RollbackBegan(**caller.metadata, reason=reason, undoing=undoing, recovering=recovering)


def end_rollback(run: ProtocolRun, caller: Caller) -> Decision:
    if run.failed_step is None:
        yield Failed(**caller.metadata, reason=run.reason or "", rollback="done")
    elif not (run.lease and any(map(run.in_doubt, run.current))):
        yield failure(run, f"{named(run, run.failed_step)} failed.", caller)


def abandoned(run: ProtocolRun) -> list[str]:
    """The steps that were still open when the run was cancelled or failed."""
    return [s for s in run.step_ids if run.progress_of(s).skip_cause is SkipCause.ABANDONED]


def _require_power_to_stop(run: ProtocolRun, caller: Caller) -> None:
    if caller.epoch is None:
        guards.require_running(run)
    else:
        guards.require_control(run, caller)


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
