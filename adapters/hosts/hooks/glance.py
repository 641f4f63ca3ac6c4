"""Whether an event needs the engine. A look at a SQLite store often tells, in a millisecond."""

# pathlib is slow to load.
# ruff: noqa: PTH110, PTH111, PTH112, PTH120

import os
import sqlite3

from bythebook.adapters import locations
from bythebook.adapters.hosts.hooks.event import Event
from bythebook.adapters.hosts.memos import Memo
from bythebook.domain.ids import memory_id, plan_id

_LAST_LINK = "SELECT hex(link) FROM bythebook_events {} DESC LIMIT 1"
_OF_STREAM = _LAST_LINK.format("WHERE originator_id = ? ORDER BY originator_version")
_ANY_RULES = f"coalesce(({_OF_STREAM}), (SELECT id FROM bythebook_entries WHERE binds LIMIT 1))"
_LINKS = f"SELECT ({_OF_STREAM}), {_ANY_RULES}, ({_LAST_LINK.format('ORDER BY position')})"
_TRIGGERS = "SELECT trigger_terms FROM bythebook_entries WHERE trigger_terms <> '' AND NOT retired"
_SHORT_PROMPT = 20_000  # characters; on more, it is quicker to ask the catalog


class Glance:
    """Where the session's plan ends and where the whole store does. Empty if there is none."""

    def __init__(
        self, plan: str = "", store: str = "", may_suggest: bool = False, has_rules: bool = False
    ) -> None:
        self.plan = plan
        self.store = store
        self.may_suggest = may_suggest
        self.has_rules = has_rules  # that may hold with no run, or that held before the store went


def glance(db: str, user: str, event: Event) -> Glance | None:
    """None if only the engine can tell, as of a server, or of a store that needs explaining."""
    path = os.path.expanduser(db)
    if not locations.is_file(db):
        return None
    if not os.path.exists(path):
        place = locations.whole(db)
        memos = Memo("rules", place, user), Memo("rules", place, user, event.session)
        had_rules = any(memo.read().get("rules") for memo in memos)
        return Glance(has_rules=had_rules) if os.path.isdir(os.path.dirname(path) or ".") else None
    try:
        store = sqlite3.connect(path, timeout=1)
        try:
            stream = plan_id(user, event.session, *filter(None, [_planner(event)]))
            prompt = event.text("prompt") if event.kind == "prompt" else ""
            streams = stream, memory_id(user, event.session)
            plan, rules, last = store.execute(_LINKS, streams).fetchone()
            if event.kind in ("start", "prompt") and not rules:  # in case the store goes away
                Memo("rules", locations.whole(db), user).write(tag="none", user=user, rules="")
            may_suggest = bool(prompt) and _may_suggest(store, prompt)
            return Glance(plan or "", last or "", may_suggest, has_rules=bool(rules))
        finally:
            store.close()
    except sqlite3.Error:
        return None


def seen_memo(session: str, agent: str = "") -> Memo:
    """What the engine found when it was last asked about a session."""
    return Memo("seen", session, agent)


def needs_engine(event: Event, now: Glance | None, previous: str) -> bool:
    if event.kind == "after_tool" and event.is_our_tool and not event.reminds:
        return False
    seen = seen_memo(event.session, _planner(event)).read()
    if now is None:
        # An idle session skips the network after its tools, until it calls on us.
        calls = [(c.get("tool_name"), c.get("tool_input")) for c in event.each("tool_calls")]
        return not (calls and seen.get("idle") and "bythebook" not in str(calls))
    if now.store and may_have_inherited(event, previous):
        return True
    if now.has_rules and (event.kind == "before_tool" or (now.store and event.kind != "compact")):
        return True
    if not now.plan or (seen.get("idle") and seen.get("plan") == now.plan):
        return now.may_suggest
    is_unchanged = event.kind == "after_batch" and seen.get("store") == now.store
    return not is_unchanged or event.may_launch_tasks


def may_have_inherited(event: Event, previous: str) -> bool:
    """Whether a conversation has begun that may go on from one with another id."""
    source = event.text("source") if event.kind == "start" else ""
    return source in ("fork", "resume") or (source == "clear" and bool(previous))


def _planner(event: Event) -> str:
    """Whose plan matters. A sub-agent is gated by its own, and otherwise bound by its parent's."""
    return event.agent if event.kind == "stop" else ""


def _may_suggest(store: sqlite3.Connection, prompt: str) -> bool:
    """Whether the prompt has all the words of any trigger. The catalog has the last word."""
    triggers = [line for (lines,) in store.execute(_TRIGGERS) for line in lines.splitlines()]
    if not triggers or len(prompt) > _SHORT_PROMPT:
        return bool(triggers)
    from bythebook.projections import search_terms

    said = set(search_terms.present(prompt))
    return any(said.issuperset(trigger.split()) for trigger in triggers)
