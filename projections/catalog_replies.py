"""The text of the `skills` tool's replies. The tools add the next call."""

from collections.abc import Iterator, Sequence

from bythebook.domain.catalog.entries import Entry
from bythebook.domain.catalog.proposals import Proposal
from bythebook.domain.documents import Parameter, Protocol, Step
from bythebook.domain.text import one_line, quoted
from bythebook.projections import guidance, replies
from bythebook.projections.catalog import Listing


def found(hits: Sequence[Listing], more: bool) -> list[str]:
    if not hits:
        return ["Nothing was found. Try other words, or search with no query to see what there is."]
    lines = [
        f"- {_headline(hit)}" + (f": {one_line(hit.description, 300)}" if hit.description else "")
        for hit in hits
    ]
    rest = ["(There are more. Narrow the search.)"] if more else []
    return [*lines, *rest, 'To read one, call skills {"op": "load", "name": "..."}.']


def loaded(entry: Entry) -> list[str]:
    document = entry.document
    lines = [f"Loaded {_headline(entry)}"]
    lines += [quoted(text) for text in (document.description, document.body) if text]
    if not isinstance(document, Protocol):
        return lines
    return [
        *lines,
        *guidance.bullets("Parameters:", [_parameter(*each) for each in document.params.items()]),
        *guidance.bullets("Preconditions:", list(document.preconditions)),
        *_steps("Steps:", document.steps),
        *_steps("Post-checks:", document.post_checks),
        *replies.fallbacks(document),
        "Nothing has started. To follow it, start it with the protocol tool.",
    ]


def saved(entry: Entry) -> list[str]:
    return [f"Saved {_headline(entry)}. Only this user sees it; to share it, propose it."]


def proposed(proposal: Proposal) -> list[str]:
    document = proposal.document
    steps = f" with {len(document.steps)} steps" if isinstance(document, Protocol) else ""
    return [
        f'Proposed the {document.kind} "{one_line(document.name)}"{steps}. It cannot be found, '
        "loaded or run until a person accepts it.",
        f"Tell the user, who can read it with `bythebook proposals {proposal.id[:8]}`.",
    ]


def _headline(entry: Entry | Listing) -> str:
    kind = f"personal {entry.kind}" if entry.owner else entry.kind
    return f'{kind} "{one_line(entry.name)}" version {entry.version}, id {entry.id}'


def _parameter(name: str, spec: Parameter) -> str:
    need = "required" if spec.default is None else f"default {spec.default!r}"
    facts = ["secret, never passed in" if spec.secret else need]
    facts += [f"one of {', '.join(spec.choices)}"] if spec.choices else []
    facts += [f"matching {spec.pattern}"] if spec.pattern else []
    return f"{name} ({'; '.join(facts)}) {spec.description}".rstrip()


def _steps(heading: str, steps: Sequence[Step]) -> Iterator[str]:
    yield from [heading] if steps else []
    for number, step in enumerate(steps, 1):
        yield f"{number}. {one_line(step.title, 2000)}"
        keys = step.model_dump(exclude_defaults=True, exclude={"title", "description"})
        details = [step.description, *(f"{key}: {value}" for key, value in keys.items())]
        yield from map(quoted, filter(None, details))
