"""Finding runs in the run log. A page costs the same however many runs there are."""

import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, partial
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from bythebook import lookup, wiring
from bythebook.audit import history
from bythebook.audit.archive import OnProgress, events_of, no_progress
from bythebook.domain import limits
from bythebook.domain.catalog.entries import SourceFile, name_key
from bythebook.domain.errors import BrokenChain, Refused, stop_at
from bythebook.domain.events import Event
from bythebook.domain.run.state import RUN, RunStatus
from bythebook.domain.text import one_line
from bythebook.lookup import UnknownName
from bythebook.persistence.mapper import decode
from bythebook.persistence.repository import Repository
from bythebook.persistence.store import Query
from bythebook.projections import sheet, tags
from bythebook.projections.tables import EntryRow, RunRow, TagRow
from bythebook.projections.views import Deviation, View, run_view

Condition = tuple[Any, ...]

_CSV_COLUMNS = (
    *("id", "protocol_id", "name", "version", "status", "user", "session", "started_at"),
    *("ended_at", "held", "report", "reason", "interrupted", "started_by", "requested_by"),
    *("params", "approved_by", "deviated", "deviations", "rollback", "source", "watched"),
)
_MOST_PARAMS = 20
# Postgres would turn an EXISTS into a join, and find every match before it takes a page.
_HAS_TAG = (
    "(SELECT count(*) FROM bythebook_run_tags AS other"
    " WHERE other.run_id = {run_id} AND other.tag = ?) > 0"
)


class Filter(NamedTuple):
    protocol: str | None = None
    version: int | None = None
    status: str | None = None
    user: str | None = None  # who started it, has it or has had it
    session: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    param: Sequence[str] = ()  # each as name=value
    approved_by: str | None = None
    held: bool | None = None
    deviated: bool | None = None
    owner: str | None = None  # who has it now


@dataclass
class Details(View):
    """What the run log's own rows do not hold."""

    report: str | None
    reason: str | None
    params: dict[str, str]
    deviations: list[Deviation]
    rollback: str | None
    source: SourceFile | None  # of the version that ran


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
    held: bool  # it needs somebody, for a hold or for `waits_for`
    interrupted: bool = False  # it is held because nobody knows how a step ended
    started_by: str = ""  # `user` is who has it now
    requested_by: str | None = None
    approved_by: tuple[str, ...] = ()
    deviations: int = 0
    watched: bool = False  # a host reported its calls, so its locks were enforced
    waits_for: str | None = None  # as for a run
    details: Details | None = None  # if they were asked for

    @property
    def standing(self) -> str:
        """Its status, or why it stands still."""
        if not self.held:
            return self.status
        return "interrupted" if self.interrupted else "waiting" if self.waits_for else "held"


@dataclass
class RunPage(View):
    items: list[RunSummary]
    next: str | None  # pass it as `after` for the next page; None on the last


def page(
    repository: Repository, wanted: Filter, after: str | None, limit: int, oldest_first: bool
) -> RunPage:
    size = lookup.page_size(limit)
    last = None if after is None else lookup.by_id(repository, RunRow, after, "run")
    finder = _Finder(repository, wanted, oldest_first)
    rows = finder.rows(last, size + 1)
    items = [_summary(row, row.id in finder.with_held_calls) for row in rows[:size]]
    return RunPage(items, items[-1].id if len(rows) > size else None)


def add_details(repository: Repository, runs: list[RunSummary]) -> None:
    versions = cache(partial(history.versions, wiring.archive_of(repository.store)))
    for summary in runs:
        run, entry = repository.read(RUN, summary.id), versions(summary.protocol_id)
        source = entry[run.version].origin.source if run.version in entry else None
        summary.details = Details.of(run, deviations=run_view(run, []).deviations, source=source)


def csv_lines(runs: Iterable[RunSummary]) -> Iterator[str]:
    """Of runs that were found with their details."""
    return sheet.lines(_CSV_COLUMNS, map(_csv_record, runs))


