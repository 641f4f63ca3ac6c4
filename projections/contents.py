"""A whole document as an agent reads it, in sections: what binds first, and the background last."""

from collections.abc import Iterator, Sequence

from bythebook.domain.documents import Binding, Document, Parameter, Protocol
from bythebook.domain.text import one_line, quoted
from bythebook.projections import keys, outline, pages, replies
from bythebook.projections.pages import Line

_HEADINGS = {"step": "Steps", "post-check": "Post-checks", "failure step": "If the run fails"}
_RULES = ("exclusive", "strict", "shell", "forbids", "locks", "where", "mode")
_WHOLE = 10**9  # a long line is wrapped when it is paged, so nothing is cut here


def page(document: Document, section: str = "", number: int = 1) -> pages.Page:
    """A section is named by its title or, if it is a step, by its number in the outline."""
    lines = list(_lines(document))
    return pages.page(pages.section(lines, section) if section.strip() else lines, number)


def _lines(document: Document) -> Iterator[Line]:
    yield from _quoted(document.description)
    if not isinstance(document, Protocol):
        yield from _rules(document) if isinstance(document, Binding) else ()
        yield from pages.markdown(document.body)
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
        yield from pages.markdown(document.body, under=1)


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
    yield from pages.markdown(step.description, under=level) if step.description else ()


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
