"""Checks: a step that has one closes only when it has been run, for this command, and passed (I4).

Rules do no I/O, so a rule that lacks a result raises `CheckNeeded`. The application runs the
check, outside any transaction, and asks the rule again.
"""

from collections.abc import Generator

from bythebook.domain.errors import Refused
from bythebook.domain.events import Event
from bythebook.domain.progress import Evidence, Outcome
from bythebook.domain.run.events import CheckRan
from bythebook.domain.run.guards import Caller, Result, label, logged
from bythebook.domain.run.state import ProtocolRun, StepRef
from bythebook.domain.text import quoted


class CheckNeeded(Exception):
    def __init__(self, run: ProtocolRun, step: str) -> None:
        self.run = run
        self.step = step


def result_of_check(run: ProtocolRun, step: str, caller: Caller) -> Result:
    result = caller.checks.get(StepRef(run.id, step))
    if result is None:
        raise CheckNeeded(run, step)
    return result


def check_ran(step: str, result: Result, caller: Caller) -> CheckRan:
    return CheckRan(**caller.act, step=step, **result._asdict())


def require_proof(run: ProtocolRun, step: str, caller: Caller) -> Generator[Event, None, Evidence]:
    """Refuses unless the step's check passes. Returns the grade of that evidence."""
    result = result_of_check(run, step, caller)
    if result.outcome is Outcome.SUCCEEDED:
        yield check_ran(step, result, caller)
        return result.evidence
    yield from logged(run, check_ran(step, result, caller))
    output = f"Its output:\n{quoted(result.output)}" if result.output else "It printed nothing."
    raise Refused(
        "check_failed",
        f"The check of {label(run, step, caller)} {result.summary}, so it stays open. {output}\n"
        "Fix the cause and try again. If the check itself is wrong, an operator can waive it.",
    )
