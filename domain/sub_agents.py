"""Which sub-agents a session has had, so that all of a conversation's streams can be found."""

from typing import NamedTuple

from bythebook.domain.events import Aggregate, Decision, Event, EventMetadata, derived_id


class SubAgents(NamedTuple):
    children: tuple[tuple[str, ...], ...] = ()  # each as the names that lead to it


SUB_AGENTS = Aggregate("Family", SubAgents, SubAgents())


def sub_agents_id(user: str, session: str) -> str:
    return derived_id("family", user, session)


class ChildJoined(Event, topic="Family.ChildJoined"):
    """A sub-agent of the session has recorded its first event."""

    path: tuple[str, ...]

    def mutate(self, known: SubAgents) -> SubAgents:
        return SubAgents((*known.children, self.path))


def join(known: SubAgents, path: tuple[str, ...], metadata: EventMetadata) -> Decision:
    if path not in known.children:
        yield ChildJoined(**metadata, path=path)
