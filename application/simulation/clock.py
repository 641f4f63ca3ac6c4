"""A clock for tests and simulations."""

import threading
from datetime import UTC, datetime, timedelta

from bythebook.clock import Clock


class ManualClock(Clock):
    """Moves when it is told to, and a millisecond at each reading. It never really sleeps."""

    def __init__(self) -> None:
        self.time = datetime(2030, 1, 1, tzinfo=UTC)
        self.slept: list[float] = []

    def now(self) -> datetime:
        self.advance(0.001)
        return self.time

    def advance(self, seconds: float) -> None:
        self.time += timedelta(seconds=seconds)

    def sleep(self, seconds: float, cancel: threading.Event) -> None:
        self.slept.append(seconds)
        self.advance(seconds)
