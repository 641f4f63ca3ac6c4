"""`forbids`, `unlocks` and a policy's rules, compiled to one kind of rule and found by tool."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from bythebook.domain import documents
from bythebook.domain.calls.call import Call
from bythebook.domain.calls.patterns import Pattern, compiled, is_about_commands
from bythebook.domain.calls.record import RuleId
from bythebook.domain.catalog.entries import Entry
from bythebook.domain.documents import (
    Approval,
    Binding,
    CallPattern,
    Fact,
    Parameter,
    Policy,
    Protocol,
    Step,
    Value,
)
from bythebook.domain.facts import fact_ids
from bythebook.domain.lazy import cached_property

NEVER = "false"


class Lock(Value):
    """Only a step's key lets its calls through."""

    approved: bool = False  # the step must have been approved
    terms: tuple[Approval, ...] = ()  # of each step that opens it
    standing: bool = False  # it holds with no run open


class Rule(documents.Rule):
    id: RuleId
    lock: Lock | None = None

    @cached_property
    def patterns(self) -> tuple[Pattern, ...]:
        return tuple(map(compiled, self.tool))

    @property
    def terms(self) -> Approval | Literal["user"]:
        return Approval() if isinstance(self.approval, bool) else self.approval


class Index:
    """Finds what may be about a call, at a cost that does not grow with what is not."""

    def __init__(self, keys: Iterable[Iterable[str | None]]) -> None:
        self.places: dict[str | None, list[int]] = {}
        for place, own in enumerate(keys):
            for key in set(own):
                self.places.setdefault(key, []).append(place)

    def find(self, call: Call) -> list[int]:
        return sorted({at for key in (None, *call.keys) for at in self.places.get(key, ())})


class Rules(Value):
    """What one document has to say about calls."""

    rules: tuple[Rule, ...] = ()
    facts: dict[str, Fact] = {}  # noqa: RUF012
    fact_ids: dict[str, str] = {}  # noqa: RUF012
    params: dict[str, Parameter] = {}  # noqa: RUF012 (what a placeholder may stand for)
    where: str | None = None
    observes: bool = False
    gaps: int = 0  # an approval from before the latest may be for a call that was since made

    @cached_property
    def index(self) -> Index:
        return Index([each.key for each in rule.patterns] for rule in self.rules)

    @cached_property
    def facts_of_commands(self) -> set[str]:
        """Those that only commands set, so that they are about a folder."""
        return {n for n, fact in self.facts.items() if all(map(is_about_commands, fact.from_))}

    @cached_property
    def keys(self) -> set[str | None]:
        watched = (each for fact in self.facts.values() for each in fact.from_ + fact.until)
        return {*self.index.places, *(compiled(each).key for each in watched)}


class Shelf(Value):
    """The rules of the catalog, which bind a session whether or not a run is open."""

    entries: tuple[Rules, ...] = ()

    @cached_property
    def index(self) -> Index:
        return Index(each.keys for each in self.entries)

    @cached_property
    def has_facts(self) -> bool:
        return any(each.facts for each in self.entries)


class Version(NamedTuple):
    """A document that rules are compiled from."""

    entry_id: str
    number: int
    document: Binding

    def rule(self, key: Literal["rules", "unlocks", "forbids"], number: int, **fields: Any) -> Rule:
        id_ = RuleId(
            entry_id=self.entry_id,
            entry=self.document.name,
            version=self.number,
            number=number,
            key=key,
        )
        return Rule(id=id_, **fields)


def standing(entry: Entry, used: Iterable[Entry] = ()) -> Iterator[Rules]:
    """A policy whole, and of a protocol the locks that outlive its runs."""
    top = entry.document
    if isinstance(top, Policy):
        ids = {name: f"{name} {entry.id[:8]}@{since}" for name, since in entry.facts_since.items()}
        own = declared(Version(entry.id, entry.version, top))
        yield own.model_copy(update={"fact_ids": ids, "gaps": entry.gaps})
    if not isinstance(top, Protocol):
        return
    for each in (entry, *used):
        assert isinstance(each.document, Protocol)
        version = Version(each.id, each.version, each.document)
        rules = [rule for rule in locks(version, top) if rule.lock and rule.lock.standing]
        if rules := rules + (forbidding(version) if top.locks == "always" else []):
            yield only(rules, each.document, top).model_copy(update={"where": top.where})


def declared(version: Version) -> Rules:
    """Its `rules` and `facts`."""
    document = version.document
    rules = [version.rule("rules", n, **vars(each)) for n, each in enumerate(document.rules, 1)]
    return Rules(
        rules=tuple(rules),
        facts=document.facts,
        fact_ids=fact_ids(version.entry_id, document.facts),
        where=document.where,
        observes=document.mode == "observe",
    )


def locks(version: Version, top: Protocol) -> list[Rule]:
    """`top` is the protocol that uses this one, or this one itself."""
    protocol = version.document
    assert isinstance(protocol, Protocol)
    unlocks = [(step, pattern) for step in protocol.walk() for pattern in step.unlocks]
    return [
        version.rule("unlocks", number, tool=(pattern,), lock=lock_of(step, protocol, top))
        for number, (step, pattern) in enumerate(unlocks, 1)
    ]


def lock_of(step: Step, protocol: Protocol, top: Protocol) -> Lock:
    approved = step.is_behind_approval
    is_always = "always" in (protocol.locks, top.locks)
    standing = is_always or (approved and protocol.locks != "run")
    return Lock(approved=approved, terms=tuple(_terms(step)), standing=standing)


def _terms(step: Step) -> Iterator[Approval]:
    inner = () if step.approval else step.steps + step.one_of
    yield from (terms for each in inner for terms in _terms(each))
    if not inner:
        yield step.approval if isinstance(step.approval, Approval) else Approval()


def forbidding(version: Version, step: Step | None = None) -> list[Rule]:
    """What a protocol forbids throughout, or one of its steps does."""
    protocol = version.document
    assert isinstance(protocol, Protocol)
    places: Sequence[Protocol | Step] = [protocol, *protocol.walk()] if step else [protocol]
    forbids: list[tuple[object, CallPattern]] = [(p, each) for p in places for each in p.forbids]
    return [
        version.rule("forbids", number, tool=(pattern,), require=NEVER)
        for number, (place, pattern) in enumerate(forbids, 1)
        if place is (step or protocol)
    ]


def only(rules: Iterable[Rule], protocol: Protocol, top: Protocol) -> Rules:
    outputs = {name: spec for step in protocol.walk() for name, spec in step.outputs.items()}
    return Rules(
        rules=tuple(rules), params=outputs | protocol.params, observes=top.mode == "observe"
    )
