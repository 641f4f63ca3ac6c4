"""What has been kept of calls' results. A session holds its policies' facts, and a run its own."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, NamedTuple

from bythebook.domain.documents import Fact, Value
from bythebook.domain.expressions import Unevaluable
from bythebook.domain.ids import derived_id

MOST_ENTRIES = 10_000
ENTRY_BYTES = 64 * 1024
_MOST_LOST = 100  # keys of one map. Beyond that, any key may have been lost
_UNKNOWN = "A fact is unset, as nobody knows what an earlier call did to it."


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
    """Of a run's facts. A policy's also say, after an "@", since when they have been kept up."""
    return {
        name: f"{name} {derived_id(entry_id, fact.model_dump_json(exclude_defaults=True))[:8]}"
        for name, fact in facts.items()
    }


@dataclass(frozen=True)
class _Partial(Mapping[str, Any]):
    """A map that has lost entries, so an expression must not take them for absent."""

    known: Mapping[str, Any]
    lost: list[str] | None

    def __getitem__(self, key: object) -> Any:
        if (key := str(key)) not in self.known and (self.lost is None or key in self.lost):
            raise Unevaluable(_UNKNOWN)
        return self.known[key]

    def __iter__(self) -> Iterator[str]:
        yield from self.known
        raise Unevaluable(_UNKNOWN)

    def __len__(self) -> int:
        raise Unevaluable(_UNKNOWN)


def unknown(spec: Fact) -> Any:
    """What an expression sees of a fact that is unset. Null or empty would pass a negated rule."""
    return _Partial({}, None) if spec.key else Unevaluable(_UNKNOWN)


class Facts(NamedTuple):
    single: dict[str, Any] = {}  # noqa: RUF012
    maps: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    sealed: bool = False
    lost: dict[str, list[str] | None] = {}  # noqa: RUF012 (a fact's unset keys; with none, it all)
    latest: dict[str, str] = {}  # noqa: RUF012 (the id under which each was last changed)

    def of(self, specs: Mapping[str, Fact], ids: Mapping[str, str]) -> dict[str, Any]:
        """The values by their names. `ids` has the id under which each name is kept."""
        return {name: self._value(spec, ids[name]) for name, spec in specs.items()}

    def _value(self, spec: Fact, id_: str) -> Any:
        if self.latest.get(_whichever(id_), id_) != id_:  # calls changed it under another meaning
            return unknown(spec)
        if not spec.key:
            return unknown(spec) if id_ in self.lost else self.single.get(id_, spec.initial)
        entries = self.maps.get(id_, {})
        return _Partial(entries, self.lost[id_]) if id_ in self.lost else entries

    def has(self, change: FactChange) -> bool:
        """Whether it already has that value."""
        known = self.single if change.key is None else self.maps.get(change.fact, {})
        return bool(known.get(change.fact if change.key is None else change.key) == change.value)

    def after(self, changes: Iterable[FactChange]) -> "Facts":
        return reduce(Facts._with, changes, self)

    def _with(self, change: FactChange) -> "Facts":
        single, maps, id_ = dict(self.single), dict(self.maps), change.fact
        lost, latest = dict(self.lost), dict(self.latest)
        keys = lost.pop(id_, [])
        if (old := latest.pop(_whichever(id_), id_)) != id_:
            keys = None
            for part in (single, maps, lost):
                part.pop(old, None)
        if change.how != "reset":
            latest[_whichever(id_)] = id_
        if change.key is None:
            keys = None if change.how == "unset" else []
            maps.pop(id_, None)
            single[id_] = change.value
            if change.how == "reset":
                del single[id_]
        else:
            entries = maps[id_] = dict(maps.get(id_, {}))
            entries.pop(change.key, None)
            if change.how == "set" and sum(map(len, maps.values())) < MOST_ENTRIES:
                entries[change.key] = change.value
            if keys is not None:
                keys = [key for key in (*keys, change.key) if key not in entries]
        if keys != []:
            lost[id_] = keys if keys and len(keys) <= _MOST_LOST else None
        return Facts(single, maps, self.sealed or change.sealed, lost, latest)


def _whichever(id_: str) -> str:
    return id_.partition("@")[0]


def by_name(*kept: Facts) -> dict[str, Any]:
    """For a reader. Facts that share a name keep their whole ids."""
    values = {id_: value for each in kept for id_, value in (each.single | each.maps).items()}
    names = Counter(id_.split()[0] for id_ in values)
    return {
        id_ if names[id_.split()[0]] > 1 else id_.split()[0]: value for id_, value in values.items()
    }
