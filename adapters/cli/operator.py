"""An operator's commands: holds, waivers, notes, fields, roles and groups."""

from contextlib import suppress

import click

from bythebook.adapters.cli import completion, options, render
from bythebook.adapters.cli.command import DEFAULT_SESSION, Invocation, command
from bythebook.audit.listing import every
from bythebook.domain.errors import Refused
from bythebook.domain.groups import group_key
from bythebook.domain.run.state import Driver
from bythebook.domain.text import one_line
from bythebook.projections.views import Run


@command("holds")
def holds(cli: Invocation) -> None:
    """List the open holds, oldest first, with what each would let run, and all else that waits."""
    found = cli.engine.holds()
    blocks = ["\n".join(render.hold_lines(hold)) for hold in found]
    blocks += [] if cli.as_json else _others_waiting(cli)
    cli.show(found, "\n\n".join(blocks) or "Nothing is waiting for a person.")


@command(
    "answer Release approve",
    'answer 1baf5ec8 done --note "The restore is complete"',
    'answer 1baf5ec8 --note "Ask the on-call first"',
)
@click.argument("hold_id", metavar="HOLD", shell_complete=completion.holds)
@click.argument("choice", required=False, shell_complete=completion.choices)
@click.option("--note", "-m", help="Why. With no CHOICE it is guidance, and the hold stays open.")
@options.outputs
def answer(
    cli: Invocation, hold_id: str, choice: str | None, note: str | None, outputs: dict[str, str]
) -> None:
    """Answer HOLD with one of its choices. HOLD is its id, or its protocol's or policy's name."""
    hold_id = options.id_of(
        hold_id, "hold", lambda: ((each.id, each.name, each.reason) for each in cli.engine.holds())
    )
    hold = cli.engine.answer(hold_id, choice, note=note, outputs=outputs)
    said = f"answered: {choice}" if choice else "stays open, with your guidance"
    if choice and hold.status == "open":
        said = f"has {len(hold.approvals)} of the {hold.count} approvals that it needs"
        said = "stays open until as many waive it as must approve" if choice != "approve" else said
    lines = [f"Hold {hold.id[:8]} {said}.", render.indented(one_line(hold.reason, 2000))]
    if hold.tool:
        is_approved = hold.answer and choice == "approve"
        cli.show(hold, *lines, *["The agent may now make that call, once."] * bool(is_approved))
        return
    run = cli.engine.run(hold.run_id)
    lines.append(render.headline(run))
    if run.status == "running" and not run.holds:
        if run.driver is not Driver.AGENT:
            lines.append(f"Unless a worker has it, carry on with: bythebook resume {run.id[:8]}")
        elif run.session == DEFAULT_SESSION:
            lines += render.next_lines(run, cli.on_a_server)
    cli.show(hold, *lines)


@command('waive b51ab7bc 2 --reason "The check names the old host"')
@options.run
@click.argument("step")
@options.reason("Why it is excused.")
def waive(cli: Invocation, run_id: str, step: str, reason: str) -> None:
    """Excuse a STEP (2 or s2) or a post-check (p1) of RUN. The log shows it as waived."""
    before = cli.engine.run(run_id)
    run = cli.engine.waive(run_id, _unmistakable(before, step), reason)
    lacking = ["It stays open until as many waive it as must approve."] * (
        run.deviations == before.deviations
    )
    cli.show(run, *lacking, *render.run_lines(run, cli.on_a_server))


@command('note b51ab7bc "Step 2 was done on db2, not db1"')
@options.run
@click.argument("text")
def note(cli: Invocation, run_id: str, text: str) -> None:
    """Add a remark or a correction to RUN, even after its end. It changes no outcome."""
    run = cli.engine.note(run_id, text)
    cli.show(run, f"Noted on run {run.id[:8]}.")


@command("move b51ab7bc /srv/shop")
@options.run
@click.argument("folder", shell_complete=completion.files)
def move(cli: Invocation, run_id: str, folder: str) -> None:
    """Have the commands of RUN run in FOLDER from now on."""
    run = cli.engine.move(run_id, folder)
    cli.show(run, f"Commands now run in {run.folder}", *render.next_lines(run, cli.on_a_server))


@command("field b51ab7bc ticket OPS-17")
@options.run
@click.argument("name")
@click.argument("value")
def field(cli: Invocation, run_id: str, name: str, value: str) -> None:
    """Set the field NAME of RUN, which releases the waits for it."""
    waits = [h for h in cli.engine.run(run_id).holds if (h.kind, h.field) == ("waiting", name)]
    cli.engine.set_field(run_id, name, value)
    _released(cli, len(waits))


@command("sweep")
def sweep(cli: Invocation) -> None:
    """Record what is due in every run: waits that are over, and approvals that have expired."""
    _released(cli, cli.engine.sweep())


@command("role", "role deployer allow")
@click.argument("name", required=False)
@click.argument("policy", required=False, type=click.Choice(["allow", "ask", "deny"]))
def role(cli: Invocation, name: str | None, policy: str | None) -> None:
    """Set whether steps with the role NAME may run commands, or list the policies."""
    if name is not None and policy:
        cli.engine.set_role(name, policy)
    policies = {role: rule for role, rule in cli.engine.roles().items() if name in (None, role)}
    lines = [f"{role}: {rule}" for role, rule in policies.items()]
    cli.show(policies, *(lines or ["No policy is set. A role that has none must ask."]))


@command("group", "group dba --add ben --remove cho")
@click.argument("name", required=False)
@click.option("--add", multiple=True, metavar="PERSON", help="Repeat it for each.")
@click.option("--remove", multiple=True, metavar="PERSON", help="Repeat it for each.")
def group(cli: Invocation, name: str | None, add: tuple[str, ...], remove: tuple[str, ...]) -> None:
    """Change who is in the group NAME, which an approval names as @NAME, or list the groups."""
    if add or remove:
        if name is None:
            raise click.UsageError("Name the group to change.")
        cli.engine.change_group(name, add=add, remove=remove)
    groups = cli.engine.groups().items()
    shown = {each: people for each, people in groups if name is None or each == group_key(name)}
    lines = [f"@{each}: {', '.join(people)}" for each, people in shown.items()]
    cli.show(shown, *(lines or [f"Nobody is in {'that' if name else 'any'} group."]))


def _others_waiting(cli: Invocation) -> list[str]:
    with suppress(Refused):  # an approver may list neither
        runs = [
            f"{one_line(run.name)}, run {run.id[:8]}, waits for somebody to {run.waits_for}.\n"
            f"  bythebook status {run.id[:8]}"
            for run in every(cli.engine.audit.runs, held=True)
            if run.waits_for
        ]
        how = "It is done when another operator gives the same command."
        return runs + [f"{one_line(str(each), 2000)}.\n  {how}" for each in cli.engine.requests()]
    return []


def _unmistakable(run: Run, typed: str) -> str:
    """A number counts within the run, but a session's later runs are listed from further on."""
    counted = {str(number): step for number, step in enumerate(run.steps, 1)}.get(typed)
    listed = next((step for step in run.steps if str(step.index) == typed), None)
    if counted and counted is not listed:
        options = "\n".join(render.step_line(step) for step in (counted, listed) if step)
        raise Refused(
            "ambiguous_id",
            f"This run's steps are listed from {run.steps[0].index}, so {typed} is not clear. "
            f"Give the id in brackets:\n{options}",
        )
    return listed.step_id or typed if listed else typed


def _released(cli: Invocation, released: int) -> None:
    cli.show({"released": released}, f"Waits released: {released}")
