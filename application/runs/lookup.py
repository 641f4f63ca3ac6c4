"""Finding runs and holds across sessions."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from bythebook.domain.errors import BrokenChain, Refused, stop_at
from bythebook.domain.plan.state import PLAN, plan_id
from bythebook.domain.run.state import RUN, HoldStatus, ProtocolRun
from bythebook.persistence.repository import Repository
from bythebook.persistence.store import Query, R
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.tables import HoldRow, RunRow
from bythebook.projections.views import Hold, Run, hold_view, run_view

DEFAULT_PAGE = 20
LARGEST_PAGE = 200


def by_id(
    repository: Repository,
    row: type[R],
    given: str,
    what: str,
    listing: str = "",
    where: Sequence[tuple[Any, ...]] = (),
) -> R:
    """The row with this id, or the only one whose id begins this way."""
    prefix = str(given).strip().lower()
    found = []
    if re.fullmatch(r"[0-9a-f-]{1,36}", prefix):
        starts = ("id >= ? AND id < ?", prefix, prefix + "~")
        found = repository.store.select(Query(row, [starts, *where], limit=2))
    if not found:
        way_on = f"`bythebook {listing or what + 's'}` lists them."
        raise Refused(f"no_such_{what}", f"There is no {what} {given!r:.60}. {way_on}")
    if len(found) > 1:
        raise Refused(
            "ambiguous_id", f"More than one {what} begins with {prefix}. Give more of its id."
        )
    return found[0]


def view_of(uow: UnitOfWork, run_id: str) -> Run:
    run = uow.get(RUN, run_id)
    return run_view(run, uow.get(PLAN, plan_id(run.user, run.session)).positions_of(run_id))


def page_size(limit: int, largest: int = LARGEST_PAGE) -> int:
    if not isinstance(limit, int):
        raise Refused("invalid_argument", "A limit is a whole number.")
    return max(1, min(limit, largest))


def newest(repository: Repository, where: Sequence[tuple[Any, ...]], limit: int) -> list[Run]:
    rows = repository.store.select(
        Query(RunRow, where, "started_at DESC, id DESC", page_size(limit))
    )
    return repository.view(lambda uow: [view_of(uow, row.id) for row in rows])


def open_holds(repository: Repository) -> list[Hold]:
    """Oldest first."""
    return [hold_view(run, hold) for run in held_runs(repository) for hold in run.holds]


def held_runs(
    repository: Repository, on_damage: Callable[[BrokenChain], None] = stop_at
) -> Iterator[ProtocolRun]:
    rows = repository.store.select(
        Query(HoldRow, [("status = ?", HoldStatus.OPEN)], "opened_at, id")
    )
    for run_id in dict.fromkeys(row.run_id for row in rows):
        try:
            if run := repository.load(RUN, run_id).state:
                yield run
        except BrokenChain as damage:
            on_damage(damage)
