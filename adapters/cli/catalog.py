"""Commands on the catalog: finding entries, reading their versions, and governing changes."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, get_args

import click

from bythebook.adapters import formats
from bythebook.adapters.cli import completion, options
from bythebook.adapters.cli.command import Invocation, command, require_store
from bythebook.adapters.cli.render import when
from bythebook.adapters.cli.terminal import say
from bythebook.domain.catalog.entries import SourceFile
from bythebook.domain.documents import Binding, Protocol, Step
from bythebook.domain.errors import Refused
from bythebook.domain.text import one_line
from bythebook.engine import Engine
from bythebook.projections import contents, keys, outline
from bythebook.projections.catalog import Entry, Listing, Proposal, Stamp
from bythebook.projections.diagram import mermaid
from bythebook.projections.diff import Difference
from bythebook.projections.paging import Page

_proposal = click.argument("proposal_id", metavar="PROPOSAL", shell_complete=completion.proposals)
_reason = options.reason("Why, for the record.")


@command("search", "search expiring certificate --kind protocol")
@click.argument("words", nargs=-1)
@click.option("--area", help="Only entries of this area.")
@click.option(
    "--kind", type=click.Choice(get_args(formats.Kind)), help="Only entries of this kind."
)
@click.option("--limit", type=click.IntRange(1, 200), help="At most this many; for WORDS, 20.")
@click.option("--retired", is_flag=True, help="With no WORDS, list retired entries too.")
def search(
    cli: Invocation, words: tuple[str, ...], limit: int | None, retired: bool, **only: Any
) -> None:
    """Find entries by WORDS, best first. With none, list them all."""
    if words and retired:
        raise click.UsageError("Retired entries are listed, not searched. Leave out the words.")
    catalog = cli.engine.catalog
    if words:
        found = catalog.search(" ".join(words), limit=limit or 20, **only)
    else:
        found = catalog.list(retired=retired, **only)[:limit]
    nothing = "Nothing was found. `bythebook add PATH` adds documents."
    cli.show(found, *(listing_lines(found) or [nothing]))


@command('match "please cut a release"')
@click.argument("words", nargs=-1, required=True, metavar="MESSAGE")
def match(cli: Invocation, words: tuple[str, ...]) -> None:
    """Suggest the protocols whose triggers fit a user's MESSAGE."""
    found = cli.engine.catalog.match(" ".join(words))
    cli.show(found, *(listing_lines(found) or ["No protocol's triggers fit."]))


@command("show Release", 'show "Rotate logs@2"')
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
            raise Refused("invalid_argument", "Only a protocol has steps. Drop --diagram.")
        chart = mermaid(entry.document)
        cli.show({"diagram": chart}, chart)
    elif section or page:
        part = contents.page(entry.document, section or "", page or 1)
        data = {"text": "\n".join(part.lines), "page": part.number, "pages": part.count}
        cli.show(data, *version_lines(entry), "", *page_lines(part))
    else:
        text = formats.write(entry.document).removesuffix("\n")
        cli.show(entry, *version_lines(entry), "", text)


@command("history Release")
@click.argument("name", shell_complete=completion.entries)
def history(cli: Invocation, name: str) -> None:
    """List the versions of NAME, oldest first, with who added each."""
    versions = cli.engine.catalog.history(name)
    cli.show(versions, *(line for entry in versions for line in version_lines(entry)))


@command("diff Release", "diff Release@1 Release@3")
@click.argument("before", metavar="NAME[@N]", shell_complete=completion.entries)
@click.argument("after", metavar="[NAME[@N]]", shell_complete=completion.entries, required=False)
def diff(cli: Invocation, before: str, after: str | None) -> None:
    """Compare two versions, step by step. Given one, show what it changed."""
    found = cli.engine.catalog.diff(before, after)
    show_diff(cli, found, diff_lines(found))


@command('retire Release --reason "CI publishes now"')
@click.argument("name", shell_complete=completion.entries)
@_reason
def retire(cli: Invocation, name: str, reason: str) -> None:
    """Stop NAME from being found or started. Its versions stay, and adding it restores it."""
    entry = cli.engine.catalog.retire(name, reason)
    cli.show(entry, *version_lines(entry))


