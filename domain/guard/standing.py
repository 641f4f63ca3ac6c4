"""The stream that moves whenever the catalog's rules may have, so a stale copy cannot judge."""

from typing import Any

from bythebook.domain.catalog.entries import Entry
from bythebook.domain.documents import Policy, Protocol
from bythebook.domain.events import Aggregate, Decision, Event, EventMetadata

STANDING = Aggregate("StandingLocks", int, 0)


class LocksChanged(Event, topic="StandingLocks.LocksChanged"):
    """A policy, or a protocol with locks, has changed in the catalog."""

    protocol_id: str
    locks: Any = None  # 0.2.0 kept a copy of them here

    def mutate(self, changes: int) -> int:
        return changes + 1


def binds(entry: Entry) -> bool:
    """Whether it may have a say in calls while no run of it is open."""
    document = entry.document
    has_locks = isinstance(document, Protocol) and document.has_standing_locks
    return not entry.retired and (has_locks or isinstance(document, Policy))


def follow(before: Entry | None, entry: Entry, metadata: EventMetadata) -> Decision:
    if any(binds(each) or _may_be_used_by_one(each) for each in (before, entry) if each):
        yield LocksChanged(**metadata, protocol_id=entry.id)


def _may_be_used_by_one(entry: Entry) -> bool:
    protocol = entry.document
    if not isinstance(protocol, Protocol):
        return False
    return bool(protocol.forbids) or any(step.unlocks or step.uses for step in protocol.walk())
