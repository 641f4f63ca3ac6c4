"""All that a call is held against: the rules that bind its session, and what they may read."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from bythebook.domain.calls.record import Cause
from bythebook.domain.documents import Approval, CallPattern, Protocol
from bythebook.domain.facts import Facts
from bythebook.domain.guard import rules
from bythebook.domain.guard.memory import Kept, Memory
from bythebook.domain.guard.rules import Rules, Shelf, Version
from bythebook.domain.ids import derived_id
from bythebook.domain.progress import Outcome
from bythebook.domain.run import approvals, execution
from bythebook.domain.run.instances import PointKind
from bythebook.domain.run.state import HoldKind, ProtocolRun

_AFTER_A_PASS = (PointKind.UNTIL, PointKind.NO_PASS)  # the run has not left the loop yet


class Source(NamedTuple):
    """Rules in force, and the run that brings them, if any."""

    rules: Rules
    run_id: str | None = None
    values: dict[str, str] | None = None
    step: str | None = None  # they are in force only while it is
    in_force: bool = True  # if not, only its facts are kept up


class Key(NamedTuple):
    """A call that a current step unlocks."""

    step: str
    pattern: CallPattern
    values: dict[str, str]
    entry_id: str
    standing: bool  # its own protocol locks the call always, so it may open another's lock
    approved: bool
    terms: Approval
    unusable: Cause | None


class Proof(NamedTuple):
    """A call that would close a current step."""

    step: str
    pattern: CallPattern
    values: dict[str, str]
    outputs: dict[str, str]  # the expression that each comes `from`
    source: int  # which of the run's sources has the facts that its expressions see
    due: bool  # the step may be worked on now
    spent: bool


class RunRules(NamedTuple):
    """What the session's runs add: the one that is open, and those whose locks are kept."""

    sources: tuple[Source, ...] = ()
    keys: tuple[Key, ...] = ()
    proofs: tuple[Proof, ...] = ()
    done_by: tuple[CallPattern, ...] = ()  # of every step, as when such a call began will matter
    facts: Facts = Facts()
    run_id: str | None = None
    folder: str | None = None

    @property
    def tag(self) -> str:
        """It changes with anything that a reading depends on, but for the facts."""
        sources = [(*each[1:], len(each.rules.rules)) for each in self.sources]
        return derived_id(ascii([sources, self.keys, self.proofs, self.run_id, self.folder]))


class Book(NamedTuple):
    user: str
    shelf: Shelf
    runs: RunRules = RunRules()
    facts: Facts | None = None  # with none, they cannot be had, and a rule that reads one refuses

    @property
    def has_facts(self) -> bool:
        return self.shelf.has_facts or any(each.rules.facts for each in self.runs.sources)

    def source(self, place: int) -> Source:
        own = self.runs.sources
        return own[place] if place < len(own) else Source(self.shelf.entries[place - len(own)])


class _Compiled(NamedTuple):
    """One protocol of a run. None of this changes as the run goes on."""

    version: Version
    locks: Rules
    forbids: Rules
    declared: Rules
    done_by: tuple[CallPattern, ...]


def of_runs(
    run: ProtocolRun | None, kept: Iterable[tuple[ProtocolRun, Kept]], memory: Memory
) -> RunRules:
    others = tuple(source for each in kept for source in _kept_sources(*each, run))
    if run is None:
        return RunRules(others)
    if not run.declared.needs_watching:
        return RunRules(others, run_id=run.id, folder=run.folder)
    parts = _compiled(run)
    own = tuple(_sources(run, parts))
    return RunRules(
        own + others,
        tuple(key for step in run.current for key in _keys(run, step, parts)),
        tuple(proof for step in run.current for proof in _proofs(run, step, parts)),
        tuple(pattern for each in parts.values() for pattern in each.done_by),
        memory.as_seen(run.facts),
        run.id,
        run.folder,
    )


def fact_ids_of(run: ProtocolRun) -> set[str]:
    return {id_ for each in _compiled(run).values() for id_ in each.declared.fact_ids.values()}


def can_work_on(run: ProtocolRun, step: str) -> bool:
    spec = run.spec(step)
    is_approved = not spec.approval or run.is_granted(step, HoldKind.CONFIRMATION)
    has_waited = not spec.wait or run.progress_of(step).waited
    return is_approved and has_waited and not (run.failed_step or run.holds)


