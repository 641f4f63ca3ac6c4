"""Which parts of a Markdown document are its steps. Whatever is in doubt gets a warning."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise

from bythebook.adapters.formats import vocabulary as words
from bythebook.adapters.formats.outline import Outline, Section
from bythebook.adapters.formats.problems import Report, excerpt
from bythebook.adapters.formats.series import Form, Series, all_series, role_of
from bythebook.adapters.formats.vocabulary import numbering, topic

_PICK = "Pick one with --section and its heading or line number."
_PLACES_NAMED = 12


class Finder:
    def __init__(self, outline: Outline, title: Section | None, report: Report) -> None:
        self._outline = outline
        self._title = title
        self._report = report

    def find(self, section: str | None) -> tuple[Section, list[Series], list[Series]]:
        """The part of the document that was read, its steps, and its preconditions."""
        scope = self._outline.root
        found = all_series(self._outline, scope, self._title)
        if section is not None:
            for series in found:
                if section.strip() == str(self._outline.line(series.start)):
                    return series.section, [series], []
            scope = self._section(section)
            found = all_series(self._outline, scope, self._title)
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

    def _choose(self, found: list[Series]) -> list[Series]:
        usable = [series for series in found if _may_be_steps(series)]
        named = [s for s in usable if s.role == "procedure" and s.form != "bullets"]
        headings = [series for series in named or usable if series.form == "headings"]
        # A few numbered headings inside a longer checklist do not replace it.
        if headings and (named or _count(headings, "headings") * 2 >= _count(usable, "boxes")):
            return headings
        strong = [series for series in usable if series.form != "bullets"]
        if named:
            strong = [series for series in strong if series in named or series.form == "boxes"]
        if any(series.form != "boxes" for series in strong) or not strong:
            return strong
        # In a checklist, the boxes under "Prerequisites" are ticked like the others.
        return [s for s in found if s in strong or (s.form, s.role) == ("boxes", "preconditions")]

    def _last_resort(self, scope: Section, found: list[Series], picked: bool) -> list[Series]:
        """With nothing numbered and no boxes, only the wording tells steps from other text."""
        bullets = [s for s in found if s.form == "bullets" and _may_be_steps(s)]
        remedies = [s for s in found if s.role in ("troubleshooting", "rollback")]
        at_the_top = [s for s in bullets if s.section in (self._outline.root, self._title)]
        chosen = (
            list(_plain_headings(scope, lambda parent: _is_about(parent, words.PROCEDURE)))[:1]
            or [series for series in bullets if self._reads_as_actions(series)]
            or [s for s in bullets if s.role == "procedure" or _calls_to_act(s.section)][:1]
            or list(_plain_headings(scope, _has_stages))[:1]
            or [series for series in remedies if series.form != "bullets"]
            or (at_the_top if len(found) == 1 else [])
        )
        if picked:
            chosen = chosen or found or list(_plain_headings(scope, lambda s: s is scope))
        if chosen:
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
            self._report.warn(line, cause, f"Are they alternatives? {_PICK}")
        if chosen[0].form == "bullets":
            self._report.warn(
                line,
                "Plain bullets are ambiguous, but these were read as steps: "
                + self._describe(chosen),
                "Check the steps. Number them, or pick a list with --section.",
            )
        if chosen[0].form == "headings" and not chosen[0].numbers:
            places = [(e, e.start) for e in chosen[0].entries if isinstance(e, Section)]
            cause = "Unnumbered headings are ambiguous, but these were read as steps: "
            fix = "Check the steps. Number them, or pick a part with --section."
            self._report.warn(line, cause + self._places(places), fix)
        left = [series for series in others if self._may_be_missed(series, chosen)]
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

    def _may_be_missed(self, series: Series, chosen: list[Series]) -> bool:
        first = chosen[0]
        if series.role == "rollback" or (series.form, series.role) == ("boxes", "troubleshooting"):
            return True
        if not _may_be_steps(series):
            return False
        if series.form == first.form:
            return True
        if (first.form, first.role) == ("headings", "procedure"):
            return False  # the author has marked out the steps twice over
        if series.form != "bullets":
            return True
        stands_apart = all(series.section is not other.section for other in chosen)
        return first.form != "headings" and stands_apart and self._reads_as_actions(series)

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
        """Gives the line that --section needs: the heading's, unless it has other lists too."""
        return self._places(
            [(s.section, s.start if s.shares_section else s.section.start) for s in found]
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


def _may_be_steps(series: Series) -> bool:
    """A box is there to be ticked, and "Step 1" is a step, even under a heading like "Overview"."""
    first = series.entries[0]
    number = numbering(first.heading) if isinstance(first, Section) else None
    explicit = series.form == "boxes" or (number is not None and number.has_word)
    return series.role in ("main", "procedure") or (series.role == "background" and explicit)


def _is_about(section: Section, topics: re.Pattern[str]) -> bool:
    return topics.fullmatch(topic(section.heading)) is not None


def _calls_to_act(section: Section) -> bool:
    return bool(words.CALL_TO_ACT.search(topic(section.heading)))


def _has_stages(parent: Section) -> bool:
    """Such as "Diagnosis" and "Mitigation", or "Bump the version" and "Tag it"."""
    parts = _working_parts(parent)
    stages = [s for s in parts if _is_about(s, words.STAGE) or words.IMPERATIVE.match(s.heading)]
    return 2 * len(stages) > len(parts)


def _working_parts(parent: Section) -> list[Section]:
    return [child for child in parent.children if role_of(child, "main") in ("main", "procedure")]


def _plain_headings(scope: Section, holds_steps: Callable[[Section], bool]) -> Iterator[Series]:
    for parent in scope.walk():
        if len(parts := _working_parts(parent)) > 1 and holds_steps(parent):
            yield Series("headings", "main", parent, [*parts], [])


def _count(found: list[Series], form: Form) -> int:
    return sum(len(series.entries) for series in found if series.form == form)
