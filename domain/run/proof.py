"""Checks: a step that has one closes only when it has been run, for this command, and passed.

Rules do no I/O, so a rule that lacks a result yields `CheckNeeded` and stops. The application runs
the check, outside any transaction, and asks the rule again.
"""

from collections.abc import Mapping
from typing import NamedTuple

from bythebook.domain.errors import Refused
from bythebook.domain.events import CheckNeeded
from bythebook.domain.progress import Evidence, Outcome
from bythebook.domain.run import holds
from bythebook.domain.run.events import CheckRan
from bythebook.domain.run.guards import Blocked, Caller, Result, label, unless_repeated
from bythebook.domain.run.state import HoldKind, ProtocolRun
from bythebook.domain.text import one_line, quoted

REVIEWED = "The check was not run. An operator reviewed the claim."


class Proof(NamedTuple):
    evidence: Evidence
    events: tuple[CheckRan, ...] = ()


def missing(
    run: ProtocolRun, step: str, caller: Caller, outputs: Mapping[str, str] = {}
) -> CheckNeeded | None:
    """The step's check, if it has one that has not been run for this command."""
    need = CheckNeeded(run.id, step, outputs=tuple(outputs.items()))
    return need if run.spec(step).check and need not in caller.checks else None


def check_ran(step: str, result: Result, caller: Caller) -> CheckRan:
    outcome, exit_code, seconds, output, evidence, _, content = result
    return CheckRan(
        **caller.metadata,
        step=step,
        outcome=outcome,
        exit_code=exit_code,
        seconds=seconds,
        evidence=evidence,
        output=output,
        content=content,
    )


def require(
    run: ProtocolRun, step: str, caller: Caller, claim: str = "", outputs: Mapping[str, str] = {}
) -> Proof:
    """Refuses unless the step's check has passed, or a review stands in for it."""
    result = caller.checks[CheckNeeded(run.id, step, outputs=tuple(outputs.items()))]
    if result is None:
        _require_review(run, step, claim, caller)
        return Proof(Evidence.CLAIMED)
    ran = check_ran(step, result, caller)
    if result.outcome is Outcome.SUCCEEDED:
        return Proof(result.evidence, (ran,))
    output = f"Its output:\n{quoted(result.output)}" if result.output else "It printed nothing."
    code = "check_failed"
    raise Blocked(
        code,
        f"The check of {label(run, step, caller)} {result.summary}, so it stays open. {output}\n"
        "Fix the cause and try again. If the check itself is wrong, an operator can waive it.",
        step,
    ).recording(unless_repeated(run, ran))


def require_review_of_call(run: ProtocolRun, step: str, claim: str, caller: Caller) -> None:
    """Where no call was seen and there is no check, a person's approval stands in for both."""
    if run.is_granted(step, HoldKind.REVIEW):
        return
    unseen = "none was seen" if run.watched else "this host reports none"
    reason = (
        f"{holds.named(run, step)} is closed by a tool call, and {unseen}. "
        f"{caller.metadata['by']} says: {one_line(claim, 1000)}"
    )
    raise Refused(
        "held",
        f"A call closes {label(run, step, caller)}, and {unseen}, so the run is held for review. "
        "Tell the user and wait. Once an operator has approved, send this again.",
    ).recording(holds.opened(run, [holds.HoldRequest(HoldKind.REVIEW, step, reason)], caller))


def _require_review(run: ProtocolRun, step: str, claim: str, caller: Caller) -> None:
    """A person's approval stands in for the check. Post-checks are put to them all at once."""
    if run.is_granted(step, HoldKind.REVIEW):
        return
    claimed = f" {caller.metadata['by']} says: {one_line(claim, 1000)}" if claim.strip() else ""
    requests = [
        holds.HoldRequest(
            HoldKind.REVIEW,
            each,
            f"{holds.named(run, each)} has a check that nobody here may run.{claimed}",
        )
        for each in (run.post_check_ids if run.is_post_check(step) else [step])
        if run.spec(each).check and run.is_open(each)
        if not run.is_granted(each, HoldKind.REVIEW)
    ]
    raise Refused(
        "held",
        f"Nobody here may run the check of {label(run, step, caller)}, so the run is held for "
        "review. Tell the user and wait. Once an operator has approved, make this call again.",
    ).recording(holds.opened(run, requests, caller))
