"""Records as CSV that a spreadsheet can open safely."""

import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import SimpleNamespace

from bythebook.domain.text import printable


def lines(columns: Sequence[str], records: Iterable[Mapping[str, object]]) -> Iterator[str]:
    writer = csv.writer(SimpleNamespace(write=str))  # so that it returns each line
    yield writer.writerow(columns)
    for record in records:
        yield writer.writerow(_cell(record[name]) for name in columns)


def _cell(value: object) -> str:
    """A spreadsheet would run what begins like a formula, so that gets a quote first."""
    text = "" if value is None else printable(str(value))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
