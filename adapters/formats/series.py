"""Every run of headings, list items or table rows in a document that could be its steps."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from markdown_it.rules_block.table import escapedSplit

from bythebook.adapters.formats import vocabulary as words
from bythebook.adapters.formats.outline import Block, Item, Outline, Section
from bythebook.adapters.formats.vocabulary import Numbering, numbering, topic

Form = Literal["headings", "boxes", "numbers", "table", "bullets", "prose"]
Role = Literal[
    "main", "procedure", "preconditions", "outcome", "background", "troubleshooting", "rollback"
]
Run = list[tuple[Section, Numbering]]

_DELIMITER_ROW = re.compile(r"(?=.*\|)(?=.*-)[ \t|:-]+")
_NUMBER = re.compile(r"\W*(?:step ?)?([0-9]{1,4})(?:\.[0-9]{1,3}|[a-z])?\W*", re.IGNORECASE)
_BLANK = re.compile(r"[\s\-\u2013\u2014]*|\[[ xX]?\]|[☐☑☒]")
_STEP = re.compile(r"steps?(?: (?:no|number))?|schritt|[ée]tape|paso|步骤|手順", re.IGNORECASE)
_ACTION = re.compile(r"(?:action|task|instruction)s?|activity|what to do|操作|作業", re.IGNORECASE)
_DESCRIPTION = re.compile(r"description|what|procedure|check", re.IGNORECASE)
_LINK_OR_BLANK = re.compile(r"\[.*\]\(#.*|<[\w ]+>")


@dataclass(eq=False)
class Series:
    """Headings or list items that follow one another in a section, and so may be steps."""

    form: Form
    role: Role
    section: Section
    entries: list[Section | Item]
    numbers: list[int]
    shares_section: bool = False  # with another series

    @property
    def start(self) -> int:
        return self.entries[0].start

    @property
    def is_marked(self) -> bool:
        """Whether its form says that these are steps, whatever their words."""
        return self.form in ("boxes", "table") or bool(self.numbers)

    @property
    def may_be_steps(self) -> bool:
        """A box is there to be ticked, and "Step 1" is a step, even under "Overview"."""
        if self.role in ("main", "procedure", "outcome"):
            return True
        return self.role == "background" and any(map(_is_explicit, self.entries))

    def is_continued_by(self, other: "Series") -> bool:
        if self.form != other.form or not (self.numbers and other.numbers):
            return self.form == other.form == "boxes" and self.section is other.section
        # Markdown lets every item be "1.", and an unindented fence then cuts the list in two.
        all_ones = self.numbers[0] == self.numbers[-1] == other.numbers[0]
        return other.numbers[0] > self.numbers[-1] or (all_ones and self.section is other.section)


def _is_explicit(entry: Section | Item) -> bool:
    if isinstance(entry, Item):
        return entry.is_box
    number = numbering(entry.heading)
    return number is not None and number.has_word


def places(outline: Outline, found: list[Series]) -> str:
    """Gives the line that --section needs: the heading's, unless it has other lists too."""
    return ", ".join(outline.place(s.section, s.start if s.shares_section else None) for s in found)


def reads_as_actions(outline: Outline, series: Series) -> bool:
    actions = sum(words.is_action(outline.lines[entry.start]) for entry in series.entries)
    return 2 * actions >= len(series.entries)


def sections_by_role(
    section: Section, title: Section | None, role: Role = "main"
) -> Iterator[tuple[Section, Role]]:
    yield section, role
    for child in section.children:
        yield from sections_by_role(child, title, _role_within(child, role, title))


def all_series(outline: Outline, scope: Section, title: Section | None) -> list[Series]:
    """In the order of the document, with a list that something interrupts joined up again."""
    merged: list[Series] = []
    latest: dict[Form, Series] = {}
    for series in sorted(
        _series_in(outline, scope, "main", title), key=lambda series: series.start
    ):
        last = latest.get(series.form)
        if last and last.section is series.section and last.is_continued_by(series):
            last.entries += series.entries
            last.numbers += series.numbers
        else:
            merged.append(series)
            latest[series.form] = series
    neighbours = Counter(series.section for series in merged)
    for series in merged:
        series.shares_section = neighbours[series.section] > 1 or not series.section.level
    return merged


def _series_in(
    outline: Outline, section: Section, role: Role, title: Section | None
) -> Iterator[Series]:
    if words.names_rules(section.heading) and _lists_standing_orders(outline, section):
        role = "background"
    for block in section.blocks:
        if block.items and not _says_nothing(outline, block):
            numbers = [item.number for item in block.items if item.number is not None]
            form: Form = "numbers" if numbers else "bullets"
            if any(item.has_box for item in block.items):
                form, numbers = "boxes", []
            yield Series(form, role, section, list(block.items), numbers)
        elif rows := _table_of_steps(outline, block, is_expected=role == "procedure"):
            yield Series("table", role, section, [*rows], [r.number for r in rows if r.number])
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
            yield from _series_in(outline, child, _role_within(child, role, title), title)


