"""Every kind of stream. Whatever reads a whole store imports this, and so knows every event."""

from typing import Any

from bythebook.domain.attachments import ATTACHMENT
from bythebook.domain.bookmarks import BOOKMARK
from bythebook.domain.catalog.entries import ENTRY
from bythebook.domain.catalog.proposals import PROPOSAL
from bythebook.domain.events import Aggregate
from bythebook.domain.four_eyes import ACT
from bythebook.domain.groups import GROUPS
from bythebook.domain.guard.counters import COUNTER
from bythebook.domain.guard.handovers import HANDOVER
from bythebook.domain.guard.holds import CALL_HOLD
from bythebook.domain.guard.memory import MEMORY
from bythebook.domain.guard.standing import STANDING
from bythebook.domain.offers import OFFERS
from bythebook.domain.plan import events as _plan_events  # noqa: F401
from bythebook.domain.plan.state import PLAN
from bythebook.domain.protocol_lock import PROTOCOL_LOCK
from bythebook.domain.roles import ROLES
from bythebook.domain.run import events as _run_events  # noqa: F401
from bythebook.domain.run.state import RUN
from bythebook.domain.scratchpad import SCRATCHPAD
from bythebook.domain.sign_ins import PEOPLE, SIGN_IN
from bythebook.domain.sub_agents import SUB_AGENTS
from bythebook.domain.tasks import events as _task_events  # noqa: F401
from bythebook.domain.tasks.state import TASKS
from bythebook.domain.tokens import TOKEN

KINDS: dict[str, Aggregate[Any]] = {
    kind.name: kind
    for kind in (
        ACT,
        ATTACHMENT,
        BOOKMARK,
        GROUPS,
        STANDING,
        MEMORY,
        CALL_HOLD,
        COUNTER,
        HANDOVER,
        ENTRY,
        SUB_AGENTS,
        PROTOCOL_LOCK,
        OFFERS,
        PLAN,
        PROPOSAL,
        ROLES,
        RUN,
        SCRATCHPAD,
        SIGN_IN,
        PEOPLE,
        TASKS,
        TOKEN,
    )
}


def kind_of(topic: str) -> Aggregate[Any] | None:
    """None for the `Stream.` events, which may be in a stream of any kind."""
    return KINDS.get(topic.partition(".")[0])
