"""A stream's rows, read into events and states with every link checked and no cache trusted."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from bythebook.audit.archive import Archive, events_of
from bythebook.audit.links import follow
from bythebook.domain.catalog.entries import Entry
from bythebook.domain.errors import BrokenChain
from bythebook.domain.events import Aggregate, Event
from bythebook.domain.kinds import kind_of
from bythebook.ledger.mapper import Recorded, decode
from bythebook.ledger.store import ChainedEvent
from bythebook.ledger.streams import Stream, empty

STREAM_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_OF_NO_KIND: Aggregate[Any] = Aggregate("Stream", object)


def read(archive: Archive, stream_id: str) -> list[ChainedEvent]:
    """A whole stream, or `BrokenChain`."""
    return checked(archive, stream_id, events_of(archive, stream_id))


def checked(archive: Archive, stream_id: str, rows: Iterable[ChainedEvent]) -> list[ChainedEvent]:
    try:
        follow(stream_id, whole := list(rows))
    except BrokenChain:  # an erasure may have come between two pages
        follow(stream_id, whole := list(events_of(archive, stream_id)))
    return whole


def of_run(archive: Archive, run_id: str) -> list[ChainedEvent]:
    if rows := read(archive, run_id):
        return rows
    raise BrokenChain(run_id, 1, "the run log lists it, but it is missing")


def recorded(rows: Iterable[ChainedEvent]) -> Iterator[Recorded]:
    return (Recorded(decode(row), row) for row in rows)


def begin(stream_id: str, rows: Iterable[ChainedEvent]) -> tuple[Stream[Any], Iterator[Recorded]]:
    """An empty stream of the kind that the rows are, and the history to fold into it."""
    rows, seen = iter(rows), []
    kind = None
    for row in rows:
        seen.append(row)
        if kind := kind_of(row.topic):
            break
    return empty(kind or _OF_NO_KIND, stream_id), recorded(chain(seen, rows))


def versions(events: Iterable[Event]) -> dict[int, Entry]:
    """A catalog entry as it was when each of its versions was published."""
    found: dict[int, Entry] = {}
    entry = None
    for event in events:
        if isinstance(entry := event.mutate(entry), Entry):
            found.setdefault(entry.version, entry)
    return found
