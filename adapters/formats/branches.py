"""Which steps each condition governs, and which steps are alternatives to each other."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from bythebook.adapters.formats import conditions
from bythebook.adapters.formats import vocabulary as words
from bythebook.adapters.formats.outline import Block, Item, Outline, Section
from bythebook.adapters.formats.series import Series
from bythebook.adapters.formats.vocabulary import numbering, topic

_PROSE = ("paragraph", "blockquote", "html_block")
_TAG = re.compile(r"</?\w[^<>]*>")


@dataclass(eq=False)
class Branch:
    """Lines whose steps belong together: by a condition, as an option, or by a shared lead-in."""

    start: int
    end: int
    title: str = ""
    notes: list[str] = field(default_factory=list)  # the author's words, for each step to show
    condition: str = ""
    choice: int | None = None  # where the first of the options starts, if this is one
    lead_in: Block | None = None

    def holds(self, line: int) -> bool:
        return self.start <= line < self.end


@dataclass
class _List:
    """Steps that follow one another, with nothing but code or a remark between them."""

    items: list[Item]
    lead_in: Block | None


class Brancher:
    def __init__(self, outline: Outline, steps: list[Series], title: Section | None) -> None:
        self._outline = outline
        self._title = title
        self._entries = sorted((e for s in steps for e in s.entries), key=lambda e: e.start)
        self._starts = [entry.start for entry in self._entries]

    def branches(self, parts: list[Section], parent: str = "") -> list[Branch]:
        """The outer ones come first. `parent` is the title of the step that all this is inside."""
        found = [branch for part in parts for branch in self._in_part(part, parent)]
        options = Counter(branch.choice for branch in found)
        for branch in found:
            if options[branch.choice] < 2:
                branch.choice = None
        telling = (b for b in found if b.notes or b.condition or b.choice is not None)
        return sorted(telling, key=lambda branch: (branch.start, -branch.end))

    def _in_part(self, part: Section, parent: str) -> Iterator[Branch]:
        if part.level and part is not self._title:
            yield self._section(part, by_its_heading=False)  # whoever picked it meets that
        for section in filter(self._has_steps, part.walk()):
            yield from self._subsections(section)
            yield from self._lists(section, parent)

    def _within(self, start: int, end: int) -> list[Section | Item]:
        return self._entries[bisect_left(self._starts, start) : bisect_left(self._starts, end)]

    def _has_steps(self, section: Section) -> bool:
        return bool(self._within(section.start, section.end))

    def _plain(self, block: Block | None) -> str:
        lines = self._outline.lines[block.start : block.end] if block else []
        text = " ".join(line.lstrip("> ") for line in lines)
        is_html = block is not None and block.type == "html_block"  # such as a <summary>
        return self._outline.plain(_TAG.sub(" ", text) if is_html else text)

    def _subsections(self, parent: Section) -> list[Branch]:
        children = [child for child in parent.children if child is not self._title]
        is_a_choice = bool(parent.blocks) and conditions.offers_a_choice(
            self._plain(parent.blocks[-1])
        )
        branches = []
        for are_options, run in groupby(children, lambda child: is_a_choice or _is_option(child)):
            sections = list(filter(self._has_steps, run))
            for section in sections:
                branch = self._section(section)
                if are_options and len(sections) > 1:
                    branch.choice = sections[0].start
                    branch.notes.insert(0, self._name(section))
                branches.append((branch, branch.title))
        return _with_choices(branches)

    def _section(self, section: Section, by_its_heading: bool = True) -> Branch:
        number = numbering(section.heading)
        title = self._outline.plain(number.title if number else section.heading)
        branch = Branch(section.start, section.end, title)
        if by_its_heading and (condition := conditions.in_heading(title)):
            branch.condition, branch.notes = condition, [self._name(section)]
        for block, sentence in self._opening_conditions(section):
            branch.condition = f"{branch.condition} {sentence}".strip()
            branch.notes.append(self._outline.text(block.start, block.end))
        return branch

    def _name(self, section: Section) -> str:
        return f"Section: {self._outline.plain(section.heading)}"

    def _opening_conditions(self, section: Section) -> Iterator[tuple[Block, str]]:
        """Those that govern the whole section, and not just what comes next."""
        first = self._within(section.start, section.end)[:1]
        if not first:
            return
        is_a_step = first[0].start == section.start
        blocks = section.blocks[:1] if is_a_step else section.blocks
        lead_ins = [each.lead_in for each in self._split(section)]
        rivals = [block for block in lead_ins if conditions.governing(self._plain(block))]
        for block in (
            b for b in blocks if b.type in _PROSE and (is_a_step or b.end <= first[0].start)
        ):
            sentence = conditions.governing(self._plain(block))
            leads_in = conditions.ends_with_colon(sentence) and (
                is_a_step or block is not blocks[-1]
            )
            is_local = leads_in or (block in rivals and len(rivals) > 1)
            if sentence and (conditions.names_its_section(sentence) or not is_local):
                yield block, sentence

    def _split(self, section: Section) -> list[_List]:
        lists: list[_List] = []
        before: Block | None = None
        has_remark = False
        for block in section.blocks:
            items = [e for e in self._within(block.start, block.end) if isinstance(e, Item)]
            if not items:
                before, has_remark = block, has_remark or block.type in _PROSE
                continue
            lead_in = before if before and self._leads_in(before) else None
            counts_on = lists and lists[-1].items[0].number == 1 and (items[0].number or 0) > 1
            if lead_in or not lists or (has_remark and not counts_on):
                lists.append(_List([], lead_in))
            lists[-1].items += items
            before, has_remark = None, False
        return lists

    def _leads_in(self, block: Block) -> bool:
        if block.type not in _PROSE:
            return False
        text, line = self._plain(block), self._outline.text(block.start, block.end)
        is_label = line.startswith("**") and line.endswith("**") and not text.endswith((".", "!"))
        is_or = conditions.OTHERWISE.fullmatch(text.rstrip(" -=*_~.)\u2013\u2014"))
        return bool(
            conditions.ends_with_colon(text) or is_label or is_or or conditions.governing(text)
        )

    def _lists(self, section: Section, parent: str) -> Iterator[Branch]:
        lists = self._split(section)
        is_top = not section.level or section is self._title
        opening = [] if is_top else [block for block, _ in self._opening_conditions(section)]
        branches = []
        for each in lists:
            lead_in = None if each.lead_in in opening else each.lead_in
            text = self._plain(lead_in)
            branch = Branch(each.items[0].start, each.items[-1].end, lead_in=lead_in)
            branch.condition = conditions.governing(text)
            is_or = conditions.OTHERWISE.match(text)
            branch.title = "" if is_or and len(text.split()) < 4 else text.rstrip(":")
            if lead_in and (branch.condition or (len(lists) > 1 and branch.title)):
                branch.notes = [self._outline.text(lead_in.start, lead_in.end)]
            branches.append((branch, text))
        yield from _with_choices(branches)
        for each in lists:
            offered = self._plain(each.lead_in) or parent or topic(section.heading)
            yield from self._items(each.items, conditions.offers_a_choice(offered), parent)

    def _items(self, items: list[Item], are_options: bool, parent: str) -> list[Branch]:
        branches = []
        for item in items:
            lead, rest = self._outline.item_text(item)
            title = self._outline.plain(lead)
            condition = conditions.in_title(title, "" if item.has_box else rest)
            if parent and (answer := conditions.answer(title)):
                condition = f'{answer} to "{parent}"'
            branch = Branch(item.start, item.end, title, condition=condition)
            branch.choice = items[0].start if are_options else None
            branches.append((branch, title))
        return _with_choices(branches)


def _with_choices(neighbours: list[tuple[Branch, str]]) -> list[Branch]:
    """Makes each that opens with "or" or "otherwise" an option beside the one before it."""
    for (before, earlier), (branch, text) in pairwise(neighbours):
        if conditions.is_alternative(text, before.condition or earlier):
            branch.choice = before.choice = before.start if before.choice is None else before.choice
    return [branch for branch, _ in neighbours]


def _is_option(section: Section) -> bool:
    title = topic(section.heading)
    is_a_kind = words.KIND_OF_RELEASE.search(title) and not words.is_action(title)
    return bool(is_a_kind or words.OPTION.search(title))