def _role_within(section: Section, inherited: Role, title: Section | None) -> Role:
    role = inherited if section is title else role_of(section, inherited)
    is_the_subject = role == "rollback" and title and words.ROLLBACK.search(topic(title.heading))
    return inherited if is_the_subject else role


def _lists_standing_orders(outline: Outline, section: Section) -> bool:
    lines = [outline.lines[item.start] for block in section.blocks for item in block.items]
    return 2 * sum(bool(words.STANDING_ORDER.match(line)) for line in lines) > len(lines)


def _says_nothing(outline: Outline, block: Block) -> bool:
    """A table of contents, or the blanks of a template."""
    lines = (outline.lines[item.start].lstrip(" -+*.)0123456789") for item in block.items)
    return not block.items[0].has_box and all(map(_LINK_OR_BLANK.fullmatch, lines))


def role_of(section: Section, inherited: Role) -> Role:
    title = topic(section.heading)
    if inherited not in ("main", "procedure"):
        return inherited
    if words.ROLLBACK.search(title):
        return "rollback"
    roles: dict[Role, object] = {
        "procedure": words.PROCEDURE.fullmatch(title),
        "preconditions": words.PRECONDITIONS.fullmatch(title),
        "outcome": words.OUTCOME.fullmatch(title),
        "troubleshooting": words.TROUBLESHOOTING.fullmatch(title),
        "background": words.BACKGROUND.fullmatch(title),
    }
    return next((role for role, fits in roles.items() if fits), inherited)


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
    roles = Counter(role_of(section, "main") for section, _ in run)
    has_procedure = roles["procedure"] or any(_is_a_procedure(section) for section, _ in run)
    numbers_chapters = roles["background"] > 1 or (roles["background"] and has_procedure)
    return not numbers_chapters and (len(run) > 1 or role == "procedure")


def _is_a_procedure(section: Section) -> bool:
    """Such as "Failover procedure" over a numbered list, but not "Follow the procedure"."""
    has_list = any(block.type == "ordered_list" for part in section.walk() for block in part.blocks)
    return has_list and section.calls_to_act and " the " not in section.heading


def _without_substeps(run: Run) -> Run:
    """Drops "3.1" after "3", written at the level of the steps. "Step 3.1" is one of its own."""
    whole = {number.major for _, number in run if not number.minor}
    return run[:1] + [
        (section, number)
        for section, number in run[1:]
        if not number.minor or number.has_word or number.major not in whole
    ]


def _table_of_steps(outline: Outline, block: Block, is_expected: bool) -> list[Item]:
    """The rows, if the block is a table of steps. `is_expected` says that its heading is."""
    below_the_header = range(block.start + 1, block.end - 1) if block.type == "paragraph" else ()
    rule = next((n for n in below_the_header if _DELIMITER_ROW.fullmatch(outline.lines[n])), None)
    if rule is None:
        return []
    header = [topic(cell) for cell in _cells(outline.lines[rule - 1])]
    rows = {
        line: dict(enumerate(_cells(outline.lines[line])[: len(header)]))
        for line in range(rule + 1, block.end)
    }
    counter = next((n for n in (0, 1) if _counts([row.get(n, "") for row in rows.values()])), None)
    column = _action_column(header, counter)
    if column is None:
        return []
    is_named = any(_STEP.fullmatch(name) or _ACTION.fullmatch(name) for name in header)
    orders = 2 * sum(words.is_action(row.get(column, "")) for row in rows.values()) > len(rows)
    if sum([counter is not None, is_named, is_expected, orders]) < 2:  # one sign may be chance
        return []
    return [_row(line, cells, header, counter, column) for line, cells in rows.items()]


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in escapedSplit(line.strip().removeprefix("|"))]


def _counts(cells: list[str]) -> bool:
    """Whether a column numbers its rows. A row may go without, as a subheading does."""
    numbers = [int(found[1]) for cell in cells if (found := _NUMBER.fullmatch(cell))]
    return 2 * len(numbers) > len(cells) and numbers[0] <= 1 and numbers == sorted(numbers)


def _action_column(header: list[str], counter: int | None) -> int | None:
    others = [n for n, name in enumerate(header) if n != counter and name]
    names = (_STEP, _ACTION) if counter is None else (_STEP, _ACTION, _DESCRIPTION)
    named = [n for pattern in names for n in others if pattern.fullmatch(header[n])]
    if counter is None:  # "Symptom | Action" is looked up, and not worked through
        return 0 if 0 in named else None
    return next(iter(named or others), None)


def _row(
    line: int, cells: dict[int, str], header: list[str], counter: int | None, column: int
) -> Item:
    number = None if counter is None else _NUMBER.fullmatch(cells.get(counter, ""))
    details = "\n".join(
        f"- {header[n]}: {cell}" if header[n] else f"- {cell}"
        for n, cell in cells.items()
        if n != column and not (n == counter and number) and not _BLANK.fullmatch(cell)
    )
    texts = (cells.get(column, ""), details)
    return Item(line, line + 1, int(number[1]) if number else None, cells=texts)
