"""An operator's commands: holds, waivers, fields and roles."""

import click

from bythebook.adapters.cli import completion, render
from bythebook.adapters.cli.command import DEFAULT_SESSION, Invocation, command
from bythebook.adapters.cli.options import run_argument
from bythebook.runs.executor import is_own_session


@command()
def holds(cli: Invocation) -> None:
    """List the open holds, oldest first, with what each would let run."""
    found = cli.engine.holds()
    blocks = ["\n".join(render.hold_lines(hold)) for hold in found]
    cli.show(found, "\n\n".join(blocks) or "Nothing is waiting for a person.")


@command()
@click.argument("hold_id", metavar="HOLD", shell_complete=completion.holds)
@click.argument("choice", required=False, shell_complete=completion.choices)
@click.option("--note", "-m", help="Why. With no CHOICE it is guidance, and the hold stays open.")
def answer(cli: Invocation, hold_id: str, choice: str | None, note: str | None) -> None:
    """Answer HOLD with one of its choices."""
    hold = cli.engine.answer(hold_id, choice, note=note)
    said = f"answered: {choice}" if choice else "stays open, with your guidance"
    run = cli.engine.run(hold.run_id)
    lines = [f"Hold {hold.id[:8]} {said}.", render.headline(run)]
    if run.status == "running" and not run.holds:
        if is_own_session(run.session) and not cli.on_a_server:
            lines.append(f"Unless a worker has it, carry on with: bythebook resume {run.id[:8]}")
        elif run.session == DEFAULT_SESSION:
            lines += render.next_lines(run, cli.on_a_server)
    cli.show(hold, *lines)


@command()
@run_argument
@click.argument("step")
@click.option("--reason", "-m", default="", help="Why it is excused.")
def waive(cli: Invocation, run_id: str, step: str, reason: str) -> None:
    """Excuse a STEP (2 or s2) or a post-check (p1) of RUN. The log shows it as waived."""
    run = cli.engine.waive(run_id, step, reason)
    cli.show(run, *render.run_lines(run, cli.on_a_server))


@command()
@run_argument
@click.argument("name")
@click.argument("value")
def field(cli: Invocation, run_id: str, name: str, value: str) -> None:
    """Set the field NAME of RUN, then sweep."""
    cli.engine.set_field(run_id, name, value)
    _sweep(cli)


@command()
def sweep(cli: Invocation) -> None:
    """Release every wait whose field is now set."""
    _sweep(cli)


@command()
@click.argument("name", required=False)
@click.argument("policy", required=False, type=click.Choice(["allow", "ask", "deny"]))
def role(cli: Invocation, name: str | None, policy: str | None) -> None:
    """Set whether steps with the role NAME may run commands, or list the policies."""
    if name is not None and policy:
        cli.engine.set_role(name, policy)
    policies = {role: rule for role, rule in cli.engine.roles().items() if name in (None, role)}
    lines = [f"{role}: {rule}" for role, rule in policies.items()]
    cli.show(policies, *(lines or ["No policy is set. A role that has none must ask."]))


def _sweep(cli: Invocation) -> None:
    released = cli.engine.sweep()
    cli.show({"released": released}, f"Waits released: {released}")
