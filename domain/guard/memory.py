"""A session's calls and facts. They are a stream of their own, whether or not a run is open."""

from datetime import datetime
from typing import Annotated, NamedTuple

from bythebook.domain.calls.record import Arguments, CallOutcome, Cause, Consent, RuleId
from bythebook.domain.documents import CallPattern, Value
from bythebook.domain.events import ERASED, Aggregate, Erasable, Event, EventMetadata, FreeText
from bythebook.domain.facts import FactChange, Facts
from bythebook.domain.ids import derived_id

_ERASURE = 1_000_003  # so that no client takes the facts that it has for those that are left
_CONSENTS = 100
_WAITING = (Cause.APPROVAL, Cause.HELD)


class Use(Value):
    """What a call counts for against one limit."""

    counter: str
    amount: str  # a decimal, as sums of money must be exact


class InRun(Value):
    """A call that is made during a run has its text there, so that erasing the run removes it."""

    run_id: str
    number: int


class Objection(Value):
    """What one rule has against a call."""

    rule: RuleId
    cause: Cause
    step: str | None = None  # the one that forbids or unlocks it
    hold_id: str | None = None


class Missed(Value):
    """A verdict that was given by the rules last known. Nothing of the call's data is kept."""

    at: datetime
    tool: str
    rule: RuleId | None = None
    refused: bool = False
    would_refuse: bool = False  # by a rule that only observes
    facts: tuple[str, ...] = ()  # that it may have changed


class OpenCall(NamedTuple):
    number: int
    key: str
    in_run: InRun | None
    approvals: tuple[str, ...]
    uses: tuple[Use, ...]
    sets: tuple[str, ...]  # the facts that it may set
    resets: tuple[str, ...]  # and those that it may set back
    fails_plainly: bool
    consent: Consent | None
    overtaken: tuple[str, ...] = ()  # the entries that other calls have changed meanwhile


class Kept(NamedTuple):
    """The locks of a run that is no longer the session's open one."""

    whole: bool  # all of them hold, and its `forbids`
    refused: tuple[CallPattern, ...] = ()  # these hold until another run has them approved


class Tally(NamedTuple):
    rule: RuleId
    refused: int = 0
    would_refuse: int = 0


class Memory(NamedTuple):
    user: str = ""
    session: str = ""
    calls: int = 0
    open: tuple[OpenCall, ...] = ()
    facts: Facts = Facts()
    set_by: dict[str, int] = {}  # noqa: RUF012 (the call that last changed each fact)
    reset_after: dict[str, int] = {}  # noqa: RUF012 (how many had begun when each was set back)
    revision: int = 0  # it changes whenever what a rule would see of the facts does
    holds: int = 0
    asked: dict[str, str] = {}  # noqa: RUF012 (the hold that is about each subject)
    # The calls that a person has been asked about, with their holds. A host's own prompt has none.
    in_question: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    waited: dict[str, int] = {}  # noqa: RUF012 (this turn's tries at each call that waits for a person)
    consented: tuple[str, ...] = ()  # the latest calls that the user approved in the host
    kept: dict[str, Kept] = {}  # noqa: RUF012 (by run)
    tallies: dict[str, Tally] = {}  # noqa: RUF012

    def open_call(self, key: str) -> OpenCall | None:
        """The latest, as a like call that a crash cut off may still be open."""
        return next((call for call in reversed(self.open) if call.key == key), None)

    def asking(self, digest: str, holds: tuple[str, ...] = ()) -> "Memory":
        holds = tuple(dict.fromkeys(self.in_question.get(digest, ()) + holds))
        return self._replace(in_question=self.in_question | {digest: holds})

    def as_seen(self, facts: Facts) -> Facts:
        """A call that is under way may already have had its effect."""
        return facts.after(
            FactChange(fact=fact, how="reset")
            for call in self.open
            for fact in call.resets
            if call.number >= self.set_by.get(fact, 0)
        )


MEMORY = Aggregate("Calls", Memory, Memory())


def hold_id(user: str, session: str, number: int) -> str:
    return derived_id("call hold", user, session, str(number))


class Opened(Event, topic="Calls.Opened"):
    """A session has had its first call that a rule is about."""

    user: str
    session: str

    def mutate(self, memory: Memory) -> Memory:
        return memory._replace(user=self.user, session=self.session)


def opening(memory: Memory, user: str, session: str, metadata: EventMetadata) -> list[Event]:
    return [] if memory.session else [Opened(**metadata, user=user, session=session)]


class Began(Event, topic="Calls.Began"):
    """A call that a rule or a fact is about has been let through, or was made regardless."""

    tool: str
    rules: tuple[RuleId, ...] = ()
    observed: tuple[Objection, ...] = ()  # of rules that only observe
    ignored: tuple[Objection, ...] = ()  # the host made the call in spite of these
    approvals: tuple[str, ...] = ()  # the holds that it has used up
    approved_by: tuple[str, ...] = ()
    consent: Consent | None = None
    in_run: InRun | None = None
    uses: tuple[Use, ...] = ()
    sets: tuple[str, ...] = ()
    resets: tuple[str, ...] = ()
    fails_plainly: bool = True  # if it fails, it has had no effect
    key: FreeText  # by which the host's report of its end is matched to it
    summary: Annotated[str, Erasable()] = ""
    args: Arguments = {}  # noqa: RUF012

    @property
    def holds(self) -> tuple[str, ...]:
        return self.approvals

    def mutate(self, memory: Memory) -> Memory:
        number = memory.calls + 1
        call = OpenCall(number, *[getattr(self, name) for name in OpenCall._fields[1:-1]])
        consented = (self.key,) if self.consent == "approved" else ()
        return memory._replace(
            calls=number,
            consented=(*memory.consented, *consented)[-_CONSENTS:],
            open=(*memory.open, call),
            waited={} if self.approvals else memory.waited,
            # An erasure takes the facts away, so a client's copy of them must count as old.
            revision=memory.revision + bool(self.resets) + (self.key == ERASED),
            tallies=_tallied(memory, self.observed, "would_refuse"),
        )