def _sources(run: ProtocolRun, parts: dict[str, _Compiled]) -> Iterator[Source]:
    """Each protocol's `rules` come first, in the order of `parts`, which a `Proof` counts on."""
    around = list(_around(run))
    frames = {"": run.values()} | {
        uses: run.arguments_of(step) for step in around if (uses := run.spec(step).uses)
    }
    for text, each in parts.items():
        yield Source(each.declared, run.id, frames.get(text, {}), in_force=text in frames)
    yield Source(parts[""].forbids, run.id, run.params)
    for step in around:
        spec, version = run.spec(step), parts[run.instances[step].source].version
        if spec.forbids:
            # The compiled version may be another run's copy, which does not hold this very step.
            version = version._replace(document=run.protocol_of(run.instances[step]))
            forbids = tuple(rules.forbidding(version, spec))
            own = Rules(rules=forbids, observes=parts[""].forbids.observes)
            yield Source(own, run.id, run.values(step), step)
        if spec.uses:
            yield Source(parts[spec.uses].forbids, run.id, frames[spec.uses], step)
    yield from (Source(each.locks, run.id) for each in parts.values())


def _kept_sources(run: ProtocolRun, kept: Kept, open_run: ProtocolRun | None) -> Iterator[Source]:
    parts = _compiled(run)
    if kept.whole:
        if not open_run or open_run.protocol_id != run.protocol_id:
            # Its facts are not kept up, so a rule that reads one refuses.
            own = parts[""].declared
            yield Source(Rules(rules=own.rules, observes=own.observes), run.id, run.values())
        yield Source(parts[""].forbids, run.id, run.params)
        yield from (Source(each.locks, run.id) for each in parts.values())
        return
    for locks in (each.locks for each in parts.values()):
        refused = tuple(rule for rule in locks.rules if rule.tool[0] in kept.refused)
        yield Source(Rules(rules=refused, params=locks.params, observes=locks.observes), run.id)


def _around(run: ProtocolRun) -> Iterable[str]:
    """The current steps, and the headings that cover them."""
    point = run.undecided
    if point is None:
        return {each.id: None for step in run.current for each in run.covering(step)}
    is_inside = point.kind in _AFTER_A_PASS
    return [each.id for each in run.covering(point.id) if is_inside or each.id != point.id]


def _keys(run: ProtocolRun, step: str, parts: dict[str, _Compiled]) -> Iterator[Key]:
    spec, is_ready = run.spec(step), can_work_on(run, step) and run.paused is None
    attempt = run.progress_of(step).execution
    has_run = attempt is not None and attempt.outcome not in (Outcome.FAILED, Outcome.NOT_BEGUN)
    for each in run.covering(step):
        holder, protocol = run.definition_of(each), run.protocol_of(each)
        for pattern in holder.unlocks:
            lock = rules.lock_of(holder, protocol, run.protocol)
            is_spent = has_run and execution.is_its_command(run, step, pattern)
            yield Key(
                step,
                pattern,
                run.values(each.id),
                parts[each.source].version.entry_id,
                standing=lock.standing and run.protocol.mode == "enforce",
                approved=bool(spec.approval),
                terms=approvals.terms(run, step),
                unusable=Cause.REPEAT if is_spent else None if is_ready else Cause.HELD,
            )


def _proofs(run: ProtocolRun, step: str, parts: dict[str, _Compiled]) -> Iterator[Proof]:
    spec, attempt = run.spec(step), run.progress_of(step).execution
    for pattern in spec.done_by:
        yield Proof(
            step,
            pattern,
            run.values(step),
            {name: each.from_ for name, each in spec.outputs.items() if each.from_},
            list(parts).index(run.instances[step].source),
            due=can_work_on(run, step),
            spent=attempt is not None and attempt.outcome is not Outcome.FAILED,
        )


class _Protocols:
    """A run's protocols, which are equal if their versions are."""

    def __init__(self, run: ProtocolRun) -> None:
        self.run = run
        used = ((text, each.version, each.content_hash) for text, each in run.used.items())
        self._key = (run.protocol_id, run.version, run.content_hash, *used)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Protocols) and self._key == other._key


def _compiled(run: ProtocolRun) -> dict[str, _Compiled]:
    """By the text of `uses`, and first the run's own."""
    return _compile(_Protocols(run))


@lru_cache(maxsize=256)
def _compile(protocols: _Protocols) -> dict[str, _Compiled]:
    run, top = protocols.run, protocols.run.protocol

    def one(entry_id: str, number: int, protocol: Protocol) -> _Compiled:
        version = Version(entry_id, number, protocol)
        return _Compiled(
            version,
            rules.only(rules.locks(version, top), protocol, top),
            rules.only(rules.forbidding(version), protocol, top),
            # Whoever starts a protocol is bound by it, wherever they are.
            rules.declared(version).model_copy(update={"where": None}),
            tuple(pattern for step in protocol.walk() for pattern in step.done_by),
        )

    used = {text: one(e.protocol_id, e.version, e.protocol) for text, e in run.used.items()}
    return {"": one(run.protocol_id, run.version, top)} | used
