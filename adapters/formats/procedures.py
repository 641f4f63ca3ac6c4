"""Which parts of a document are its steps."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from bythebook.adapters.formats import vocabulary as words
from bythebook.adapters.formats.outline import Block, Item, Outline, Section
from bythebook.adapters.formats.problems import Report, listed
from bythebook.adapters.formats.series import (
    Form,
    Series,
    all_series,
    places,
    reads_as_actions,
    role_of,
    sections_by_role,
)
from bythebook.adapters.formats.vocabulary import is_action, topic

_WORDS_IN_A_TARGET = 3
_HTML_LIST = re.compile(r"<(?:table|ol|ul)\b", re.IGNORECASE)


@dataclass
class Procedure:
    """What was found in the whole document, or in the sections that were picked."""

    parts: list[Section] = field(default_factory=list)
    steps: list[Series] = field(default_factory=list)
    post_checks: list[Series] = field(default_factory=list)
    others: list[Series] = field(default_factory=list)
    searched: list[Section] = field(default_factory=list)  # the parts, unless a list was picked


class Finder:
    def __init__(self, outline: Outline, title: Section | None, report: Report) -> None:
        self._outline = outline
        self._title = title
        self._report = report
        self._everywhere = all_series(outline, outline.root, title)

    def find(self, sections: Sequence[str]) -> Procedure:
        procedure = Procedure()
        picks = [self._pick(wanted) for wanted in sections] or [self._outline.root]
        for pick in sorted(dict.fromkeys(picks), key=lambda pick: pick.start):
            if any(part.holds(pick.start) for part in procedure.parts if part in picks):
                continue  # it is read with the section around it
            if isinstance(pick, Series):
                procedure.parts += [] if pick.section in procedure.parts else [pick.section]
                procedure.steps.append(pick)
            else:
                self._read(pick, procedure)
        return procedure

    def fenced_checklists(self, sections: Sequence[str]) -> list[Block]:
        """Those that hold the steps, because nothing outside a fence is marked as steps."""
        picks = [self._pick(wanted) for wanted in sections] or [self._outline.root]
        return [
            block
            for scope in picks
            if isinstance(scope, Section)
            and not self._choose(scope, self._series_in(scope))
            and not _headings_of_a_procedure(scope)
            for section, role in sections_by_role(scope, self._title)
            for block in section.blocks
            if role in ("main", "procedure") and self._outline.is_checklist(block)
        ]

    def _series_in(self, scope: Section) -> list[Series]:
        is_all = scope is self._outline.root
        return self._everywhere if is_all else all_series(self._outline, scope, self._title)

    def _read(self, scope: Section, procedure: Procedure) -> None:
        found = self._series_in(scope)
        chosen = self._choose(scope, found) or self._last_resort(scope, found)
        # Boxes under "Done when" are ticked like any others in a checklist, and else verify it.
        outcomes = [s for s in found if (s.form, s.role) == ("boxes", "outcome")]
        if any(series.form == "boxes" and series not in outcomes for series in chosen):
            outcomes = []
        steps = [series for series in chosen if series not in outcomes] or chosen
        inside = {n for s in steps for entry in s.entries for n in range(entry.start, entry.end)}
        others = [series for series in found if series.start not in inside]
        procedure.parts.append(scope)
        procedure.searched.append(scope)
        procedure.steps += steps
        procedure.post_checks += [series for series in others if series in outcomes]
        procedure.others += [series for series in others if series not in outcomes]

    def _pick(self, wanted: str) -> Section | Series:
        for series in self._everywhere:
            if wanted.strip() == str(self._outline.line(series.start)):
                return series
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
        headings = listed([*map(self._outline.place, matches or sections)]) or "none"
        fix = "Pick one with --section and its heading or line number."
        raise self._report.invalid(1, f"{cause}. The headings: {headings}", fix)

    def _choose(self, scope: Section, found: list[Series]) -> list[Series]:
        """The steps, if the author numbered them, gave them boxes or put them in a table."""
        marked = _without_lesser_tables([s for s in found if s.may_be_steps and s.is_marked])
        named = [series for series in marked if series.role == "procedure"]
        headings = [series for series in named or marked if series.form == "headings"]
        tasks = [series for series in marked if not self._lists_targets(series)]
        # A few numbered headings inside a longer checklist do not replace it.
        if headings and (named or _count(headings, "headings") * 2 >= _count(tasks, "boxes")):
            return headings
        if marked and not tasks and (around := self._headings_around(scope, marked)):
            return around
        if named:
            marked = [series for series in marked if series in named or series.form == "boxes"]
        if any(series.form != "boxes" for series in marked) or not marked:
            return marked
        # In a checklist, the boxes under "Prerequisites" are ticked like the others.
        return [s for s in found if s in marked or (s.form, s.role) == ("boxes", "preconditions")]

    def _lists_targets(self, series: Series) -> bool:
        """Such as the boxes "east" and "west" under the heading "Upgrade the agent"."""
        if series.form != "boxes" or not is_action(topic(series.section.heading)):
            return False
        items = (entry for entry in series.entries if isinstance(entry, Item))
        texts = (self._outline.plain(self._outline.item_text(item)[0]) for item in items)
        return all(
            len(text.split()) <= _WORDS_IN_A_TARGET and not is_action(text) for text in texts
        )

    def _headings_around(self, scope: Section, targets: list[Series]) -> list[Series]:
        """The headings over some targets and their like, if boxes alone would miss an action."""
        holders = {series.section for series in targets}
        level = min(section.level for section in holders)
        peers = [
            section
            for section, role in sections_by_role(scope, self._title)
            if section.level == level and role in ("main", "procedure")
        ]
        bare = [section for section in peers if holders.isdisjoint(section.walk())]
        if not any(is_action(topic(section.heading)) for section in bare):
            return []
        return [Series("headings", "main", scope, [*peers], [])]

    def _last_resort(self, scope: Section, found: list[Series]) -> list[Series]:
        """With nothing numbered and no boxes, only the wording tells steps from other text."""
        bullets = [s for s in found if s.form == "bullets" and s.may_be_steps]
        remedies = [s for s in found if s.role in ("troubleshooting", "rollback")]
        root, picked = self._outline.root, scope is not self._outline.root
        top = [root, self._title, *(first for first in root.children[:1] if first.level == 1)]
        at_the_top = [series for series in bullets if series.section in top]
        prose = self._prose(scope, picked)
        chosen = (
            _headings_of_a_procedure(scope)
            or (prose if bullets and _is_mostly_paragraphs(prose) else [])
            or [series for series in bullets if reads_as_actions(self._outline, series)]
            or [s for s in bullets if s.role == "procedure" or s.section.calls_to_act][:1]
            or list(_plain_headings(scope, _has_stages))[:1]
            or [series for series in remedies if series.form != "bullets"]
            or (at_the_top if len(found) == 1 else [])
        )
        if picked:
            chosen = chosen or found or list(_plain_headings(scope, lambda s: s is scope))
        if chosen or prose:
            return chosen or prose
        fix = "Write them as a numbered list, `- [ ]` items or numbered headings."
        if found:
            fix += f" Or pick a list with --section: {places(self._outline, found)}."
        if html := _HTML_LIST.search(self._outline.text(scope.start, scope.end)):
            fix = f"Its {html[0]}> is HTML, which is not read as steps. {fix}"
        fix += " To add it as advice, use --as skill."
        raise self._report.invalid(self._outline.line(scope.start), "No steps were found", fix)

    def _prose(self, scope: Section, picked: bool) -> list[Series]:
        """Paragraphs that give orders, and the bullets among them, where steps are announced."""
        announced = next((s for s in scope.walk() if s.calls_to_act), scope if picked else None)
        found = [
            Series("prose", role, section, [*entries], [])
            for section, role in (sections_by_role(announced, self._title) if announced else ())
            if role in ("main", "procedure") and (entries := list(self._orders(section)))
        ]
        return found if _count(found, "prose") > 1 else []

    def _orders(self, section: Section) -> Iterator[Item]:
        for block in section.blocks:
            if block.type == "paragraph" and is_action(self._outline.lines[block.start]):
                yield Item(block.start, block.end, None, lead_end=block.end)
            yield from block.items


def _is_mostly_paragraphs(prose: list[Series]) -> bool:
    """Too many of its orders are paragraphs for them to be remarks on the bullets."""
    bullets = sum(len(block.items) for series in prose for block in series.section.blocks)
    return _count(prose, "prose") - bullets > max(bullets, 2)


def _without_lesser_tables(marked: list[Series]) -> list[Series]:
    """A table often sums up steps that are written out elsewhere, so it needs the better claim."""
    others = [series for series in marked if series.form != "table"]
    if any(series.form == "headings" or series.role == "procedure" for series in others):
        return others
    return [s for s in marked if s.form != "table" or s.role == "procedure" or not others]


def _headings_of_a_procedure(scope: Section) -> list[Series]:
    return list(_plain_headings(scope, lambda parent: parent.is_about(words.PROCEDURE)))[:1]


def _has_stages(parent: Section) -> bool:
    """Such as "Diagnosis" and "Mitigation", or "Bump the version" and "Tag it"."""
    parts = _working_parts(parent)
    stages = [s for s in parts if s.is_about(words.STAGE) or words.IMPERATIVE.match(s.heading)]
    return 2 * len(stages) > len(parts)


def _working_parts(parent: Section) -> list[Section]:
    working = ("main", "procedure", "outcome")
    return [child for child in parent.children if role_of(child, "main") in working]


def _plain_headings(scope: Section, holds_steps: Callable[[Section], bool]) -> Iterator[Series]:
    for parent in scope.walk():
        if len(parts := _working_parts(parent)) > 1 and holds_steps(parent):
            yield Series("headings", "main", parent, [*parts], [])


def _count(found: list[Series], form: Form) -> int:
    return sum(len(series.entries) for series in found if series.form == form)
