"""`run` and `resume`: the executor at a terminal, asking a person whenever the run is held."""

import math
import os
import shlex
import signal
import threading
import time
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import click

from bythebook.adapters.cli import options, render, signals
from bythebook.adapters.cli.command import Exit, Invocation, command
from bythebook.adapters.cli.terminal import nobody_reads, say
from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.progress import OPEN
from bythebook.domain.text import one_line
from bythebook.projections.views import Hold, Move, Run, Step
from bythebook.runs.worker import Watcher

DEFAULT_QUEUE = "bythebook"
_LATER = "later"
_DOCUMENTS = (".md", ".markdown", ".rst", ".txt", ".yaml", ".yml")


_queueing = options.together(
    click.option("--temporal", is_flag=True, help="Have a `bythebook worker` drive it."),
    click.option("--queue", help=f"With --temporal: the task queue [{DEFAULT_QUEUE}]."),
    click.option("--detach", is_flag=True, help="With --temporal: queue it, and do not wait."),
)


@command(
    'run "Rotate logs" --param dir=logs --dry-run',
    'run "Rotate logs" -p dir=logs',
    "run Migrate --requested-by ana --wait",
    in_session=True,
)
@options.start
@click.option("--wait", is_flag=True, help="Wait through holds, and go on when each is answered.")
@options.file("--folder", "Where its commands run, if not in this folder.", "FOLDER")
@click.option(
    "--dry-run", is_flag=True, help="Show what would run, and record nothing. NAME may be a file."
)
@_queueing
def run(
    cli: Invocation,
    name: str,
    params: dict[str, str],
    from_run: str | None,
    requested_by: str | None,
    wait: bool,
    folder: str | None,
    dry_run: bool,
    **queueing: Any,
) -> Exit:
    """Start the protocol NAME and drive it to its end, in a session of its own.

    Steps with a command are executed. For the others, and for approvals, you are asked. With no
    terminal the run is held and the exit code is 3: answer the hold, then resume. Or use --wait.
    """
    old = cli.engine.run(from_run).folder if from_run and folder else None
    if folder and old is not None and Path(old).resolve() != Path(folder).resolve():
        raise click.UsageError(
            f"--from goes on in {old}, where its steps were done and checked. Leave out --folder, "
            "or leave out --from to start afresh. If that folder is gone, the new run is held: "
            "then use `bythebook move RUN FOLDER`."
        )
    if dry_run:
        preview = _preview(cli, name, params)
        preview.folder = str(Path(folder or "").absolute())
        cli.show(preview, *_preview_lines(preview))
        return Exit.DONE
    workers = _workers(cli, wait, **queueing)
    # When nothing is run here, only the workers need the protocol's secrets.
    engine = cli.open_engine(runner=None) if workers and not from_run else cli.engine
    session = engine.executor.session_for_a_run(cli.session_id, folder, queued=bool(workers))
    started = session.start(name, params, from_run=from_run, requested_by=requested_by)
    for text in started.preconditions:
        say(f"Before you begin: {one_line(text, 1000)}", err=cli.as_json)
    return _carry_on(cli, started, workers, math.inf if wait else 0)


@command("resume", "resume b51ab7bc --wait 60", in_session=True)
@options.optional_run
@click.option(
    "--wait",
    default=0.0,
    is_flag=False,
    flag_value=math.inf,
    metavar="[SECONDS]",
    help="How long to wait if it is busy. With no number, wait through holds too.",
)
@_queueing
def resume(cli: Invocation, run_id: str | None, wait: float, **queueing: Any) -> Exit:
    """Carry on with RUN: by default the only one open, in this session or left by `run`."""
    workers = _workers(cli, wait == math.inf, **queueing)
    return _carry_on(cli, cli.engine.run(run_id) if run_id else _the_open_run(cli), workers, wait)


