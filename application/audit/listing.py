"""Finding runs in the run log. A page costs the same however many runs there are."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from bythebook.audit import history
from bythebook.audit.archive import Archive, Progress, events_of
from bythebook.catalog.finding import UnknownName
from bythebook.domain import limits
from bythebook.domain.catalog.entries import name_key
from bythebook.domain.errors import BrokenChain, Refused, stop_at
from bythebook.domain.events import Event
from bythebook.domain.run.state import HoldStatus, RunStatus
from bythebook.persistence.mapper import decode
from bythebook.persistence.repository import Repository
from bythebook.persistence.store import Query
from bythebook.projections.tables import EntryRow, HoldRow, RunRow
from bythebook.projections.views import View
from bythebook.runs import lookup

Condition = tuple[Any, ...]


@dataclass
class RunSummary(View):
    id: str
    protocol_id: str
    name: str
    version: int
    status: RunStatus
    user: str
    session: str
    started_at: datetime
    ended_at: datetime | None
    held: bool


@dataclass
class RunPage(View):
    items: list[RunSummary]
    next: str | None  # pass it as `after` for the next page; None on the last


class Filter(NamedTuple):
    protocol: str | None = None
    version: int | None = None
    status: str | None = None
    user: str | None = None
    session: str | None = None
    since: datetime | None = None
    until: datetime | None = None


def page(
    repository: Repository, wanted: Filter, after: str | None, limit: int, oldest_first: bool
) -> RunPage:
    size = lookup.page_size(limit)
    last = None if after is None else lookup.by_id(repository, RunRow, after, "run")
    rows = _rows(repository, _conditions(repository, wanted), last, size + 1, oldest_first)
    held = _held(repository, [row.id for row in rows[:size] if row.status == RunStatus.RUNNING])
    items = [_summary(row, row.id in held) for row in rows[:size]]
    return RunPage(items, items[-1].id if len(rows) > size else None)


def left_open(wanted: Filter, now: datetime, age: timedelta) -> Filter:
    if wanted.status not in (None, RunStatus.RUNNING):
        raise Refused("invalid_argument", "A run that is left open is running. Give no status.")
    if not isinstance(age, timedelta) or not timedelta(0) <= age < timedelta(days=36500):
        raise Refused("invalid_argument", "An age is a timedelta, of up to a hundred years.")
    until = min(now - age, moment(wanted.until, "until") or now)
    return wanted._replace(status=RunStatus.RUNNING, until=until)


def histories(
    repository: Repository,
    archive: Archive,
    wanted: Filter,
    most: int | None,
    progress: Progress,
    on_damage: Callable[[BrokenChain], None] = stop_at,
) -> Iterator[Iterator[Event]]:
    """The events of each run that matches, or of the newest `most`."""
    conditions, last, done = _conditions(repository, wanted), None, 0
    most = sys.maxsize if most is None else lookup.page_size(most, sys.maxsize)
    while rows := _rows(repository, conditions, last, min(lookup.LARGEST_PAGE, most - done), False):
        events = events_of(archive, *(row.id for row in rows))
        for run_id, stream in groupby(events, attrgetter("originator_id")):
            try:
                yield map(decode, history.checked(archive, run_id, stream))
            except BrokenChain as damage:
                on_damage(damage)
        last, done = rows[-1], done + len(rows)
        progress("Reading runs", done, 0)


def moment(given: object, what: str) -> datetime | None:
    if given is None:
        return None
    if not isinstance(given, datetime) or given.tzinfo is None:
        raise Refused("invalid_argument", f"`{what}` must be a datetime with a time zone.")
    return given


def _rows(
    repository: Repository,
    where: list[Condition],
    last: RunRow | None,
    limit: int,
    oldest_first: bool,
) -> list[RunRow]:
    beyond, order = (">", "ASC") if oldest_first else ("<", "DESC")
    if last:
        # The first half is what an index that ends in started_at can use.
        onward = f"started_at {beyond}= ? AND (started_at {beyond} ? OR id {beyond} ?)"
        where = [*where, (onward, last.started_at, last.started_at, last.id)]
    return repository.store.select(Query(RunRow, where, f"started_at {order}, id {order}", limit))


def _conditions(repository: Repository, wanted: Filter) -> list[Condition]:
    protocol, version, status, user, session, since, until = wanted
    if status is not None and status not in tuple(RunStatus):
        raise Refused("invalid_argument", f"A run's status is one of: {', '.join(RunStatus)}.")
    if version is not None and not (isinstance(version, int) and 0 < version < 2**31):
        raise Refused("invalid_argument", "A protocol's version is a whole number from 1.")
    values = {
        "version = ?": version,
        "status = ?": status,
        "user_name = ?": None if user is None else limits.name(user, "user"),
        "session_id = ?": None if session is None else limits.name(session, "session id"),
        "started_at >= ?": moment(since, "since"),
        "started_at < ?": moment(until, "until"),
    }
    conditions: list[Condition] = [each for each in values.items() if each[1] is not None]
    if protocol is not None:
        conditions.append(_one_of("protocol_id", _protocol_ids(repository, protocol)))
    return conditions


def _protocol_ids(repository: Repository, protocol: str) -> list[str]:
    """A name may be that of a shared entry, and of any number of personal ones."""
    named = ("name_key = ? OR id = ?", name_key(limits.name(protocol, "protocol")), protocol)
    ids = [entry.id for entry in repository.store.select(Query(EntryRow, [named]))]
    if not ids:
        raise UnknownName(protocol, "").with_advice(repository)  # it suggests shared names only
    return ids


def _held(repository: Repository, run_ids: list[str]) -> set[str]:
    holds = repository.store.select(Query(HoldRow, [_one_of("run_id", run_ids)])) if run_ids else []
    return {hold.run_id for hold in holds if hold.status == HoldStatus.OPEN}


def _one_of(column: str, values: list[str]) -> Condition:
    return (f"{column} IN ({', '.join('?' * len(values))})", *values)


def _summary(row: RunRow, held: bool) -> RunSummary:
    if row.status not in tuple(RunStatus):
        raise BrokenChain(row.id, 1, "its row in the run log has no valid status")
    return RunSummary(
        row.id,
        row.protocol_id,
        row.name,
        row.version,
        RunStatus(row.status),
        row.user_name,
        row.session_id,
        row.started_at,
        row.ended_at,
        held,
    )
