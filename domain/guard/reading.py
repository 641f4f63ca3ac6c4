"""Holding a call that is about to be made against every rule. No secret is in what comes of it."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from bythebook.domain import expressions
from bythebook.domain.calls.call import Call, Part
from bythebook.domain.calls.patterns import Pattern, compiled
from bythebook.domain.calls.record import Cause
from bythebook.domain.calls.results import EXITED_0
from bythebook.domain.checkouts import HEAD
from bythebook.domain.documents import Approval, CallPattern, Fact
from bythebook.domain.expressions import Unevaluable
from bythebook.domain.facts import unknown
from bythebook.domain.guard.book import Book, Key, Source
from bythebook.domain.guard.rules import NEVER, Rule
from bythebook.domain.guard.sight import Sight
from bythebook.domain.ids import derived_id
from bythebook.domain.text import as_number, as_text, one_spelling

Parts = frozenset[Part]

_ELSEWHERE = "it is about the project's repository, and this command may run in another"
_JOIN = ". There, join the command that sets it to this one with &&"


class Finding(NamedTuple):
    """A rule is about the call. With no `cause`, only its limit or its approval may stop it."""

    source: int
    rule: int
    cause: Cause | None = None
    step: str | None = None
    why: str = ""  # an expression cannot be evaluated
    per: str = ""  # a digest of the value that its limit counts by
    amount: str = "0"
    pins: str | None = None

    def rule_in(self, book: Book) -> Rule:
        return book.source(self.source).rules.rules[self.rule]


class Reading(NamedTuple):
    findings: tuple[Finding, ...] = ()
    keys: tuple[int, ...] = ()  # that it uses
    may_prove: tuple[int, ...] = ()
    sets: tuple[str, ...] = ()  # the facts that it may set
    resets: tuple[str, ...] = ()
    fails_plainly: bool = True
    matters: bool = False  # something is about it, so its beginning is recorded
    spared: tuple[Finding, ...] = ()  # these would ask a person, but for their `if`


class _Touch(NamedTuple):
    """The parts of a call that may change one fact."""

    sets: Parts
    resets: Parts


def read(sight: Sight) -> Reading:
    return _Reader(sight).read()


def caught(patterns: Iterable[CallPattern], call: Call, values: dict[str, str] | None) -> Parts:
    """The parts that may really do what a pattern names. A dry run does only if that names one."""
    return frozenset(
        part
        for pattern in map(compiled, patterns)
        for part in pattern.catches_with(call, values or {})
        if not call.is_idle(part) or pattern.proves(call, values or {}, EXITED_0)
    )


class _Reader:
    def __init__(self, sight: Sight) -> None:
        self.sight, self.call, self.runs = sight, sight.call, sight.book.runs
        self.keys: dict[int, None] = {}
        self.parts: set[Part] = set()  # whose effect matters
        self.is_wrapped = False
        self.spared: list[Finding] = []
        self.proving = [caught([p.pattern], self.call, p.values) for p in self.runs.proofs]

    def read(self) -> Reading:
        findings: list[Finding] = []
        sets: dict[str, None] = {}
        resets: dict[str, None] = {}
        for place, source in self.sight.sources():
            touches = {n: _touch(self.call, source, f) for n, f in source.rules.facts.items()}
            for name, touch in touches.items():
                sets |= {self.sight.fact_ids(source)[name]: None} if touch.sets else {}
                resets |= {self.sight.fact_ids(source)[name]: None} if touch.resets else {}
                self.parts |= touch.sets | touch.resets
            findings += self._findings(place, source, touches) if source.in_force else ()
        proofs = zip(self.runs.proofs, self.proving, strict=True)
        may_prove = [at for at, (proof, parts) in enumerate(proofs) if parts and proof.due]
        return Reading(
            tuple(findings),
            tuple(self.keys),
            tuple(may_prove),
            tuple(sets),
            tuple(resets),
            all(map(self.call.failed_plainly, self.parts)) and not self.is_wrapped,
            bool(findings or sets or resets or caught(self.runs.done_by, self.call, None)),
            tuple(self.spared),
        )

    def _findings(
        self, place: int, source: Source, touches: dict[str, _Touch]
    ) -> Iterator[Finding]:
        known: dict[str, Any] | None = None
        for number in source.rules.index.find(self.call):
            rule = source.rules.rules[number]
            parts = frozenset().union(*(self._catches(source, rule, p) for p in rule.patterns))
            if not parts:
                continue
            finding = Finding(place, number, step=source.step)
            if rule.lock:
                cause, step = self._against_lock(rule, parts)
                yield finding._replace(cause=cause, step=step)
                continue
            known = self.sight.variables(source) if known is None else known
            variables = known | self._changed_beside(source, touches, parts, known)
            if rule.if_ is None or self.sight.may_hold(rule.if_, variables):
                yield self._against_data(finding, rule, parts, variables)
            elif rule.approval:
                self.spared.append(finding)

    def _catches(self, source: Source, rule: Rule, pattern: Pattern) -> Parts:
        if source.values is not None:
            return pattern.catches_with(self.call, source.values)
        # The open run knows the values that the catalog's copy of its `forbids` can only guess.
        if rule.id.key == "forbids" and rule.tool in self._restated(rule.id.entry_id):
            return frozenset()
        return pattern.catches(self.call, source.rules.params)

    def _restated(self, entry_id: str) -> Iterator[tuple[CallPattern, ...]]:
        for source in self.runs.sources:
            if source.run_id == self.runs.run_id and not source.rules.observes:
                forbids = (rule for rule in source.rules.rules if rule.id.key == "forbids")
                yield from (rule.tool for rule in forbids if rule.id.entry_id == entry_id)

    def _changed_beside(
        self, source: Source, touches: dict[str, _Touch], parts: Parts, known: dict[str, Any]
    ) -> dict[str, Any]:
        """One line may edit a file and then push, so what the rest of it changes is changed."""
        changed: dict[str, Any] = {}
        for name, touch in touches.items():
            fact = source.rules.facts[name]
            there = name in source.rules.facts_of_commands and self.call.elsewhere(parts)
            touch = _touch(there, source, fact) if there else touch
            if _is_set_before(there or self.call, source, fact, touch, parts):
                changed[name] = expressions.compiled(fact.value).value({})
            elif there:
                changed[name] = unknown(name, fact, _ELSEWHERE + _JOIN * _can_be_joined(fact))
            elif _ahead_of(self.call, parts, touch.resets):
                changed[name] = {} if fact.key else fact.initial
            elif touch.sets - parts and not would_stay(fact, known.get(name)):
                changed[name] = unknown(name, fact)
        return changed

    def _against_data(
        self, finding: Finding, rule: Rule, parts: Parts, variables: dict[str, Any]
    ) -> Finding:
        if rule.limit:  # first, as a call that is made in spite of `require` must count too
            try:
                finding = self._counted(finding, rule, parts, variables)
            except Unevaluable as error:
                finding = finding._replace(cause=Cause.UNEVALUABLE, why=str(error))
        if rule.require == NEVER:
            return finding._replace(cause=Cause.FORBIDDEN)
        try:
            if rule.require and not self.sight.holds(rule.require, variables):
                return finding._replace(cause=Cause.REQUIRED)
        except Unevaluable as error:
            return finding._replace(cause=Cause.UNEVALUABLE, why=str(error))
        if isinstance(rule.approval, Approval) and rule.approval.pins:
            if any(map(self.call.changes_before, parts)):
                return finding._replace(cause=Cause.NOT_ALONE)
            if (pins := self._pinned(rule.approval.pins, parts)) is None:
                return finding._replace(cause=Cause.UNEVALUABLE, why="its pins cannot be read")
            finding = finding._replace(pins=pins)
        return finding

    def _pinned(self, patterns: tuple[str, ...], parts: Parts) -> str | None:
        """A command that runs outside the project is approved for what is there too."""
        own, there = self.sight.pins(patterns, None), self.call.elsewhere(parts)
        if own is None or there is None:
            return own
        theirs = there.root and self.sight.pins(patterns, there.root)
        return None if theirs is None else f"{own}\nWhere it runs:\n{theirs}"

    def _counted(
        self, finding: Finding, rule: Rule, parts: Parts, variables: dict[str, Any]
    ) -> Finding:
        assert rule.limit
        # Behind an unknown wrapper, neither a dry run nor a failure is surely the command's own.
        # A script may ignore a dry run.
        sure = frozenset().union(*(each.permits(self.call, {}) for each in rule.patterns))
        installed = (part for part, each in self.call.commands.items() if not each.is_script)
        idle = {part for part in installed if part in sure and self.call.is_idle(part)}
        real = parts - idle
        self.is_wrapped |= bool(self.call.commands) and not parts <= sure
        if any(map(self.call.may_repeat, real)):
            return finding._replace(cause=Cause.NOT_ALONE)
        self.parts.update(real)
        per = self.sight.value(rule.limit.per, variables) if rule.limit.per else ""
        each = amount_of(self.sight.value(rule.limit.of, variables)) if rule.limit.of else 1
        if "session.id" in (rule.limit.per or ""):  # two users' sessions may have one name
            per = [self.sight.book.user, per]
        return finding._replace(
            per=derived_id(ascii(one_spelling(per))), amount=str(each * len(real))
        )

    def _against_lock(self, rule: Rule, parts: Parts) -> tuple[Cause | None, str | None]:
        """Each part that the lock catches needs a key."""
        fitting = [(at, key) for at, key in enumerate(self.runs.keys) if _fits(key, rule)]
        for part in parts:
            tried = [(self._fault(key, rule, part), at) for at, key in fitting]
            faults = [(cause, at) for cause, at in tried if cause is not Cause.LOCKED]
            if not faults:
                return Cause.LOCKED, None
            cause, at = min(faults, key=lambda each: self._precedence(each[0], each[1], part))
            if cause:
                return cause, self.runs.keys[at].step
            # It counts against every step that it would close, or each would let it through once.
            keys = self.runs.keys
            closed = [n for fault, n in faults if not fault and part in self._closing(keys[n].step)]
            if closed or not self.call.is_idle(part):
                self.keys |= dict.fromkeys(closed or [at])
                self.parts.add(part)
        return None, None

    def _precedence(self, cause: Cause | None, at: int, part: Part) -> tuple[bool, bool, bool]:
        """A step that the call would close decides first, so another's key cannot repeat it."""
        is_its_own = part in self._closing(self.runs.keys[at].step)
        return cause is Cause.OTHER_VALUES, not is_its_own, cause is not None

    def _fault(self, key: Key, rule: Rule, part: Part) -> Cause | None:
        """Why the key does not open this part. `LOCKED` if it is for other calls altogether."""
        assert rule.lock
        call, pattern = self.call, compiled(key.pattern)
        if part not in pattern.permits(call, key.values):
            return Cause.OTHER_VALUES if part in pattern.catches(call) else Cause.LOCKED
        if HEAD in key.terms.pins and call.elsewhere(frozenset([part])):  # as in a submodule
            return Cause.OTHER_VALUES
        if rule.lock.approved and not key.approved:
            return Cause.UNAPPROVED
        closing = self._closing(key.step)
        if part in closing and any(p.spent for p in self.runs.proofs if p.step == key.step):
            return Cause.REPEAT
        if key.unusable:
            return key.unusable
        is_repeated = part in closing and (len(closing) > 1 or call.may_repeat(part))
        return (
            Cause.NOT_ALONE
            if is_repeated or (key.terms.pins and call.changes_before(part))
            else None
        )

    def _closing(self, step: str) -> Parts:
        proofs = zip(self.runs.proofs, self.proving, strict=True)
        return frozenset().union(*(parts for proof, parts in proofs if proof.step == step))


