"""What `--temporal` has `run` and `resume` do: queue the run, and watch the workers drive it."""

import shlex
import time
from collections.abc import Callable
from itertools import count

import click

from bythebook.adapters.cli import render
from bythebook.adapters.cli.command import (
    Exit,
    Invocation,
)
from bythebook.adapters.cli.terminal import say
from bythebook.adapters.cli.watcher import Progress
from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.progress import OPEN
from bythebook.domain.run.actions import ActionKind
from bythebook.projections.views import Run

DEFAULT_QUEUE = "bythebook"
_POLL_SECONDS = 0.2
_POLLS_PER_QUERY = 5
_STALLS = {
    "no_such_run": "A worker does not know this run. Give every worker this store, with --db.",
}


def options(function: Callable[..., Exit]) -> Callable[..., Exit]:
    for option in (
        click.option("--detach", is_flag=True, help="With --temporal: queue it, and do not wait."),
        click.option("--queue", help=f"With --temporal: the task queue [{DEFAULT_QUEUE}]."),
        click.option("--temporal", is_flag=True, help="Have a `bythebook worker` drive it."),
    ):
        function = option(function)
    return function


def workers(
    cli: Invocation, through_holds: bool, temporal: bool, queue: str | None, detach: bool
) -> "Workers | None":
    """Connects at once, so that no run is started if Temporal cannot be reached."""
    if not temporal and (detach or queue is not None):
        raise click.UsageError("--queue and --detach go with --temporal.")
    if detach and through_holds:
        raise click.UsageError("Give --detach or --wait, not both.")
    return Workers(cli, queue, detach, through_holds) if temporal else None


class Workers:
    def __init__(
        self, cli: Invocation, queue: str | None, detached: bool, through_holds: bool
    ) -> None:
        from bythebook.adapters.temporal.queue import Queue

        name = DEFAULT_QUEUE if queue is None else limits.name(queue, "queue")
        self.detached, self._through_holds = detached, through_holds
        self._cli = cli
        self._queue = click.get_current_context().with_resource(Queue(name))
        self._flags = "--temporal" + ("" if queue is None else f" --queue {shlex.quote(queue)}")
        self._said: set[str] = set()

    def submit(self, run: Run) -> None:
        try:
            self._queue.submit(run.id)
        except Refused as refusal:
            hint = f"The run is open. Queue it with: {self._resume(run)}"
            raise Refused(refusal.code, f"{refusal}\n{hint}") from None

    def advance(self, run: Run) -> Run:
        """Prints steps as they close. Their output is on the record, not on this terminal."""
        self.submit(run)
        stall, progress = None, Progress(run, self._cli.as_json)
        for poll in count(1):
            run = self._cli.engine.run(run.id)
            for step in run.steps:
                if step.status not in OPEN:
                    self._say_once(render.step_line(step))
            if run.status != "running" or (run.holds and not self._through_holds):
                break
            if run.holds or run.next_action is ActionKind.SLEEP:
                progress.waiting(run)
            if stall:
                self._explain(run, stall)
            time.sleep(_POLL_SECONDS)
            stall = None if poll % _POLLS_PER_QUERY else self._queue.asleep_on(run.id)
        return run

    def way_on(self, run: Run) -> str:
        when = " once that is answered" if run.holds else ""
        return f"The workers carry on{when}. To watch: {self._resume(run)}"

    def _resume(self, run: Run) -> str:
        return f"bythebook resume {run.id[:8]} {self._flags}"

    def _explain(self, run: Run, stall: str) -> None:
        if stall == "no_worker":
            self._say_once(f"Waiting for a worker on the queue {self._queue.name}.")
        elif stall == "not_queued":
            hint = f"Queue it again with: {self._resume(run)}"
            raise Refused(stall, f"Temporal no longer has the run, which is still open. {hint}")
        elif stall not in ("held", "waiting"):  # from which it is woken
            why = _STALLS.get(stall, f"A worker could not drive the run ({stall}).")
            raise Refused(
                stall,
                f"{why}\nThe run is still open, and workers try again by "
                f"themselves. To have them try now: {self._resume(run)}",
            )

    def _say_once(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            say(line, err=self._cli.as_json)
