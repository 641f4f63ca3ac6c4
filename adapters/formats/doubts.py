"""Warnings of what was guessed, and of what may be steps but was left out."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import groupby, pairwise, starmap

from bythebook.adapters.formats import vocabulary as words
from bythebook.adapters.formats.drafts import Draft
from bythebook.adapters.formats.outline import Item, Outline, Section
from bythebook.adapters.formats.problems import Report, excerpt, listed
from bythebook.adapters.formats.procedures import Procedure
from bythebook.adapters.formats.series import Series, places, reads_as_actions, sections_by_role
from bythebook.adapters.formats.vocabulary import is_action, numbering, topic

_NUMBER_THEM = "Check the steps. Number them, or pick a part with --section."
_GUESSED = {"bullets": "Plain bullets", "prose": "Instructions in prose"}
_CONVERT = "`bythebook convert` the file and add them to its steps."
_MANDATORY = "These sections seem mandatory", f"Use --structure, or {_CONVERT}"
_INSTRUCTIONS = "These may hold instructions", f"If they do, number them, or {_CONVERT}"
_BACKGROUND = "These are shown as background", f"If they are to be done, {_CONVERT}"


class Doubts:
    def __init__(self, outline: Outline, procedure: Procedure, report: Report) -> None:
        self._outline = outline
        self._procedure = procedure
        self._chosen = procedure.steps
        self._report = report

    def of_the_reading(self, options: Collection[int]) -> None:
        """`options` are the lines of the steps that are known to be alternatives."""
        first = self._chosen[0]
        required = [series for series in self._chosen if series.start not in options]
        if len(self._procedure.parts) == 1 and first.form != "prose" and self._differ(required):
            found = places(self._outline, self._chosen)
            self._warn(
                first.start,
                f"These may be several procedures, but were read as one: {found}",
                "If they are not all to be done, pick with --section, which may be repeated.",
            )
        if first.form in _GUESSED:
            cause = f"{_GUESSED[first.form]} are ambiguous, but these were read as steps: "
            self._warn(first.start, cause + places(self._outline, self._chosen), _NUMBER_THEM)
        for series in (series for series in self._chosen if series.form == "headings"):
            self._of_headings(series)
        *_, last = self._outline.root.walk()
        for block in (block for block in last.blocks if block.is_unclosed):
            lines = self._outline.span(block.start, block.end)
            cause = f"This code fence is never closed, so no steps were read from {lines}"
            self._warn(block.start, cause, "Close it.")

    def of_a_flat_reading(self, drafts: list[Draft]) -> None:
        """What only nested steps can say."""
        choices: dict[int, list[tuple[int, int]]] = {}
        for number, draft in enumerate(drafts, 1):
            for branch in draft.branches:
                if branch.choice is not None:
                    choices.setdefault(branch.choice, []).append((branch.start, number))
        for start, members in choices.items():
            options = [_steps([n for _, n in each]) for _, each in groupby(members, lambda m: m[0])]
            self._warn(
                start,
                f"There are several procedures from line {self._outline.line(start)}: "
                f"{' and '.join(options)} are alternatives, but all were read as required",
                "Use --structure to make them a choice, or pick one with --section.",
            )
        for series in self._chosen:
            items = [entry for entry in series.entries if isinstance(entry, Item)]
            labels = [item for item in items if item.has_box and not item.is_box]
            for item in labels if any(item.is_box for item in items) else ():
                self._warn(
                    item.start,
                    f'"{excerpt(self._outline.item_text(item)[0], 50)}" has no box of its own, so '
                    f"it was read as one step with its nested boxes "
                    f"({self._outline.span(item.start, item.end)})",
                    "Use --structure to make each of them a step.",
                )

    def of_what_is_left(self, taken: Collection[int], title: Section | None) -> None:
        """Names every list and numbered heading that is in no step. `taken` lines are in one."""
        lists = [s for s in self._procedure.others if self._may_be_missed(s, taken)]
        if names := places(self._outline, lists):
            self._warn(
                lists[0].start,
                f"There may be several procedures; not read as steps: {names}",
                "To read one alone or with others, give --section each heading or line number.",
            )
        told = {n for s in lists for entry in s.entries for n in range(entry.start, entry.end)}
        told, left = told.union(taken), defaultdict(list)
        for part in self._procedure.searched:
            for doubt, section, start, end in self._left(part, told, title):
                left[doubt].append((section, start, end))
        for (what, fix), passages in left.items():
            names = ", ".join(starmap(self._outline.place, passages))
            self._warn(passages[0][1], f"{what}, but are in no step: {names}", fix)

    def _left(
        self, part: Section, told: set[int], title: Section | None
    ) -> Iterator[tuple[tuple[str, str], Section, int, int]]:
        """A section that has no step in it is named once, with all that is inside it."""
        end = 0
        for section, role in sections_by_role(part, title):
            is_main, lines = role in ("main", "procedure"), range(section.start, section.end)
            is_whole = section not in (part, title) and told.isdisjoint(lines)
            # Prose beside the steps introduces them. Anywhere else, it may give orders.
            spans = [
                (piece.start, piece.end)
                for block in section.blocks
                if block.has_list or (is_main and (is_whole or block.type == "fence"))
                for piece in block.items or (block,)
            ]
            if numbering(section.heading) and section is not title:
                spans.insert(0, (section.start, section.content_start))
            spans = [span for span in spans if span[0] not in told]
            if spans and is_main and is_whole and is_mandatory(self._outline, section):
                yield _MANDATORY, section, section.start, section.end
                end = max(end, section.end)
            elif spans and section.start >= end:
                start, end = (
                    (section.start, section.end) if is_whole else (spans[0][0], spans[-1][1])
                )
                yield _INSTRUCTIONS if is_main else _BACKGROUND, section, start, end

    def _of_headings(self, series: Series) -> None:
        sections = [entry for entry in series.entries if isinstance(entry, Section)]
        if not series.numbers:
            cause = "Unnumbered headings are ambiguous, but these were read as steps: "
            self._warn(
                series.start, cause + listed([*map(self._outline.place, sections)]), _NUMBER_THEM
            )
        for (before, _), (number, entry) in pairwise(zip(series.numbers, sections, strict=False)):
            if number > before + 1:
                cause = f"The step headings jump from {before} to {number}"
                fix = "Check that no step is missing or at another heading level."
                self._warn(entry.start, cause, fix)
        if series.role == "main" and (holders := _chapters_with_steps(sections)):
            self._warn(
                holders[0].start,
                "The numbered headings were read as steps, but may be chapters or several "
                f"procedures, with the steps in {listed([*map(self._outline.place, holders)])}",
                "If so, pick one with --section.",
            )
        if len(sections) > 1 and words.ROLLBACK.match(topic(sections[-1].heading)):
            cause = f"{self._outline.place(sections[-1])} was read as a step that every run does"
            fix = "If it is only for a run that fails, take away its number."
            self._warn(sections[-1].start, cause, fix)

    def _may_be_missed(self, series: Series, taken: Collection[int]) -> bool:
        if series.role == "rollback":
            return series.is_marked and series.start not in taken
        if series.form == "boxes":
            return series.role != "preconditions"
        if not series.may_be_steps or words.names_rules(series.section.heading):
            return False
        first = self._chosen[0]
        is_sure = (first.form, first.role) == ("headings", "procedure")  # marked out twice over
        if series.form == first.form or (series.is_marked and not is_sure):
            return True
        stands_apart = all(series.section is not other.section for other in self._chosen)
        return stands_apart and reads_as_actions(self._outline, series)

    def _differ(self, chosen: list[Series]) -> bool:
        """Whether these may be separate procedures, and not the parts of one."""
        if any(series.form != "boxes" for series in chosen):
            return not all(_follows(first, second) for first, second in pairwise(chosen))
        # One checklist often runs across headings. Alternatives say so, or repeat each other.
        titles = [topic(series.section.heading) for series in chosen]
        cases = sum(bool(words.CASE.search(t) or words.KIND_OF_RELEASE.search(t)) for t in titles)
        texts = Counter(
            text
            for series in chosen
            for text in {self._outline.lines[entry.start] for entry in series.entries}
        )
        return cases > 1 or sum(count > 1 for count in texts.values()) > 1

    def _warn(self, index: int, cause: str, fix: str) -> None:
        self._report.warn(self._outline.line(index), cause, fix)


def is_mandatory(outline: Outline, section: Section) -> bool:
    opening = "".join(outline.text(block.start, block.end) for block in section.blocks[:1])
    return bool(words.MANDATORY.search(topic(section.heading)) or words.MUST_DO.search(opening))


def _follows(first: Series, second: Series) -> bool:
    entry = second.entries[0]
    if first.is_continued_by(second) or (isinstance(entry, Section) and entry.is_element):
        return True
    if first.section is second.section:
        return False
    before, after = first.section.heading, second.section.heading
    number = numbering(after)
    is_next = words.FIRST_PART.search(topic(before)) or words.LATER_PART.search(topic(after))
    return bool(is_next or (number and number.has_word))


def _chapters_with_steps(sections: list[Section]) -> list[Section]:
    """Of headings that give no orders, those that announce steps, or the only one with a list."""
    numbers = [numbering(section.heading) for section in sections]
    if any(number is None or number.has_word or is_action(number.title) for number in numbers):
        return []
    sizes = {s: sum(len(b.items) for b in s.blocks if b.type == "ordered_list") for s in sections}
    longer = [s for s, size in sizes.items() if size == sum(sizes.values()) > len(sections)]
    return longer or [s for s in sections if any(c.calls_to_act for c in s.walk() if c is not s)]


def _steps(numbers: list[int]) -> str:
    return f"step {numbers[0]}" if len(numbers) == 1 else f"steps {numbers[0]}-{numbers[-1]}"
