"""Which parts of a Markdown document are its steps. Whatever is in doubt gets a warning."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from bythebook.adapters.formats import vocabulary as words
from bythebook.adapters.formats.outline import Block, Item, Outline, Section
from bythebook.adapters.formats.problems import Report, excerpt
from bythebook.adapters.formats.vocabulary import Numbering, numbering, topic

Form = Literal["headings", "boxes", "numbers", "bullets"]
Role = Literal["main", "procedure", "preconditions", "background", "troubleshooting", "rollback"]
Run = list[tuple[Section, Numbering]]

_PICK = "Pick one with --section and its heading or line number."
_PLACES_NAMED = 12


@dataclass(eq=False)
class Series:
    """Headings or list items that follow one another in a section, and so may be steps."""

    form: Form
    role: Role
    section: Section
    entries: list[Section | Item]
    numbers: list[int]

    @property
    def start(self) -> int:
        return self.entries[0].start

    def is_continued_by(self, other: "Series") -> bool:
        if self.form != other.form or not (self.numbers and other.numbers):
            return self.form == other.form == "boxes" and self.section is other.section
        # Markdown lets every item be "1.", and an unindented fence then cuts the list in two.
        all_ones = self.numbers[0] == self.numbers[-1] == other.numbers[0]
        return other.numbers[0] > self.numbers[-1] or (all_ones and self.section is other.section)


class Finder:
    def __init__(self, outline: Outline, title: Section | None, report: Report) -> None:
        self._outline = outline
        self._title = title
        self._report = report

    def find(self, section: str | None) -> tuple[Section, list[Series], list[Series]]:
        """The part of the document that was read, its steps, and its preconditions."""
        scope = self._outline.root
        found = self._all_series(scope)
        if section is not None:
            for series in found:
                if section.strip() == str(self._outline.line(series.start)):
                    return series.section, [series], []
            scope = self._section(section)
            found = self._all_series(scope)
        chosen = self._choose(found) or self._last_resort(scope, found, section is not None)
        others = [series for series in found if series not in chosen]
        self._warn_of_doubts(chosen, others)
        return scope, chosen, [series for series in others if series.role == "preconditions"]

    def _section(self, wanted: str) -> Section:
        sections = list(self._outline.root.walk())[1:]
        titles = [self._outline.plain(section.heading).casefold() for section in sections]
        text = self._outline.plain(wanted.strip().lstrip("#")).casefold()
        matches = (
            [s for s in sections if str(self._outline.line(s.start)) == text]
            or [s for s, title in zip(sections, titles, strict=True) if text == title]
            or [s for s, title in zip(sections, titles, strict=True) if text and text in title]
        )
        if len(matches) == 1:
            return matches[0]
        cause = f"{'Several headings match' if matches else 'No heading matches'} {wanted[:60]!r}"
        places = self._places([(s, s.start) for s in matches or sections]) or "none"
        raise self._report.invalid(1, f"{cause}. The headings: {places}", _PICK)

    def _all_series(self, scope: Section) -> list[Series]:
        merged: list[Series] = []
        latest: dict[Form, Series] = {}
        for series in sorted(self._series_in(scope, "main"), key=lambda series: series.start):
            last = latest.get(series.form)
            if last and last.section is series.section and last.is_continued_by(series):
                last.entries += series.entries
                last.numbers += series.numbers
            else:
                merged.append(series)
                latest[series.form] = series
        return merged

    def _series_in(self, section: Section, role: Role) -> Iterator[Series]:
        for block in section.blocks:
            if block.items and not self._is_table_of_contents(block):
                numbers = [item.number for item in block.items if item.number is not None]
                form: Form = "numbers" if numbers else "bullets"
                if any(item.has_box for item in block.items):
                    form, numbers = "boxes", []
                yield Series(form, role, section, list(block.items), numbers)
        covered: set[int] = set()
        for run in _numbered_runs(section.children, role):
            steps = _without_substeps(run)
            # A step takes in its substeps, and any other heading up to the next step.
            ends = [*(step.start for step, _ in steps[1:]), run[-1][0].end]
            entries = [replace(step, end=end) for (step, _), end in zip(steps, ends, strict=True)]
            yield Series("headings", role, section, [*entries], [n.major for _, n in steps])
            covered.update(range(run[0][0].start, ends[-1]))
        for child in section.children:
            if child.start not in covered:
                yield from self._series_in(
                    child, role if child is self._title else _role(child, role)
                )

    def _is_table_of_contents(self, block: Block) -> bool:
        lines = (self._outline.lines[item.start] for item in block.items)
        return not block.items[0].has_box and all(
            line.lstrip(" -+*.)0123456789").startswith("[") and "](#" in line for line in lines
        )

    def _choose(self, found: list[Series]) -> list[Series]:
        usable = [series for series in found if _may_be_steps(series)]
        named = [s for s in usable if s.role == "procedure" and s.form != "bullets"]
        headings = [series for series in named or usable if series.form == "headings"]
        # A few numbered headings inside a longer checklist do not replace it.
        if headings and (named or _count(headings) * 2 >= _count(usable, "boxes")):
            return headings
        strong = [series for series in usable if series.form != "bullets"]
        if named:
            strong = [series for series in strong if series in named or series.form == "boxes"]
        if _count(strong, "boxes") < 1:
            return strong
        before = [s for s in found if s.role == "preconditions" and s.form == "boxes"]
        is_checklist = all(series.form == "boxes" for series in strong)
        return sorted(strong + before * is_checklist, key=lambda series: series.start)

    def _last_resort(self, scope: Section, found: list[Series], picked: bool) -> list[Series]:
        for section in scope.walk():
            named = words.PROCEDURE.fullmatch(topic(section.heading))
            if len(section.children) > 1 and (named or (picked and section is scope)):
                return [Series("headings", "main", section, list(section.children), [])]
        bullets = [series for series in found if series.form == "bullets" and _may_be_steps(series)]
        actions = [series for series in bullets if self._reads_as_actions(series)]
        invited = [s for s in bullets if words.CALL_TO_ACT.search(s.section.heading[:200])]
        remedies = [
            s for s in found if s.role in ("troubleshooting", "rollback") and s.form != "bullets"
        ]
        only = bullets if picked or len(found) == 1 else []
        if chosen := actions or remedies or invited[:1] or only or found * picked:
            return chosen
        fix = "Write them as a numbered list, `- [ ]` items or numbered headings."
        if found:
            fix += f" Or pick a list with --section: {self._describe(found)}."
        fix += " To add it as advice, use --as skill."
        raise self._report.invalid(self._outline.line(scope.start), "No steps were found", fix)

    def _reads_as_actions(self, series: Series) -> bool:
        lines = (self._outline.lines[entry.start].lstrip(" \t-+*_[") for entry in series.entries)
        return 2 * sum(bool(words.IMPERATIVE.match(line)) for line in lines) >= len(series.entries)

    def _warn_of_doubts(self, chosen: list[Series], others: list[Series]) -> None:
        line = self._outline.line(chosen[0].start)
        if self._may_be_several(chosen):
            cause = (
                f"These may be several procedures, but were read as one: {self._describe(chosen)}"
            )
            self._report.warn(line, cause, f"If they are alternatives: {_PICK.lower()}")
        if chosen[0].form == "bullets":
            self._report.warn(
                line,
                "Plain bullets are ambiguous, but these were read as steps: "
                + self._describe(chosen),
                "Check the steps. Number them, or pick a list with --section.",
            )
        forms = {"headings", "boxes", "numbers", chosen[0].form}
        if chosen[0].form == "headings" and chosen[0].role == "procedure":
            forms = {"headings"}  # the author has marked out the steps twice over
        left = [s for s in others if s.role == "rollback" or (s.form in forms and _may_be_steps(s))]
        if left:
            self._report.warn(
                self._outline.line(left[0].start),
                f"There may be several procedures; not read as steps: {self._describe(left)}",
                "To add one as a protocol of its own, give --section its heading or line number.",
            )
        for series in (series for series in chosen if series.form == "headings"):
            numbered = zip(series.numbers, series.entries, strict=False)
            for (before, _), (number, entry) in pairwise(numbered):
                if number > before + 1:
                    cause = f"The step headings jump from {before} to {number}"
                    fix = "Check that no step is missing or at another heading level."
                    self._report.warn(self._outline.line(entry.start), cause, fix)

    def _may_be_several(self, chosen: list[Series]) -> bool:
        if any(series.form != "boxes" for series in chosen):
            return not all(first.is_continued_by(second) for first, second in pairwise(chosen))
        # One checklist often runs across headings. Alternatives say so, or repeat each other.
        variants = sum(bool(words.VARIANT.search(topic(s.section.heading))) for s in chosen)
        texts = Counter(
            text
            for series in chosen
            for text in {self._outline.lines[entry.start] for entry in series.entries}
        )
        return variants > 1 or sum(count > 1 for count in texts.values()) > 1

    def _describe(self, found: list[Series]) -> str:
        neighbours = Counter(series.section for series in found)
        return self._places(
            [
                (
                    s.section,
                    s.section.start if s.section.level and neighbours[s.section] == 1 else s.start,
                )
                for s in found
            ]
        )

    def _places(self, places: list[tuple[Section, int]]) -> str:
        named = [
            f'"{excerpt(self._outline.plain(section.heading), 50)}" (line {self._outline.line(at)})'
            if section.level
            else f"the list at line {self._outline.line(at)}"
            for section, at in places[:_PLACES_NAMED]
        ]
        more = len(places) - len(named)
        return ", ".join(named) + (f" and {more} more" if more else "")


def _role(section: Section, inherited: Role) -> Role:
    title = topic(section.heading)
    if inherited not in ("main", "procedure"):
        return inherited
    if words.ROLLBACK.search(title):
        return "rollback"
    roles: dict[Role, object] = {
        "procedure": words.PROCEDURE.fullmatch(title),
        "preconditions": words.PRECONDITIONS.fullmatch(title),
        "troubleshooting": words.TROUBLESHOOTING.fullmatch(title),
        "background": words.BACKGROUND.fullmatch(title),
    }
    return next((role for role, fits in roles.items() if fits), inherited)


def _may_be_steps(series: Series) -> bool:
    """A box is there to be ticked, and "Step 1" is a step, even under a heading like "Overview"."""
    first = series.entries[0]
    number = numbering(first.heading) if isinstance(first, Section) else None
    explicit = series.form == "boxes" or (number is not None and number.has_word)
    return series.role in ("main", "procedure") or (series.role == "background" and explicit)


def _count(found: list[Series], form: Form | None = None) -> int:
    return sum(len(series.entries) for series in found if form in (None, series.form))


def _numbered_runs(siblings: list[Section], role: Role) -> list[Run]:
    """Sibling headings whose numbers count up as steps do."""
    runs: list[Run] = []
    for section in siblings:
        number = numbering(section.heading)
        if number is None:
            continue
        last = runs[-1][-1][1] if runs else None
        expected = (last.major, last.major + 1) if last else (0, 1)
        if not (number.has_word or number.has_mark or number.minor or number.major in expected):
            continue  # such as "404 errors"
        if last and (number.major >= last.major or number.major > 1):
            runs[-1].append((section, number))
        else:
            runs.append([(section, number)])
    return [run for run in runs if _counts_steps(run, role)]


def _counts_steps(run: Run, role: Role) -> bool:
    if run[0][1].has_word:
        return True
    roles = Counter(_role(section, "main") for section, _ in run)
    numbers_chapters = roles["background"] > 1 or (roles["background"] and roles["procedure"])
    return not numbers_chapters and (len(run) > 1 or role == "procedure")


def _without_substeps(run: Run) -> Run:
    """Drops "3.1" after "3", written at the level of the steps. "Step 3.1" is one of its own."""
    whole = {number.major for _, number in run if not number.minor}
    return run[:1] + [
        (section, number)
        for section, number in run[1:]
        if not number.minor or number.has_word or number.major not in whole
    ]