@command("proposals", "proposals 5d0c9a1e")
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
        found = [catalog.proposal(_pending(cli, proposal_id))]
    lines = [line for proposal in found for line in ("", *proposal_lines(proposal))]
    show_diff(cli, found, lines[1:] or ["No proposal is waiting."])


@command("accept Release", "accept 5d0c9a1e")
@_proposal
@click.option("--against", type=int, help="If the entry has moved on: the version in your diff.")
@_reason
def accept(cli: Invocation, proposal_id: str, against: int | None, reason: str) -> None:
    """Make PROPOSAL the latest version of its entry. Give its id, or its document's name."""
    entry = cli.engine.catalog.accept(_pending(cli, proposal_id), reason, against=against)
    cli.show(entry, *version_lines(entry))


@command('reject 5d0c9a1e --reason "It drops the approval"')
@_proposal
@_reason
def reject(cli: Invocation, proposal_id: str, reason: str) -> None:
    """Turn PROPOSAL down. It stays on the record."""
    proposal = cli.engine.catalog.reject(_pending(cli, proposal_id), reason)
    cli.show(proposal, f"Proposal {proposal.id[:8]} is rejected.")


@command("sync --from team.db", "sync --to postgresql://db.example.com/runs")
@options.file("--from", "Take shared entries from this store.", "DB")
@options.file("--to", "Give shared entries to this store.", "DB")
def sync(cli: Invocation, **given: str | None) -> None:
    """Sync shared entries with another store. A conflict becomes a proposal."""
    source, target = given["from"], given["to"]
    other_db = source or target
    if not other_db or (source and target):
        raise click.UsageError("Name the other store with one of --from and --to.")
    require_store(source or cli.store)
    with Engine(other_db, user=cli.user, channel="cli") as other:
        taker, giver = (cli.engine, other) if source else (other, cli.engine)
        done = taker.catalog.sync(giver.catalog)
    lines = [f"{each.outcome:<9}{one_line(each.name)}: {each.detail}" for each in done]
    cli.show(done, *(lines or ["There is nothing new."]))


_SIGNS = {"added": "+", "removed": "-"}
_COLOURS = {"  + ": "green", "  - ": "red", "  +$": "yellow", "  -$": "magenta"}
_LABELS = {"post-check": "After:", "failure step": "On failure:", "undo": "Undo:"}
_MARKS = (
    *("if", "for_each", "repeat", "uses", "wait", "run", "check", "approval", "outputs"),
    *("unlocks", "done_by", "forbids"),
)


def _pending(cli: Invocation, typed: str) -> str:
    waiting = cli.engine.catalog.proposals
    return options.id_of(
        typed, "proposal", lambda: ((p.id, p.name, f"by {p.proposed_by}") for p in waiting())
    )


def show_diff(cli: Invocation, data: object, lines: Iterable[str]) -> None:
    """Like `cli.show`, with a diff's lines in colour and its commands in bold."""
    cli.show(data)
    for line in () if cli.as_json else lines:
        colour = _COLOURS.get(line[:4])
        say(line, fg=colour, bold=line[3] == "$") if colour else say(line)


def headline(entry: Listing) -> str:
    return f"{one_line(entry.name)} version {entry.version} ({_facts(entry)})"


def listing_lines(entries: Sequence[Listing]) -> list[str]:
    lines = []
    for entry in entries:
        lines.append(headline(entry))
        lines += [f"    {one_line(entry.description, 96)}"] if entry.description else []
    return lines


def added_lines(entry: Entry, path: str) -> Iterator[str]:
    """What was read, so that a misreading shows before anybody runs it."""
    verb = "Added" if entry.changed else "Unchanged:"
    yield f"{verb} {headline(entry)}, from {one_line(path, 4096)}"
    document = entry.document
    if isinstance(document, Protocol):
        yield from [f"  Parameters: {', '.join(document.params)}"] if document.params else []
        yield from (f"  Before: {one_line(text)}" for text in document.preconditions)
        for trunk in outline.trunks(document):
            for item in outline.items(trunk):
                label = _LABELS.get(item.part if item.part == "undo" or not item.depth else "")
                yield f"{'  ' * (item.depth + 1)}{label or f'{item.number}.'} {_step(item.step)}"
    for number, rule in enumerate(document.rules if isinstance(document, Binding) else (), 1):
        yield f"  Rule {number}. {one_line(keys.inline(rule))}"


