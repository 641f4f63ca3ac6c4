"""Passing on news of runs and of held calls, to one receiver: in order, and tried for a day."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Container
from datetime import timedelta

from bythebook import lookup
from bythebook.adapters.server.metrics import Metrics
from bythebook.adapters.server.settings import Settings
from bythebook.audit.feed import FeedEvent
from bythebook.domain.errors import BrokenChain
from bythebook.domain.guard.holds import CALL_HOLD, CallHold
from bythebook.domain.kinds import kind_of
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
    def send(self, event: FeedEvent, about: RunRow | CallHold, link: str) -> bool:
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
        try:
            if not self.send(event, *self._about(event)):
                return False
            self._attempts.labels("delivered").inc()
        except (Undelivered, BrokenChain) as error:
            is_early = self._engine._transport.clock.now() < event.at + self.patience
            if is_early and isinstance(error, Undelivered):
                raise
            log(f"{self.KIND}_dropped", logging.ERROR, error=str(error), run=event.stream_id)
            self._attempts.labels("dropped").inc()
        self._backoff = POLL_SECONDS
        return True

    def _about(self, event: FeedEvent) -> tuple[RunRow | CallHold, str]:
        """A run's row is enough, so that one which is damaged is still told of."""
        repository, id_, url = self._engine._repository, event.stream_id, self._settings.url
        if kind_of(event.topic) is CALL_HOLD:
            return repository.read(CALL_HOLD, id_), f"{url}/holds/{id_}"
        return lookup.by_id(repository, RunRow, id_, "run"), f"{url}/runs/{id_}"
