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
        open_store, archive_of = wiring.open_store, wiring.archive_of
        with mock.patch.multiple(
            wiring,
            open_store=lambda *where: _Faulty(open_store(*where), self),
            archive_of=lambda store: _Faulty(archive_of(store._real), self),
        ):
            yield self

    def clear(self):
        self._countdown, self._failures, self._of = 0, 0, None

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
        if self._of in (None, name) and self._countdown == 1:
            if self._when == AFTER:
                operation()  # if it loses a race it has no effect, and the fault waits for the next
            self._countdown, self._failures, self.struck = 0, self._lasting, name
            self._fail()
        if self._of in (None, name) and self._countdown:
            self._countdown -= 1
        return operation()

    def _fail(self):
        self._failures -= 1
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
