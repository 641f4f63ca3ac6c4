"""What has been kept of calls' results. A session holds its policies' facts, and a run its own."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, NamedTuple

from bythebook.domain.documents import Fact, Value
from bythebook.domain.expressions import Unevaluable
from bythebook.domain.ids import derived_id
from bythebook.domain.text import one_spelling

MOST_ENTRIES = 10_000
ENTRY_BYTES = 64 * 1024
_MOST_LOST = 100  # keys of one map. Beyond that, any key may have been lost
NOBODY_KNOWS = "nobody knows what an earlier call did to it"


class FactChange(Value):
    """With no `key`, it is about the whole fact. `reset` is back to how the fact began."""

    fact: str
    how: Literal["set", "unset", "reset"] = "set"
    key: str | None = None
    value: Any = None
    builds_on: bool = False  # the value was made from the old one
    sealed: bool = False  # a secret in it was replaced by its digest
    why: str = ""  # it could not be kept

    @property
    def entry(self) -> str:
        return derived_id(self.fact, ascii(self.key and one_spelling(self.key)))


def fact_ids(entry_id: str, facts: Mapping[str, Fact]) -> dict[str, str]:
    """Of a run's facts. A policy's also say, after an "@", since when they have been kept up."""
    return {
        name: f"{name} {derived_id(entry_id, fact.model_dump_json(exclude_defaults=True))[:8]}"
        for name, fact in facts.items()
    }


@dataclass(frozen=True, eq=False)
class _Entries(Mapping[str, Any]):
    """An expression must not take an entry for absent if it was lost, or is spelled otherwise."""

    name: str
    why: str
    known: Mapping[str, Any]
    spellings: Mapping[str, str]
    lost: list[str] | None

    def __getitem__(self, key: object) -> Any:
        if (key := str(key)) not in self.known:
            spelling = one_spelling(key)
            if self.lost is None or key in self.lost or spelling in self.lost:
                raise _unset(self.name, self.why)
            if spelling in self.spellings:
                raise Unevaluable(f"`{self.name}` has this key with other zeros, case or spaces")
        return self.known[key]

    def __iter__(self) -> Iterator[str]:
        yield from self.known
        len(self)

    def __len__(self) -> int:
        if self.lost != []:
            raise _unset(self.name, self.why)
        return len(self.known)


def unknown(name: str, spec: Fact, why: str = "") -> Any:
    """What an expression sees of a fact that is unset. Null or empty would pass a negated rule."""
    return _Entries(name, why, {}, {}, None) if spec.key else _unset(name, why)


def _unset(name: str, why: str) -> Unevaluable:
    return Unevaluable(f"`{name}` is unset, as {why or NOBODY_KNOWS}")


class Facts(NamedTuple):
    single: dict[str, Any] = {}  # noqa: RUF012
    maps: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    sealed: bool = False
    lost: dict[str, list[str] | None] = {}  # noqa: RUF012 (a fact's unset keys; with none, it all)
    latest: dict[str, str] = {}  # noqa: RUF012 (the id under which each was last changed)
    spellings: dict[str, dict[str, str]] = {}  # noqa: RUF012 (each map's keys, by `one_spelling`)
    why: dict[str, str] = {}  # noqa: RUF012 (each was last unset)

    def of(self, specs: Mapping[str, Fact], ids: Mapping[str, str]) -> dict[str, Any]:
        """The values by their names. `ids` has the id under which each name is kept."""
        return {name: self._value(name, spec, ids[name]) for name, spec in specs.items()}

    def _value(self, name: str, spec: Fact, id_: str) -> Any:
        if self.latest.get(_whichever(id_), id_) != id_:  # calls changed it under another meaning
            return unknown(name, spec, "it was last set in another work tree or policy version")
        why, lost = self.why.get(id_, ""), self.lost.get(id_, [])
        if spec.key:
            return _Entries(name, why, self.maps.get(id_, {}), self.spellings.get(id_, {}), lost)
        return _unset(name, why) if id_ in self.lost else self.single.get(id_, spec.initial)

    def has(self, change: FactChange) -> bool:
        """Whether it already has that value."""
        known = self.single if change.key is None else self.maps.get(change.fact, {})
        return bool(known.get(change.fact if change.key is None else change.key) == change.value)

    def after(self, changes: Iterable[FactChange]) -> "Facts":
        return reduce(Facts._with, changes, self)

    def _with(self, change: FactChange) -> "Facts":
        single, maps, id_ = dict(self.single), dict(self.maps), change.fact
        lost, latest, spellings = dict(self.lost), dict(self.latest), dict(self.spellings)
        keys = lost.pop(id_, [])
        if (old := latest.pop(_whichever(id_), id_)) != id_:
            keys = None
            for part in (single, maps, lost, spellings):
                part.pop(old, None)
        if change.how != "reset":
            latest[_whichever(id_)] = id_
        if change.key is None:
            keys = None if change.how == "unset" else []
            maps.pop(id_, None)
            spellings.pop(id_, None)
            single[id_] = change.value
            if change.how == "reset":
                del single[id_]
        else:
            entries = maps[id_] = dict(maps.get(id_, {}))
            spelled = spellings[id_] = dict(spellings.get(id_, {}))
            spelling = one_spelling(change.key)
            entries.pop(spelled.pop(spelling, change.key), None)
            if change.how == "set" and sum(map(len, maps.values())) < MOST_ENTRIES:
                entries[change.key], spelled[spelling] = change.value, change.key
            if keys is not None:
                keys = [key for key in (*keys, spelling) if key not in spelled]
        if keys != []:
            lost[id_] = keys if keys and len(keys) <= _MOST_LOST else None
        why = self.why | {id_: change.why} if change.how == "unset" else self.why
        return Facts(single, maps, self.sealed or change.sealed, lost, latest, spellings, why)


def _whichever(id_: str) -> str:
    return id_.partition("@")[0]


def by_name(*kept: Facts) -> dict[str, Any]:
    """For a reader. Facts that share a name keep their whole ids."""
    values = {id_: value for each in kept for id_, value in (each.single | each.maps).items()}
    names = Counter(id_.split()[0] for id_ in values)
    return {
        id_ if names[id_.split()[0]] > 1 else id_.split()[0]: value for id_, value in values.items()
    }
