"""Telling people that they are needed, by chat, mail or whatever else Apprise can reach."""

from datetime import timedelta
from typing import NamedTuple

from bythebook.adapters.extras import needs
from bythebook.adapters.server.delivery import Delivery, Undelivered
from bythebook.adapters.server.metrics import Metrics
from bythebook.adapters.server.settings import Settings
from bythebook.audit.feed import FeedEvent
from bythebook.domain.errors import Refused
from bythebook.domain.guard.holds import CallHold, Expired, Opened
from bythebook.domain.run.events import Failed, HandedOver, HoldOpened, HoldWithdrawn, RollbackBegan
from bythebook.domain.run.state import APPROVALS, HoldKind
from bythebook.engine import Engine
from bythebook.projections.tables import RunRow

with needs("notify"):
    from apprise import Apprise, NotifyBase, NotifyFormat, NotifyType

# Where Apprise's services keep them.
_RECIPIENTS = ("targets", "topics", "channels", "rooms", "users", "groups", "devices", "phone")
_FAILURES = {
    None: "It failed.",
    "done": "It failed, and was rolled back.",
    "failed": "It failed, and so did its rollback.",
}


class Recipient(NamedTuple):
    name: str  # of its bookmark
    plugin: NotifyBase


class Notifier(Delivery):
    KIND = "notification"
    TOPICS = frozenset(
        event.TOPIC
        for event in (HoldOpened, HoldWithdrawn, HandedOver, RollbackBegan, Failed, Opened, Expired)
    )

    def __init__(
        self, engine: Engine, recipient: Recipient, settings: Settings, metrics: Metrics
    ) -> None:
        self._service, self._scheme = Apprise(recipient.plugin), recipient.name.partition(":")[0]
        if len(recipient.plugin) > 1:  # a second try would repeat it to those who have it
            self.patience = timedelta(0)
        super().__init__(engine, recipient.name, settings, metrics)

    def send(self, event: FeedEvent, about: RunRow | CallHold, link: str) -> bool:
        if (news := _news(event)) is None:
            return False
        kind, sentence = news
        title = f"{about.name}, run" if isinstance(about, RunRow) else f"{about.rule}, hold"
        title += f" {about.id[:8]}"
        if not self._service.notify(f"{sentence}\n{link}", title, kind, NotifyFormat.TEXT):
            raise Undelivered(f"{self._scheme}:// did not take it")
        return True


def recipients(url: str) -> list[Recipient]:
    """Apprise says only whether all of a URL's recipients took a message, so they are set apart."""
    whole = _plugin_for(url)
    lists = [name for name in _RECIPIENTS if isinstance(vars(whole).get(name), list)]
    named = [(name, target) for name in lists for target in vars(whole)[name]]
    if not 1 < len(named) == len(whole):
        return [Recipient(url, whole)]
    found = []
    for name, target in named:
        vars(plugin := _plugin_for(url)).update({each: [] for each in lists} | {name: [target]})
        found.append(Recipient(f"{url} {target}", plugin))
    return found


def _plugin_for(url: str) -> NotifyBase:
    """The URL is not repeated in the refusal, as it holds a secret."""
    if (plugin := Apprise.instantiate(url)) is None:
        raise Refused(
            "invalid_argument",
            "A URL given to --notify is not one that Apprise can use. They look like "
            "slack://A/B/C, mailtos://user:password@example.com or jsons://host/path.",
        )
    plugin.retry = 0  # its `Delivery` does that
    return plugin


def _news(event: FeedEvent) -> tuple[NotifyType, str] | None:
    data = event.data
    match event.topic:
        case HoldOpened.TOPIC:
            return _of_hold(
                HoldKind(data["kind"]), f"Step {data['step']}" if data["step"] else "It"
            )
        case Opened.TOPIC:
            return NotifyType.INFO, f"A call in a session of {data['user']} needs approval."
        case HoldWithdrawn.TOPIC | Expired.TOPIC if data.get("cause", "expired") == "expired":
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
