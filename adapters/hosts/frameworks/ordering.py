"""Putting back in order the tool calls that a host starts all at once."""

import threading
from collections.abc import AsyncIterator, Container, Hashable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from anyio import CapacityLimiter, to_thread

from bythebook.sessions.session import Session

_PATIENCE = 2.0  # seconds, for an earlier call that has not arrived: the host may have dropped it
_BATCHES_KEPT = 1000


def order_matters(tools: Sequence[str], ours: Container[str], session: Session) -> bool:
    """Whether one of a response's calls could close a step, and so unlock a later one.

    Otherwise they run side by side, as they would without us.
    """
    return len(tools) > 1 and (any(tool in ours for tool in tools) or bool(session.reminder()))


class Place(NamedTuple):
    response: Hashable
    line: Sequence[Hashable]  # the response's calls
    call: Hashable


ALONE = Place(None, (), None)


@dataclass
class _Batch:
    running: set[Hashable] = field(default_factory=set)
    ended: set[Hashable] = field(default_factory=set)


class Turnstile:
    """Without it, "step 2 is done" could overtake "step 1 is done", and be refused and logged."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._batches: dict[Hashable, _Batch] = {}

    @contextmanager
    def in_order(self, place: Place) -> Iterator[None]:
        """Waits for the calls that stand before this one."""
        with self._arrived(place) as batch:
            self._wait(batch, place)
            yield

    @asynccontextmanager
    async def in_order_async(self, place: Place) -> AsyncIterator[None]:
        with self._arrived(place) as batch:
            # Waiting calls must not use up the threads that an earlier one needs.
            await to_thread.run_sync(
                self._wait, batch, place, abandon_on_cancel=True, limiter=CapacityLimiter(1)
            )
            yield

    @contextmanager
    def _arrived(self, place: Place) -> Iterator[_Batch]:
        with self._changed:
            batch = self._batches.setdefault(place.response, _Batch())
            if len(self._batches) > _BATCHES_KEPT:  # left behind by calls that never came
                del self._batches[next(iter(self._batches))]
            batch.running.add(place.call)
            self._changed.notify_all()
        try:
            yield batch
        finally:
            with self._changed:
                batch.running.discard(place.call)
                batch.ended.add(place.call)
                if batch.ended.issuperset(place.line):
                    self._batches.pop(place.response, None)
                self._changed.notify_all()

    def _wait(self, batch: _Batch, place: Place) -> None:
        _, line, call = place
        earlier = set(line[: line.index(call)] if call in line else [])
        with self._changed:
            self._changed.wait_for(lambda: earlier <= batch.running | batch.ended, _PATIENCE)
            self._changed.wait_for(lambda: not earlier & batch.running)
