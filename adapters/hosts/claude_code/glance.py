"""A look at a SQLite store that costs a millisecond, where loading the engine costs hundreds."""

# pathlib is slow to load.
# ruff: noqa: PTH110, PTH111, PTH112, PTH120

import os
import sqlite3

from bythebook.adapters import locations
from bythebook.domain.ids import plan_id

_LAST_LINK = "SELECT hex(link) FROM bythebook_events {} DESC LIMIT 1"
_LINKS = "SELECT ({}), ({})".format(
    _LAST_LINK.format("WHERE originator_id = ? ORDER BY originator_version"),
    _LAST_LINK.format("ORDER BY position"),
)
_TRIGGERS = "SELECT trigger_terms FROM bythebook_entries WHERE trigger_terms <> '' AND NOT retired"
_SHORT_PROMPT = 20_000  # characters; on more, it is quicker to ask the catalog


class Glance:
    """Where the session's plan ends and where the whole store does. Empty if there is none."""

    def __init__(self, plan: str = "", store: str = "", may_suggest: bool = False) -> None:
        self.plan = plan
        self.store = store
        self.may_suggest = may_suggest


def glance(db: str, user: str, session: str, agent: str, prompt: str) -> Glance | None:
    """None if only the engine can tell, as of a server, or of a store that needs explaining."""
    path = os.path.expanduser(db)
    if not locations.is_file(db):
        return None
    if not os.path.exists(path):
        return Glance() if os.path.isdir(os.path.dirname(path) or ".") else None
    try:
        store = sqlite3.connect(path, timeout=1)
        try:
            stream = plan_id(user, session, *filter(None, [agent]))
            plan, last = store.execute(_LINKS, (stream,)).fetchone()
            return Glance(plan or "", last or "", bool(prompt) and _may_suggest(store, prompt))
        finally:
            store.close()
    except sqlite3.Error:
        return None


def _may_suggest(store: sqlite3.Connection, prompt: str) -> bool:
    """Whether the prompt has all the words of any trigger. The catalog has the last word."""
    triggers = [line for (lines,) in store.execute(_TRIGGERS) for line in lines.splitlines()]
    if not triggers or len(prompt) > _SHORT_PROMPT:
        return bool(triggers)
    from bythebook.projections import search_terms

    said = set(search_terms.present(prompt))
    return any(said.issuperset(trigger.split()) for trigger in triggers)
