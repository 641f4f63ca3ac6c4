"""A protocol from Markdown: a runbook, a checklist, an Agent SOP or the body of a skill.

The steps are text alone. Nothing in imported Markdown becomes a command.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator

from bythebook.adapters.formats import sop
from bythebook.adapters.formats.header import Header
from bythebook.adapters.formats.outline import Item, Outline, Section
from bythebook.adapters.formats.problems import Report, excerpt
from bythebook.adapters.formats.procedures import Finder
from bythebook.adapters.formats.series import Series
from bythebook.adapters.formats.source import Passage
from bythebook.adapters.formats.vocabulary import PROCEDURE, numbering, topic
from bythebook.domain import limits, validation
from bythebook.domain.documents import Protocol, Step

_TITLE_LENGTH = 200
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)[.!?:](?= [^a-z])|[\u3002\uff01\uff1f]")
_BOLD_LINE = re.compile(r"\*\*[^*\n]+\*\*:?\n")
_FENCE = re.compile(r"\s*(?:[-+*>] )*(?:```|~~~|$)")


def read(header: Header, body: Passage, section: str | None, report: Report) -> Protocol:
    outline = Outline(body, report)
    _refuse_stray_front_matter(outline, report)
    title = _title(outline.root)
    scope, chosen, prerequisites = Finder(outline, title, report).find(section)
    if (count := sum(len(series.entries) for series in chosen)) > limits.PROTOCOL_STEPS:
        report.add(validation.too_many_steps(count))
    cutter = _Cutter(outline, report)
    steps = cutter.steps(chosen)
    heading = outline.plain(title.heading) if title else ""
    name = header.name(heading, is_sure=title is not None and outline.root.children == [title])
    if not name and steps:
        name = excerpt(steps[0].title)
        report.warn(1, f"There is no title, so it is named {name!r}", "Start with `# A title`.")
    if section is not None and scope.level and scope is not title:
        name = excerpt(f"{name}: {outline.plain(scope.heading)}", limits.NAME_CHARACTERS)
    return Protocol(
        kind="protocol",
        name=name,
        description=header.description or introduction(outline, scope, chosen[0].start),
        area=header.text("area"),
        tags=header.texts("tags"),
        triggers=header.texts("triggers"),
        params=sop.parameters(outline, report),
        preconditions=tuple(_preconditions(outline, prerequisites)),
        steps=steps,
        body=cutter.remainder(scope),
    )


def title_and_introduction(body: Passage, report: Report) -> tuple[str, str]:
    outline = Outline(body, report)
    title = _title(outline.root)
    heading = outline.plain(title.heading) if title else ""
    return heading, introduction(outline, outline.root, outline.root.end)


def introduction(outline: Outline, scope: Section, end: int) -> str:
    """The first paragraph of prose."""
    for block in (block for section in scope.walk() for block in section.blocks):
        if block.start < end and block.type == "paragraph":
            text = outline.text(block.start, block.end)
            if not text.startswith(("[![", "![", "|", "{")):  # badges, a table, a template tag
                return outline.plain(text)
    return ""


def _title(root: Section) -> Section | None:
    """The first heading, if it is of level 1 or has all the others below it."""
    first = root.children[0] if root.children else None
    if first is None or (numbering(first.heading) and len(root.children) > 1):
        return None
    if PROCEDURE.fullmatch(topic(first.heading)):
        return None
    holds_all = len(root.children) == 1 and not any(block.items for block in root.blocks)
    return first if first.level == 1 or (holds_all and first.level <= 6) else None


def _refuse_stray_front_matter(outline: Outline, report: Report) -> None:
    """Read as Markdown, our own format would silently lose its checks and approvals."""
    prose = [
        index
        for section in outline.root.walk()
        for start, end in [
            (section.start, section.content_start),
            *((b.start, b.end) for b in section.blocks if b.type.endswith(("paragraph", "list"))),
        ]
        for index in range(start, end)
    ]
    steps = [index for index in prose if re.match(r"steps:( *\[| +#|$)", outline.lines[index])]
    if steps and any(outline.lines[index].startswith(("name:", "kind:")) for index in prose):
        raise report.invalid(
            outline.line(steps[0]),
            "This looks like a protocol's front matter, but it does not open the file",
            "Put it between two `---` lines, with nothing above the first.",
        )


def _preconditions(outline: Outline, found: list[Series]) -> Iterator[str]:
    for entry in (entry for series in found for entry in series.entries):
        if isinstance(entry, Item) and (text := "\n".join(outline.item_text(entry)).strip()):
            yield text


class _Cutter:
    """Cuts steps out of the document, with all their text, and keeps track of what is left."""

    def __init__(self, outline: Outline, report: Report) -> None:
        self._outline = outline
        self._report = report
        self._taken: set[int] = set()
        self._size = 0

    def steps(self, chosen: list[Series]) -> tuple[Step, ...]:
        entries = [(entry, series.section) for series in chosen for entry in series.entries]
        entries.sort(key=lambda pair: pair[0].start)
        several_sections = len({series.section for series in chosen}) > 1
        next_starts = [*(entry.start for entry, _ in entries[1:]), self._outline.root.end]
        steps: list[Step] = []
        for (entry, section), limit in zip(entries, next_starts, strict=True):
            context = self._context(section, entry.start) if several_sections else ""
            lead, rest = self._text(entry, section, limit)
            if lead or rest:  # a template may end with an empty box
                self._report.lines["steps", len(steps)] = self._outline.line(entry.start)
                steps.append(self._step(lead, rest, context))
        return tuple(steps)

    def remainder(self, scope: Section) -> str:
        for section in scope.walk():  # "## Steps" with nothing left under it goes too
            content = (n for n in range(section.content_start, section.end) if n not in self._taken)
            is_label = PROCEDURE.fullmatch(topic(section.heading))
            if is_label and not any(self._outline.lines[n] for n in content):
                self._taken.update(range(section.start, section.end))
        lines = (
            self._outline.lines[n] for n in range(scope.start, scope.end) if n not in self._taken
        )
        return "\n".join(lines).strip("\n")

    def _context(self, section: Section, start: int) -> str:
        """Names the section, and gives its first step the text that leads up to it."""
        if not section.level:
            return ""
        name = f"Section: {excerpt(self._outline.plain(section.heading), _TITLE_LENGTH)}"
        if section.level == 1 or section.start in self._taken:
            return name
        self._taken.update(range(section.start, section.content_start))
        return f"{name}\n\n{self._take_blocks(section, section.start, start)}".strip()

    def _text(self, entry: Section | Item, section: Section, limit: int) -> tuple[str, str]:
        self._taken.update(range(entry.start, entry.end))
        if isinstance(entry, Section):
            number = numbering(entry.heading)
            rest = self._outline.text(entry.content_start, entry.end)
            return number.title if number else entry.heading, rest.removesuffix("\n\n---")
        lead, rest = self._outline.item_text(entry)
        after = self._take_blocks(section, entry.end, limit)
        return re.sub("^#{1,6} ", "", lead), f"{rest}\n\n{after}".strip("\n")

    def _take_blocks(self, section: Section, start: int, end: int) -> str:
        first, last = (bisect_left(section.blocks, n, key=lambda b: b.start) for n in (start, end))
        blocks = section.blocks[first:last]
        self._taken.update(n for block in blocks for n in range(block.start, block.end))
        return "\n\n".join(self._outline.text(block.start, block.end) for block in blocks)

    def _step(self, lead: str, rest: str, context: str) -> Step:
        if bold := _BOLD_LINE.match(lead):
            lead, rest = bold[0].strip(), f"{lead[bold.end() :]}\n\n{rest}".strip("\n")
        code = (line for line in rest.split("\n") if not _FENCE.match(line))
        title = _shorten(self._outline.plain(lead) or " ".join(next(code, lead or rest).split()))
        says_it_all = title.replace("**", "") == " ".join(lead.replace("**", "").split())
        description = "\n\n".join(filter(None, [context, "" if says_it_all else lead, rest]))
        if definitions := self._outline.link_definitions(description):
            description += f"\n\n{definitions}"
        self._size += len(description)
        if self._size > 2 * limits.DOCUMENT_BYTES:
            cause = "With the links that they share, the steps are over the limit of 1 MiB"
            raise self._report.too_large(1, cause, "Shorten the link definitions.")
        return Step(title=title, description=description)


def _shorten(text: str) -> str:
    if len(text) <= _TITLE_LENGTH:
        return text
    sentence = _SENTENCE_END.search(text, 20, _TITLE_LENGTH)
    return text[: sentence.end()] if sentence else excerpt(text, _TITLE_LENGTH)
