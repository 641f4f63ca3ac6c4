"""Passing on what happens to runs, to one receiver: in order, and tried for a day."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Container
from datetime import timedelta

from bythebook import lookup
from bythebook.adapters.server.metrics import Metrics
from bythebook.adapters.server.settings import Settings
from bythebook.audit.feed import FeedEvent
from bythebook.engine import Engine
from bythebook.following import Follower
from bythebook.logs import log
from bythebook.projections.tables import RunRow

POLL_SECONDS = 1.0
LONGEST_PAUSE = 300.0
PATIENCE = timedelta(days=1)  # from the event. Its message is then tried once more, and dropped


class Undelivered(Exception):
    """Its text is logged, so it names no more of a URL than its host or its service."""


class Delivery(ABC):
    """Each recipient has its own bookmark and thread, so one that is down delays no other.

    A message holds no free text, since erasure could not reach a copy.
    """

    KIND: str
    TOPICS: Container[str]
    patience = PATIENCE

    def __init__(self, engine: Engine, url: str, settings: Settings, metrics: Metrics) -> None:
        self._engine = engine.acting_as("server", self.KIND)
        self._settings, self._attempts = settings, metrics.deliveries[self.KIND]
        self._follower = Follower(self._engine, f"{self.KIND} {url}")
        self._backoff = POLL_SECONDS

    @abstractmethod
    def send(self, event: FeedEvent, run: RunRow, link: str) -> bool:
        """False if the event is not one to tell of."""

    def run(self, stop: threading.Event) -> None:
        pause = 0.0
        while not stop.wait(pause):
            pause = self.turn()

    def turn(self) -> float:
        """Sends what is due, and returns how many seconds to wait before the next turn."""
        try:
            return 0 if self._follower.catch_up(self._deliver) else POLL_SECONDS
        except Exception as error:  # whatever it was, the event must not be passed over
            cause = str(error) if isinstance(error, Undelivered) else type(error).__name__
            log(f"{self.KIND}_failed", logging.WARNING, error=cause)
            self._attempts.labels("failed").inc()
            pause, self._backoff = self._backoff, min(2 * self._backoff, LONGEST_PAUSE)
            return pause

    def _deliver(self, event: FeedEvent) -> bool:
        if event.topic not in self.TOPICS:
            return False
        # Its row is enough, and a run that is damaged would otherwise hold up every later message.
        run = lookup.by_id(self._engine._repository, RunRow, event.stream_id, "run")
        try:
            if not self.send(event, run, f"{self._settings.url}/runs/{run.id}"):
                return False
            self._attempts.labels("delivered").inc()
        except Undelivered as error:
            if self._engine._transport.clock.now() < event.at + self.patience:
                raise
            log(f"{self.KIND}_dropped", logging.ERROR, error=str(error), run=run.id)
            self._attempts.labels("dropped").inc()
        self._backoff = POLL_SECONDS
        return True