def page_lines(page: Page) -> Iterator[str]:
    yield from page.lines
    if page.number < page.count:
        yield f"Page {page.number} of {page.count}. {page.left_out()}"
        yield f"To read on, add --page {page.number + 1}."


def version_lines(entry: Entry) -> Iterator[str]:
    yield f"{headline(entry)}, content {entry.content_hash[:12]}"
    how = "accepted" if entry.proposal_id else "synced" if entry.synced else "added"
    added = _verdict(how, Stamp(entry.added_by, entry.added_at, entry.added_via, ""))
    yield added + (f"; proposed by {entry.proposed_by}" if entry.proposed_by else "")
    yield from _source_lines(entry.source)
    yield from [_verdict("retired", entry.retirement)] if entry.retirement else []


def proposal_lines(proposal: Proposal) -> Iterator[str]:
    short, against = proposal.id[:8], proposal.against
    what = f"replace version {against} of" if against else "add"
    kind = f"personal {proposal.kind}" if proposal.owner else proposal.kind
    yield f'Proposal {short}: {what} the {kind} "{one_line(proposal.name)}"'
    how = "proposed in a sync" if proposal.synced else "proposed"
    yield _verdict(
        how, Stamp(proposal.proposed_by, proposal.proposed_at, proposal.proposed_via, "")
    )
    yield from _source_lines(proposal.source)
    if proposal.stale:
        yield f"  The entry has changed since. This diff is against version {against}."
    if proposal.restores:
        yield "  The entry is retired, and accepting would bring it back."
    yield from diff_lines(proposal.diff)
    if proposal.not_carried:
        yield "It does not seem to carry these passages of the original that came with it:"
        yield from (f"  - {one_line(passage, sys.maxsize)}" for passage in proposal.not_carried)
    elif proposal.original:
        yield "By its words, it seems to carry all of the original that came with it."
    if proposal.decision:
        yield _verdict(proposal.status, proposal.decision)
    else:
        seen = f" --against {against}" if proposal.stale else ""
        yield f"Next: bythebook accept {short}{seen}, or bythebook reject {short}"


def diff_lines(differences: Sequence[Difference]) -> Iterator[str]:
    """Each line of a command is marked with $, so that it stands out with no colour too."""
    if not differences:
        yield "There is no difference."
    for each in differences:
        number = each.number.removesuffix(".undo") or each.after or each.before or ""
        place = f"{'undo of step' if each.part == 'undo' else each.part} {number}".strip()
        origin = f" from {each.before}" if each.change == "moved" else ""
        title = one_line(each.title, sys.maxsize)  # nothing that is to be accepted is cut short
        yield f"{place.capitalize()} {each.change}{origin}{' (weakened)' * each.weakened}: {title}"
        yield from (f"     in: {one_line(heading)}" for heading in each.within[-1:])
        for edit in each.edits:
            for change, text in edit.lines():
                marks = _SIGNS.get(change, " ") + ("$" if edit.is_command else " ")
                yield f"  {marks} {edit.key}: {text}"


def _source_lines(source: SourceFile | None) -> list[str]:
    return [f"  from {one_line(str(source), 4200)}"] if source else []


def _facts(entry: Listing) -> str:
    marks = [entry.owner and "personal", entry.retired and "retired"]
    return ", ".join([entry.kind, *(mark for mark in [one_line(entry.area), *marks] if mark)])


def _step(step: Step) -> str:
    given = {name.partition(".")[0] for name in keys.of(step)}
    marks = [key for key in _MARKS if key in given] + ["one_of"] * bool(step.one_of)
    return one_line(step.title) + (f"  [{', '.join(marks)}]" if marks else "")


def _verdict(verb: str, verdict: Stamp) -> str:
    reason = f": {one_line(verdict.reason, 2000)}" if verdict.reason else ""
    return f"  {verb} by {verdict.by} through {verdict.via}, {when(verdict.at)}{reason}"
