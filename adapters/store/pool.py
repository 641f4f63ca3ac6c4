"""A pool of connections, for both databases.

It starts no threads and connects only when asked, so a short-lived process pays for one
connection and a failure to connect reaches the caller with its own cause.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Generic, Protocol, TypeVar

from bythebook.domain.errors import StoreUnavailable


class Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closable)


class Pool(Generic[C]):
    def __init__(self, connect: Callable[[float], C], size: int) -> None:
        """`connect` is given the deadline of the call that needs the connection."""
        self._connect = connect
        self._size = size
        self._closed = False
        self._idle: list[C] = []
        self._inherited: list[C] = []
        self._begin()

    def take(self, deadline: float) -> C:
        if self._closed:
            raise StoreUnavailable("The engine has been closed. Open a new one.")
        if self._pid != os.getpid():
            self._begin()
        try:
            self._permits.get(timeout=max(deadline - time.monotonic(), 0))
        except Empty:
            raise StoreUnavailable("Every connection to the store is busy. Try again.") from None
        try:
            with suppress(IndexError):
                return self._idle.pop()
            return self._connect(deadline)
        except BaseException:
            self._permits.put(None)
            raise

    def give_back(self, connection: C) -> None:
        self._idle.append(connection)
        self._permits.put(None)
        if self._closed:
            self.drain()

    def discard(self, connection: C) -> None:
        self.vacate()
        connection.close()

    def vacate(self) -> None:
        """Frees the place of a connection that its taker will close."""
        self._permits.put(None)

    def drain(self) -> None:
        with suppress(IndexError):
            while self._pid == os.getpid():
                self._idle.pop().close()

    @contextmanager
    def emptied(self, deadline: float) -> Iterator[None]:
        """Waits for the connections that are in use, closes them all, and opens none meanwhile."""
        permits, taken = self._permits, 0
        with suppress(Empty):
            while taken < self._size and self._pid == os.getpid():
                permits.get(timeout=max(deadline - time.monotonic(), 0))
                taken += 1
        try:
            self.drain()
            yield
        finally:
            for _ in range(taken):
                permits.put(None)

    def close(self) -> None:
        self._closed = True
        self.drain()

    def _begin(self) -> None:
        """A forked child may neither use its parent's connections nor close them."""
        self._inherited += self._idle
        self._idle = []
        self._permits: SimpleQueue[None] = SimpleQueue()
        for _ in range(self._size):
            self._permits.put(None)
        self._pid = os.getpid()
