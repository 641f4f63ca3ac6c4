"""Which sub-agents a session has had, so that all of a conversation's streams can be found (B7)."""

from typing import NamedTuple

from bythebook.domain.events import Act, Aggregate, Decision, Event, derived_id


class Family(NamedTuple):
    children: tuple[tuple[str, ...], ...] = ()  # each as the names that lead to it


FAMILY = Aggregate("Family", Family, Family())


def family_id(user: str, session: str) -> str:
    return derived_id("family", user, session)


class ChildJoined(Event, topic="Family.ChildJoined"):
    path: tuple[str, ...]

    def mutate(self, family: Family) -> Family:
        return Family((*family.children, self.path))


def join(family: Family, path: tuple[str, ...], act: Act) -> Decision:
    if path not in family.children:
        yield ChildJoined(**act, path=path)
