"""Telling other systems that a hold opened or a run closed: signed, in order, at least once.

The headers and the signature are those of Standard Webhooks. A message holds no free text, since
erasure could not reach a copy.
"""

import base64
import hmac
import json
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2

from bythebook.adapters.server.metrics import Metrics
from bythebook.adapters.server.settings import LOOPBACK, Settings
from bythebook.audit.feed import FeedEvent
from bythebook.domain.events import derived_id
from bythebook.domain.run.events import Cancelled, Failed, Finished, HoldOpened
from bythebook.engine import Engine
from bythebook.following import Follower
from bythebook.logs import log

POLL_SECONDS = 1.0
LONGEST_PAUSE = 300.0
_TIMEOUT = 10.0
_TYPES = {
    HoldOpened.TOPIC: "hold.opened",
    **dict.fromkeys([Finished.TOPIC, Failed.TOPIC, Cancelled.TOPIC], "run.closed"),
}


@contextmanager
def sending(engine: Engine, settings: Settings, metrics: Metrics) -> Iterator[None]:
    """Each URL has its own thread and bookmark, so one that is down delays no other."""
    stop = threading.Event()
    for url in dict.fromkeys(settings.webhooks):
        sender = Sender(engine.acting_as("server", "webhook"), url, settings, metrics)
        threading.Thread(target=sender.run, args=(stop,), daemon=True).start()
    try:
        yield
    finally:
        stop.set()


class Sender:
    def __init__(self, engine: Engine, url: str, settings: Settings, metrics: Metrics) -> None:
        self._engine = engine
        self._url = url
        self._host = urlsplit(url).hostname  # the rest of the URL may be a secret
        self._settings = settings
        self._attempts = metrics.deliveries
        self._follower = Follower(engine, f"webhook {url}")
        self._client = httpx2.Client(timeout=_TIMEOUT, trust_env=self._host not in LOOPBACK)
        self._backoff = POLL_SECONDS

    def run(self, stop: threading.Event) -> None:
        with self._client:
            pause = 0.0
            while not stop.wait(pause):
                pause = self.turn()

    def turn(self) -> float:
        """Sends what is due, and returns how many seconds to wait before the next turn."""
        try:
            return 0 if self._follower.catch_up(self._deliver) else POLL_SECONDS
        except Exception as error:  # whatever it was, the event must not be passed over
            log("webhook_failed", logging.WARNING, host=self._host, error=_cause(error))
            self._attempts.labels("failed").inc()
            pause, self._backoff = self._backoff, min(2 * self._backoff, LONGEST_PAUSE)
            return pause

    def _deliver(self, event: FeedEvent) -> bool:
        if event.topic not in _TYPES:
            return False
        body = json.dumps(self._message(event)).encode()
        headers = {"Content-Type": "application/json", **self._signed(event, body)}
        with self._client.stream("POST", self._url, content=body, headers=headers) as answer:
            answer.raise_for_status()  # a redirect too: only the configuration names a receiver
        self._attempts.labels("delivered").inc()
        self._backoff = POLL_SECONDS
        return True

    def _message(self, event: FeedEvent) -> dict[str, Any]:
        run = self._engine.run(event.stream_id)
        data = {"run_id": run.id, "name": run.name, "version": run.version, "user": run.user}
        data["url"] = f"{self._settings.url}/runs/{run.id}"
        if event.topic == HoldOpened.TOPIC:
            hold = event.data
            data |= {"hold_id": hold["hold_id"], "kind": hold["kind"], "step_id": hold["step"]}
        else:
            data["status"] = run.status
        return {"type": _TYPES[event.topic], "timestamp": event.at.isoformat(), "data": data}

    def _signed(self, event: FeedEvent, body: bytes) -> dict[str, str]:
        message_id, now = derived_id("webhook", event.cursor), int(time.time())
        signed = f"{message_id}.{now}.".encode() + body
        digest = hmac.digest(self._settings.webhook_key, signed, "sha256")
        return {
            "webhook-id": message_id,
            "webhook-timestamp": str(now),
            "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
        }


def _cause(error: Exception) -> str:
    if isinstance(error, httpx2.HTTPStatusError):
        return f"status {error.response.status_code}"
    return type(error).__name__
