"""The text of the `skills` tool's replies. The tools add the next call."""

from collections.abc import Sequence

from bythebook.domain.catalog.entries import Entry
from bythebook.domain.catalog.proposals import Proposal
from bythebook.domain.documents import Document, Protocol
from bythebook.domain.text import one_line
from bythebook.projections import contents, guidance
from bythebook.projections.catalog import Listing

_LISTED = 20


def found(hits: Sequence[Listing], more: bool) -> list[str]:
    if not hits:
        return ["Nothing was found. Try other words, or search with no query to see what there is."]
    lines = [
        f"- {_headline(hit)}" + (f": {one_line(hit.description, 300)}" if hit.description else "")
        for hit in hits
    ]
    rest = ["(There are more. Narrow the search.)"] if more else []
    return [*lines, *rest, 'To read one, call skills {"op": "load", "name": "..."}.']


def loaded(entry: Entry, section: str = "", page: int = 1) -> list[str]:
    shown = contents.page(entry.document, section, page)
    lines = [f"Loaded {_headline(entry)}", *shown.lines]
    if entry.document.disable_model_invocation:
        lines.insert(1, "Use this only if the user asked for it by name.")
    if shown.number < shown.count:
        lines.append(f"Page {shown.number} of {shown.count}. {shown.left_out()}")
        more = f'"page": {page + 1}' + ("" if section else ', or with "section": its title')
        lines.append(f"To read on, repeat this call with {more}.")
    if isinstance(entry.document, Protocol) and not section and page == 1:
        lines.append("Nothing has started. To follow it, start it with the protocol tool.")
    return lines


def saved(entry: Entry) -> list[str]:
    return [f"Saved {_headline(entry)}. Only this user sees it; to share it, propose it."]


def linted(document: Document, warnings: list[str], lost: list[str]) -> list[str]:
    return [
        f"This reads as the {_described(document)}. Nothing was saved.",
        *guidance.bullets("Warnings:", warnings, _LISTED),
        *guidance.bullets("It does not seem to carry these passages:", lost, _LISTED),
    ]


def proposed(proposal: Proposal) -> list[str]:
    return [
        f"Proposed the {_described(proposal.document)}. It cannot be found, loaded or run until a "
        "person accepts it.",
        f"Tell the user, who can read it with `bythebook proposals {proposal.id[:8]}`.",
    ]


def _described(document: Document) -> str:
    steps = f" with {len(document.steps)} steps" if isinstance(document, Protocol) else ""
    return f'{document.kind} "{one_line(document.name)}"{steps}'


def _headline(entry: Entry | Listing) -> str:
    kind = f"personal {entry.kind}" if entry.owner else entry.kind
    return f'{kind} "{one_line(entry.name)}" version {entry.version}, id {entry.id}'
