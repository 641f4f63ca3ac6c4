"""Steps written as the rows of a table."""

import re

from markdown_it.rules_block.table import escapedSplit

from bythebook.adapters.formats.outline import Block, Item, Outline
from bythebook.adapters.formats.vocabulary import is_action, topic

_DELIMITER_ROW = re.compile(r"(?=.*\|)(?=.*-)[ \t|:-]+")
_NUMBER = re.compile(r"\W*(?:step ?)?([0-9]{1,4})(?:\.[0-9]{1,3}|[a-z])?\W*", re.IGNORECASE)
_BLANK = re.compile(r"[\s\-\u2013\u2014]*|\[[ xX]?\]|[☐☑☒]")
_STEP = re.compile(r"steps?(?: (?:no|number))?|schritt|[ée]tape|paso|步骤|手順", re.IGNORECASE)
_ACTION = re.compile(r"(?:action|task|instruction)s?|activity|what to do|操作|作業", re.IGNORECASE)
_DESCRIPTION = re.compile(r"description|what|procedure|check", re.IGNORECASE)


def steps(outline: Outline, block: Block, is_expected: bool) -> list[Item]:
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
    orders = 2 * sum(is_action(row.get(column, "")) for row in rows.values()) > len(rows)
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