def _csv_record(run: RunSummary) -> dict[str, object]:
    details = run.details
    assert details
    departures = (
        f"{d.step_id} {d.text}: {d.how}, by {d.by}: {d.reason}" for d in details.deviations
    )
    cells = {
        "params": " ".join(f"{name}={shlex.quote(text)}" for name, text in details.params.items()),
        "approved_by": "; ".join(run.approved_by),
        "deviated": bool(details.deviations),
        "deviations": "\n".join(one_line(each, 2000) for each in departures),
    }
    return run.to_dict() | vars(details) | cells


def pages(find: Callable[..., RunPage], **wanted: Any) -> Iterator[RunPage]:
    """Each is asked for only when it is needed. `find` takes what `Audit.runs` takes."""
    yield (found := find(**wanted))
    while found.next:
        yield (found := find(**wanted | {"after": found.next}))


def every(find: Callable[..., RunPage], **wanted: Any) -> Iterator[RunSummary]:
    found = pages(find, **{"limit": lookup.LARGEST_PAGE} | wanted)
    return (run for page in found for run in page.items)


def histories(
    repository: Repository,
    wanted: Filter,
    most: int | None = None,
    progress: OnProgress = no_progress,
    on_damage: Callable[[BrokenChain], None] = stop_at,
) -> Iterator[Iterator[Event]]:
    """The events of each run that matches, or of the newest `most`."""
    archive = wiring.archive_of(repository.store)
    finder, last, done = _Finder(repository, wanted), None, 0
    most = sys.maxsize if most is None else lookup.page_size(most, sys.maxsize)
    while rows := finder.rows(last, min(lookup.LARGEST_PAGE, most - done)):
        events = events_of(archive, *(row.id for row in rows))
        for run_id, stream in groupby(events, attrgetter("originator_id")):
            try:
                yield map(decode, history.read(archive, run_id, stream))
            except BrokenChain as damage:
                on_damage(damage)
        last, done = rows[-1], done + len(rows)
        progress("Reading runs", done, 0)


def _summary(row: RunRow, has_held_call: bool) -> RunSummary:
    if row.status not in tuple(RunStatus):
        raise BrokenChain(row.id, 1, "its row in the run log has no valid status")
    return RunSummary.of(
        row,
        status=RunStatus(row.status),
        held=row.held or (has_held_call and not row.ended_at),
        user=row.user_name,
        session=row.session_id,
        started_by=row.started_by or "",
        approved_by=tuple(row.approved_by.split("\n")) if row.approved_by else (),
        deviations=row.deviations or 0,
        watched=bool(row.watched),
    )


def left_open(wanted: Filter, now: datetime, age: timedelta) -> Filter:
    if wanted.status not in (None, RunStatus.RUNNING):
        raise Refused("invalid_argument", "A run that is left open is running. Give no status.")
    if not isinstance(age, timedelta) or not timedelta(0) <= age < timedelta(days=36500):
        raise Refused("invalid_argument", "An age is a timedelta, of up to a hundred years.")
    until = min(now - age, moment(wanted.until, "until") or now)
    return wanted._replace(status=RunStatus.RUNNING, until=until)


def moment(given: object, what: str) -> datetime | None:
    if given is None:
        return None
    if not isinstance(given, datetime) or given.tzinfo is None:
        raise Refused("invalid_argument", f"`{what}` must be a datetime with a time zone.")
    return given


