"""What a call adds to the streams of its session, its run, its limits and its holds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from bythebook.domain.calls.patterns import is_about_files
from bythebook.domain.calls.record import Cause, RuleId
from bythebook.domain.events import Event, EventMetadata
from bythebook.domain.facts import FactChange
from bythebook.domain.guard import counters, holds, memory
from bythebook.domain.guard.book import Book, fact_ids_of
from bythebook.domain.guard.counters import COUNTER
from bythebook.domain.guard.ending import Ending
from bythebook.domain.guard.holds import CALL_HOLD
from bythebook.domain.guard.judge import Ground, Judgment, Shown, Streams, about
from bythebook.domain.guard.memory import MEMORY, InRun, Memory, Missed, Objection, OpenCall, Use
from bythebook.domain.guard.reading import Reading
from bythebook.domain.ids import memory_id
from bythebook.domain.run import events as run_events
from bythebook.domain.run import watching
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import RUN, ProtocolRun

MOST_OPEN = 256  # calls of one session. A host that never reports an end must not fill the memory


@dataclass
class Recorder:
    streams: Streams
    user: str
    session: str
    run_id: str | None  # the session's open run
    caller: Caller

    def __post_init__(self) -> None:
        self.id = memory_id(self.user, self.session)

    @property
    def memory(self) -> Memory:
        return self.streams.get(MEMORY, self.id)

    @property
    def run(self) -> ProtocolRun | None:
        return self.streams.get(RUN, self.run_id) if self.run_id else None

    @property
    def metadata(self) -> EventMetadata:
        return self.caller.metadata

    def remember(self, *events: Event) -> Memory:
        first = memory.opening(self.memory, self.user, self.session, self.metadata)
        return self.streams.record(MEMORY, self.id, [*first, *events])

    def refuse(self, call: Shown, judgment: Judgment) -> None:
        """The judgment's grounds then name the holds that this opens."""
        for subject, ground in judgment.unasked.items():
            held = about(ground, hold_id=self._ask(call, subject, ground))
            judgment.grounds[judgment.grounds.index(ground)] = held
        first, in_run = judgment.grounds[0].objection, None
        if run := self.run:
            in_run = InRun(run_id=run.id, number=run.calls + 1)
            refused = run_events.CallRefused(
                **self.metadata,
                **_text(call),
                tool=call.tool,
                step=watching.step_in_hand(run),
                cause=first.cause,
                while_held=bool(run.holds),
                rules=_by_weight(judgment),
                holds=tuple(filter(None, [g.objection.hold_id for g in judgment.grounds])),
                would_refuse=bool(judgment.observed),
            )
            run = self.streams.record(RUN, run.id, [refused])
            if first.cause is Cause.REPEAT:  # whoever was to report its end has been replaced
                unseen = [each for each in run.open_calls if each.witness != call.witness]
                self.streams.record(RUN, run.id, watching.interrupt(run, unseen, self.caller))
        self.remember(
            memory.CallRefused(
                **self.metadata,
                **({} if in_run else _text(call)),
                tool=call.tool,
                rules=tuple(judgment.rules),
                objections=_objections(judgment.grounds),
                observed=_objections(judgment.observed),
                in_run=in_run,
                digest=call.digest,
            )
        )

    def ask_user(self, call: Shown) -> None:
        if call.digest not in self.memory.in_question:
            self.remember(memory.UserAsked(**self.metadata, digest=call.digest))

    def begin(self, call: Shown, reading: Reading, judgment: Judgment, book: Book) -> OpenCall:
        """If the judgment has grounds, the host has made the call in spite of them."""
        if len(self.memory.open) >= MOST_OPEN:
            self.end(self.memory.open[0], Ending("unknown"))
        label = f"{self.id} {self.memory.calls + 1}"
        for id_, (amount, within) in judgment.counts.items():
            counted = counters.Counted(
                **self.metadata, call=label, amount=amount, within=within or None
            )
            self.streams.record(COUNTER, id_, [counted])
        for id_ in judgment.approvals:
            self.streams.record(CALL_HOLD, id_, [holds.Used(**self.metadata)])
        run = self.run
        in_run = run and self._begin_in_run(run, call, reading, judgment, book)
        began = memory.Began(
            **self.metadata,
            **({} if in_run else _text(call)),
            tool=call.tool,
            rules=tuple(judgment.rules),
            observed=_objections(judgment.observed),
            ignored=_objections(judgment.grounds),
            approvals=tuple(judgment.approvals),
            approved_by=self._approvers(judgment),
            consent=judgment.consent,
            in_run=in_run,
            uses=tuple([Use(counter=c, amount=n) for c, (n, _) in judgment.counts.items()]),
            sets=reading.sets,
            resets=reading.resets,
            fails_plainly=reading.fails_plainly,
            key=call.key,
        )
        return self.remember(began).open[-1]

    def end(self, call: OpenCall, ending: Ending, summary: str = "") -> None:
        had_effect = ending.outcome in ("ok", "unknown") or (
            ending.outcome == "failed" and not call.fails_plainly
        )
        for id_ in call.approvals if ending.outcome == "withdrawn" else ():
            self.streams.record(CALL_HOLD, id_, [holds.Used(**self.metadata, given_back=True)])
        for use in () if had_effect else call.uses:
            label = f"{self.id} {call.number}"
            given_back = counters.GivenBack(**self.metadata, call=label, amount=use.amount)
            self.streams.record(COUNTER, use.counter, [given_back])
        changes = self._changes(call, ending) if had_effect else []
        ended = memory.Ended(
            **self.metadata,
            number=call.number,
            outcome=ending.outcome,
            changes=self._give_run_its_own(changes),
            touched=tuple(dict.fromkeys([change.fact for change in changes])),
            entries=tuple([change.entry for change in changes]),
            reset=call.resets if had_effect else (),
        )
        self.remember(ended)
        if call.in_run:
            run = self.streams.get(RUN, call.in_run.run_id)
            number, outcome, proves = call.in_run.number, ending.outcome, ending.proves
            ends = watching.end(run, number, outcome, had_effect, proves, summary, self.caller)
            self.streams.record(RUN, run.id, ends)

    def catch_up(self, missed: tuple[Missed, ...]) -> None:
        if calls := tuple(each for each in missed if each.rule):
            self.remember(memory.JudgedAway(**self.metadata, calls=calls))
        self.unset(fact for each in missed for fact in each.facts)

    def unset(self, facts: Iterable[str]) -> None:
        if facts := tuple(dict.fromkeys(facts)):
            self._give_run_its_own([FactChange(fact=each, how="unset") for each in facts])
            self.remember(memory.FactsUnset(**self.metadata, facts=facts))

    def end_turn(self) -> None:
        """No call outlasts its turn, so the end of one that is still open may never be reported."""
        if (run := self.run) and run.open_calls:
            self.streams.record(RUN, run.id, watching.interrupt(run, run.open_calls, self.caller))
        self.unset(fact for call in self.memory.open for fact in call.sets)

    def hear_user(self) -> None:
        known = self.memory
        for run_id, kept in known.kept.items():
            if kept.whole:
                self.remember(
                    memory.LocksKept(**self.metadata, run_id=run_id, refused=kept.refused)
                )
        asked = [self.streams.get(CALL_HOLD, id_) for id_ in known.asked.values()]
        rejected = {hold.id for hold in asked if hold.is_rejected}
        # A rejection also ends the approvals that the same call has under other terms.
        beside = {id_ for ids in known.in_question.values() if rejected & {*ids} for id_ in ids}
        ended = rejected | {hold.id for hold in asked if hold.answer and hold.id in beside}
        over = tuple(h.id for h in asked if h.id in ended or h.is_spent(self.metadata["at"]))
        if over or known.waited or () in known.in_question.values():
            self.remember(memory.UserWrote(**self.metadata, over=over))

    def _ask(self, call: Shown, subject: str, ground: Ground) -> str:
        id_ = memory.hold_id(self.user, self.session, self.memory.holds)
        opened = holds.Opened(
            **self.metadata,
            hold_id=id_,
            user=self.user,
            session=self.session,
            run_id=self.run_id,
            rule=ground.rule.id,
            terms=ground.rule.terms,
            tool=call.tool,
            summary=call.summary,
            args=call.args,
            folder=call.folder,
            pins=ground.finding.pins,
            run_askers=self.run.askers if self.run else (),
            run_involved=self.run.involved if self.run else (),
        )
        self.streams.record(CALL_HOLD, id_, [opened])
        self.remember(memory.Asked(**self.metadata, hold_id=id_, subject=subject))
        return id_

    def _begin_in_run(
        self, run: ProtocolRun, call: Shown, reading: Reading, judgment: Judgment, book: Book
    ) -> InRun:
        against = judgment.grounds + [each for each in judgment.observed if each.rule.lock]
        keys = [] if against else [book.runs.keys[at].step for at in reading.keys]
        may_prove = [] if against else [book.runs.proofs[at].step for at in reading.may_prove]
        locked = [pattern for each in against if each.rule.lock for pattern in each.rule.tool]
        began = run_events.CallBegan(
            **self.metadata,
            **_text(call),
            tool=call.tool,
            step=keys[0] if keys else watching.step_in_hand(run),
            unlocked=bool(keys),
            only_edits=bool(keys)
            and all(is_about_files(book.runs.keys[at].pattern) for at in reading.keys),
            once_only=tuple(dict.fromkeys(step for step in keys if step in may_prove)),
            may_prove=tuple(dict.fromkeys(may_prove)),
            while_held=bool(run.holds),
            rules=_by_weight(judgment),
            holds=tuple(judgment.approvals),
            approved_by=self._approvers(judgment),
            would_refuse=bool(judgment.observed),
            despite_lock=bool(judgment.grounds),
            ahead_of=watching.steps_unlocking(run, locked) if locked else (),
            witness=call.witness,
        )
        return InRun(run_id=run.id, number=self.streams.record(RUN, run.id, [began]).calls)

    def _approvers(self, judgment: Judgment) -> tuple[str, ...]:
        used = [self.streams.get(CALL_HOLD, id_) for id_ in judgment.approvals]
        return tuple(dict.fromkeys([by for hold in used for by in hold.approvers]))

    def _changes(self, call: OpenCall, ending: Ending) -> list[FactChange]:
        """Tests that began before an edit had ended say nothing of the files as they are now."""
        reset_after, told = self.memory.reset_after, {each.fact for each in ending.changes}
        untold = () if ending.outcome == "ok" else (f for f in call.sets if f not in told)
        changes = [
            *(self._unless_overtaken(call, each) for each in ending.changes),
            *(FactChange(fact=fact, how="unset") for fact in untold),
        ]
        fresh = [each for each in changes if reset_after.get(each.fact, 0) < call.number]
        resets = [FactChange(fact=fact, how="reset") for fact in call.resets]
        last = [each for each in resets if each.fact not in ending.after_reset]
        return [each for each in resets if each not in last] + fresh + last

    def _unless_overtaken(self, call: OpenCall, change: FactChange) -> FactChange:
        """Of two calls that overlap and disagree, nobody knows which saw the later state."""
        if change.builds_on or change.entry not in call.overtaken:
            return change
        run = self.run
        facts = run.facts if run and change.fact in fact_ids_of(run) else self.memory.facts
        return (
            change
            if facts.has(change)
            else FactChange(fact=change.fact, key=change.key, how="unset")
        )

    def _give_run_its_own(self, changes: list[FactChange]) -> tuple[FactChange, ...]:
        """Returns the rest, which are the session's."""
        if not (changes and (run := self.run)):
            return tuple(changes)
        ids = fact_ids_of(run)
        if own := tuple(each for each in changes if each.fact in ids):
            self.streams.record(
                RUN, run.id, [run_events.FactsChanged(**self.metadata, changes=own)]
            )
        return tuple(each for each in changes if each.fact not in ids)


def _text(call: Shown) -> dict[str, Any]:
    """The other arguments of a shell or a file tool are what it writes, which is never kept."""
    return {"summary": call.summary} if call.summary else {"args": call.args}


def _by_weight(judgment: Judgment) -> tuple[RuleId, ...]:
    against = [each.rule.id for each in judgment.grounds + judgment.observed]
    return tuple(dict.fromkeys(against + judgment.rules))


def _objections(grounds: list[Ground]) -> tuple[Objection, ...]:
    return tuple(dict.fromkeys([each.objection for each in grounds])) if grounds else ()
