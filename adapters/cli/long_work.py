"""Work that outlasts a conversation: step context, feedback, handing over and background tasks."""

import click

from bythebook.adapters.cli import completion, render
from bythebook.adapters.cli.command import Invocation, command
from bythebook.adapters.cli.options import index_argument, of_option, run_argument
from bythebook.domain.errors import Refused
from bythebook.domain.tasks.reports import TaskReport
from bythebook.domain.text import one_line
from bythebook.projections.tasks import Task
from bythebook.sessions.session import Session

_run_option = click.option(
    "--run",
    "run_id",
    metavar="RUN",
    help="Act in this run's session, whoever it belongs to.",
    shell_complete=completion.runs,
)


@command(in_session=True)
@click.option("--child", multiple=True, help="A sub-agent's name. Repeat it for a nested one.")
def context(cli: Invocation, child: tuple[str, ...]) -> None:
    """Print all that a model with no history needs for the current step."""
    session = cli.session
    for name in child:
        session = session.child(name)
    text = session.context()
    cli.show({**session.work().to_dict(), "context": text}, *filter(None, [text]))


@command(in_session=True)
@index_argument
@click.argument("text")
@_run_option
def feedback(cli: Invocation, index: int | str, text: str, run_id: str | None) -> None:
    """Give feedback on step INDEX. The agent sees it when that step is current."""
    step = _session(cli, run_id).give_feedback(index, text, by=cli.session.user)
    cli.show(step, render.step_line(step), render.indented(step.feedback or "(no feedback)"))


@command()
@run_argument
@click.argument("to", metavar="SESSION")
@of_option("the run's user's")
@click.option("--scratchpad", is_flag=True, help="Copy the old session's scratchpad too.")
def hand_over(cli: Invocation, run_id: str, to: str, owner: str | None, scratchpad: bool) -> None:
    """Move the open RUN to another SESSION, with its progress."""
    run = cli.engine.hand_over(run_id, to, user=owner, scratchpad=scratchpad)
    cli.show(
        run, f"Now in session {run.session} of {run.user}.", *render.run_lines(run, cli.on_a_server)
    )


@command(in_session=True)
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


@command()
def settle(cli: Invocation) -> None:
    """Settle the manifests, in every session, whose background tasks have all ended."""
    settled = cli.engine.settle_tasks()
    lines = [f"{each.session}: {_task_line(task)}" for each in settled for task in each.tasks]
    cli.show(settled, *lines, f"Manifests settled: {len(settled)}")


def _session(cli: Invocation, run_id: str | None) -> Session:
    if run_id is None:
        return cli.session
    run = cli.open_run(run_id)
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
