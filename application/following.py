"""Following the event feed from a bookmark in the store, so that a restart misses nothing."""

from collections.abc import Callable

from bythebook.audit.feed import FeedEvent
from bythebook.dispatch import (
    Transaction,
)
from bythebook.domain import bookmarks
from bythebook.domain.bookmarks import BOOKMARK
from bythebook.domain.events import derived_id
from bythebook.engine import Engine

_MOST_UNMARKED = 1000  # events that were passed over, and would be read again after a restart


class Follower:
    """Servers that follow under one name share its bookmark. A new one begins at the feed's end."""

    def __init__(self, engine: Engine, name: str) -> None:
        self._engine = engine
        self._id = derived_id("bookmark", name)
        self._marked: str | None = None
        self._cursor: str | None = None
        self._unmarked = 0
        if self._stored() is None:
            self._mark(engine.audit.feed_end())

    def catch_up(self, handle: Callable[[FeedEvent], bool]) -> bool:
        """Handles a page of events, and says whether there were any.

        `handle` says whether it acted on the event. If it raises, that event comes again.
        """
        if (stored := self._stored()) != self._marked:
            self._marked = self._cursor = stored
        events = self._engine.audit.feed(self._cursor).items
        for event in events:
            acted = handle(event)
            self._cursor, self._unmarked = event.cursor, self._unmarked + 1
            if (acted or self._unmarked >= _MOST_UNMARKED) and not self._mark(event.cursor):
                break
        return bool(events)

    def _stored(self) -> str | None:
        return self._engine._repository.read(BOOKMARK, self._id).cursor

    def _mark(self, cursor: str) -> bool:
        """False if another server got there first."""

        def move(tx: Transaction) -> str | None:
            moved = bookmarks.move(
                tx.uow.get(BOOKMARK, self._id), self._marked, cursor, tx.metadata
            )
            return tx.uow.record(BOOKMARK, self._id, moved).cursor

        self._marked = self._cursor = self._engine._commit(move).outcome
        self._unmarked = 0
        return bool(self._marked == cursor)
