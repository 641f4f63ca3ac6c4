"""Entries, diffs and proposals, laid out for a person at a terminal."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from difflib import unified_diff
from itertools import islice

from bythebook.adapters.cli.command import (
    Invocation,
)
from bythebook.adapters.cli.render import when
from bythebook.adapters.cli.terminal import say
from bythebook.domain.catalog.entries import SourceFile
from bythebook.domain.documents import Protocol, Step
from bythebook.domain.text import one_line
from bythebook.projections import keys, outline
from bythebook.projections.catalog import Entry, Listing, Proposal, Ruling
from bythebook.projections.diff import Difference, Edit
from bythebook.projections.pages import Page

_COLOURS = {"  + ": "green", "  - ": "red", "  +$": "yellow", "  -$": "magenta"}
_LABELS = {"post-check": "After:", "failure step": "On failure:", "undo": "Undo:"}
_MARKS = (
    *("if", "for_each", "repeat", "uses", "wait", "run", "check", "approval", "outputs"),
    *("unlocks", "done_by", "forbids"),
)


def show(cli: Invocation, data: object, lines: Iterable[str]) -> None:
    """Like `cli.show`, with a diff's lines in colour and its commands in bold."""
    cli.show(data)
    for line in () if cli.as_json else lines:
        colour = _COLOURS.get(line[:4])
        say(line, fg=colour, bold=line[3] == "$") if colour else say(line)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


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


def page_lines(page: Page) -> Iterator[str]:
    yield from page.lines
    if page.number < page.count:
        yield f"Page {page.number} of {page.count}. {page.left_out()}"
        yield f"To read on, add --page {page.number + 1}."


def version_lines(entry: Entry) -> Iterator[str]:
    yield f"{headline(entry)}, content {entry.content_hash[:12]}"
    how = "accepted" if entry.proposal_id else "synced" if entry.synced else "added"
    added = _verdict(how, Ruling(entry.added_by, entry.added_at, entry.added_via, ""))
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
        how, Ruling(proposal.proposed_by, proposal.proposed_at, proposal.proposed_via, "")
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
        yield f"{place.capitalize()} {each.change}{origin}: {title}"
        yield from (f"     in: {one_line(heading)}" for heading in each.within[-1:])
        for edit in each.edits:
            yield from _edit_lines(edit)


def _edit_lines(edit: Edit) -> Iterator[str]:
    before, after = ([] if text is None else text.split("\n") for text in (edit.before, edit.after))
    context = max(len(before), len(after)) if edit.is_command else 2  # a command is shown whole
    for line in islice(unified_diff(before, after, n=context, lineterm=""), 3, None):
        sign, text = (" ", "...") if line.startswith("@") else (line[0], line[1:])
        yield f"  {sign}{'$' if edit.is_command else ' '} {edit.key}: {text}"


def _source_lines(source: SourceFile | None) -> list[str]:
    return [f"  from {one_line(str(source), 4200)}"] if source else []


def _facts(entry: Listing) -> str:
    marks = [entry.owner and "personal", entry.retired and "retired"]
    return ", ".join([entry.kind, *(mark for mark in [one_line(entry.area), *marks] if mark)])


def _step(step: Step) -> str:
    given = {name.partition(".")[0] for name in keys.of(step)}
    marks = [key for key in _MARKS if key in given] + ["one_of"] * bool(step.one_of)
    return one_line(step.title) + (f"  [{', '.join(marks)}]" if marks else "")


def _verdict(verb: str, verdict: Ruling) -> str:
    reason = f": {one_line(verdict.reason, 2000)}" if verdict.reason else ""
    return f"  {verb} by {verdict.by} through {verdict.via}, {when(verdict.at)}{reason}"
