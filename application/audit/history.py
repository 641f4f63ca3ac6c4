"""A stream's rows, read into events and states with every link checked and no cache trusted."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from bythebook.audit.archive import Chains, events_of
from bythebook.audit.links import follow
from bythebook.domain.catalog.entries import Entry
from bythebook.domain.documents import content_hash
from bythebook.domain.errors import BrokenChain
from bythebook.domain.events import Aggregate
from bythebook.domain.kinds import kind_of
from bythebook.domain.run.state import ProtocolRun
from bythebook.persistence.mapper import Recorded, columns_of, decode
from bythebook.persistence.store import ChainedEvent
from bythebook.persistence.streams import Stream, empty, fold

STREAM_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_OF_NO_KIND: Aggregate[Any] = Aggregate("Stream", object)


def read(archive: Chains, stream_id: str) -> list[ChainedEvent]:
    """A whole stream, or `BrokenChain`."""
    return checked(archive, stream_id, events_of(archive, stream_id))


def checked(archive: Chains, stream_id: str, rows: Iterable[ChainedEvent]) -> list[ChainedEvent]:
    try:
        follow(stream_id, map(columns_of, whole := list(rows)))
    except BrokenChain:  # an erasure may have come between two pages
        follow(stream_id, map(columns_of, whole := list(events_of(archive, stream_id))))
    return whole


def of_run(archive: Chains, run_id: str) -> list[ChainedEvent]:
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


def folded(stream: Stream[Any], events: Iterable[Recorded]) -> Stream[Any]:
    try:
        return fold(stream, events)
    except (AttributeError, LookupError, TypeError, ValueError):  # only a forged chain gets here
        raise BrokenChain(stream.id, 1, "its events make no sense in this order") from None


def run_from(run_id: str, rows: Iterable[ChainedEvent]) -> ProtocolRun:
    run = folded(*begin(run_id, rows)).state
    if not isinstance(run, ProtocolRun):
        raise BrokenChain(run_id, 1, "it is not a run")
    return run


def load_run(archive: Chains, run_id: str) -> ProtocolRun:
    return run_from(run_id, of_run(archive, run_id))


def versions(entry_id: str, rows: Iterable[ChainedEvent]) -> dict[int, Entry]:
    """Those of an entry's versions whose content hash is really that of their document."""
    stream, events = begin(entry_id, rows)
    found = {}
    for event in events:
        entry = (stream := folded(stream, [event])).state
        if isinstance(entry, Entry) and content_hash(entry.document) == entry.content_hash:
            found[entry.version] = entry
    return found