class _Finder:
    def __init__(self, repository: Repository, wanted: Filter, oldest_first: bool = False) -> None:
        self._select = repository.store.select
        self._beyond, self._order = (">", "ASC") if oldest_first else ("<", "DESC")
        self._times = _given(
            ("started_at >= ?", moment(wanted.since, "since")),
            ("started_at < ?", moment(wanted.until, "until")),
        )
        self._columns = _columns(repository, wanted)
        # A call's hold is a stream of its own, so its run's row does not know of it.
        self.with_held_calls = {it.run_id for it in lookup.held_calls(repository) if it.run_id}
        if wanted.held is not None:
            self._columns.append(_held(wanted.held, sorted(self.with_held_calls)))
        self._tags = _tags(wanted)
        self._lacks = [tags.DEVIATED] if wanted.deviated is False else []
        # Few runs are open or in one session, so those are best found first.
        self._few = wanted.held or wanted.status == RunStatus.RUNNING or wanted.session

    def rows(self, last: RunRow | None, limit: int) -> list[RunRow]:
        """Those that follow `last`."""
        if self._few or not self._tags:
            where = [*self._columns, *self._tagged("bythebook_runs.id", self._tags)]
            return self._select(self._page(RunRow, "id", where, last, limit))
        where = [
            ("tag = ?", self._tags[0]),
            *self._tagged("bythebook_run_tags.run_id", self._tags[1:]),
        ]
        if self._columns:
            all_hold = " AND ".join(each[0] for each in self._columns)
            run = f"SELECT 1 FROM bythebook_runs AS run WHERE run.id = run_id AND {all_hold}"
            where.append((f"EXISTS ({run})", *(v for each in self._columns for v in each[1:])))
        ids = [row.run_id for row in self._select(self._page(TagRow, "run_id", where, last, limit))]
        order = f"started_at {self._order}, id {self._order}"
        return self._select(Query(RunRow, [_one_of("id", ids)], order)) if ids else []

    def _tagged(self, run_id: str, wanted: list[str]) -> list[Condition]:
        has = _HAS_TAG.format(run_id=run_id)
        return [*((has, tag) for tag in wanted), *((f"NOT {has}", tag) for tag in self._lacks)]

    def _page(
        self, row: Any, id_: str, where: list[Condition], last: RunRow | None, limit: int
    ) -> Query[Any]:
        beyond, order, where = self._beyond, self._order, [*where, *self._times]
        if last:
            # The first half is what an index that ends in started_at can use.
            onward = f"started_at {beyond}= ? AND (started_at {beyond} ? OR {id_} {beyond} ?)"
            where.append((onward, last.started_at, last.started_at, last.id))
        return Query(row, where, f"started_at {order}, {id_} {order}", limit)


def _columns(repository: Repository, wanted: Filter) -> list[Condition]:
    status, version, session = wanted.status, wanted.version, wanted.session
    if status is not None and status not in tuple(RunStatus):
        raise Refused("invalid_argument", f"A run's status is one of: {', '.join(RunStatus)}.")
    if version is not None and not (isinstance(version, int) and 0 < version < 2**31):
        raise Refused("invalid_argument", "A protocol's version is a whole number from 1.")
    conditions = _given(
        ("version = ?", version),
        ("status = ?", status),
        ("user_name = ?", wanted.owner),
        ("session_id = ?", None if session is None else limits.name(session, "session id")),
    )
    if wanted.protocol is not None:
        conditions.append(naming("protocol_id", repository, wanted.protocol))
    return conditions


def _held(is_held: bool, also: list[str]) -> Condition:
    if not also:
        return "held = ?", is_held
    among, *ids = _one_of("id", also)
    return (f"{'' if is_held else 'NOT '}(held = ? OR ({among} AND ended_at IS NULL))", True, *ids)


def _tags(wanted: Filter) -> list[str]:
    """The one that the fewest runs are likely to have comes first."""
    found = [tags.DEVIATED] if wanted.deviated else []
    pairs = [limits.note(each, "parameter").partition("=") for each in wanted.param]
    if len(pairs) > _MOST_PARAMS or not all(equals for _, equals, _ in pairs):
        raise Refused("invalid_argument", f"Give up to {_MOST_PARAMS} parameters, as name=value.")
    found += [tags.param(name, value) for name, _, value in pairs]
    if wanted.approved_by is not None:
        found.append(tags.approver(limits.name(wanted.approved_by, "approver")))
    if wanted.user is not None:
        found.append(tags.user(limits.name(wanted.user, "user")))
    return found


def naming(column: str, repository: Repository, protocol: str) -> Condition:
    """A name may be that of a shared entry, and of any number of personal ones."""
    named = ("name_key = ? OR id = ?", name_key(limits.name(protocol, "protocol")), protocol)
    ids = [entry.id for entry in repository.store.select(Query(EntryRow, [named]))]
    if not ids:
        raise UnknownName(protocol, "").with_advice(repository)  # it suggests shared names only
    return _one_of(column, ids)


def _given(*conditions: Condition) -> list[Condition]:
    return [each for each in conditions if each[1] is not None]


def _one_of(column: str, values: list[str]) -> Condition:
    return (f"{column} IN ({', '.join('?' * len(values))})", *values)
