"""Arguments and options that several commands take, so that each has one name everywhere."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import reduce
from pathlib import Path
from typing import Any

import click

from bythebook.adapters.cli import completion
from bythebook.domain.catalog.entries import name_key
from bythebook.domain.errors import Refused
from bythebook.domain.run.state import RunStatus
from bythebook.domain.text import one_line

Decorator = Callable[[Any], Any]


def together(*decorators: Decorator) -> Decorator:
    """As if they were written one above the other."""
    return lambda function: reduce(lambda made, each: each(made), reversed(decorators), function)


def _pairs(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    parts = [each.partition("=") for each in given]
    if not all(equals for _, equals, _ in parts):
        raise click.BadParameter("write it as name=value")
    values = {name: value for name, _, value in parts}
    if len(values) < len(parts):
        raise click.BadParameter("give each name once")
    return values


def pairs(*names: str, text: str) -> Decorator:
    text = f"{text} Repeat it for each."
    return click.option(*names, multiple=True, callback=_pairs, metavar="NAME=VALUE", help=text)


def _position_or_id(_: click.Context, __: click.Parameter, given: str) -> int | str:
    return given if given[:1].isalpha() else click.INT(given)


index = click.argument("index", callback=_position_or_id)
outputs = pairs("--output", "outputs", text="A value that the step gives.")
params = pairs("--param", "-p", "params", text="A parameter of the protocol.")
start = together(
    click.argument("name", shell_complete=completion.protocols),
    params,
    click.option(
        "--from",
        "from_run",
        metavar="RUN",
        help="Carry over the done steps of a run that failed.",
        shell_complete=completion.runs,
    ),
    click.option("--requested-by", metavar="PERSON", help="Who asked for it, if a job starts it."),
)
run = click.argument("run_id", metavar="RUN", shell_complete=completion.runs)
optional_run = click.argument(
    "run_id", metavar="[RUN]", required=False, shell_complete=completion.runs
)


def of(default: str) -> Decorator:
    text = f"Whose session it is; by default, {default}."
    return click.option("--of", "owner", metavar="USER", help=text)


def file(name: str, text: str, metavar: str = "FILE", **more: Any) -> Decorator:
    return click.option(name, metavar=metavar, shell_complete=completion.files, help=text, **more)


def out(text: str, required: bool = False) -> Decorator:
    path = click.Path(path_type=Path, readable=False)
    return click.option("--out", "-o", type=path, metavar="FILE", required=required, help=text)


def reason(text: str) -> Decorator:
    return click.option("--reason", "-m", default="", help=text)


_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def age(text: str) -> timedelta:
    if found := re.fullmatch(r"([0-9]{1,4}(?:\.[0-9]+)?)([smhdw])", text):
        return timedelta(**{_UNITS[found[2]]: float(found[1])})
    raise ValueError("write it as 90s, 30m, 2h, 7d or 4w")


def time(text: str) -> datetime:
    """A time with no zone is local, like those that the commands print."""
    with suppress(ValueError):
        return datetime.now(UTC) - age(text)
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).astimezone(UTC)
    raise ValueError("write it as 2031-05-04, 2031-05-04T10:30Z, or an age such as 2h")


def end(text: str) -> datetime:
    """A date alone stands for the whole of its day."""
    with suppress(ValueError, OverflowError):
        text = str(date.fromisoformat(text) + timedelta(days=1))
    return time(text)


since = click.option("--since", type=time, help="Started then or later: a date, or 7d.")
until = click.option("--until", type=end, help="Started before then, or on that day.")


protocol = click.option(
    "--protocol",
    metavar="NAME",
    help="Only runs of this protocol.",
    shell_complete=completion.protocols,
)
filters = together(
    protocol,
    click.option("--version", type=int, help="Only runs of this version."),
    click.option(
        "--status",
        type=click.Choice([status.value for status in RunStatus]),
        help="A held run counts as running.",
    ),
    click.option("--session", help="Only runs in this session."),
    since,
    until,
    pairs("--param", "-p", "params", text="Only runs with exactly this value."),
    click.option("--approved-by", metavar="PERSON", help="Only runs in which they approved."),
    click.option("--held", is_flag=True, default=None, help="Only runs that wait for a person."),
    click.option("--deviated", is_flag=True, default=None, help="Only runs with a deviation."),
)


def id_of(typed: str, what: str, candidates: Callable[[], Iterable[tuple[str, str, str]]]) -> str:
    """An id as it was typed, or that of the one candidate (id, name, about) with this name."""
    if re.fullmatch(r"[0-9a-fA-F-]{8,}", typed):
        return typed
    found = [
        (id_, about)
        for id_, name, about in candidates()
        if name_key(name) == name_key(typed) or id_.startswith(typed)
    ]
    if len(found) > 1:
        listed = "".join(f"\n  {id_[:8]}  {one_line(about)}" for id_, about in found)
        raise Refused("ambiguous_id", f"That fits more than one {what}. Give its id:{listed}")
    return found[0][0] if found else typed
