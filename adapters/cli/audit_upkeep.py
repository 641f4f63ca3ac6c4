"""The commands that look after the record: erase, copy and rebuild."""

import sys

import click

from bythebook.adapters.cli import completion
from bythebook.adapters.cli.audit_output import showing_progress
from bythebook.adapters.cli.audit_proof import verdict_lines
from bythebook.adapters.cli.command import Exit, Invocation, command, require_store
from bythebook.adapters.cli.options import of_option, optional_run_argument
from bythebook.domain.errors import Refused
from bythebook.domain.text import one_line


@command()
@optional_run_argument
@click.option("--session", help="A whole conversation, with its runs, in place of RUN.")
@of_option("yours")
@click.option("--reason", "-m", default="", help="Why. It stays in the log.")
@click.option("--yes", is_flag=True, help="Do not ask.")
def erase(
    cli: Invocation,
    run_id: str | None,
    session: str | None,
    owner: str | None,
    reason: str,
    yes: bool,
) -> None:
    """Remove the notes, output, parameters and other free text of RUN, for good."""
    if (run_id is None) == (session is None) or (run_id is not None and owner is not None):
        raise click.UsageError("Name a RUN, or a --session and whose it is.")
    what = one_line(f"run {run_id}" if session is None else f"session {session}")
    question = f"Erase the text of {what}? It cannot be undone."
    if not (yes or (sys.stdin.isatty() and click.confirm(question, err=True))):
        raise Refused("not_confirmed", "Nothing was erased. It cannot be undone, so add --yes.")
    audit = cli.engine.audit
    if session is None:
        erased = audit.erase(run_id or "", reason)
    else:
        erased = audit.erase_session(session, reason, user=owner)
    cli.show(erased, f"Erased the text of {what}.", *erased.advice())


@command()
@click.option(
    "--to",
    required=True,
    metavar="DB",
    shell_complete=completion.files,
    help="A file or a postgresql:// URL.",
)
def copy(cli: Invocation, to: str) -> Exit:
    """Copy the store to another, and verify it there. Run it again to carry on, or to catch up."""
    require_store(cli.db)
    with showing_progress() as progress:
        copied = cli.engine.audit.copy(to, progress=progress)
    lines = [
        f"Copied {copied.events:,} events; {copied.already_there:,} were already there.",
        *verdict_lines(copied.verdict),
    ]
    if copied.behind:
        lines.append("The source is still being written to. Stop its writers, and copy again.")
    cli.show(copied, *lines)
    return Exit.DONE if copied.verdict.ok else Exit.REFUSED


@command()
def rebuild(cli: Invocation) -> Exit:
    """Make the run log and the other projections what the events say. Writers may carry on."""
    with showing_progress() as progress:
        done = cli.engine.audit.rebuild(progress=progress)
    cli.show(
        done,
        f"Rows added: {done.added:,}, corrected: {done.corrected:,}, removed: {done.removed:,}.",
        *(f"Skipped what is broken at {finding}." for finding in done.skipped),
    )
    return Exit.REFUSED if done.skipped else Exit.DONE
