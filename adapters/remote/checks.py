"""Running the checks that a server orders, here where the work is, and keeping secrets here."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from bythebook.domain import parameters
from bythebook.domain.errors import Refused
from bythebook.domain.progress import Outcome
from bythebook.domain.tasks.reports import TaskReport
from bythebook.runs.commands import run_check
from bythebook.runs.reports import CheckOrder, CheckOrdered, CheckReport
from bythebook.runs.runner import Runner
from bythebook.runs.transcript import masked

_NOTES = re.compile(
    "validation|summary|report|reason|question|note|needs_approval|content|description|path|goal"
    "|tasks|title|feedback"
)
_MOST_ATTEMPTS = 3


def reporting(
    send: Callable[[dict[str, Any]], Any], body: dict[str, Any], runner: Runner | None
) -> Any:
    """Sends a command, and sends it again with the report of each check that it needs."""
    if runner is None:
        return send(body)
    reports: list[CheckReport] = []
    while True:
        try:
            return send(body | {"reports": reports})
        except CheckOrdered as ordered:
            order = ordered.order
        if sum(each.id.step_id == order.id.step_id for each in reports) == _MOST_ATTEMPTS:
            raise Refused("busy", "Another caller keeps checking this step first. Try again.")
        reports.append(_report(order, runner))


def without_secrets(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Only secret parameters come from the environment. The server cannot mask what it lacks."""
    prefix = parameters.variable("")
    secrets = [value for name, value in os.environ.items() if value and name.startswith(prefix)]

    def mask(name: str, value: Any) -> Any:
        if isinstance(value, TaskReport):  # a task is often described by its command line
            return mask(name, vars(value))
        if isinstance(value, Mapping) and name != "params":
            return {key: mask(key, each) for key, each in value.items()}
        if isinstance(value, list | tuple | Iterator):
            return [mask(name, each) for each in value]
        return (
            masked(value, secrets)
            if _NOTES.fullmatch(str(name)) and isinstance(value, str)
            else value
        )

    try:
        return mask("", fields) if secrets else dict(fields)
    except RecursionError:
        raise Refused("invalid_argument", "The arguments are nested too deeply.") from None


def _report(order: CheckOrder, runner: Runner) -> CheckReport:
    result = run_check(runner, order.model_copy(update={"folder": order.folder or os.curdir}))
    timed_out = result.outcome is Outcome.TIMED_OUT
    return CheckReport(
        id=order.id,
        exit_code=None if result.outcome is Outcome.CANCELLED else result.exit_code,
        timed_out=timed_out,
        seconds=result.seconds,
        output=result.output,
    )
