"""An agent's work: its tools and reminder, step context, feedback, handing over and tasks."""

import sys

import click

from bythebook.adapters.cli import completion, options, render
from bythebook.adapters.cli.command import Exit, Invocation, command, exit_for
from bythebook.domain.errors import Refused
from bythebook.domain.tasks.reports import TaskReport
from bythebook.domain.text import one_line
from bythebook.projections.tasks import Task
from bythebook.session import Session

_run_option = click.option(
    "--run",
    "run_id",
    metavar="RUN",
    help="Act in this run's session, whoever it belongs to.",
    shell_complete=completion.runs,
)


@command("context --session chat-1", in_session=True)
@click.option("--child", multiple=True, help="A sub-agent's name. Repeat it for a nested one.")
def context(cli: Invocation, child: tuple[str, ...]) -> None:
    """Print all that a model with no history needs for the current step."""
    session = cli.session
    for name in child:
        session = session.child(name)
    text = session.context()
    cli.show({**session.work().to_dict(), "context": text}, *filter(None, [text]))


@command('feedback 2 "Use the staging index" --run b51ab7bc', in_session=True)
@options.index
@click.argument("text")
@_run_option
def feedback(cli: Invocation, index: int | str, text: str, run_id: str | None) -> None:
    """Give feedback on step INDEX. The agent sees it when that step is current."""
    step = _session(cli, run_id).give_feedback(index, text, by=cli.session.user)
    cli.show(step, render.step_line(step), render.indented(step.feedback or "(no feedback)"))


@command("hand-over b51ab7bc night-shift --of ben")
@options.run
@click.argument("to", metavar="SESSION")
@options.of("the run's user's")
@click.option("--scratchpad", is_flag=True, help="Copy the old session's scratchpad too.")
def hand_over(cli: Invocation, run_id: str, to: str, owner: str | None, scratchpad: bool) -> None:
    """Move the open RUN to another SESSION, with its progress."""
    run = cli.engine.hand_over(run_id, to, user=owner, scratchpad=scratchpad)
    cli.show(
        run, f"Now in session {run.session} of {run.user}.", *render.run_lines(run, cli.on_a_server)
    )


@command("tasks --session chat-1", in_session=True)
@click.option("--lost", metavar="TASK", help="Close a task whose host will never report its end.")
def tasks(cli: Invocation, lost: str | None) -> None:
    """Show this session's background tasks as a tree."""
    if lost is not None:
        cli.session.tasks.record(
            _host_of(cli.session, lost), [TaskReport("unlisted", lost, "lost")]
        )
    listed, depths, lines = cli.session.tasks.tree(), dict[str | None, int](), []
    for task in listed:
        depths[task.id] = depths.get(task.parent_id, -1) + 1
        lines.append("  " * depths[task.id] + _task_line(task))
    cli.show(listed, *(lines or ["This session has launched no tasks."]))


@command("settle")
def settle(cli: Invocation) -> None:
    """Settle the manifests, in every session, whose background tasks have all ended."""
    settled = cli.engine.settle_tasks()
    lines = [f"{each.session}: {_task_line(task)}" for each in settled for task in each.tasks]
    cli.show(settled, *lines, f"Manifests settled: {len(settled)}")


def _session(cli: Invocation, run_id: str | None) -> Session:
    if run_id is None:
        return cli.session
    run = cli.open_run(run_id)
    if run.parked:
        raise Refused("no_run", f"Run {run.id[:8]} is parked. Resume it first.")
    return cli.engine.session(run.session, run.user)


def _host_of(session: Session, ref: str) -> str:
    """After a hand-over, a step may wait for a task that another session launched."""
    hosts = [task.host for task in session.tasks.tree() if task.ref == ref and task.live]
    hosts += [wait.host for step in session.todo() for wait in step.waits if wait.ref == ref]
    if not hosts:
        raise Refused(
            "no_such_task",
            f"Session {session.id} has no live task {ref!r:.60}. `bythebook tasks` lists them.",
        )
    return hosts[0]


def _task_line(task: Task) -> str:
    state = task.status or ("live" if task.live else "ended")
    how = "" if task.live else f" ({task.ending}, from the {task.source})"
    summary = f": {one_line(task.summary, 500)}" if task.summary else ""
    return f"{task.ref} [{state}] {one_line(task.description)}{how}{summary}"


@command("reminder --session chat-1", in_session=True)
def reminder(cli: Invocation) -> None:
    """Print what an agent is told on each turn. With no run, nothing."""
    cli.session.status()  # a reminder hides a store's failure, which a person wants to hear of
    text = cli.session.reminder()
    cli.show({"reminder": text}, *filter(None, [text]))


@command(
    'call protocol \'{"op": "status"}\'', 'call todo \'{"op": "read"}\' --json', in_session=True
)
@click.argument("tool")
@click.argument("arguments", metavar="JSON")
@click.option("--request-id", help="Repeating a call with the same id records nothing more.")
def call(cli: Invocation, tool: str, arguments: str, request_id: str | None) -> Exit:
    """Call an agent's TOOL, as in: call protocol '{"op": "status"}'. With -, JSON is stdin."""
    given = sys.stdin.buffer.read() if arguments == "-" else arguments
    result = cli.session.call(tool, given, request_id=request_id)
    cli.show(result, result.text)
    return exit_for(result.code)
