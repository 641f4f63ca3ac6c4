"""Following the event feed so that a restart misses nothing: by number, or from a bookmark."""

import threading
from collections.abc import Callable, Iterator

from eventsourcing.persistence import Tracking

from bythebook.audit.feed import LARGEST_PAGE, FeedEvent
from bythebook.dispatch import Transaction
from bythebook.domain import bookmarks
from bythebook.domain.bookmarks import BOOKMARK
from bythebook.domain.events import derived_id
from bythebook.engine import Engine

_POLL_SECONDS = 0.25


def subscribe(
    engine: Engine,
    gt: int | None = None,
    *,
    name: str = "bythebook",
    until: threading.Event | None = None,
) -> Iterator[tuple[FeedEvent, Tracking]]:
    """Each event after number `gt`, with a `Tracking` under that `name`.

    Events are never removed and their order never changes, so a number is a place in the feed.
    It ends when it has caught up. Given `until`, it waits for more until that is set.
    """
    number = gt or 0
    cursor = engine.audit._find_cursor(number)
    while not (until and until.is_set()):
        page = engine.audit.feed(cursor, LARGEST_PAGE)
        for item in page.items:
            number += 1
            yield item, Tracking(name, number)
        cursor = page.cursor
        if not page.items and (until is None or until.wait(_POLL_SECONDS)):
            return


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
            old = self._marked
            return tx.uow.apply(BOOKMARK, self._id, bookmarks.move, old, cursor, tx.metadata).cursor

        self._marked = self._cursor = self._engine._commit(move).outcome
        self._unmarked = 0
        return bool(self._marked == cursor)
