"""The three ways in which a run ends."""

from bythebook.domain.errors import Refused
from bythebook.domain.events import Decision
from bythebook.domain.progress import Evidence, SkipCause, StepStatus
from bythebook.domain.run import guards, proof
from bythebook.domain.run.events import Cancelled, Failed, Finished, StepClosed
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import ProtocolRun

_OPEN_STEPS_NAMED = 10
_REVIEWED = "The check was not run. An operator reviewed the claim."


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
            validation=_REVIEWED if evidence is Evidence.CLAIMED else "The check exited 0.",
        )
    yield Finished(**caller.metadata, report=report)


def cancel(run: ProtocolRun, reason: str, caller: Caller) -> Decision:
    guards.require_control(run, caller)
    _require_reason(reason, "Cancelling")
    guards.require_no_failure(run, caller)
    yield Cancelled(**caller.metadata, reason=reason)


def fail(run: ProtocolRun, reason: str, caller: Caller) -> Decision:
    guards.require_control(run, caller)
    _require_reason(reason, "Failing")
    yield Failed(**caller.metadata, reason=reason)


def abandoned(run: ProtocolRun) -> list[str]:
    """The steps that were still open when the run was cancelled or failed."""
    return [s for s in run.step_ids if run.progress_of(s).skip_cause is SkipCause.ABANDONED]


def _require_reason(reason: str, ending: str) -> None:
    if not reason.strip():
        raise Refused(
            "reason_required",
            f"{ending} a run needs a reason. Say why, and what state things are in.",
        )


def _require_closed_steps(run: ProtocolRun, caller: Caller) -> None:
    if not run.current:
        return
    still_open = [step for step in run.step_ids if run.is_open(step)]
    lines = [
        f"- {guards.label(run, step, caller)} is {run.progress_of(step).status}"
        for step in still_open[:_OPEN_STEPS_NAMED]
    ]
    if len(still_open) > len(lines):
        lines.append(f"- and {len(still_open) - len(lines)} more")
    raise Refused(
        "steps_open", "\n".join(["The run cannot finish until these steps are closed:", *lines])
    ).recording(guards.attempt(run, "steps_open", None, "finish", caller))
