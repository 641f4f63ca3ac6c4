"""Telling other systems that a hold opened or expired, or that a run closed."""

import json
import threading
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

import httpx2
from standardwebhooks import Webhook as Signer

from bythebook.adapters.remote import LOOPBACK
from bythebook.adapters.server.delivery import Delivery, Undelivered
from bythebook.adapters.server.metrics import Metrics
from bythebook.adapters.server.settings import Settings
from bythebook.audit.feed import FeedEvent
from bythebook.domain.events import derived_id
from bythebook.domain.guard.holds import CallHold, Expired, Opened
from bythebook.domain.run.events import Cancelled, Failed, Finished, HoldOpened, HoldWithdrawn
from bythebook.domain.run.state import HoldKind
from bythebook.engine import Engine
from bythebook.projections.tables import RunRow

_TIMEOUT = 10.0
_TYPES = {
    **dict.fromkeys([HoldOpened.TOPIC, Opened.TOPIC], "hold.opened"),
    **dict.fromkeys([HoldWithdrawn.TOPIC, Expired.TOPIC], "hold.expired"),
    **dict.fromkeys([Finished.TOPIC, Failed.TOPIC, Cancelled.TOPIC], "run.closed"),
}


class Webhook(Delivery):
    KIND, TOPICS = "webhook", _TYPES

    def __init__(self, engine: Engine, url: str, settings: Settings, metrics: Metrics) -> None:
        super().__init__(engine, url, settings, metrics)
        self._url = url
        self._host = urlsplit(url).hostname  # the rest of the URL may be a secret
        self._client = httpx2.Client(timeout=_TIMEOUT, trust_env=self._host not in LOOPBACK)

    def run(self, stop: threading.Event) -> None:
        with self._client:
            super().run(stop)

    def send(self, event: FeedEvent, about: RunRow | CallHold, link: str) -> bool:
        if event.topic == HoldWithdrawn.TOPIC and event.data["cause"] != "expired":
            return False
        data = _of_run(event, about) if isinstance(about, RunRow) else _of_call(about)
        message = {"type": _TYPES[event.topic], "timestamp": event.at.isoformat()}
        body = json.dumps(message | {"data": data | {"url": link}}).encode()
        message_id, now = derived_id("webhook", event.cursor), datetime.now(UTC)
        headers = {
            "Content-Type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Signer(self._settings.webhook_key).sign(message_id, now, body),
        }
        try:
            with self._client.stream("POST", self._url, content=body, headers=headers) as answer:
                if not answer.is_success:  # a redirect too: only the configuration names a receiver
                    raise Undelivered(f"{self._host}: status {answer.status_code}")
        except httpx2.RequestError as error:
            raise Undelivered(f"{self._host}: {type(error).__name__}") from None
        return True


def _of_run(event: FeedEvent, run: RunRow) -> dict[str, Any]:
    data = {"run_id": run.id, "name": run.name, "version": run.version, "user": run.user_name}
    hold = event.data
    if event.topic == HoldOpened.TOPIC:
        return data | {"hold_id": hold["hold_id"], "kind": hold["kind"], "step_id": hold["step"]}
    return data | ({"hold_id": hold["hold_id"]} if "hold_id" in hold else {"status": run.status})


def _of_call(hold: CallHold) -> dict[str, Any]:
    rule = hold.rule
    data = {"run_id": hold.run_id, "name": rule.entry, "version": rule.version, "user": hold.user}
    return data | {"hold_id": hold.id, "kind": HoldKind.CALL, "step_id": None, "rule": rule.number}
