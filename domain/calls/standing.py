"""The locks of protocols with `locks: always`, which hold where no run of them is open."""

from typing import NamedTuple

from bythebook.domain.catalog.entries import Entry
from bythebook.domain.documents import CallPattern, Protocol, Value
from bythebook.domain.events import Aggregate, Decision, Event, EventMetadata


class ProtocolLocks(Value):
    name: str
    patterns: tuple[CallPattern, ...]


class StandingLocks(NamedTuple):
    by_protocol: dict[str, ProtocolLocks]


STANDING_LOCKS = Aggregate("StandingLocks", StandingLocks, StandingLocks({}))


class LocksChanged(Event, topic="StandingLocks.LocksChanged"):
    """A protocol's `locks: always` have changed in the catalog."""

    protocol_id: str
    locks: ProtocolLocks | None

    def mutate(self, standing: StandingLocks) -> StandingLocks:
        others = {
            id_: each for id_, each in standing.by_protocol.items() if id_ != self.protocol_id
        }
        return StandingLocks(others | ({self.protocol_id: self.locks} if self.locks else {}))


def locks_of(entry: Entry | None) -> ProtocolLocks | None:
    if entry is None or entry.retired or not isinstance(entry.document, Protocol):
        return None
    patterns = tuple(pattern for step in entry.document.walk() for pattern in step.unlocks)
    is_always = entry.document.locks == "always" and patterns
    return ProtocolLocks(name=entry.name, patterns=patterns) if is_always else None


def follow(standing: StandingLocks, entry: Entry, metadata: EventMetadata) -> Decision:
    if (locks := locks_of(entry)) != standing.by_protocol.get(entry.id):
        yield LocksChanged(**metadata, protocol_id=entry.id, locks=locks)
