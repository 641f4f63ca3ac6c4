"""Finding runs in the run log. A page costs the same however many runs there are."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import Any

from bythebook import lookup
from bythebook.audit import history
from bythebook.audit.archive import Archive, Progress, events_of
from bythebook.audit.filters import Filter, Finder
from bythebook.domain.errors import BrokenChain, stop_at
from bythebook.domain.events import Event
from bythebook.domain.run.state import RunStatus
from bythebook.persistence.mapper import decode
from bythebook.persistence.repository import Repository
from bythebook.projections.tables import RunRow
from bythebook.projections.views import View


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
    interrupted: bool = False  # it is held because nobody knows how a step ended
    started_by: str = ""  # `user` is who has it now
    requested_by: str | None = None
    approved_by: tuple[str, ...] = ()
    deviations: int = 0

    @property
    def standing(self) -> str:
        """Its status, or why it stands still."""
        return "interrupted" if self.interrupted else "held" if self.held else self.status


@dataclass
class RunPage(View):
    items: list[RunSummary]
    next: str | None  # pass it as `after` for the next page; None on the last


def page(
    repository: Repository, wanted: Filter, after: str | None, limit: int, oldest_first: bool
) -> RunPage:
    size = lookup.page_size(limit)
    last = None if after is None else lookup.by_id(repository, RunRow, after, "run")
    rows = Finder(repository, wanted, oldest_first).rows(last, size + 1)
    items = list(map(_summary, rows[:size]))
    return RunPage(items, items[-1].id if len(rows) > size else None)


def pages(find: Callable[..., RunPage], **wanted: Any) -> Iterator[RunPage]:
    """Each is asked for only when it is needed. `find` takes what `Audit.runs` takes."""
    yield (found := find(**wanted))
    while found.next:
        yield (found := find(**wanted | {"after": found.next}))


def histories(
    repository: Repository,
    archive: Archive,
    wanted: Filter,
    most: int | None,
    progress: Progress,
    on_damage: Callable[[BrokenChain], None] = stop_at,
) -> Iterator[Iterator[Event]]:
    """The events of each run that matches, or of the newest `most`."""
    finder, last, done = Finder(repository, wanted), None, 0
    most = sys.maxsize if most is None else lookup.page_size(most, sys.maxsize)
    while rows := finder.rows(last, min(lookup.LARGEST_PAGE, most - done)):
        events = events_of(archive, *(row.id for row in rows))
        for run_id, stream in groupby(events, attrgetter("originator_id")):
            try:
                yield map(decode, history.checked(archive, run_id, stream))
            except BrokenChain as damage:
                on_damage(damage)
        last, done = rows[-1], done + len(rows)
        progress("Reading runs", done, 0)


def _summary(row: RunRow) -> RunSummary:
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
        row.held,
        row.interrupted,
        row.started_by or "",
        row.requested_by,
        tuple(row.approved_by.split("\n")) if row.approved_by else (),
        row.deviations or 0,
    )
