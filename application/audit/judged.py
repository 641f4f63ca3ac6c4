"""Reading the agent's own tool calls back: a run's, a session's, and each rule's refusals."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from bythebook.audit import history
from bythebook.audit.archive import Archive
from bythebook.dispatch import Dispatcher
from bythebook.domain.calls.record import RuleId
from bythebook.domain.errors import Refused
from bythebook.persistence.mapper import decode
from bythebook.persistence.store import Query
from bythebook.projections import calls
from bythebook.projections.calls import Call
from bythebook.projections.tables import SessionRow, TallyRow
from bythebook.projections.views import View


@dataclass
class Refusals(View):
    """What one rule has refused in one session, or would have."""

    rule: RuleId
    refused: int
    would_refuse: int
    user: str
    session: str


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


def refusals(here: Dispatcher, entry_id: str | None) -> list[Refusals]:
    where = [("entry_id = ?", entry_id)] if entry_id else []
    order = "entry, version DESC, rule_key, number, id"
    return [
        Refusals(_rule(row), row.refused, row.would_refuse, row.user_name, row.session_id)
        for row in here.repository.store.select(Query(TallyRow, where, order))
    ]


def _rule(row: TallyRow) -> RuleId:
    key: Any = row.rule_key
    return RuleId(
        entry_id=row.entry_id, entry=row.entry, version=row.version, number=row.number, key=key
    )
