"""Commands on the catalog: finding entries, reading their versions, and governing changes."""

import click

from bythebook.adapters import formats
from bythebook.adapters.cli import catalog_render as render
from bythebook.adapters.cli import completion
from bythebook.adapters.cli.command import Invocation, command, require_store
from bythebook.domain.documents import Protocol
from bythebook.domain.errors import Refused
from bythebook.domain.text import one_line
from bythebook.engine import Engine
from bythebook.projections import contents
from bythebook.projections.diagram import mermaid

_proposal = click.argument("proposal_id", metavar="PROPOSAL", shell_complete=completion.proposals)
_reason = click.option("--reason", "-m", default="", help="Why, for the record.")


@command()
@click.argument("words", nargs=-1)
@click.option("--area", help="Only entries of this area.")
@click.option("--kind", type=click.Choice(["protocol", "skill"]), help="Only entries of this kind.")
@click.option("--limit", type=click.IntRange(1, 200), help="At most this many; for WORDS, 20.")
@click.option("--retired", is_flag=True, help="With no WORDS, list retired entries too.")
def search(
    cli: Invocation,
    words: tuple[str, ...],
    area: str | None,
    kind: str | None,
    limit: int | None,
    retired: bool,
) -> None:
    """Find entries by WORDS, best first. With none, list them all."""
    if words and retired:
        raise click.UsageError("Retired entries are listed, not searched. Leave out the words.")
    catalog = cli.engine.catalog
    if words:
        found = catalog.search(" ".join(words), area=area, kind=kind, limit=limit or 20)
    else:
        found = catalog.list(area=area, kind=kind, retired=retired)[:limit]
    nothing = "Nothing was found. `bythebook add PATH` adds documents."
    cli.show(found, *(render.listing_lines(found) or [nothing]))


@command()
@click.argument("words", nargs=-1, required=True, metavar="MESSAGE")
def match(cli: Invocation, words: tuple[str, ...]) -> None:
    """Suggest the protocols whose triggers fit a user's MESSAGE."""
    found = cli.engine.catalog.match(" ".join(words))
    cli.show(found, *(render.listing_lines(found) or ["No protocol's triggers fit."]))


@command()
@click.argument("name", metavar="NAME[@N]", shell_complete=completion.entries)
@click.option("--diagram", is_flag=True, help="Print a protocol's paths as a Mermaid flowchart.")
@click.option("--section", help="Only the section or step of this title, or a step such as 4.2.")
@click.option("--page", type=click.IntRange(1), help="Only this page, as an agent reads it.")
def show(cli: Invocation, name: str, diagram: bool, section: str | None, page: int | None) -> None:
    """Print an entry's latest version, or version N. Nothing is started."""
    if diagram and (section or page):
        raise click.UsageError("A diagram is of the whole protocol. Drop --section and --page.")
    entry = cli.engine.catalog.get(name)
    if diagram:
        if not isinstance(entry.document, Protocol):
            raise Refused("invalid_argument", "A skill has no steps to draw. Drop --diagram.")
        chart = mermaid(entry.document)
        cli.show({"diagram": chart}, chart)
    elif section or page:
        part = contents.page(entry.document, section or "", page or 1)
        data = {"text": "\n".join(part.lines), "page": part.number, "pages": part.count}
        cli.show(data, *render.version_lines(entry), "", *render.page_lines(part))
    else:
        text = formats.write(entry.document).removesuffix("\n")
        cli.show(entry, *render.version_lines(entry), "", text)


@command()
@click.argument("name", shell_complete=completion.entries)
def history(cli: Invocation, name: str) -> None:
    """List the versions of NAME, oldest first, with who added each."""
    versions = cli.engine.catalog.history(name)
    cli.show(versions, *(line for entry in versions for line in render.version_lines(entry)))


@command()
@click.argument("before", metavar="NAME[@N]", shell_complete=completion.entries)
@click.argument("after", metavar="[NAME[@N]]", shell_complete=completion.entries, required=False)
def diff(cli: Invocation, before: str, after: str | None) -> None:
    """Compare two versions, step by step. Given one, show what it changed."""
    found = cli.engine.catalog.diff(before, after)
    render.show(cli, found, render.diff_lines(found))


@command()
@click.argument("name", shell_complete=completion.entries)
@_reason
def retire(cli: Invocation, name: str, reason: str) -> None:
    """Stop NAME from being found or started. Its versions stay, and adding it restores it."""
    entry = cli.engine.catalog.retire(name, reason)
    cli.show(entry, *render.version_lines(entry))


@command()
@click.argument(
    "proposal_id", metavar="[PROPOSAL]", shell_complete=completion.proposals, required=False
)
@click.option("--all", "every", is_flag=True, help="Those that were decided, too.")
def proposals(cli: Invocation, proposal_id: str | None, every: bool) -> None:
    """Show the pending proposals, or one PROPOSAL, with what each would change."""
    catalog = cli.engine.catalog
    if proposal_id is None:
        found = catalog.proposals(None if every else "pending")
    else:
        found = [catalog.proposal(proposal_id)]
    lines = [line for proposal in found for line in ("", *render.proposal_lines(proposal))]
    render.show(cli, found, lines[1:] or ["No proposal is waiting."])


@command()
@_proposal
@click.option("--against", type=int, help="If the entry has moved on: the version in your diff.")
@_reason
def accept(cli: Invocation, proposal_id: str, against: int | None, reason: str) -> None:
    """Make PROPOSAL the latest version of its entry."""
    entry = cli.engine.catalog.accept(proposal_id, reason, against=against)
    cli.show(entry, *render.version_lines(entry))


@command()
@_proposal
@_reason
def reject(cli: Invocation, proposal_id: str, reason: str) -> None:
    """Turn PROPOSAL down. It stays on the record."""
    proposal = cli.engine.catalog.reject(proposal_id, reason)
    cli.show(proposal, f"Proposal {proposal.id[:8]} is rejected.")


@command()
@click.option(
    "--from",
    "source",
    metavar="DB",
    shell_complete=completion.files,
    help="Take shared entries from this store.",
)
@click.option(
    "--to",
    "target",
    metavar="DB",
    shell_complete=completion.files,
    help="Give shared entries to this store.",
)
def sync(cli: Invocation, source: str | None, target: str | None) -> None:
    """Sync shared entries with another store. A conflict becomes a proposal."""
    other_db = source or target
    if not other_db or (source and target):
        raise click.UsageError("Name the other store with one of --from and --to.")
    require_store(source or cli.db)
    with Engine(other_db, user=cli.user, channel="cli") as other:
        taker, giver = (cli.engine, other) if source else (other, cli.engine)
        done = taker.catalog.sync(giver.catalog)
    lines = [f"{each.outcome:<9}{one_line(each.name)}: {each.detail}" for each in done]
    cli.show(done, *(lines or ["There is nothing new."]))
