"""Every stream that belongs to a conversation, for whoever erases or replays it."""

from typing import Any

from bythebook.domain.events import Aggregate
from bythebook.domain.family import FAMILY, family_id
from bythebook.domain.offers.state import OFFERS, offers_id
from bythebook.domain.plan.state import PLAN, plan_id
from bythebook.domain.run.state import RUN
from bythebook.domain.scratchpad import SCRATCHPAD, scratchpad_id
from bythebook.domain.tasks.state import TASKS, board_id
from bythebook.ledger.ledger import Ledger
from bythebook.ledger.store import Query
from bythebook.projections.tables import RunRow


def streams_of(ledger: Ledger, user: str, session: str) -> dict[str, Aggregate[Any]]:
    """The id and kind of each one that exists: the session's, its sub-agents' and its runs'.

    A run that was handed over belongs to the session that has it now.
    """
    family = family_id(user, session)
    kinds: dict[str, Aggregate[Any]] = {family: FAMILY}
    for path in [(), *ledger.view(lambda change: change.get(FAMILY, family)).children]:
        plan = plan_id(user, session, *path)
        kinds[plan] = PLAN
        kinds |= {scratchpad_id(plan): SCRATCHPAD, offers_id(plan): OFFERS, board_id(plan): TASKS}
    runs = Query(RunRow, [("session_id = ? AND user_name = ?", session, user)], "started_at, id")
    kinds |= {row.id: RUN for row in ledger.store.select(runs)}
    existing = ledger.store.events.heads(list(kinds))
    return {stream_id: kind for stream_id, kind in kinds.items() if stream_id in existing}
