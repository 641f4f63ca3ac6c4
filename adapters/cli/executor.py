"""`run` and `resume`: the executor at a terminal, asking a person whenever the run is held."""

import math
import os
import signal
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import click

from bythebook.adapters.cli import completion, render, signals, temporal
from bythebook.adapters.cli.command import Exit, Invocation, command
from bythebook.adapters.cli.options import (
    from_option,
    optional_run_argument,
    params_option,
    protocol_argument,
    requested_by_option,
)
from bythebook.adapters.cli.terminal import nobody_reads, say
from bythebook.adapters.cli.watcher import Progress
from bythebook.domain.errors import Refused
from bythebook.domain.text import one_line
from bythebook.projections.views import Hold, Run, Step
from bythebook.runs.executor import own_session

_LATER = "later"
_DOCUMENTS = (".md", ".markdown", ".rst", ".txt", ".yaml", ".yml")


class Driver(Protocol):
    """Who moves the run: this process, or the workers of a queue."""

    def advance(self, run: Run) -> Run:
        """Returns it once it has ended or is held."""

    def way_on(self, run: Run) -> str:
        """What to tell a person who leaves it open."""


@command(in_session=True)
@protocol_argument
@params_option
@from_option
@requested_by_option
@click.option("--wait", is_flag=True, help="Wait through holds, and go on when each is answered.")
@click.option(
    "--folder",
    shell_complete=completion.files,
    help="Where its commands run, if not in this folder.",
)
@click.option(
    "--dry-run", is_flag=True, help="Show what would run, and record nothing. NAME may be a file."
)
@temporal.options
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
    if dry_run:
        preview = _preview(cli, name, params)
        preview.folder = str(Path(folder or "").absolute())
        cli.show(preview, *_preview_lines(preview))
        return Exit.DONE
    executor, workers = cli.engine.executor, temporal.workers(cli, wait, **queueing)
    session_id = cli.session_id if workers else executor.session_for_a_run(cli.session_id)
    # When nothing is run here, only the workers need the protocol's secrets.
    engine = cli.open_engine(runner=None) if workers and not from_run else cli.engine
    session_id = own_session() if session_id is None else session_id
    started = engine.session(session_id, folder=folder).start(
        name, params, from_run=from_run, requested_by=requested_by
    )
    for text in started.preconditions:
        say(f"Before you begin: {one_line(text, 1000)}", err=cli.as_json)
    return _carry_on(cli, started, workers, math.inf if wait else 0)


@command(in_session=True)
@optional_run_argument
@click.option(
    "--wait",
    default=0.0,
    is_flag=False,
    flag_value=math.inf,
    metavar="[SECONDS]",
    help="How long to wait if it is busy. With no number, wait through holds too.",
)
@temporal.options
def resume(cli: Invocation, run_id: str | None, wait: float, **queueing: Any) -> Exit:
    """Carry on with RUN: by default the only one open, in this session or left by `run`."""
    workers = temporal.workers(cli, wait == math.inf, **queueing)
    return _carry_on(cli, cli.engine.run(run_id) if run_id else _the_open_run(cli), workers, wait)


class _ThisProcess:
    def __init__(self, cli: Invocation, run: Run, wait: float) -> None:
        self._resume = partial(
            cli.engine.executor.resume,
            wait=0 if wait == math.inf else wait,
            through_holds=wait == math.inf,
            watcher=Progress(run, cli.as_json),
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


def _carry_on(cli: Invocation, run: Run, workers: temporal.Workers | None, wait: float) -> Exit:
    if workers and workers.detached:
        workers.submit(run)
        cli.show(run, render.headline(run), workers.way_on(run))
        return Exit.DONE
    return _drive(cli, run, workers or _ThisProcess(cli, run, wait))


def _drive(cli: Invocation, run: Run, driver: Driver) -> Exit:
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
    try:
        if cli.engine.answer(hold.id, choice, note=note, outputs=outputs).status == "open":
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
