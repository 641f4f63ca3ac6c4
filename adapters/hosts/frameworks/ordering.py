"""Putting back in order the tool calls that a host starts on several threads at once."""

import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

_PATIENCE = 2.0  # seconds, for an earlier call that has not arrived: the host may have dropped it
_BATCHES_KEPT = 1000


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
    def in_order(self, key: Hashable, line: Sequence[Hashable], call: Hashable) -> Iterator[None]:
        """Waits for the calls that stand before `call` in `line`."""
        earlier = set(line[: line.index(call)] if call in line else [])
        with self._changed:
            batch = self._batches.setdefault(key, _Batch())
            if len(self._batches) > _BATCHES_KEPT:  # left behind by calls that never came
                del self._batches[next(iter(self._batches))]
            batch.running.add(call)
            self._changed.notify_all()
            self._changed.wait_for(lambda: earlier <= batch.running | batch.ended, _PATIENCE)
            self._changed.wait_for(lambda: not earlier & batch.running)
        try:
            yield
        finally:
            with self._changed:
                batch.running.discard(call)
                batch.ended.add(call)
                if batch.ended.issuperset(line):
                    self._batches.pop(key, None)
                self._changed.notify_all()
