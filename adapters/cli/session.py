"""Working through a run by hand, one step at a time."""

from typing import Any

import click

from bythebook.adapters.cli import options, render
from bythebook.adapters.cli.command import Invocation, command
from bythebook.domain.text import one_line
from bythebook.session import Session

_validation = click.option("--validation", "-m", default="", help="What you saw that proves it.")
_reason = options.reason("Why, and what state things are in.")
_attach = options.file(
    "--attach", "A file to keep as evidence, up to 10 MiB. Repeatable.", multiple=True
)


@command(
    "start Release --param version=1.4.0", 'start "Rotate logs" --from b51ab7bc', in_session=True
)
@options.start
def start(cli: Invocation, **given: Any) -> None:
    """Start the protocol NAME, and put its steps in this session's todo list."""
    run = cli.session.start(**given)
    before = [f"Before you begin: {text}" for text in run.preconditions]
    cli.show(run, *before, *render.run_lines(run, cli.on_a_server))


@command("status", "status b51ab7bc", in_session=True)
@options.optional_run
def status(cli: Invocation, run_id: str | None) -> None:
    """Show RUN, or this session's running run, and what to do next."""
    if run := cli.session.status() if run_id is None else cli.engine.run(run_id):
        cli.show(run, *render.run_lines(run, cli.on_a_server))
        return
    had = cli.engine.audit.runs(status="running", user=cli.session.user, limit=5).items
    elsewhere = [each for each in had if each.user == cli.session.user]
    cli.show(
        None,
        "No protocol is running in this session.",
        *(f"{one_line(r.name)} is open in another: bythebook status {r.id[:8]}" for r in elsewhere),
    )


@command("todo", "todo --session chat-1", in_session=True)
def todo(cli: Invocation) -> None:
    """List this session's steps."""
    steps = cli.session.todo()
    cli.show(steps, *(map(render.step_line, steps) if steps else ["The plan is empty."]))


@command(
    'done 1 --validation "NOTES.md lists 1.4.0"',
    'done s4.2 -m "It is tagged" --output tag=v1.4.0',
    in_session=True,
)
@options.index
@_validation
@click.option("--summary", default="", help="What later steps need to know.")
@options.outputs
@_attach
def done(cli: Invocation, index: int | str, **said: Any) -> None:
    """Close step INDEX, a position or an id, as done. If it has a check, that must pass."""
    _close(cli, index, "done", **said)


@command(
    'skip 2 --already-done -m "The tag is already there"',
    'skip 3 --not-applicable -m "We have no mirror"',
    in_session=True,
)
@options.index
@_validation
@click.option("--already-done", "cause", flag_value="already_done", help="Its result exists.")
@click.option("--not-applicable", "cause", flag_value="not_applicable", help="It does not apply.")
@options.outputs
@_attach
def skip(cli: Invocation, index: int | str, **said: Any) -> None:
    """Skip step INDEX. Unless it is already done, that is a deviation."""
    _close(cli, index, "skipped", **said)


@command('decide no --reason "It only fixes a typo"', in_session=True)
@click.argument("answer", type=click.Choice(["yes", "no"]))
@options.reason("How you know.")
def decide(cli: Invocation, answer: str, reason: str) -> None:
    """Answer the question that the run has come to."""
    run = cli.session.decide(answer == "yes", reason)
    cli.show(run, f"Decided: {answer}.", *render.next_lines(run, cli.on_a_server))


@command('redo 2 --reason "The notes name the wrong version"', in_session=True)
@options.index
@options.reason("What was wrong.")
def redo(cli: Invocation, index: int | str, reason: str) -> None:
    """Go back to the closed step INDEX. It and those after it are done again, as new steps."""
    run = cli.session.redo(index, reason)
    cli.show(run, *render.run_lines(run, cli.on_a_server))


@command('finish --report "1.4.0 is out, and installs"', in_session=True)
@click.option("--report", "-m", default="", help="What was done, covering each post-check.")
def finish(cli: Invocation, report: str) -> None:
    """End the run as done. Post-checks that have a command are run and must pass."""
    run = cli.session.finish(report)
    cli.show(run, render.headline(run), *render.outcome_lines(run))


@command(
    'cancel --reason "Put off; nothing changed"', 'cancel b51ab7bc -m "Not needed"', in_session=True
)
@options.optional_run
@_reason
def cancel(cli: Invocation, run_id: str | None, reason: str) -> None:
    """End a run that is no longer wanted: RUN, or this session's. It undoes nothing."""
    session = _session_of(cli, run_id)
    run = session.cancel(reason) if session else cli.engine.cancel(run_id or "", reason)
    cli.show(run, render.headline(run), *render.outcome_lines(run))


@command('fail --reason "The index is down; the tag is pushed"', in_session=True)
@options.optional_run
@_reason
@click.option("--give-up", is_flag=True, help="End the rollback of RUN, and leave what is left.")
def fail(cli: Invocation, run_id: str | None, reason: str, give_up: bool) -> None:
    """End a run that cannot be done: RUN, or this session's. Any undos come first."""
    session = None if give_up else _session_of(cli, run_id)
    run = (
        session.fail(reason) if session else cli.engine.fail(run_id or "", reason, give_up=give_up)
    )
    cli.show(run, render.headline(run), *render.next_lines(run, cli.on_a_server))


def _session_of(cli: Invocation, run_id: str | None) -> Session | None:
    """None for another person's run, which only an operator may stop, and for a parked one."""
    if run_id is None:
        return cli.session
    run = cli.open_run(run_id)
    return (
        cli.engine.session(run.session) if run.user == cli.session.user and not run.parked else None
    )


def _close(cli: Invocation, index: int | str, status: str, **said: Any) -> None:
    step = cli.session.update(index, status, **said)
    run = cli.session.status()
    after = render.next_lines(run, cli.on_a_server) if run else []
    if step.run_id and not run:  # its last undo has ended it
        run = cli.engine.run(step.run_id)
        after = [render.headline(run), *render.outcome_lines(run)]
    cli.show(step, render.step_line(step), *after)
