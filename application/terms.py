"""The terms on which a server acts for one caller. An engine used directly has none."""

from datetime import datetime
from typing import NamedTuple

from bythebook.runs.reports import CheckReport


class Terms(NamedTuple):
    four_eyes: bool = False
    commands_in: str | None = None  # the one folder in which commands are run, if any
    reports: tuple[CheckReport, ...] | None = None  # with none, the caller runs no checks
    opened_at: datetime | None = None  # when the caller's own engine was opened
