"""The commands that prove the record: verify, checkpoint and export."""

import re
from collections.abc import Iterator
from pathlib import Path

import click

from bythebook.adapters.cli import render
from bythebook.adapters.cli.audit_output import showing_progress
from bythebook.adapters.cli.command import Exit, Invocation, command
from bythebook.adapters.files import explaining_errors
from bythebook.audit.bundles import verify_bundle
from bythebook.audit.exporting import FORMATS
from bythebook.audit.verdict import Integrity, Verdict

_BY_SUFFIX = {".md": "markdown", ".html": "html", ".htm": "html"}


@command()
@click.argument("subject", metavar="[RUN|BUNDLE]", required=False)
@click.option("--checkpoint", metavar="FILE", help="Also check that the record extends it.")
@click.option("--public-key", metavar="KEY", help="Who must have signed it: a .pub file, or hex.")
@click.option("--chain-only", is_flag=True, help="Leave out the projections, which take longest.")
def verify(
    cli: Invocation,
    subject: str | None,
    checkpoint: str | None,
    public_key: str | None,
    chain_only: bool,
) -> Exit:
    """Check the store, one RUN or an exported BUNDLE. Exits 1 if it has been touched."""
    if subject and (Path(subject).is_file() or not re.fullmatch(r"[0-9a-fA-F-]+", subject)):
        verdict = verify_bundle(subject, checkpoint=checkpoint, public_key=public_key)
    else:
        with showing_progress() as progress:
            verdict = cli.engine.audit.verify(
                subject,
                checkpoint=checkpoint,
                public_key=public_key,
                chain_only=chain_only,
                progress=progress,
            )
    cli.show(verdict, *verdict_lines(verdict), *(f"Not proven: {s}" for s in verdict.not_proven))
    return Exit.DONE if verdict.ok else Exit.REFUSED


@command()
@click.option("--out", required=True, metavar="FILE", help="Keep it away from the store.")
@click.option("--key", metavar="FILE", help="The private key, made at first use [$BYTHEBOOK_KEY].")
@click.option("--after", metavar="FILE", help="The checkpoint to extend, if not the last one here.")
@click.option("--fresh", is_flag=True, help="Extend none, as after restoring a backup.")
def checkpoint(cli: Invocation, out: str, key: str | None, after: str | None, fresh: bool) -> None:
    """Sign the head of every stream, if the store extends its last checkpoint."""
    with showing_progress() as progress:
        made = cli.engine.audit.checkpoint(
            out, key=key, after=after, fresh=fresh, progress=progress
        )
    cli.show(
        made,
        f"Signed {made.events:,} events in {made.streams:,} streams, into {out}.",
        f"It extends the checkpoint of {render.when(made.extends)}."
        if made.extends
        else "It extends no earlier checkpoint.",
        f"Public key: {made.public_key}",
    )


@command()
@click.argument("run_id", metavar="RUN")
@click.option("--out", type=Path, metavar="FILE", help="By default, it is printed.")
@click.option("--format", "form", type=click.Choice(FORMATS), help="By default, as FILE's suffix.")
def export(cli: Invocation, run_id: str, out: Path | None, form: str | None) -> None:
    """Write RUN as a bundle that `verify` checks with no database, or as a report to read."""
    form = form or _BY_SUFFIX.get(out.suffix.lower() if out else "", "bundle")
    text = cli.engine.audit.export(run_id, form)
    if out is None and cli.as_json and form != "bundle":
        cli.show({"format": form, "text": text})
    elif out is None:
        click.echo(text.encode(), nl=False)
    else:
        with explaining_errors():
            out.write_text(text, encoding="utf-8")
        cli.show({"format": form, "path": out}, f"Wrote {out}.")


def verdict_lines(verdict: Verdict) -> Iterator[str]:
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
    yield f"Intact{tail}: {verdict.events:,} events in {verdict.streams:,} streams{erased}."
