"""The commands that prove the record, export it and look after it."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from bythebook.adapters.cli import completion, options, render
from bythebook.adapters.cli.audit import filter_of
from bythebook.adapters.cli.command import Exit, Invocation, command, require_store
from bythebook.adapters.cli.terminal import showing_progress, write
from bythebook.adapters.files import explaining_errors, reading
from bythebook.audit.exporting import FORMATS, MANY, verify_bundle
from bythebook.audit.verdict import Integrity, Verdict
from bythebook.domain.errors import Refused
from bythebook.domain.ids import memory_id
from bythebook.domain.text import one_line

_OPENING_BYTES = 16_384  # every format names its run within these
_BY_SUFFIX = {".md": "markdown", ".html": "html", ".htm": "html"}


@command("verify", "verify run.json --checkpoint monday.checkpoint --public-key key.pub")
@click.argument("subject", metavar="[RUN|BUNDLE]", required=False, shell_complete=completion.files)
@options.file("--checkpoint", "Also check that the record extends it.")
@options.file("--public-key", "Who must have signed it: a .pub file, or hex.", metavar="KEY")
@click.option("--chain-only", is_flag=True, help="Leave out the projections, which take longest.")
def verify(cli: Invocation, subject: str | None, chain_only: bool, **against: Any) -> Exit:
    """Check the store, one RUN or an exported BUNDLE. Exits 1 if it has been touched."""
    if subject and (Path(subject).is_file() or not re.fullmatch(r"[0-9a-fA-F-]+", subject)):
        verdict = verify_bundle(subject, **against)
    else:
        require_store(cli.store)
        with showing_progress() as progress:
            verdict = cli.engine.audit.verify(
                subject, chain_only=chain_only, progress=progress, **against
            )
    cli.show(verdict, *_verdict_lines(verdict), *(f"Not proven: {s}" for s in verdict.not_proven))
    return Exit.DONE if verdict.ok else Exit.REFUSED


@command("checkpoint --out monday.checkpoint")
@options.out("Keep it away from the store.", required=True)
@options.file("--key", "The private key, made at first use [$BYTHEBOOK_KEY].")
@options.file("--after", "The checkpoint to extend, if not the last one here.")
@click.option("--fresh", is_flag=True, help="Extend none, as after restoring a backup.")
def checkpoint(cli: Invocation, out: Path, **how: Any) -> None:
    """Sign the head of every stream, if the store extends its last checkpoint."""
    require_store(cli.store)
    with showing_progress() as progress:
        made = cli.engine.audit.checkpoint(out, progress=progress, **how)
    cli.show(
        made,
        f"Signed {made.events:,} events in {made.streams:,} streams, into {out}.",
        f"It extends the checkpoint of {render.when(made.extends)}."
        if made.extends
        else "It extends no earlier checkpoint.",
        f"Public key: {made.public_key}",
    )


@command("attest --protocol Release --commit $GITHUB_SHA --other-approver")
@click.option("--protocol", metavar="NAME", required=True, help="The protocol that must have run.")
@click.option("--commit", metavar="SHA", required=True, help="The whole id of the commit.")
@click.option("--other-approver", is_flag=True, help="One who did not ask must have approved.")
@options.out("Write a signed in-toto statement.")
@options.file("--key", "The private key, made at first use [$BYTHEBOOK_KEY].")
def attest(cli: Invocation, **wanted: Any) -> Exit:
    """Exit 0 only if a run vouches for the commit. Otherwise say what is lacking.

    It must have finished as done there, with a clean tree, no deviation, its locks watched and its
    record intact.
    """
    require_store(cli.store)
    found = cli.engine.audit.attest(**wanted)
    by = f" by run {found.run_id[:8]}" if found.run_id else ""
    headline = f"{'Attested' if found.ok else 'Not attested'}{by}."
    cli.show(found, headline, *found.lacking, *(f"Not proven: {s}" for s in found.not_proven))
    return Exit.DONE if found.ok else Exit.REFUSED


@command(
    "export b51ab7bc --out run.json",
    "export b51ab7bc --out run.html",
    "export --protocol Release --since 4w --out runs.jsonl",
    "export --session chat-1 --user ben --calls --out calls.json",
)
@options.optional_run
@options.out("A new file, or an earlier export of RUN. By default, it is printed.")
@click.option("--format", "form", type=click.Choice(FORMATS), help="By default, as FILE's suffix.")
@options.filters
@click.option("--all", "every", is_flag=True, help="Every run.")
@click.option("--calls", is_flag=True, help="The calls of --session, with their holds and rules.")
def export(
    cli: Invocation,
    run_id: str | None,
    out: Path | None,
    form: str | None,
    every: bool,
    calls: bool,
    **given: Any,
) -> None:
    """Write RUN as a bundle that `verify` checks with no database, or as a report to read.

    With the filters of `runs` in place of RUN, one bundle holds every run that they find.
    """
    form = form or _BY_SUFFIX.get(out.suffix.lower() if out else "", "bundle")
    wanted = filter_of(cli, given) if run_id is None else given
    of_session = wanted.keys() - {"user"} == {"session"} and form == "bundle"
    if calls and not of_session:
        raise click.UsageError("--calls makes a bundle of one --session, with no other filter.")
    audit = cli.engine.audit
    if of_session and (calls or not audit.runs(limit=1, **wanted).items):
        text = audit.export_session(**wanted)
        mark, what = memory_id(json.loads(text)["user"], wanted["session"]), "this session"
    elif run_id is None:
        _export_many(cli, out, form, wanted, every)
        return
    elif every or any(given.values()):
        raise click.UsageError("Name a RUN or give filters, not both.")
    else:
        text, mark, what = audit.export(run_id, form), cli.engine.run(run_id).id, "this run"
    if out is None and cli.as_json and form != "bundle":
        cli.show({"format": form, "text": text})
    elif out is None:
        write(text.encode(), nl=False)
    else:
        with explaining_errors():
            _spare_other_files(out, mark, what)
            out.write_text(text, encoding="utf-8")
        cli.show({"format": form, "path": out}, f"Wrote {out}.")


@command("attachment b51ab7bc dashboard.png --out dashboard.png")
@options.run
@click.argument("which", metavar="NAME|SHA256")
@options.out("A new file.", required=True)
def attachment(cli: Invocation, run_id: str, which: str, out: Path) -> None:
    """Save a file that is attached to RUN. `log` lists them."""
    file = cli.engine.audit.attachment(run_id, which)
    with explaining_errors(), out.open("xb") as saved:
        saved.write(file.content)
    cli.show({"name": file.name, "path": out}, f"Wrote {out}.")


def _export_many(
    cli: Invocation, out: Path | None, form: str, wanted: dict[str, Any], every: bool
) -> None:
    if not (wanted or every):
        raise click.UsageError("Name a RUN, or give a filter or --all.")
    if out is None or form != "bundle":
        raise click.UsageError("Many runs go in a bundle: add --out runs.jsonl, or use runs --csv.")
    with explaining_errors(), showing_progress() as progress:
        _spare_other_files(out, MANY, "many runs")
        ids = cli.engine.audit.export_runs(out, progress=progress, **wanted)
    cli.show({"format": form, "path": out, "runs": ids}, f"Wrote {out}. Runs in it: {len(ids):,}")


def _spare_other_files(out: Path, mark: str, what: str) -> None:
    """Such as the protocol's own file, or the store."""
    if out.is_file():
        with reading(out) as file:
            opening = file.read(_OPENING_BYTES)
        if opening and (b"\0" in opening or mark.encode() not in opening):
            raise Refused(
                "unusable_file",
                f"{out} is not an export of {what}, so it was kept. Choose another path.",
            )


