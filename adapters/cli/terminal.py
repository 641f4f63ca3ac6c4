"""Whatever a command prints passes here."""

import json
import os
import select
import sys
from contextlib import suppress
from typing import Any

import click
from pydantic_core import to_jsonable_python

from bythebook.domain.text import printable, printable_json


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