class _ThisProcess:
    """Moves the run here, as `Workers` has it moved by a queue's."""

    def __init__(self, cli: Invocation, run: Run, wait: float) -> None:
        self._resume = partial(
            cli.engine.executor.resume,
            wait=0 if wait == math.inf else wait,
            through_holds=wait == math.inf,
            watcher=Commentary(run, cli.as_json),
        )

    def advance(self, run: Run) -> Run:
        try:
            return self._resume(run.id)
        except Refused as refusal:
            if refusal.code == "busy":
                raise
            give_up = f"Or fail it, which begins any rollback: bythebook fail {run.id[:8]} -m '...'"
            hint = f"The run is still open. {self.way_on(run)}\n{give_up}"
            raise Refused(refusal.code, f"{refusal}\n{hint}") from None

    def way_on(self, run: Run) -> str:
        return f"Carry on with: bythebook resume {run.id[:8]}"


def _carry_on(cli: Invocation, run: Run, workers: "Workers | None", wait: float) -> Exit:
    if workers and workers.detached:
        workers.submit(run)
        cli.show(run, render.headline(run), workers.way_on(run))
        return Exit.DONE
    driver = workers or _ThisProcess(cli, run, wait)
    signals.handle(signal.default_int_handler, *signals.ENDINGS)  # to end as Ctrl-C does
    if run.status == "running":
        say(render.headline(run), err=cli.as_json, bold=True)
    at_terminal = os.isatty(0) and not cli.as_json
    try:
        while (run := driver.advance(run)).holds:
            if not at_terminal or nobody_reads() or not _ask(cli, run.holds[0]):
                break
    except (KeyboardInterrupt, click.Abort):
        run = cli.engine.run(run.id)
    if run.status == "running":
        holds = [line for hold in run.holds for line in render.hold_lines(hold)]
        cli.show(run, *holds, driver.way_on(run))
        return Exit.HELD if run.holds else Exit.REFUSED
    why = render.indented(run.report or run.reason or "")
    cli.show(run, render.headline(run), why, *render.outcome_lines(run))
    return Exit.DONE if run.status == "done" else Exit.REFUSED


def _ask(cli: Invocation, hold: Hold) -> bool:
    """False if the person leaves the hold for later."""
    say("\n".join(["", *render.hold_lines(hold)[:-1]]), fg="yellow")
    choice = click.prompt("Your answer", type=click.Choice([*hold.choices, _LATER]))
    if choice == _LATER:
        return False
    if choice == "done":
        note = click.prompt("How do you know?", prompt_suffix=" ")
    else:
        note = click.prompt("Note (optional)", "", show_default=False)
    wanted = hold.asks_for if choice == "done" else {}
    outputs = {
        name: click.prompt(
            one_line(f"{name} ({it.description})" if it.description else name),
            "",
            show_default=False,
        )
        for name, it in wanted.items()
    }
    typed = {name: value for name, value in outputs.items() if value}
    try:
        if cli.engine.answer(hold.id, choice, note=note, outputs=typed).status == "open":
            return False  # others must approve too
    except Refused as refusal:
        say(str(refusal), fg="red")
    return True


def _the_open_run(cli: Invocation) -> Run:
    left = [here] if (here := cli.session.status()) else []
    left += cli.engine.executor.left_open() if cli.session_id is None else []
    if len(left) == 1:
        return left[0]
    if not left:
        raise Refused("no_run", "There is no open run to resume. `bythebook runs` lists them all.")
    listed = "\n".join(f"  {render.headline(run)}" for run in left)
    raise Refused("ambiguous_id", f"More than one run is open. Name the one to resume:\n{listed}")


def _preview(cli: Invocation, name: str, params: dict[str, str]) -> Run:
    """A protocol may be named after a script that lies beside it, which has no such suffix."""
    if not (name.lower().endswith(_DOCUMENTS) and os.path.exists(name)):  # noqa: PTH110 (no errors)
        return cli.engine.executor.dry_run(name, params)
    from bythebook.adapters.cli.simulate import dry_run_of_file

    return dry_run_of_file(cli, name, params)


