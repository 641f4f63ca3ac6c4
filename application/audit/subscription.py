"""The feed in the form that an `eventsourcing` projection tracks: by increasing whole numbers.

Events are never removed and the feed's order never changes, so an event's number is its place.
"""

import threading
from collections.abc import Iterator

from eventsourcing.persistence import Tracking

from bythebook.audit.feed import LARGEST_PAGE, FeedEvent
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
