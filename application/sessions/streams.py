"""Every stream that belongs to a conversation, for whoever erases or replays it."""

from typing import Any

from bythebook.domain.events import Aggregate
from bythebook.domain.guard.holds import CALL_HOLD
from bythebook.domain.guard.memory import MEMORY, hold_id
from bythebook.domain.ids import memory_id
from bythebook.domain.offers import OFFERS, offers_id
from bythebook.domain.plan.state import PLAN, plan_id
from bythebook.domain.run.state import RUN
from bythebook.domain.scratchpad import SCRATCHPAD, scratchpad_id
from bythebook.domain.sub_agents import SUB_AGENTS, sub_agents_id
from bythebook.domain.tasks.state import TASKS, board_id
from bythebook.persistence.repository import Repository
from bythebook.persistence.store import Query
from bythebook.projections.tables import RunRow


def streams_of(repository: Repository, user: str, session: str) -> dict[str, Aggregate[Any]]:
    """The id and kind of each one that exists: the session's, its sub-agents' and its runs'.

    A run that was handed over belongs to the session that has it now.
    """
    sub_agents = sub_agents_id(user, session)
    kinds: dict[str, Aggregate[Any]] = {sub_agents: SUB_AGENTS}
    for path in [(), *repository.read(SUB_AGENTS, sub_agents).children]:
        plan = plan_id(user, session, *path)
        kinds[plan] = PLAN
        kinds |= {scratchpad_id(plan): SCRATCHPAD, offers_id(plan): OFFERS, board_id(plan): TASKS}
    memory = repository.read(MEMORY, memory_id(user, session))
    kinds[memory_id(user, session)] = MEMORY
    kinds |= {hold_id(user, session, number): CALL_HOLD for number in range(memory.holds)}
    runs = Query(RunRow, [("session_id = ? AND user_name = ?", session, user)], "started_at, id")
    kinds |= {row.id: RUN for row in repository.store.select(runs)}
    existing = repository.store.heads(list(kinds))
    return {stream_id: kind for stream_id, kind in kinds.items() if stream_id in existing}
