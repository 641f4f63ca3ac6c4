"""Rebuilding a stream's state from its events, checking every link on the way."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Generic, NamedTuple, cast

from eventsourcing.application import Repository
from eventsourcing.persistence import EventStore

from bythebook.domain.chain import NO_LINK
from bythebook.domain.errors import BrokenChain
from bythebook.domain.events import Aggregate, Erased, State
from bythebook.persistence import snapshots
from bythebook.persistence.mapper import MAPPER, Recorded, check_link
from bythebook.persistence.store import Head, Store
from bythebook.projections.tables import Row

PAGE = 500
MISSING = "other records refer to it, but it is missing"
TEXT_GONE = "its text is gone, but was never erased"


class Stream(NamedTuple, Generic[State]):
    """An aggregate as it was after one of its events."""

    kind: Aggregate[State]
    id: str
    state: State | None
    version: int = 0
    link: bytes = NO_LINK
    erased: bool = False  # an erasure was among the events just applied
    blank_at: int = 0  # the first event with no text that no erasure has accounted for
    rows: Sequence[Row] = ()  # its derived rows, if a commit has just worked them out


def empty(kind: Aggregate[State], stream_id: str) -> Stream[State]:
    return Stream(kind, stream_id, kind.empty)


def fold(stream: Stream[State], history: Iterable[Recorded]) -> Stream[State]:
    kind, stream_id, state, version, link, _, blank_at, _ = stream
    erased = False
    for event, row in history:
        check_link(row, version, link)
        state, version, link = event.mutate(state), version + 1, row.link
        if row.topic == Erased.TOPIC:
            erased, blank_at = True, 0
        if row.free_text is None:
            blank_at = blank_at or version
    return Stream(kind, stream_id, state, version, link, erased, blank_at)


class _PagedEvents(EventStore[str]):
    """Reads a page at a time, so that no stream is too long to fold."""

    def get(self, originator_id: Any, *, gt: int | None = None, **bounds: Any) -> Iterator[Any]:
        while True:
            page = list(super().get(originator_id, gt=gt, lte=bounds.get("lte"), limit=PAGE))
            yield from page
            if len(page) < PAGE:
                return
            gt = page[-1].originator_version


class Streams:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._events = _PagedEvents(MAPPER, store)
        self._repository = Repository(self._events)

    def history(
        self, stream_id: str, after: int = 0, upto: int | None = None
    ) -> Iterator[Recorded]:
        return cast("Iterator[Recorded]", self._events.get(stream_id, gt=after, lte=upto))

    def replay(self, kind: Aggregate[State], stream_id: str, version: int | None) -> Stream[State]:
        """The stream as it was at a version, from its events alone."""

        def project(_: Any, history: Iterable[Any]) -> Any:
            return fold(empty(kind, stream_id), history)

        stream: Stream[State] = self._repository.get(
            stream_id, version=version, projector_func=project
        )
        return stream

    def advance(self, known: Stream[State], head: Head) -> Stream[State]:
        """The stream at `head`, by the shortest way that can be trusted.

        What we know, or a snapshot, is no use after an erasure or a restore from a backup.
        """
        if head.version - known.version >= snapshots.INTERVAL:
            saved = snapshots.load(self._store, known.kind, known.id)
            known = Stream(known.kind, known.id, *saved) if saved else known
        if 0 < known.version <= head.version:
            with suppress(BrokenChain):
                stream = fold(known, self.history(known.id, known.version, head.version))
                if stream.link == head.link and not (stream.erased or stream.blank_at):
                    return stream
        stream = self.replay(known.kind, known.id, head.version)
        # An erasure may have come just after `head` was read.
        if stream.blank_at and self.replay(known.kind, known.id, None).blank_at:
            raise BrokenChain(known.id, stream.blank_at, TEXT_GONE)
        return stream
