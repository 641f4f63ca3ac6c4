"""Telling people that a run needs them, by chat, mail or whatever else Apprise can reach."""

from bythebook.adapters.extras import needs
from bythebook.adapters.server.delivery import Delivery, Undelivered
from bythebook.adapters.server.metrics import Metrics
from bythebook.adapters.server.settings import Settings
from bythebook.audit.feed import FeedEvent
from bythebook.domain.errors import Refused
from bythebook.domain.run.events import Failed, HandedOver, HoldOpened, HoldWithdrawn, RollbackBegan
from bythebook.domain.run.state import APPROVALS, HoldKind
from bythebook.engine import Engine
from bythebook.projections.tables import RunRow

with needs("notify"):
    from apprise import Apprise, NotifyFormat, NotifyType

_FAILURES = {
    None: "It failed.",
    "done": "It failed, and was rolled back.",
    "failed": "It failed, and so did its rollback.",
}


class Notifier(Delivery):
    KIND = "notification"
    TOPICS = frozenset(
        event.TOPIC for event in (HoldOpened, HoldWithdrawn, HandedOver, RollbackBegan, Failed)
    )

    def __init__(self, engine: Engine, url: str, settings: Settings, metrics: Metrics) -> None:
        self._service, self._scheme = _service_at(url), url.partition(":")[0]
        super().__init__(engine, url, settings, metrics)

    def send(self, event: FeedEvent, run: RunRow, link: str) -> bool:
        if (news := _news(event)) is None:
            return False
        kind, sentence = news
        title = f"{run.name}, run {run.id[:8]}"
        if not self._service.notify(f"{sentence}\n{link}", title, kind, NotifyFormat.TEXT):
            raise Undelivered(f"{self._scheme}:// did not take it")
        return True


def _service_at(url: str) -> Apprise:
    """The URL is not repeated in the refusal, as it holds a secret."""
    service = Apprise()
    if (plugin := Apprise.instantiate(url)) is None or not service.add(plugin):
        raise Refused(
            "invalid_argument",
            "A URL given to --notify is not one that Apprise can use. They look like "
            "slack://A/B/C, mailtos://user:password@example.com or jsons://host/path.",
        )
    return service


def _news(event: FeedEvent) -> tuple[NotifyType, str] | None:
    data = event.data
    match event.topic:
        case HoldOpened.TOPIC:
            return _of_hold(
                HoldKind(data["kind"]), f"Step {data['step']}" if data["step"] else "It"
            )
        case HoldWithdrawn.TOPIC if data["cause"] == "expired":
            return NotifyType.WARNING, "An approval expired before it was given."
        case HandedOver.TOPIC:
            return NotifyType.INFO, f"It was handed over to {data['user']}."
        case RollbackBegan.TOPIC:
            return NotifyType.FAILURE, "It failed, and is to be rolled back."
        case Failed.TOPIC:
            return NotifyType.FAILURE, _FAILURES[data["rollback"]]
    return None


def _of_hold(kind: HoldKind, what: str) -> tuple[NotifyType, str]:
    if kind is HoldKind.INTERRUPTED:
        return NotifyType.WARNING, f"{what} was interrupted, and may or may not have taken effect."
    if kind in APPROVALS:
        return NotifyType.INFO, f"{what} needs approval."
    return NotifyType.INFO, f"{what} waits for a person ({kind})."
