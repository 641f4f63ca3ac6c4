"""Faults at the `Store` port, in front of a real store."""

from contextlib import contextmanager
from unittest import mock

from bythebook import StoreUnavailable, wiring

BEFORE, AFTER = "before", "after"


class Crash(BaseException):
    """The process has died: nothing catches this, and nothing more reaches the store."""


class Faults:
    """Counts the operations of the engines that are opened under `installed()`."""

    def __init__(self):
        self.operations = []
        self.struck = None  # the operation that the last fault hit
        self.clear()

    @contextmanager
    def installed(self):
        real = wiring.open_store
        with mock.patch.object(wiring, "open_store", lambda *a: _Faulty(real(*a), self)):
            yield self

    def clear(self):
        self._countdown = self._failures = 0

    def plan(self, number, when, error=StoreUnavailable, *, of=None, lasting=1):
        """Fails that operation, counted from now, before or after it takes effect.

        With `of`, only operations of that name count. The next `lasting - 1` fail too.
        """
        self._countdown, self._when, self._error, self._of = number, when, error, of
        self._lasting = float("inf") if error is Crash else lasting
        self.struck = None

    def perform(self, name, operation):
        self.operations.append(name)
        if self._failures:
            self._fail()
        if self._countdown and self._of in (None, name):
            self._countdown -= 1
            if not self._countdown:
                self.struck = name
                if self._when == AFTER:
                    try:
                        operation()
                    finally:
                        self._fail(begin=True)
                self._fail(begin=True)
        return operation()

    def _fail(self, begin=False):
        self._failures = (self._lasting if begin else self._failures) - 1
        raise self._error("The store is away. Try again.")


class _Faulty:
    """Stands for the store or for one of its parts, whatever methods they have."""

    def __init__(self, real, faults):
        self._real = real
        self._faults = faults

    def __getattr__(self, name):
        member = getattr(self._real, name)
        if name == "close":
            return member
        if not callable(member):
            return _Faulty(member, self._faults)
        return lambda *a, **k: self._faults.perform(name, lambda: member(*a, **k))
