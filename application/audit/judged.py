"""Reading the agent's own tool calls back: a run's, a session's, and each rule's refusals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from itertools import groupby
from operator import attrgetter
from typing import Any

from bythebook.audit import history, listing
from bythebook.audit.archive import Archive
from bythebook.dispatch import Dispatcher
from bythebook.domain.calls.record import RuleId
from bythebook.domain.errors import Refused
from bythebook.domain.guard.memory import MEMORY, Opened
from bythebook.persistence.mapper import decode
from bythebook.persistence.store import Query
from bythebook.projections import calls
from bythebook.projections.calls import Call
from bythebook.projections.tables import SessionRow, TallyRow, rows_of
from bythebook.projections.views import View


@dataclass
class Refusals(View):
    """What one rule has refused in one session, or would have."""

    rule: RuleId
    refused: int
    would_refuse: int
    user: str
    session: str


@dataclass
class RuleStats(View):
    rule: RuleId
    refused: int
    would_refuse: int
    sessions: list[Refusals]


def by_rule(found: Iterable[Refusals]) -> list[RuleStats]:
    grouped = ((rule, list(each)) for rule, each in groupby(found, attrgetter("rule")))
    return [
        RuleStats(rule, sum(s.refused for s in each), sum(s.would_refuse for s in each), each)
        for rule, each in grouped
    ]


def of_run(archive: Archive, run_id: str) -> dict[int, Call]:
    return calls.of_run(map(decode, history.of_run(archive, run_id)))


def of_session(here: Dispatcher, archive: Archive, session: str, user: str | None) -> list[Call]:
    where = [("session_id = ?", session), *here.visible_runs()]
    where += [("user_name = ?", user)] if user else []
    rows = here.repository.store.select(Query(SessionRow, where))
    if len(rows := [row for row in rows if row.user_name == here.user] or rows) > 1:
        people = ", ".join(row.user_name for row in rows[:10])
        raise Refused("ambiguous_id", f"{people} each have such a session. Name the user.")
    events = (
        each.event for row in rows for each in history.recorded(history.read(archive, row.id))
    )
    return calls.of_session(events, cache(partial(of_run, archive)))


def refusals(
    here: Dispatcher,
    archive: Archive,
    name: str | None,
    since: datetime | None,
    until: datetime | None,
) -> list[Refusals]:
    where = [listing.naming("entry_id", here.repository, name)] if name else []
    order = "entry, entry_id, version DESC, rule_key, number, id"
    rows = here.repository.store.select(Query(TallyRow, where, order))
    if since or until:
        within = cache(partial(_counted_again, archive, since, until))
        rows = [each for row in rows for each in within(row.calls_id) if each.id == row.id]
    return [
        Refusals(_rule(row), row.refused, row.would_refuse, row.user_name, row.session_id)
        for row in rows
    ]


def _counted_again(
    archive: Archive, since: datetime | None, until: datetime | None, calls_id: str
) -> Sequence[Any]:
    """A session's rows as they would be, had it made only the calls of that period."""
    state = MEMORY.empty
    for event in map(decode, history.read(archive, calls_id)):
        is_within = (since or event.at) <= event.at and not (until and until <= event.at)
        state = event.mutate(state) if is_within or isinstance(event, Opened) else state
    return rows_of(MEMORY, state)


def _rule(row: TallyRow) -> RuleId:
    key: Any = row.rule_key
    return RuleId(
        entry_id=row.entry_id, entry=row.entry, version=row.version, number=row.number, key=key
    )
