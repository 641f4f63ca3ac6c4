"""Every event in the store, in one order that never changes, from a cursor.

A cursor names an event and the start of its link, not a place in a table. So it survives a copy to
another store, and a store that has lost that event refuses it rather than skip what came since.
"""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from bythebook import lookup
from bythebook.audit.archive import Archive
from bythebook.audit.history import STREAM_ID
from bythebook.domain.attachments import PieceStored
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.events import Event
from bythebook.persistence.mapper import blanks_of, decode, erasable_names
from bythebook.persistence.store import ChainedEvent, Store
from bythebook.projections.views import View

DEFAULT_PAGE = 200
LARGEST_PAGE = 1000
START = "0"

_CURSOR = re.compile(rf"({STREAM_ID.pattern})\.([1-9][0-9]{{0,8}})\.[0-9a-f]{{8}}")


@dataclass
class FeedEvent(View):
    cursor: str  # also an id that no other event has
    stream_id: str  # for a ProtocolRun event, the run's id
    version: int
    topic: str
    at: datetime
    by: str
    via: str
    data: dict[str, Any]  # the fields that are kept for good
    text: dict[str, Any] | None  # the fields that can be erased; None once they have been

    @property
    def event(self) -> Event:
        """The same as one of the classes in `bythebook.events`. Erased text reads `[erased]`."""
        try:
            kind = Event.BY_TOPIC[self.topic]
            text = blanks_of(kind) if self.text is None else self.text
            metadata = {"at": self.at, "by": self.by, "via": self.via}
            return kind.model_validate(metadata | self.data | text)
        except (KeyError, ValidationError):
            raise StoreUnavailable(
                f"This release has no class for the server's {self.topic}. Upgrade bythebook."
            ) from None


@dataclass
class FeedPage(View):
    items: list[FeedEvent]
    cursor: str  # where to go on from, even if there are no items
    held_back: bool  # later events exist, and wait for an older transaction to end


def page(store: Store, archive: Archive, cursor: str | None, limit: int) -> FeedPage:
    after = None if cursor in (None, START) else _event_at(store, str(cursor))
    rows, held_back = archive.feed(after, lookup.page_size(limit, LARGEST_PAGE))
    return FeedPage(list(map(_view, rows)), cursor_of(rows[-1] if rows else after), held_back)


def cursor_at(archive: Archive, number: int) -> str:
    """The cursor of the event that has this place in the feed, counted from 1."""
    if not 0 <= number < 2**62:
        raise Refused("invalid_argument", "An event's number is 1 or more, or 0 for the start.")
    row = archive.feed_at(number) if number else None
    if number and row is None:
        raise Refused(
            "unknown_cursor",
            f"The store has fewer than {number:,} events. It is another store, or was restored "
            "from an older backup. Read the feed again from its start.",
        )
    return cursor_of(row)


def cursor_of(row: ChainedEvent | None) -> str:
    return f"{row.originator_id}.{row.originator_version}.{row.link[:4].hex()}" if row else START


def _event_at(store: Store, cursor: str) -> ChainedEvent:
    parts = _CURSOR.fullmatch(cursor)
    if parts is None:
        raise Refused("invalid_argument", f"{cursor!r:.80} is not a cursor that the feed gave.")
    for row in store.select_events(parts[1], gt=int(parts[2]) - 1, limit=1):
        if cursor_of(row) == cursor:
            return row
    raise Refused(
        "unknown_cursor",
        f"The store does not hold the event at cursor {cursor}. It is another store, or was "
        "restored from a backup made before that event. Read the feed again from its start.",
    )


def _view(row: ChainedEvent) -> FeedEvent:
    event = decode(row)
    bulk = ["content"] if isinstance(event, PieceStored) else []
    data = event.model_dump(mode="json", exclude={*Event.model_fields, *bulk})
    erasable = erasable_names(type(event))
    text = {name: data.pop(name) for name in list(data) if name in erasable}
    place = cursor_of(row), row.originator_id, row.originator_version, row.topic
    kept = None if row.free_text is None else text
    return FeedEvent(*place, event.at, event.by, event.via, data, kept)
