"""Finding the run, hold or entry that a user means by an id or a name."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from bythebook.domain import limits
from bythebook.domain.catalog.entries import ENTRY, ENTRY_ID, Entry, entry_id, name_key
from bythebook.domain.errors import BrokenChain, Refused, stop_at
from bythebook.domain.guard.holds import CALL_HOLD, CallHold, is_asked
from bythebook.domain.plan.state import PLAN, plan_id
from bythebook.domain.run import approvals
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import RUN, HoldStatus, ProtocolRun
from bythebook.persistence.repository import Repository
from bythebook.persistence.store import Query, R
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.tables import EntryRow, HoldRow, RunRow
from bythebook.projections.views import Run, run_view

_SUGGESTIONS = 3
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
        raise no_such(what, given, listing)
    if len(found) > 1:
        raise Refused(
            "ambiguous_id", f"More than one {what} begins with {prefix}. Give more of its id."
        )
    return found[0]


def no_such(what: str, given: str, listing: str = "") -> Refused:
    way_on = f"`bythebook {listing or what + 's'}` lists them."
    return Refused(f"no_such_{what}", f"There is no {what} {given!r:.60}. {way_on}")


def asked_about(repository: Repository, given: str, approver: Caller) -> str:
    """The whole id of a run that has a hold for the approver, or had one that they answered."""
    run = repository.read(RUN, by_id(repository, RunRow, given, "run", "holds").id)
    in_it = (is_asked(hold, approver) for hold in held_calls(repository) if hold.run_id == run.id)
    if not (approvals.is_asked_about(run, approver) or any(in_it)):
        raise no_such("run", given, "holds")
    return run.id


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


def held_calls(repository: Repository) -> Iterator[CallHold]:
    waiting = Query(HoldRow, [("status = ? AND id = run_id", HoldStatus.OPEN)], None)
    for row in repository.store.select(waiting):
        with suppress(BrokenChain):  # one damaged hold must not hide the others
            yield repository.read(CALL_HOLD, row.id)


def held_runs(
    repository: Repository, on_damage: Callable[[BrokenChain], None] = stop_at
) -> Iterator[ProtocolRun]:
    rows = repository.store.select(
        Query(HoldRow, [("status = ? AND id <> run_id", HoldStatus.OPEN)], "opened_at, id")
    )
    for run_id in dict.fromkeys(row.run_id for row in rows):
        try:
            if run := repository.load(RUN, run_id).state:
                yield run
        except BrokenChain as damage:
            on_damage(damage)


class UnknownName(Refused):
    """A cold cache raises this too, so names are suggested only once it is confirmed."""

    def __init__(self, name: str, user: str) -> None:
        super().__init__("not_found", f'The catalog has nothing called "{name}".')
        self.name = name
        self.user = user

    def with_advice(self, repository: Repository) -> Refused:
        from difflib import get_close_matches

        rows = repository.store.select(Query(EntryRow, [visible_to(self.user), ("NOT retired",)]))
        names, typed = {row.name_key: row.name for row in rows}, name_key(self.name)
        near = get_close_matches(typed, names, _SUGGESTIONS, cutoff=0.7)
        near += sorted((key for key in names if typed in key and key not in near), key=len)
        options = " or ".join(f'"{names[key]}"' for key in near[:_SUGGESTIONS])
        advice = f"Did you mean {options}?" if near else "Search it, or add it."
        return Refused(self.code, f"{self.message} {advice}")


def visible_to(user: str) -> tuple[str, str]:
    """The condition on a table's rows: shared ones, and this user's own."""
    return "owner IN ('', ?)", user


def find(uow: UnitOfWork, reference: str, user: str, retired: bool = False) -> Entry:
    """A user's own entry comes before a shared one, but no skill shadows a protocol.

    With `retired`, a retired entry will do if there is no other.
    """
    reference = limits.name(reference, "name or id")
    if ENTRY_ID.fullmatch(reference):
        ids = [reference]
    else:
        ids = [entry_id(reference, user), entry_id(reference, None)]
    entries = [uow.find(ENTRY, each) for each in ids]
    visible = [entry for entry in entries if entry and entry.owner in (None, user)]
    if not visible:
        raise UnknownName(reference, user)
    found = visible[0] if len(visible) == 1 else min(visible, key=_precedence)
    if found.retired and not retired:
        raise Refused(
            "retired",
            f'"{found.name}" was retired by {found.retired.by}. Search for what replaces it, or '
            "have an operator add it again.",
        )
    return found


def _precedence(entry: Entry) -> tuple[bool, bool]:
    return entry.retired is not None, entry.kind != "protocol"


def in_time(moment: datetime, item_id: str) -> str:
    """The key of an item in a list that is sent a page at a time, oldest first."""
    return f"{moment:%Y%m%d%H%M%S%f}{item_id}"
