"""What is known on a path through a protocol: which values each tested thing can still have."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from bythebook.domain.documents import ValueCondition

_PATHS_KEPT = 16  # forgetting a path can only make a value seem unset


@dataclass(frozen=True)
class Values:
    """The texts that are listed or, with `others`, all the texts that are not."""

    listed: frozenset[str]
    others: bool = False

    def __bool__(self) -> bool:
        return self.others or bool(self.listed)

    def __invert__(self) -> "Values":
        return Values(self.listed, not self.others)

    def __and__(self, other: "Values") -> "Values":
        if self.others and other.others:
            return Values(self.listed | other.listed, others=True)
        if self.others:
            return other & self
        return Values(self.listed - other.listed if other.others else self.listed & other.listed)

    def __or__(self, other: "Values") -> "Values":
        return ~(~self & ~other)


def allowed_by(condition: ValueCondition) -> Values:
    return Values(frozenset(condition.is_ or condition.is_not), others=not condition.is_)


class Subject(NamedTuple):
    """Something that is tested, and the values that it can have at all."""

    key: Hashable
    choices: frozenset[str] = frozenset()

    def values(self, facts: "Facts") -> Values:
        return facts.get(self, Values(self.choices, others=not self.choices))


Facts = dict[Subject, Values]  # never changed once made; the latest are the likeliest to differ


def narrowed(facts: Facts, subject: Subject, values: Values) -> Facts:
    return {**facts, subject: subject.values(facts) & values}


def is_possible(facts: Facts) -> bool:
    return all(facts.values())


def uncertain(facts: Facts, key: Hashable) -> Facts:
    """The facts inside a part that may be passed over, for a reason that only the run knows."""
    return narrowed(facts, Subject(key), Values(frozenset(["taken"])))


class Given:
    """For each output, the facts of the paths on which it has been given so far."""

    def __init__(self) -> None:
        self._paths: dict[str, list[Facts]] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def has(self, name: str, facts: Facts) -> bool:
        return any(
            all(not subject.values(facts) & ~values for subject, values in reversed(path.items()))
            for path in self._paths.get(name, ())
        )

    def add(self, name: str, facts: Facts) -> None:
        if self.has(name, facts):
            return
        paths = self._paths.setdefault(name, [])
        # Paths that part at just one test join again, as `is: a` and `is_not: a` do.
        for path in paths if facts else ():
            tested = chain(reversed(facts), (s for s in path if s not in facts))
            parted = list(islice((s for s in tested if s.values(path) != s.values(facts)), 2))
            if len(parted) == 1:
                (subject,) = parted
                paths.remove(path)
                self.add(name, {**facts, subject: subject.values(path) | subject.values(facts)})
                return
        paths.append(facts)
        del paths[:-_PATHS_KEPT]
