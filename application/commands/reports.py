"""Checks that a remote client runs where the work is.

A command that lacks one is refused, and its order is left for the answer to carry. The client runs
it, and sends the command again with its report. The server keeps nothing in between, so any server
can take the second request.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from bythebook.commands.orders import CheckId, CheckOrder
from bythebook.commands.runner import CommandResult
from bythebook.domain import limits
from bythebook.domain.checkouts import ObjectId
from bythebook.domain.documents import Value
from bythebook.domain.errors import Refused
from bythebook.domain.lazy import cached_property
from bythebook.domain.progress import Evidence, Outcome
from bythebook.domain.run.guards import Result


class CheckReport(Value):
    id: CheckId
    exit_code: int | None
    timed_out: bool = False
    seconds: float = 0
    output: str = ""
    content: ObjectId | None = None  # of the client's git folder


@dataclass
class Reports:
    """What one request says of the checks that its client has run, and the next that it lacks."""

    given: Sequence[CheckReport]
    wanted: CheckOrder | None = None

    @cached_property
    def _by_id(self) -> dict[CheckId, CheckReport]:
        return {each.id: each for each in reversed(self.given)}

    def result_of(self, order: CheckOrder) -> Result:
        if (report := self._by_id.get(order.id)) is None:
            self.wanted = order
            raise unreported(order)
        outcome = CommandResult(report.exit_code, timed_out=report.timed_out).outcome
        result = Result(outcome, report.exit_code, report.seconds, report.output)
        return of_command(result._replace(content=report.content))


def unreported(order: CheckOrder) -> Refused:
    return Refused(
        "check_ordered",
        f"Run the check of step {order.id.step_id}, and repeat this request with its report.",
    )


def of_command(result: Result) -> Result:
    """What a client says of a command or a check that it ran."""
    size = limits.size_of(result.output, "output")
    if size > limits.OUTPUT_BYTES or not 0 <= result.seconds < float("inf"):
        raise Refused(
            "invalid_argument",
            f"A report has the seconds that its command took, and at most {limits.OUTPUT_BYTES:,} "
            "bytes of output. Keep the head and the tail.",
        )
    by_its_code = CommandResult(result.exit_code).outcome
    if result.outcome in (Outcome.SUCCEEDED, Outcome.FAILED) and result.outcome is not by_its_code:
        raise Refused("invalid_argument", "A report's outcome must agree with its exit code.")
    return result._replace(evidence=Evidence.REPORTED)