class Ended(Event, topic="Calls.Ended"):
    """The host saw a call end, or has lost sight of it."""

    number: int
    outcome: CallOutcome
    changes: Annotated[tuple[FactChange, ...], Erasable(())] = ()
    touched: tuple[str, ...] = ()  # the facts that it changed, its run's among them
    entries: Annotated[tuple[str, ...] | None, Erasable(None)] = ()  # and which part of each
    reset: tuple[str, ...] = ()

    def mutate(self, memory: Memory) -> Memory:
        if self.outcome == "withdrawn":
            keys = {call.key for call in memory.open if call.number == self.number}
            memory = memory._replace(consented=tuple(k for k in memory.consented if k not in keys))
        still_open = tuple([call for call in memory.open if call.number != self.number])
        if not (self.touched or any(call.resets for call in memory.open)):
            return memory._replace(open=still_open)
        # What was erased is not known, so it must not read as it began.
        erased = [FactChange(fact=f, how="unset") for f in self.touched if self.entries is None]
        entries = self.entries or ()
        return memory._replace(
            open=tuple(
                c._replace(overtaken=tuple(sorted({*c.overtaken, *entries}))) for c in still_open
            ),
            facts=memory.facts.after([*self.changes, *erased]),
            set_by=memory.set_by | dict.fromkeys(self.touched, self.number),
            reset_after=memory.reset_after | dict.fromkeys(self.reset, memory.calls),
            revision=memory.revision + (_ERASURE if erased else 1),
        )


class CallRefused(Event, topic="Calls.Refused"):
    """A call was refused. The first objection is the one that the model was told."""

    tool: str
    rules: tuple[RuleId, ...]
    objections: tuple[Objection, ...]
    observed: tuple[Objection, ...] = ()  # those of rules that only observe
    in_run: InRun | None = None
    digest: FreeText
    summary: Annotated[str, Erasable()] = ""
    args: Arguments = {}  # noqa: RUF012

    @property
    def holds(self) -> tuple[str, ...]:
        return tuple(each.hold_id for each in self.objections if each.hold_id)

    def mutate(self, memory: Memory) -> Memory:
        waited = dict(memory.waited)
        tries = waited.pop(self.digest, 0) + 1
        memory = memory._replace(tallies=_tallied(memory, self.observed, "would_refuse"))
        if self.objections[0].cause in (Cause.APPROVAL, Cause.REJECTED):
            memory = memory.asking(self.digest, self.holds)
        return memory._replace(
            calls=memory.calls + 1,
            waited=waited | ({self.digest: tries} if self.objections[0].cause in _WAITING else {}),
            tallies=_tallied(memory, self.objections, "refused"),
        )


class Asked(Event, topic="Calls.Asked"):
    """A hold has opened for one exact call."""

    hold_id: str
    subject: FreeText

    def mutate(self, memory: Memory) -> Memory:
        asked = memory.asked | {self.subject: self.hold_id}
        return memory._replace(holds=memory.holds + 1, asked=asked)


class UserAsked(Event, topic="Calls.UserAsked"):
    """The host has paused, to ask its user about one exact call."""

    digest: FreeText

    def mutate(self, memory: Memory) -> Memory:
        return memory.asking(self.digest)


class FactsUnset(Event, topic="Calls.FactsUnset"):
    """Calls may have changed these facts unseen: the store was away, or no end was reported."""

    facts: tuple[str, ...]

    def mutate(self, memory: Memory) -> Memory:
        facts = memory.facts.after(FactChange(fact=each, how="unset") for each in self.facts)
        calls = [
            c._replace(sets=tuple(f for f in c.sets if f not in self.facts)) for c in memory.open
        ]
        return memory._replace(facts=facts, open=tuple(calls), revision=memory.revision + 1)


class JudgedAway(Event, topic="Calls.JudgedAway"):
    """These calls were judged on the agent's machine, while the store was away."""

    calls: tuple[Missed, ...]


class LocksKept(Event, topic="Calls.LocksKept"):
    """A run has left the session, and these of its locks still hold there, if any."""

    run_id: str
    whole: bool = False
    refused: tuple[CallPattern, ...] = ()

    def mutate(self, memory: Memory) -> Memory:
        kept = memory.kept | {self.run_id: Kept(self.whole, self.refused)}
        return memory._replace(kept={id_: each for id_, each in kept.items() if any(each)})


class UserWrote(Event, topic="Calls.UserWrote"):
    """The user may want a rejected call after all, so it can be asked for again."""

    over: tuple[str, ...] = ()  # the holds that were rejected, used up or have expired

    def mutate(self, memory: Memory) -> Memory:
        asked = {s: id_ for s, id_ in memory.asked.items() if id_ not in self.over}
        in_question = {
            digest: left
            for digest, holds in memory.in_question.items()
            if (left := tuple(each for each in holds if each not in self.over))
        }
        return memory._replace(asked=asked, in_question=in_question, waited={})


def _tallied(memory: Memory, objections: tuple[Objection, ...], count: str) -> dict[str, Tally]:
    tallies = memory.tallies
    for rule in dict.fromkeys(each.rule for each in objections):
        tally = tallies.get(name := f"{rule.entry_id} {rule}") or Tally(rule)
        tallies = tallies | {name: tally._replace(**{count: getattr(tally, count) + 1})}
    return tallies
