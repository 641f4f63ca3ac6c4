"""What the audit commands take: filters, and times and ages as a person writes them."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import click

from bythebook.adapters.cli import completion
from bythebook.adapters.cli.command import Invocation
from bythebook.adapters.cli.options import pairs_option
from bythebook.domain.run.state import RunStatus

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _age(text: str) -> timedelta | None:
    found = re.fullmatch(r"([0-9]{1,4}(?:\.[0-9]+)?)([smhdw])", text)
    return timedelta(**{_UNITS[found[2]]: float(found[1])}) if found else None


class _Age(click.ParamType[timedelta]):
    name = "age"

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> timedelta:
        if (age := _age(value)) is None:
            self.fail("write it as 90s, 30m, 2h, 7d or 4w", param, ctx)
        return age


class _Time(click.ParamType[datetime]):
    name = "time"

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> datetime:
        """A time with no zone is local, like those that the commands print."""
        if (age := _age(value)) is not None:
            return datetime.now(UTC) - age
        try:
            return datetime.fromisoformat(value).astimezone(UTC)
        except (ValueError, OverflowError):
            self.fail("write it as 2031-05-04, 2031-05-04T10:30Z, or an age such as 2h", param, ctx)


AGE = _Age()
TIME = _Time()

since_option = click.option("--since", type=TIME, help="Started then or later: a date, or 7d.")
until_option = click.option("--until", type=TIME, help="Started before then.")


protocol_option = click.option(
    "--protocol",
    metavar="NAME",
    help="Only runs of this protocol.",
    shell_complete=completion.protocols,
)
_FILTERS = (
    protocol_option,
    click.option("--version", type=int, help="Only runs of this version."),
    click.option(
        "--status",
        type=click.Choice([status.value for status in RunStatus]),
        help="A held run counts as running.",
    ),
    click.option("--session", help="Only runs in this session."),
    since_option,
    until_option,
    pairs_option("--param", "-p", "params", text="Only runs with exactly this value."),
    click.option("--approved-by", metavar="PERSON", help="Only runs in which they approved."),
    click.option("--held", is_flag=True, default=None, help="Only runs that wait for a person."),
    click.option("--deviated", is_flag=True, default=None, help="Only runs with a deviation."),
)


def filter_options(function: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_FILTERS):
        function = option(function)
    return function


def filter_of(cli: Invocation, options: dict[str, Any]) -> dict[str, Any]:
    """Here --user is a filter, which a server would take for a claim to be that person."""
    given, cli.user = options | {"user": cli.user}, None
    return {name: value for name, value in given.items() if value not in (None, {})}
