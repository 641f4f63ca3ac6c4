"""The work that an engine has in hand, so that closing the engine can end it and wait for it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_PATIENCE_SECONDS = 10.0  # a runner of the user's own may take no notice of `cancel`


class WorkInHand:
    def __init__(self) -> None:
        self._ending = False
        self._work: list[tuple[int, threading.Event]] = []
        self._changed = threading.Condition()

    def __len__(self) -> int:
        return len(self._work)

    @contextmanager
    def doing(self, cancel: threading.Event) -> Iterator[None]:
        work = threading.get_ident(), cancel
        with self._changed:
            self._work.append(work)
            if self._ending:
                cancel.set()
        try:
            yield
        finally:
            with self._changed:
                self._work.remove(work)
                self._changed.notify_all()

    def end_all(self) -> None:
        """Cancels it all, and gives other threads time to record how their commands ended."""
        this = threading.get_ident()
        with self._changed:
            self._ending = True
            for _, cancel in self._work:
                cancel.set()
            self._changed.wait_for(
                lambda: all(thread == this for thread, _ in self._work), _PATIENCE_SECONDS
            )
            self._ending = False