def _verdict_lines(verdict: Verdict) -> Iterator[str]:
    if not verdict.ok:
        yield from (f"Broken at {finding}." for finding in verdict.findings)
        if verdict.unlisted_findings:
            yield f"There are {verdict.unlisted_findings:,} more findings."
        return
    if not verdict.events:
        yield "The store is empty. If you expected a record, check --db."
        return
    tail = ", with an unsigned tail" if verdict.status is Integrity.UNSIGNED_TAIL else ""
    erased = f", {verdict.erased_streams:,} of them erased" if verdict.erased_streams else ""
    if verdict.exported_runs > 1:
        yield f"The bundle holds {verdict.exported_runs:,} runs."
    yield f"Intact{tail}: {verdict.events:,} events in {verdict.streams:,} streams{erased}."


@command('erase b51ab7bc --reason "Request 17"', 'erase --session chat-1 --of ben -m "Left"')
@options.optional_run
@click.option("--session", help="A whole conversation, with its runs, in place of RUN.")
@options.of("yours")
@options.reason("Why. It stays in the log.")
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


@command("copy --to backup.db", "copy --to postgresql://db.example.com/runs")
@options.file("--to", "A file or a postgresql:// URL.", "DB", required=True)
def copy(cli: Invocation, to: str) -> Exit:
    """Copy the store to another, and verify it there. Run it again to carry on, or to catch up."""
    require_store(cli.store)
    with showing_progress() as progress:
        copied = cli.engine.audit.copy(to, progress=progress)
    lines = [
        f"Copied {copied.events:,} events; {copied.already_there:,} were already there.",
        *_verdict_lines(copied.verdict),
    ]
    if copied.behind:
        lines.append("The source is still being written to. Stop its writers, and copy again.")
    cli.show(copied, *lines)
    return Exit.DONE if copied.verdict.ok else Exit.REFUSED


@command("rebuild")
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
