"""Groups of people, which an approval names as `@group`. A store has one set of them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bythebook.domain.events import Aggregate, Event, EventMetadata, derived_id


class Groups(NamedTuple):
    members: dict[str, tuple[str, ...]]

    def of(self, person: str) -> frozenset[str]:
        return frozenset(name for name, people in self.members.items() if _among(person, people))


GROUPS = Aggregate("Groups", Groups, Groups({}))
GROUPS_ID = derived_id("groups")


class MemberAdded(Event, topic="Groups.MemberAdded"):
    """A person has joined a group of approvers."""

    group: str
    person: str

    def mutate(self, groups: Groups) -> Groups:
        people = (*groups.members.get(self.group, ()), self.person)
        return Groups({**groups.members, self.group: people})


class MemberRemoved(Event, topic="Groups.MemberRemoved"):
    """A person has left a group of approvers."""

    group: str
    person: str

    def mutate(self, groups: Groups) -> Groups:
        people = tuple(p for p in groups.members[self.group] if not _among(p, [self.person]))
        return Groups({**groups.members, self.group: people})


def change(
    groups: Groups, name: str, add: Iterable[str], remove: Iterable[str], metadata: EventMetadata
) -> Iterator[MemberAdded | MemberRemoved]:
    group = group_key(name)
    people = list(groups.members.get(group, ()))
    for person in add:
        if not _among(person, people):
            people.append(person)
            yield MemberAdded(**metadata, group=group, person=person)
    for person in remove:
        if _among(person, people):
            people = [each for each in people if not _among(each, [person])]
            yield MemberRemoved(**metadata, group=group, person=person)


def in_words(changes: Iterable[MemberAdded | MemberRemoved]) -> str:
    """The same for the same changes, in whichever order and case they were given."""
    words = {MemberAdded: "add {!r} to @{}", MemberRemoved: "remove {!r} from @{}"}
    return ", ".join(
        sorted(words[type(it)].format(it.person.casefold(), it.group) for it in changes)
    )


def group_key(name: str) -> str:
    return name.strip().removeprefix("@").casefold()


def _among(person: str, people: Iterable[str]) -> bool:
    return person.casefold() in (each.casefold() for each in people)
