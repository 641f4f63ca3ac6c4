"""The engine's one source of time, so that a test can replace it."""

import threading
from datetime import UTC, datetime


class Clock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def sleep(self, seconds: float, cancel: threading.Event) -> None:
        """Returns early if `cancel` is set."""
        cancel.wait(seconds)
