"""What the audit commands take: times and ages, as a person writes them."""

import re
from datetime import UTC, datetime, timedelta

import click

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