def _touch(call: Call, source: Source, fact: Fact) -> _Touch:
    return _Touch(*(caught(each, call, source.values) for each in (fact.from_, fact.until)))


def _is_set_before(call: Call, source: Source, fact: Fact, touch: _Touch, parts: Parts) -> bool:
    """As in `pytest && git push`, which pushes only once the tests have passed."""
    if not (touch.sets and call.is_chain and _can_be_joined(fact)):
        return False
    sets = [*map(call.place_of, touch.sets)]
    is_fresh = all(
        call.place_of(each) <= min(sets) for each in _ahead_of(call, parts, touch.resets)
    )
    is_first = max(sets) < min(map(call.place_of, parts)) and not touch.sets & touch.resets
    is_proven = any(
        compiled(each).proves(call, source.values or {}, EXITED_0) for each in fact.from_
    )
    return is_fresh and is_first and is_proven and len(parts) == 1


def _ahead_of(call: Call, parts: Parts, others: Parts) -> Parts:
    """What a command itself changes, or a later one, comes too late to matter to it."""
    if (
        len(parts) > 1
        or not (call.commands and call.is_in_turn)
        or any(map(call.may_repeat, parts))
    ):
        return others - parts
    return frozenset(each for each in others if call.place_of(each) < call.place_of(*parts))


def _can_be_joined(fact: Fact) -> bool:
    return _is_constant(fact) and not fact.if_


def _fits(key: Key, rule: Rule) -> bool:
    assert rule.lock
    if key.entry_id == rule.id.entry_id:
        return True
    is_as_strict = any(_is_as_strict(key.terms, each) for each in rule.lock.terms)
    return key.standing and rule.lock.standing and is_as_strict


def _is_as_strict(own: Approval, asked: Approval) -> bool:
    """Another protocol must ask at least as many people, and none whom this one would not."""
    asks_no_others = not asked.by or (bool(own.by) and set(own.by) <= set(asked.by))
    return (own.count or 1) >= (asked.count or 1) and asks_no_others


def would_stay(fact: Fact, value: Any) -> bool:
    """Whether the fact already has the one value that a call can give it."""
    return _is_constant(fact) and expressions.compiled(fact.value).value({}) == value


def _is_constant(fact: Fact) -> bool:
    return not (fact.key or expressions.compiled(fact.value).names)


def amount_of(value: Any) -> Decimal:
    """A negative amount would make room under the limit."""
    if (amount := as_number(as_text(value))) is not None and 0 <= amount < 10**24:
        return amount
    raise Unevaluable("`of` must give a number that is not negative")
