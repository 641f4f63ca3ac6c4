"""Putting back in order the tool calls that a host starts all at once."""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

_PATIENCE = 2.0  # seconds, for an earlier call that has not arrived: the host may have dropped it
_RESPONSES_KEPT = 1000


class Turnstile:
    """Without it, "step 2 is done" could overtake "step 1 is done", and be refused and logged."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        # For each response, its calls that have arrived, and whether each has ended.
        self._calls_of = lru_cache(_RESPONSES_KEPT)(lambda _: dict[Hashable, bool]())

    @contextmanager
    def arrived(
        self, response: Hashable, queue: Sequence[Hashable], call: Hashable
    ) -> Iterator[Callable[[], None]]:
        """Gives a function that waits for the calls which stand before this one."""
        earlier = set(queue[: queue.index(call)] if call in queue else [])

        def wait() -> None:
            with self._changed:
                self._changed.wait_for(lambda: earlier <= ended.keys(), _PATIENCE)
                self._changed.wait_for(lambda: all(ended.get(each, True) for each in earlier))

        with self._changed:
            ended = self._calls_of(response)
            if all(map(ended.get, queue)):  # the response is being resumed or replayed
                ended.clear()
            ended[call] = False
            self._changed.notify_all()
        try:
            yield wait
        finally:
            with self._changed:
                ended[call] = True
                self._changed.notify_all()
