"""The verdict on a call. Every rule is consulted, and the strictest wins."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, NamedTuple, Protocol

from pydantic_core import to_json

from bythebook.domain.calls.record import Cause, Consent, RuleId
from bythebook.domain.events import Aggregate, CheckNeeded, Event, State
from bythebook.domain.guard.book import Book
from bythebook.domain.guard.counters import COUNTER, counter_id
from bythebook.domain.guard.holds import CALL_HOLD, CallHold
from bythebook.domain.guard.memory import Memory, Objection
from bythebook.domain.guard.reading import Finding, Reading, amount_of
from bythebook.domain.guard.rules import Rule
from bythebook.domain.ids import derived_id
from bythebook.domain.run.state import ProtocolRun

# How a host has its user approve: by a hold, by a prompt whose answer it never tells, or by
# interrupting itself, after which it says which it was.
Asking = Literal["hold", "prompt", "interrupt", "approved", "declined"]

FINAL = (Cause.FORBIDDEN, Cause.REQUIRED, Cause.UNEVALUABLE)  # no step or wait gets past these


class Streams(Protocol):
    def get(self, kind: Aggregate[State], stream_id: str) -> State: ...

    def record(
        self, kind: Aggregate[State], stream_id: str, events: Iterable[Event | CheckNeeded], /
    ) -> State: ...


class Shown(NamedTuple):
    """A call as it may be stored, with no secret in it."""

    tool: str
    summary: str = ""
    args: dict[str, Any] = {}  # noqa: RUF012
    digest: str = ""  # of the exact call
    key: str = ""  # the same before and after it
    witness: str = ""  # whoever would report its end
    folder: str = ""


class Ground(NamedTuple):
    """An objection, and what it takes to explain it."""

    objection: Objection
    rule: Rule
    finding: Finding


@dataclass
class Judgment:
    rules: list[RuleId] = field(default_factory=list)  # all that are about the call
    grounds: list[Ground] = field(default_factory=list)  # the one to tell the model comes first
    observed: list[Ground] = field(default_factory=list)  # those of rules that only observe
    counts: dict[str, tuple[str, float]] = field(default_factory=dict)  # amount and longest time
    approvals: list[str] = field(default_factory=list)  # the holds that it would use up
    unasked: dict[str, Ground] = field(default_factory=dict)  # these subjects have no hold yet
    for_user: Ground | None = None  # the host asks its user about this, or has
    consent: Consent | None = None

    @property
    def decision(self) -> Literal["allow", "ask", "deny"]:
        if self.grounds:
            return "deny"
        return "ask" if self.for_user and self.consent != "approved" else "allow"

    def as_observed(self) -> "Judgment":
        return replace(self, grounds=[], observed=self.grounds + self.observed)


@dataclass
class Judge:
    streams: Streams
    book: Book
    memory: Memory
    run: ProtocolRun | None
    now: datetime

    def weigh(self, call: Shown, reading: Reading, asking: Asking = "hold") -> Judgment:
        """It records nothing."""
        # A host that resumes from a saved state gives the same answer again, under the same id.
        if asking == "approved" and call.key != call.digest and call.key in self.memory.consented:
            asking = "hold"
        judgment, needing_approval = Judgment(), list[Ground]()
        pending = self._pending(call)
        for finding in (*reading.findings, *self._still_asked(call, reading, pending)):
            source = self.book.source(finding.source).rules
            rule = source.rules[finding.rule]
            judgment.rules += [rule.id] * (rule.id not in judgment.rules)
            is_over = not self._is_within_limit(judgment, rule, finding)
            if cause := finding.cause or (Cause.LIMIT if is_over else None):
                grounds = judgment.observed if source.observes else judgment.grounds
                grounds.append(self._ground(rule, finding, cause))
            elif rule.approval:
                grounds = judgment.observed if source.observes else needing_approval
                grounds.append(self._ground(rule, finding, Cause.APPROVAL))
        judgment.grounds.sort(key=lambda each: each.objection.cause not in FINAL)
        if needing_approval and not judgment.grounds:
            if rejected := next((hold for hold in pending if hold.is_rejected), None):
                judgment.grounds = [
                    about(needing_approval[0], cause=Cause.REJECTED, hold_id=rejected.id)
                ]
                return judgment
            subjects = {self._subject(call, each): each for each in reversed(needing_approval)}
            for subject, ground in reversed(subjects.items()):
                self._seek_approval(judgment, subject, ground, asking)
            if declined := [g for g in judgment.grounds if g.objection.cause is Cause.REJECTED]:
                judgment.grounds, judgment.unasked = declined, {}
        return judgment

    def _still_asked(self, call: Shown, reading: Reading, pending: list[CallHold]) -> list[Finding]:
        """Once a person has been asked, nothing that makes an `if` false answers for them."""
        asked = [hold.terms for hold in pending]
        asked += ["user"] if self.memory.in_question.get(call.digest) == () else []
        is_rejected = any(hold.is_rejected for hold in pending)
        return [f for f in reading.spared if is_rejected or f.rule_in(self.book).terms in asked]

    def _pending(self, call: Shown) -> list[CallHold]:
        """The call's holds that are open or were rejected, under whichever terms."""
        ids = self.memory.in_question.get(call.digest, ())
        return [
            hold
            for hold in (self.streams.get(CALL_HOLD, id_) for id_ in ids)
            if (hold.is_rejected or not hold.answer) and not hold.is_spent(self.now)
            if hold.folder == call.folder or not call.summary
        ]

    def _is_within_limit(self, judgment: Judgment, rule: Rule, finding: Finding) -> bool:
        if rule.limit is None or not (amount := amount_of(finding.amount)):
            return True
        id_ = counter_id(rule, finding.per)
        _, longest = judgment.counts.get(id_, ("", 0))
        judgment.counts[id_] = finding.amount, max(longest, rule.limit.within or 0)
        return self.streams.get(COUNTER, id_).allows(rule.limit, amount, self.now)

    def _seek_approval(
        self, judgment: Judgment, subject: str, ground: Ground, asking: Asking
    ) -> None:
        id_ = self.memory.asked.get(subject)
        hold = self.streams.get(CALL_HOLD, id_) if id_ else None
        if hold and not hold.is_spent(self.now):
            if hold.answer and not hold.is_rejected:
                judgment.approvals.append(hold.id)
                return
            cause = Cause.REJECTED if hold.is_rejected else Cause.APPROVAL
            judgment.grounds.append(about(ground, cause=cause, hold_id=hold.id))
        elif ground.rule.approval != "user" or asking == "hold":
            judgment.unasked[subject] = ground
            judgment.grounds.append(ground)
        elif asking == "declined":
            judgment.grounds.append(about(ground, cause=Cause.REJECTED))
        else:
            judgment.for_user = ground
            judgment.consent = None if asking == "interrupt" else asking

    def _subject(self, call: Shown, ground: Ground) -> str:
        """Rules that ask the same people share a hold. Other terms, files or runs need another."""
        place = call.folder if call.summary else ""  # a command or a path means another elsewhere
        source = self.book.source(ground.finding.source)
        since = source.run_id or source.rules.gaps or None
        terms = to_json(ground.rule.approval).decode()
        # A client makes the digest, so it could show an approver one call and mean another.
        shown = json.dumps([call.tool, call.summary or call.args], sort_keys=True)
        return derived_id(call.digest, ascii([shown, place, terms, ground.finding.pins, since]))

    def _ground(self, rule: Rule, finding: Finding, cause: Cause) -> Ground:
        step, run = finding.step, self.run
        if cause is Cause.LOCKED:
            ids = [run.protocol_id, *(e.protocol_id for e in run.used.values())] if run else []
            if run and rule.id.entry_id in ids:
                step = next((each for each in run.open_steps if _unlocks(run, each, rule)), None)
            else:
                cause = Cause.NO_RUN
        return Ground(Objection(rule=rule.id, cause=cause, step=step), rule, finding)


def without_store(book: Book, reading: Reading) -> list[Ground]:
    """No key can be used, nothing counted and nobody asked."""
    grounds = [
        Ground(Objection(rule=rule.id, cause=finding.cause or Cause.HELD), rule, finding)
        for finding in reading.findings
        if not book.source(finding.source).rules.observes
        if (rule := finding.rule_in(book)).limit or rule.approval or finding.cause
    ]
    return sorted(grounds, key=lambda each: each.objection.cause not in FINAL)


def about(ground: Ground, **changes: object) -> Ground:
    return ground._replace(objection=ground.objection.model_copy(update=changes))


def _unlocks(run: ProtocolRun, step: str, lock: Rule) -> bool:
    return any(lock.tool[0] in run.definition_of(each).unlocks for each in run.covering(step))
