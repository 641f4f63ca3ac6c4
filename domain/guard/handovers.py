"""A call that an agent's host has had judged, and then sends to the team server's own guard.

The guard takes it over, so it is judged in the host's conversation, and counts only once. There is
a stream for each user and exact call, as that is all that the guard knows of it.
"""

from bythebook.domain.events import Aggregate, Event
from bythebook.domain.guard.judge import Streams
from bythebook.domain.guard.memory import MEMORY, Memory, OpenCall
from bythebook.domain.ids import derived_id

_MOST = 16  # like calls that are under way at once

Calls = tuple[tuple[str, int], ...]
HANDOVER = Aggregate[Calls]("Handover", Calls, ())


def handover_id(user: str, digest: str) -> str:
    return derived_id("handover", user, digest)


class Announced(Event, topic="Handover.Announced"):
    """A host has begun a call of a tool that the server guards."""

    calls: str  # the stream of its session's calls
    number: int

    def mutate(self, announced: Calls) -> Calls:
        return (*announced, (self.calls, self.number))[-_MOST:]


def waiting(streams: Streams, user: str, digest: str) -> tuple[Memory, OpenCall] | None:
    """The latest such call that has not ended."""
    for id_, number in reversed(streams.get(HANDOVER, handover_id(user, digest))):
        memory = streams.get(MEMORY, id_)
        if call := next((each for each in memory.open if each.number == number), None):
            return memory, call
    return None
