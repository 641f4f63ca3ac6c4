"""The catalog as an agent reads it: the `skills` tool's replies, and a document in sections."""

from collections.abc import Iterator, Sequence

from bythebook.domain.catalog.entries import Entry
from bythebook.domain.catalog.proposals import Proposal
from bythebook.domain.documents import Binding, Document, Parameter, Protocol
from bythebook.domain.text import one_line, quoted
from bythebook.projections import guidance, keys, outline, paging, replies
from bythebook.projections.catalog import Listing
from bythebook.projections.paging import Line

_HEADINGS = {"step": "Steps", "post-check": "Post-checks", "failure step": "If the run fails"}
_RULES = ("started_by", "exclusive", "strict", "shell", "forbids", "locks", "where", "mode")
_WHOLE = 10**9  # a long line is wrapped when it is paged, so nothing is cut here


def page(document: Document, section: str = "", number: int = 1) -> paging.Page:
    """A section is named by its title or, if it is a step, by its number in the outline."""
    lines = list(_lines(document))
    return paging.page(paging.section(lines, section) if section.strip() else lines, number)


def _lines(document: Document) -> Iterator[Line]:
    yield from _quoted(document.description)
    if not isinstance(document, Protocol):
        yield from _rules(document) if isinstance(document, Binding) else ()
        yield from paging.markdown(document.body)
        return
    yield from _listed("Parameters", [_parameter(*each) for each in document.params.items()])
    yield from _listed("Preconditions", document.preconditions)
    for trunk in outline.trunks(document):
        yield from [_heading(_HEADINGS[trunk.part])] if trunk.steps else []
        for item in outline.items(trunk):
            yield from _step(item)
    yield from _rules(document)
    yield from map(Line, replies.fallbacks(document))
    if document.body:
        yield _heading("Background")
        yield from paging.markdown(document.body, under=1)


def _rules(document: Binding) -> Iterator[Line]:
    yield _heading("Rules")
    for name, key in keys.of(document).items():
        yield from _quoted(f"{name}: {key.inline}") if name in _RULES else ()
    for name, fact in document.facts.items():
        yield from _quoted(f"fact {name}: {keys.inline(fact)}")
    for number, rule in enumerate(document.rules, 1):
        yield from _quoted(f"rule {number}: {keys.inline(rule)}")


def _step(item: outline.Item) -> Iterator[Line]:
    step, level = item.step, item.depth + 2
    title = f"{item.number}. {one_line(step.title, _WHOLE)}"
    yield Line(title + " (one of these)" * bool(step.one_of), level, title)
    for name, key in keys.of(step).items():
        yield from () if name in ("title", "description") else _quoted(f"{name}: {key.inline}")
    yield from paging.markdown(step.description, under=level) if step.description else ()


def _listed(title: str, texts: Sequence[str]) -> Iterator[Line]:
    yield from [_heading(title)] if texts else []
    yield from (Line(f"- {one_line(text, _WHOLE)}") for text in texts)


def _heading(title: str) -> Line:
    return Line(f"{title}:", 1, title)


def _quoted(text: str) -> Iterator[Line]:
    return map(Line, quoted(text).splitlines())


def _parameter(name: str, spec: Parameter) -> str:
    need = "required" if spec.default is None else f"default {spec.default!r}"
    facts = ["secret, never passed in" if spec.secret else need]
    facts += [f"one of {', '.join(spec.choices)}"] if spec.choices else []
    facts += [f"matching {spec.pattern}"] if spec.pattern else []
    return f"{name} ({'; '.join(facts)}) {spec.description}".rstrip()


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


def loaded(entry: Entry, section: str = "", number: int = 1) -> list[str]:
    shown = page(entry.document, section, number)
    lines = [f"Loaded {_headline(entry)}", *shown.lines]
    if entry.document.disable_model_invocation:
        lines.insert(1, "Use this only if the user asked for it by name.")
    if shown.number < shown.count:
        lines.append(f"Page {shown.number} of {shown.count}. {shown.left_out()}")
        more = f'"page": {number + 1}' + ("" if section else ', or with "section": its title')
        lines.append(f"To read on, repeat this call with {more}.")
    if isinstance(entry.document, Protocol) and not section and number == 1:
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
