"""Cuts steps out of a document, with all their text, and keeps track of what is left.

The steps are text alone. Nothing in an imported document becomes a command.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bythebook.adapters.formats.branches import Branch
from bythebook.adapters.formats.outline import Block, Item, Outline, Section
from bythebook.adapters.formats.problems import Report, excerpt
from bythebook.adapters.formats.series import Series
from bythebook.adapters.formats.vocabulary import PROCEDURE, names_rules, numbering
from bythebook.domain import limits

_TITLE_LENGTH = 200
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)[.!?:](?= [^a-z])|[\u3002\uff01\uff1f]")
_BOLD_LINE = re.compile(r"\*\*[^*\n]+\*\*:?\n")
_FENCE = re.compile(r"\s*(?:[-+*>] )*(?:```|~~~|$)")


@dataclass(frozen=True)
class Draft:
    """A step as the document has it, before it is laid out flat or nested."""

    start: int
    title: str
    context: str  # its section, its conditions and what leads up to it
    text: str
    branches: tuple[Branch, ...]  # those that it is in, from the outside in


class Cutter:
    def __init__(self, outline: Outline, report: Report) -> None:
        self.taken: set[int] = set()
        self.rules: list[range] = []  # that follow the last step, but are not its own
        self._outline = outline
        self._report = report
        self._size = 0

    def cut(
        self, chosen: list[Series], branches: Sequence[Branch] = (), with_remarks: bool = True
    ) -> list[Draft]:
        """`with_remarks` gives an item the text between it and the next step or heading."""
        entries = [(entry, series.section) for series in chosen for entry in series.entries]
        entries.sort(key=lambda pair: pair[0].start)
        several_sections = len({series.section for series in chosen}) > 1
        lead_ins = {branch.start: branch.lead_in for branch in branches if branch.lead_in}
        openings = [lead_ins.get(entry.start, entry).start for entry, _ in entries]
        drafts = []
        for (entry, section), limit in zip(entries, [*openings[1:], None], strict=False):
            around = tuple(branch for branch in branches if branch.holds(entry.start))
            context = self._section_opening(section, entry.start) if several_sections else []
            lead, rest = self._text(entry, section, limit if with_remarks else entry.end)
            if lead or rest:  # a template may end with an empty box
                drafts.append(self._draft(entry.start, lead, rest, context, around))
        for block in (b.lead_in for b in branches if b.lead_in and b.notes):
            self.taken.update(range(block.start, block.end))
        return drafts

    def remainder(self, parts: Iterable[Section]) -> list[int]:
        """The lines that are in no step."""
        for section in (section for part in parts for section in part.walk()):
            content = (n for n in range(section.content_start, section.end) if n not in self.taken)
            if section.is_about(PROCEDURE) and not any(self._outline.lines[n] for n in content):
                self.taken.update(range(section.start, section.end))  # an emptied "## Steps"
        return sorted({n for part in parts for n in range(part.start, part.end)} - self.taken)

    def _section_opening(self, section: Section, start: int) -> list[str]:
        """Names the section, and gives its first step the text that leads up to it."""
        if not section.level:
            return []
        name = f"Section: {excerpt(self._outline.plain(section.heading), _TITLE_LENGTH)}"
        if section.level == 1 or section.start in self.taken:
            return [name]
        self.taken.update(range(section.start, section.content_start))
        return [name, *self._take(_blocks(section, section.start, start))]

    def _text(self, entry: Section | Item, section: Section, limit: int | None) -> tuple[str, str]:
        self.taken.update(range(entry.start, entry.end))
        if isinstance(entry, Section):
            number = numbering(entry.heading)
            rest = self._outline.text(entry.content_start, entry.end)
            return number.title if number else entry.heading, rest.removesuffix("\n\n---")
        lead, rest = self._outline.item_text(entry)
        after = _blocks(section, entry.end, section.end if limit is None else limit)
        rules = next(filter(self._announces_rules, after), None) if limit is None else None
        if rules:
            self.rules.append(range(rules.start, after[-1].end))
            after = after[: after.index(rules)]
        return re.sub("^#{1,6} ", "", lead), "\n\n".join([rest, *self._take(after)]).strip("\n")

    def _announces_rules(self, block: Block) -> bool:
        label, colon, _ = self._outline.lines[block.start].partition(":")
        is_label = bool(colon) or label.endswith("**")
        return block.type == "paragraph" and is_label and names_rules(label)

    def _take(self, blocks: list[Block]) -> list[str]:
        self.taken.update(n for block in blocks for n in range(block.start, block.end))
        return [self._outline.text(block.start, block.end) for block in blocks]

    def _draft(
        self, start: int, lead: str, rest: str, opening: list[str], around: tuple[Branch, ...]
    ) -> Draft:
        if bold := _BOLD_LINE.match(lead):
            lead, rest = bold[0].strip(), f"{lead[bold.end() :]}\n\n{rest}".strip("\n")
        code = (line for line in rest.split("\n") if not _FENCE.match(line))
        title = shorten(self._outline.plain(lead) or " ".join(next(code, lead or rest).split()))
        says_it_all = title.replace("**", "") == " ".join(lead.replace("**", "").split())
        text = paragraphs("" if says_it_all else lead, rest)
        # A step that is a section has that section's heading and conditions already.
        notes = [note for b in around if b.start != start or b.lead_in for note in b.notes]
        context = paragraphs(*dict.fromkeys([*opening[:1], *notes, *opening[1:]]))
        text = paragraphs(text, self._outline.link_definitions(paragraphs(context, text)))
        self._size += len(context) + len(text)
        if self._size > 2 * limits.DOCUMENT_BYTES:
            cause = "With the links and conditions that they share, the steps are over 1 MiB"
            raise self._report.too_large(1, cause, "Shorten what they share.")
        return Draft(start, title, context, text, around)


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def shorten(text: str) -> str:
    """A title: the text, or its first sentence if it is long."""
    if len(text) <= _TITLE_LENGTH:
        return text
    sentence = _SENTENCE_END.search(text, 20, _TITLE_LENGTH)
    return text[: sentence.end()] if sentence else excerpt(text, _TITLE_LENGTH)


def _blocks(section: Section, start: int, end: int) -> list[Block]:
    first, last = (bisect_left(section.blocks, n, key=lambda b: b.start) for n in (start, end))
    return section.blocks[first:last]
