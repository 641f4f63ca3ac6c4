"""What every event and every aggregate has in common.

A rule looks at an aggregate's state, and yields the events that should follow or raises `Refused`.
Applying an event (`mutate`) never checks anything and never fails, so a rule can be tightened
without breaking old history.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, TypedDict, TypeVar

from bythebook.domain.documents import Value
from bythebook.domain.ids import derived_id as derived_id

ERASED = "[erased]"


@dataclass(frozen=True)
class Erasable:
    """Marks a field as free text, stored apart from the chain. Once erased it reads as `blank`."""

    blank: object = ERASED


FreeText = Annotated[str, Erasable()]


class EventMetadata(TypedDict):
    """When a command was given, by whom, and through which channel."""

    at: datetime
    by: str
    via: str


def by_the_system(at: datetime) -> EventMetadata:
    """For what time brings about. Whoever happened to look did not do it."""
    return EventMetadata(at=at, by="system", via="clock")


class Receipt(Value):
    """Enough to answer a repeated request as it was answered the first time."""

    request_id: str
    arguments: str  # a digest, salted along with the rest of the event's free text
    subject: str | None  # the id of what the command acted on
    versions: dict[str, int]  # of each stream that the command saw, once it was done


class Event(Value):
    """A fact. As with documents, defaults are not stored and so can never change."""

    TOPIC: ClassVar[str]
    SCHEMA_VERSION: ClassVar[int] = 1
    BY_TOPIC: ClassVar[dict[str, type["Event"]]] = {}

    at: datetime
    by: str
    via: str
    receipt: Annotated[Receipt | None, Erasable(None)] = None

    def __init_subclass__(cls, topic: str, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.TOPIC = topic
        Event.BY_TOPIC[topic] = cls

    @classmethod
    def upcast(cls, fields: dict[str, Any], schema_version: int) -> dict[str, Any]:
        """Turn the fields of one schema version into those of the next."""
        return fields

    def mutate(self, state: Any, /) -> Any:
        """The aggregate's state after this event. Some events are only there for the log."""
        return state


class CheckNeeded(NamedTuple):
    """What a rule yields, and stops at, when it cannot decide without a check's result."""

    run_id: str
    step: str
    of: Literal["check", "if", "until", "pins"] = "check"  # pins are digested, not run
    outputs: tuple[tuple[str, str], ...] = ()  # what the step gives if the check passes
    more: tuple[Any, ...] = ()  # further checks of that run, so that all are run in one round


Decision = Iterator[Event | CheckNeeded]


class Erased(Event, topic="Stream.Erased"):
    """The free text of every earlier event in this stream has been removed."""

    reason: FreeText


class Acknowledged(Event, topic="Stream.Acknowledged"):
    """A request changed nothing. Its receipt is kept, so that a repeat does not either."""


State = TypeVar("State")


@dataclass(frozen=True, eq=False)
class Aggregate(Generic[State]):
    """A kind of stream. Its name is the first part of its events' topics."""

    name: str
    state_type: type[State]
    empty: State | None = None  # the state before any event, for kinds that have one
