"""Whatever a command prints passes here: text, tables, CSV, JSON and progress."""

import json
import os
import select
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import click
from pydantic_core import to_jsonable_python

from bythebook.audit.archive import OnProgress
from bythebook.domain.text import one_line, printable, printable_json


def say(text: str, *, err: bool = False, nl: bool = True, **style: Any) -> None:
    """Users' text cannot drive the terminal."""
    safe = printable(text)
    styled = click.style(safe, **style) if style and not os.environ.get("NO_COLOR") else safe
    write(styled, err=err, nl=nl)


def write(text: str | bytes, *, err: bool = False, nl: bool = True) -> None:
    """A reader that has left, as `head` does, must not stop a run or an import half-way."""
    with suppress(BrokenPipeError):
        click.echo(text, err=err, nl=nl)


def nobody_reads() -> bool:
    """Whether standard output is a pipe whose reader has left."""
    poll = select.poll()
    poll.register(1, 0)  # errors and hang-ups are reported unasked
    return any(event & (select.POLLERR | select.POLLHUP) for _, event in poll.poll(0))


def drop_unread() -> None:
    """Otherwise Python tries to write it again as it exits, complains, and exits with 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def as_json(data: object, indent: int | None = 2) -> str:
    """Non-ASCII text stays as it is, except for what a terminal would act on."""
    return printable_json(json.dumps(to_jsonable_python(data), ensure_ascii=False, indent=indent))


_CLEAR_LINE = "\r\x1b[K"
_SECONDS_BETWEEN_LINES = 5


def table(rows: Iterable[Sequence[object]]) -> list[str]:
    from wcwidth import wcswidth  # slow to load, and most commands print no table

    cells = [[one_line(str(value), 60) for value in row] for row in rows]
    widths = [max(map(wcswidth, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(c + " " * (w - wcswidth(c)) for c, w in zip(row, widths, strict=True)).rstrip()
        for row in cells
    ]


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f}{unit}"
    return f"{seconds:.1f}s"


def print_json_list(items: Iterable[object]) -> None:
    """One JSON array, written as its items come."""
    separator = "[\n"
    for item in items:
        write(separator + as_json(item, indent=None), nl=False)
        separator = ",\n"
    write("[]" if separator == "[\n" else "\n]")


@contextmanager
def showing_progress() -> Iterator[OnProgress]:
    """On standard error: a running count at a terminal, and elsewhere a line every few seconds."""
    at_terminal, due = sys.stderr.isatty(), time.monotonic() + _SECONDS_BETWEEN_LINES

    def show(doing: str, done: int, total: int) -> None:
        nonlocal due
        count = f"{doing}: {done:,}" + (f" of {total:,}" if total else "")
        if at_terminal:
            write(_CLEAR_LINE + count, err=True, nl=False)
        elif time.monotonic() >= due:
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            say(count, err=True)

    try:
        yield show
    finally:
        write(_CLEAR_LINE * at_terminal, err=True, nl=False)
