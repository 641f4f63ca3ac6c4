"""What has been kept of calls' results. A session holds its policies' facts, and a run its own."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any, Literal, NamedTuple

from bythebook.domain.documents import Fact, Value
from bythebook.domain.ids import derived_id

MOST_ENTRIES = 10_000
ENTRY_BYTES = 64 * 1024


class FactChange(Value):
    """With no `key`, it is about the whole fact. `reset` is back to how the fact began."""

    fact: str
    how: Literal["set", "unset", "reset"] = "set"
    key: str | None = None
    value: Any = None
    builds_on: bool = False  # the value was made from the old one
    sealed: bool = False  # a secret in it was replaced by its digest

    @property
    def entry(self) -> str:
        return derived_id(self.fact, ascii(self.key))


def fact_ids(entry_id: str, facts: Mapping[str, Fact]) -> dict[str, str]:
    """A fact outlasts a new version of its document, unless that changes what it means."""
    return {
        name: f"{name} {derived_id(entry_id, fact.model_dump_json(exclude_defaults=True))[:8]}"
        for name, fact in facts.items()
    }


class Facts(NamedTuple):
    single: dict[str, Any] = {}  # noqa: RUF012
    maps: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    sealed: bool = False

    def of(self, specs: Mapping[str, Fact], ids: Mapping[str, str]) -> dict[str, Any]:
        """The values by their names. `ids` has the id under which each name is kept."""
        return {
            name: self.maps.get(ids[name], {})
            if spec.key
            else self.single.get(ids[name], spec.initial)
            for name, spec in specs.items()
        }

    def has(self, change: FactChange) -> bool:
        """Whether it already has that value."""
        known = self.single if change.key is None else self.maps.get(change.fact, {})
        return bool(known.get(change.fact if change.key is None else change.key) == change.value)

    def after(self, changes: Iterable[FactChange]) -> "Facts":
        return reduce(Facts._with, changes, self)

    def _with(self, change: FactChange) -> "Facts":
        single, maps, id_ = dict(self.single), dict(self.maps), change.fact
        if change.key is None:
            maps.pop(id_, None)
            single[id_] = change.value
            if change.how == "reset":
                del single[id_]
        else:
            entries = maps[id_] = dict(maps.get(id_, {}))
            entries.pop(change.key, None)
            if change.how == "set" and sum(map(len, maps.values())) < MOST_ENTRIES:
                entries[change.key] = change.value
        return Facts(single, maps, self.sealed or change.sealed)


def by_name(*kept: Facts) -> dict[str, Any]:
    """For a reader. Facts that share a name keep their whole ids."""
    values = {id_: value for each in kept for id_, value in (each.single | each.maps).items()}
    names = Counter(id_.split()[0] for id_ in values)
    return {
        id_ if names[id_.split()[0]] > 1 else id_.split()[0]: value for id_, value in values.items()
    }
