"""Checks: a step that has one closes only when it has been run, for this command, and passed.

Rules do no I/O, so a rule that lacks a result raises `CheckNeeded`. The application runs the
check, outside any transaction, and asks the rule again.
"""

from collections.abc import Generator

from bythebook.domain.errors import Refused
from bythebook.domain.events import Decision, Event
from bythebook.domain.progress import Evidence, Outcome
from bythebook.domain.run import holds
from bythebook.domain.run.events import CheckRan
from bythebook.domain.run.guards import Blocked, Caller, Result, label, logged
from bythebook.domain.run.state import HoldKind, ProtocolRun, StepRef
from bythebook.domain.text import one_line, quoted


class CheckNeeded(Exception):
    def __init__(self, run: ProtocolRun, step: str) -> None:
        self.run = run
        self.step = step


def result_of_check(run: ProtocolRun, step: str, caller: Caller) -> Result | None:
    """None if nobody may run it."""
    if (ref := StepRef(run.id, step)) not in caller.checks:
        raise CheckNeeded(run, step)
    return caller.checks[ref]


def check_ran(step: str, result: Result, caller: Caller) -> CheckRan:
    return CheckRan(**caller.metadata, step=step, **result._asdict())


def require_proof(
    run: ProtocolRun, step: str, caller: Caller, claim: str = ""
) -> Generator[Event, None, Evidence]:
    """Refuses unless the step's check passes. Returns the grade of that evidence."""
    result = result_of_check(run, step, caller)
    if result is None:
        yield from _require_review(run, step, claim, caller)
        return Evidence.CLAIMED
    if result.outcome is Outcome.SUCCEEDED:
        yield check_ran(step, result, caller)
        return result.evidence
    yield from logged(run, check_ran(step, result, caller))
    output = f"Its output:\n{quoted(result.output)}" if result.output else "It printed nothing."
    code = "check_failed"
    raise Blocked(
        code,
        f"The check of {label(run, step, caller)} {result.summary}, so it stays open. {output}\n"
        "Fix the cause and try again. If the check itself is wrong, an operator can waive it.",
        step,
    )


def _require_review(run: ProtocolRun, step: str, claim: str, caller: Caller) -> Decision:
    """A person's approval stands in for the check. Post-checks are put to them all at once."""
    if holds.passed(run, step, HoldKind.REVIEW):
        return
    said = f" {caller.metadata['by']} says: {one_line(claim, 1000)}" if claim.strip() else ""
    needs = [
        holds.HoldRequest(
            HoldKind.REVIEW,
            each,
            f"{holds.named(run, each)} has a check that nobody here may run.{said}",
        )
        for each in (run.post_check_ids if step[0] == "p" else [step])
        if run.spec(each).check and run.is_open(each)
        if not holds.passed(run, each, HoldKind.REVIEW)
    ]
    yield from holds.opened(run, needs, caller)
    raise Refused(
        "held",
        f"Nobody here may run the check of {label(run, step, caller)}, so the run is held for "
        "review. Tell the user and wait. Once an operator has approved, make this call again.",
    )
