"""Running a command against the store, in one round trip when the cache is right.

A command decides on cached state. Its commit is guarded by the head of every stream that it saw,
so a stale cache costs a retry and never a wrong record. An answer that writes nothing, such as a
read or a refusal, is confirmed against the same heads before it is given.
"""

import os
import random
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import count, filterfalse
from typing import Any, TypeVar
from weakref import WeakSet

from eventsourcing.application import LRUCache
from eventsourcing.persistence import IntegrityError

from bythebook.domain.errors import BrokenChain, StoreUnavailable
from bythebook.domain.events import Aggregate, Receipt, State
from bythebook.persistence import snapshots
from bythebook.persistence.mapper import MAPPER, Pending, decode
from bythebook.persistence.requests import Request
from bythebook.persistence.store import NO_HEAD, ChainedEvent, Store
from bythebook.persistence.streams import MISSING, Stream, Streams, empty
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.tables import Row, rows_of

T = TypeVar("T")

CACHED_STREAMS = 4096
_CROWDED = "Other writers keep changing this record first. Try again."


class Repository:
    def __init__(self, store: Store, timeout: float) -> None:
        self.store = store
        self.streams = Streams(store)
        self._timeout = timeout
        self.forget()
        _REPOSITORIES.add(self)

    def forget(self) -> None:
        self._cache: LRUCache[str, Stream[Any]] = LRUCache(CACHED_STREAMS)
        self._turn = threading.RLock()

    def load(self, kind: Aggregate[State], stream_id: str) -> Stream[State]:
        """One stream, as it is now."""
        return self._catch_up([self._cached({}, kind, stream_id, False)])[stream_id]

    def read(self, kind: Aggregate[State], stream_id: str) -> State:
        """The state of a stream that is known to exist, or whose kind has an empty state."""
        return self.view(lambda uow: uow.get(kind, stream_id))

    def view(self, read: Callable[[UnitOfWork], T]) -> T:
        """What `read` makes of any number of streams, as they all were at one moment."""
        results: list[T] = []
        self.transact(lambda uow: results.append(read(uow)))
        return results[-1]

    def transact(
        self, command: Callable[[UnitOfWork], object], request: Request | None = None
    ) -> UnitOfWork:
        """Commits what `command` decides. It may be called again, so it must do nothing else."""
        deadline = time.monotonic() + self._timeout
        if uow := self._settle(command, request, deadline, has_turn=False):
            return uow
        # If all who lose a race tried again at once, a crowd on one limit would starve itself.
        if not self._turn.acquire(timeout=max(deadline - time.monotonic(), 0)):
            raise StoreUnavailable(_CROWDED)
        try:
            uow = self._settle(command, request, deadline, has_turn=True)
        finally:
            self._turn.release()
        assert uow
        return uow

    def _settle(
        self,
        command: Callable[[UnitOfWork], object],
        request: Request | None,
        deadline: float,
        has_turn: bool,
    ) -> UnitOfWork | None:
        """None if it loses a race without having the turn."""
        confirmed: Mapping[str, Stream[Any]] = {}
        for attempt in count():
            uow, error = self._decide(command, confirmed)
            if (error or uow.awaited) and request and (first := self.first_result(request)):
                return first
            if uow.events:
                settled = self._commit(uow, None if error or uow.awaited else request)
            else:
                settled = all(confirmed.get(s.id) is s for s in uow.seen.values())
            if not settled:
                before, confirmed = confirmed, self._catch_up(uow.seen.values())
                if request and (first := self.first_result(request)):
                    return first
                moved = [s.id for s in uow.seen.values() if confirmed[s.id] is not s]
                if not (has_turn or before.keys().isdisjoint(moved)):
                    return None
                settled = not (moved or uow.events)
            if settled:
                if error:
                    raise error
                return uow
            _give_way(attempt, deadline)
        raise AssertionError

    def _decide(
        self, command: Callable[[UnitOfWork], object], confirmed: Mapping[str, Stream[Any]]
    ) -> tuple[UnitOfWork, Exception | None]:
        uow = UnitOfWork(partial(self._cached, confirmed))
        error = None
        try:
            command(uow)
        except StoreUnavailable:
            raise
        except Exception as raised:  # any verdict on stale state may be wrong, not only a refusal
            error = None if uow.awaited else raised
        if error or uow.awaited:
            uow.roll_back(error)
        return uow, error

    def _commit(self, uow: UnitOfWork, request: Request | None) -> bool:
        after: dict[str, Stream[Any]] = {}
        recorded: list[ChainedEvent] = []
        for stream_id, event in uow.events:
            key = None
            if request and not recorded:
                key = request.key
                event = event.model_copy(update={"receipt": _receipt(request, uow)})
            last = after.get(stream_id) or uow.seen[stream_id]
            version, state = last.version + 1, uow.states[stream_id]
            row = MAPPER.to_stored_event(Pending(event, stream_id, version, last.link, key))
            recorded.append(row)
            rows = last.rows if stream_id in after else rows_of(last.kind, state)
            after[stream_id] = Stream(last.kind, stream_id, state, version, row.link, rows=rows)
        # A stream that begins here needs no guard: its first version can be taken only once.
        expected = {s.id: s.link for s in uow.seen.values() if s.version or s.id not in after}
        changed = [row for new in after.values() for row in _changed_rows(uow.seen[new.id], new)]
        try:
            self.store.insert_events(recorded, expected=expected, rows=changed)
        except IntegrityError:
            return False
        for stream in after.values():
            self._cache.put(stream.id, stream)
        return True

    def _cached(
        self,
        confirmed: Mapping[str, Stream[Any]],
        kind: Aggregate[State],
        stream_id: str,
        exists: bool,
    ) -> Stream[State]:
        try:
            stream = confirmed.get(stream_id) or self._cache.get(stream_id)
        except KeyError:
            stream = empty(kind, stream_id)
        if exists and not stream.version:
            stream = self._catch_up([stream])[stream_id]
            if not stream.version:
                raise BrokenChain(stream_id, 1, MISSING)
        return stream

    def _catch_up(self, streams: Iterable[Stream[Any]]) -> dict[str, Stream[Any]]:
        current = {stream.id: stream for stream in streams}
        heads = self.store.heads(list(current))
        for stream in current.values():
            head = heads.get(stream.id, NO_HEAD)
            if head.link != stream.link:
                current[stream.id] = self.streams.advance(stream, head)
                self._cache.put(stream.id, current[stream.id])
        return current

    def first_result(self, request: Request) -> UnitOfWork | None:
        row = self.store.find_request(request.key)
        if row is None:
            return None
        receipt = request.match(decode(row).receipt)
        uow = self.as_of(receipt.versions, receipt.subject)
        uow.repeated = True
        return uow

    def as_of(self, versions: Mapping[str, int], subject: str | None) -> UnitOfWork:
        """Those streams as they were, and any other as it is."""
        uow = UnitOfWork(lambda kind, id_, _: self.streams.replay(kind, id_, versions.get(id_)))
        uow.subject = subject
        return uow


_REPOSITORIES: WeakSet[Repository] = WeakSet()


def _after_fork() -> None:
    """A thread that held a cache's lock at the fork is not in the child to release it."""
    for repository in _REPOSITORIES:
        repository.forget()


os.register_at_fork(after_in_child=_after_fork)


def _receipt(request: Request, uow: UnitOfWork) -> Receipt:
    return Receipt(
        request_id=str(request),
        arguments=request.arguments,
        subject=uow.subject,
        versions=uow.versions(),
    )


def _changed_rows(before: Stream[Any], after: Stream[Any]) -> list[Row]:
    old, new = before.rows or rows_of(before.kind, before.state), after.rows
    rows = [] if new == old else list(filterfalse(set(old).__contains__, new))
    if snapshots.is_due(before.version, after.version):
        rows.append(snapshots.take(after.kind, after.id, after.state, after.version, after.link))
    return rows


def _give_way(attempt: int, deadline: float) -> None:
    """The first retries only fill the cache. Later ones mean that writers are racing."""
    if attempt < 4:
        return
    if time.monotonic() > deadline:
        raise StoreUnavailable(_CROWDED)
    time.sleep(random.uniform(0, min(0.001 * attempt, 0.05)))
