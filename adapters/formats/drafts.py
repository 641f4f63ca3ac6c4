"""Cuts steps out of a document, with all their text, and lays them out flat or nested.

The steps are text alone. Nothing in an imported document becomes a command.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from bythebook.adapters.formats import conditions
from bythebook.adapters.formats.branches import Branch, Brancher
from bythebook.adapters.formats.outline import Block, Item, Outline, Section
from bythebook.adapters.formats.problems import Report, excerpt
from bythebook.adapters.formats.series import Series
from bythebook.adapters.formats.source import Passage
from bythebook.adapters.formats.vocabulary import PROCEDURE, SITUATION, names_rules, numbering
from bythebook.domain import limits
from bythebook.domain.documents import Step

_TITLE_LENGTH = 200
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)[.!?:](?= [^a-z])|[\u3002\uff01\uff1f]")
_BOLD_LINE = re.compile(r"\*\*[^*\n]+\*\*:?\n")
# After a bare "Step 1", a heading with none of its own level to follow.
_TITLE_BELOW = re.compile(r"(#+) (?P<title>.+)(?P<rest>(?:\n(?!\1 ).*)*)")
_FENCE = re.compile(r"\s*(?:[-+*>] )*(?:```|~~~|$)")
_AN_OPTION = "This belongs to one of several alternatives. Skip it if you take another."
_MAY_HOLD_A_BOX = re.compile(r"\[[ xX]?\]|[☐☑☒]")
_DEEPEST_BOXES = 4  # which leaves room for their conditions, within the limit on levels of steps


@dataclass(frozen=True)
class Draft:
    """A step as the document has it, before it is laid out flat or nested."""

    start: int
    title: str
    context: str  # its section, its conditions and what leads up to it
    text: str
    branches: tuple[Branch, ...]  # those that it is in, from the outside in

    @property
    def is_option(self) -> bool:
        return any(branch.choice is not None for branch in self.branches)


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
            title = number.title if number else entry.heading
            if number and title == entry.heading and (below := _TITLE_BELOW.fullmatch(rest)):
                title, rest = below["title"], below["rest"].strip("\n")
            return title, rest.removesuffix("\n\n---")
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
        title = _shorten(self._outline.plain(lead) or " ".join(next(code, lead or rest).split()))
        says_it_all = title.replace("**", "") == " ".join(lead.replace("**", "").split())
        text = _paragraphs("" if says_it_all else lead, rest)
        # A step that is a section has that section's heading and conditions already.
        notes = [note for b in around if b.start != start or b.lead_in for note in b.notes]
        context = _paragraphs(*dict.fromkeys([*opening[:1], *notes, *opening[1:]]))
        text = _paragraphs(text, self._outline.link_definitions(_paragraphs(context, text)))
        self._size += len(context) + len(text)
        if self._size > 2 * limits.DOCUMENT_BYTES:
            cause = "With the links and conditions that they share, the steps are over 1 MiB"
            raise self._report.too_large(1, cause, "Shorten what they share.")
        return Draft(start, title, context, text, around)


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def _shorten(text: str) -> str:
    """A title: the text, or its first sentence if it is long."""
    if len(text) <= _TITLE_LENGTH:
        return text
    sentence = _SENTENCE_END.search(text, 20, _TITLE_LENGTH)
    return text[: sentence.end()] if sentence else excerpt(text, _TITLE_LENGTH)


def _blocks(section: Section, start: int, end: int) -> list[Block]:
    first, last = (bisect_left(section.blocks, n, key=lambda b: b.start) for n in (start, end))
    return section.blocks[first:last]


def flat(drafts: list[Draft]) -> tuple[Step, ...]:
    """Each step says in its text what a nested one would have as keys."""
    return tuple(
        Step(title=d.title, description=_paragraphs(d.context, _AN_OPTION * d.is_option, d.text))
        for d in drafts
    )


def nested(drafts: list[Draft], report: Report, depth: int = 0) -> tuple[Step, ...]:
    """A condition over every step says when to use the protocol, so it stays as text."""
    inside = []
    for draft in drafts:
        forks = [b for b in draft.branches if b.condition or b.choice is not None]
        if not depth:
            forks = [
                b for b in forks if not (b.holds(drafts[0].start) and b.holds(drafts[-1].start))
            ]
        inside.append(replace(draft, branches=tuple(forks)))
    return tuple(_nest(inside, report, depth))


def _nest(drafts: list[Draft], report: Report, depth: int) -> Iterator[Step]:
    for fork, group in groupby(drafts, _outermost_fork):
        if fork is None:
            yield from (_with_its_boxes(draft, report, depth) for draft in group)
            continue
        options = []
        for branch, members in groupby(group, lambda draft: draft.branches[0]):
            inside = [replace(draft, branches=draft.branches[1:]) for draft in members]
            options.append((branch, _under(branch, tuple(_nest(inside, report, depth)))))
        yield _one_of(options) if len(options) > 1 else options[0][1]


def _outermost_fork(draft: Draft) -> Branch | int | None:
    """The options of one choice have the same."""
    if not draft.branches:
        return None
    branch = draft.branches[0]
    return branch if branch.choice is None else branch.choice


def _under(branch: Branch, steps: tuple[Step, ...]) -> Step:
    question = conditions.question(branch.condition) if branch.condition else None
    if len(steps) == 1 and steps[0].if_ is None:
        # A condition that opens a step's text was also found over the boxes in that text.
        inner = tuple(_asking(None, s) if s.if_ == question else s for s in steps[0].steps)
        return _asking(question, steps[0].model_copy(update={"steps": inner}))
    title = branch.title.strip() or "; ".join(step.title for step in steps)
    return _asking(question, Step(title=_shorten(title), steps=steps))


def _asking(question: str | None, step: Step) -> Step:
    return step.model_copy(update={"if_": question})


def _one_of(options: list[tuple[Branch, Step]]) -> Step:
    """An option with no question is asked for by name. A last way to the same end needs none."""
    # What leads into a list may be about all the options, so a lone step goes by its own title.
    names = [step.title if b.lead_in or not b.title else b.title for b, step in options]
    steps: list[Step] = []
    for number, (name, (_, step)) in enumerate(zip(names, options, strict=True), 1):
        is_repeated = step.if_ is not None and step.if_ in (earlier.if_ for earlier in steps)
        may_not_apply = number < len(options) or SITUATION.match(name)
        if is_repeated or (step.if_ is None and may_not_apply):
            step = _asking(f"Take option {number}: {_shorten(name)}", step)
        steps.append(step)
    title = "One of: " + " / ".join(excerpt(name, 50) for name in names)
    return Step(title=_shorten(title), one_of=tuple(steps))


def _with_its_boxes(draft: Draft, report: Report, depth: int) -> Step:
    """A step's text is a small document. Its boxes, or the options that it offers, are steps."""
    text, steps = draft.text, tuple[Step, ...]()
    is_a_choice = conditions.offers_a_choice(draft.title)
    if depth < _DEEPEST_BOXES and (is_a_choice or _MAY_HOLD_A_BOX.search(text)):
        outline = Outline(Passage(text, 1), report)
        options = next((b.items for b in outline.root.blocks if is_a_choice and b.items), [])
        boxes = [
            Series("boxes", "main", section, [*items], [])
            for section in outline.root.walk()
            if (items := [i for b in section.blocks for i in b.items if i.has_box or i in options])
        ]
        branches = Brancher(outline, boxes, None).branches([outline.root], draft.title)
        cutter = Cutter(outline, report)
        if steps := nested(cutter.cut(boxes, branches, with_remarks=False), report, depth + 1):
            text = "\n".join(outline.lines[n] for n in cutter.remainder([outline.root])).strip("\n")
    description = _paragraphs(draft.context, text)
    if (
        len(steps) == 1
        and steps[0].title.startswith("One of: ")
        and steps[0].one_of
        and not steps[0].if_
    ):
        return Step(title=draft.title, description=description, one_of=steps[0].one_of)
    return Step(title=draft.title, description=description, steps=steps)