def _preview_lines(run: Run) -> list[str]:
    version = f" version {run.version}" if run.version else ""
    lines = [f"{one_line(run.name)}{version} would run in {run.folder}"]
    lines += [f"  {name} = {one_line(value)}" for name, value in run.params.items()]
    lines += [f"Before you begin: {one_line(text, 1000)}" for text in run.preconditions]
    lines += render.outline(run.steps + run.post_checks, _preview_of)
    return lines


def _preview_of(step: Step) -> list[str]:
    by_engine = step.command or (step.check and step.kind == "post-check")
    lines = [f"{step.step_id}. {one_line(step.text, 500)}"]
    lines += ["    needs approval"] if step.approval else []
    lines += [] if by_engine else ["    needs a person"]
    for name, text in (("run:   ", step.command), ("check: ", step.check)):
        lines += [f"    {name}{render.indented(text, 11).lstrip()}"] if text else []
    return lines


_LONGEST_UNFINISHED = 4096


class Commentary(Watcher):
    """Each line of output is marked with its step, as a group's output is interleaved."""

    def __init__(self, run: Run, to_stderr: bool) -> None:
        self.at_terminal = os.isatty(0) and os.isatty(1) and not to_stderr
        self._steps = len(run.steps)
        self._say = partial(say, err=to_stderr)
        self._unfinished: dict[int, str] = {}  # by running step: the part of a line not yet shown
        self._prompting = False  # the terminal's last line is a command's, and has not ended
        self._waits: list[str] = []
        self._lock = threading.Lock()

    def started(self, step: Step, attempt: int) -> None:
        again = f" (attempt {attempt})" if attempt > 1 else ""
        count = f"/{self._steps}" if step.index <= self._steps else ""  # a run may grow
        with self._lock:
            self._end_line(step)
            self._unfinished[step.index] = ""
            self._say(f"[{step.index}{count}] {one_line(step.text)}{again}", bold=True)

    def output(self, step: Step, text: str) -> None:
        with self._lock:
            text = self._unfinished[step.index] + text.replace("\r\n", "\n").replace("\r", "\n")
            *lines, rest = text.split("\n")
            for line in lines:
                self._show(step, line)
            may_be_a_prompt = self.at_terminal and len(self._unfinished) == 1
            if rest and (may_be_a_prompt or len(rest) > _LONGEST_UNFINISHED):
                self._show(step, rest, whole=not may_be_a_prompt)
                rest = ""
            self._unfinished[step.index] = rest

    def ended(self, step: Step) -> None:
        colour = {"done": "green", "failed": "red"}.get(step.status, "yellow")
        with self._lock:
            self._end_line(step)
            self._say(render.step_line(step), fg=colour)

    def waiting(self, run: Run) -> None:
        lines = [line for hold in run.holds for line in render.hold_lines(hold)]
        if run.due_at and not run.holds:
            lines = [f"Waiting until {render.when(run.due_at)}."]
        if lines != self._waits:
            self._say("\n".join(lines), fg="yellow")
            self._waits = lines

    def _show(self, step: Step, text: str, whole: bool = True) -> None:
        self._say(text if self._prompting else f"  {step.index} | {text}", nl=whole)
        self._prompting = not whole

    def _end_line(self, step: Step) -> None:
        if (rest := self._unfinished.pop(step.index, "")) or self._prompting:
            self._show(step, rest)


_POLL_SECONDS = 0.2
_POLLS_PER_QUERY = 5
_STALLS = {
    "no_such_run": "A worker does not know this run. Give every worker this store, with --db.",
}


def _workers(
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
        from bythebook.adapters.temporal.connection import Queue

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
        stall, progress = None, Commentary(run, self._cli.as_json)
        for poll in count(1):
            run = self._cli.engine.run(run.id)
            for step in run.steps:
                if step.status not in OPEN:
                    self._say_once(render.step_line(step))
            if run.status != "running" or (run.holds and not self._through_holds):
                break
            if run.holds or run.next.move is Move.SLEEP:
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
