"""Trying a document's `examples` on the judge itself, each in a session of its own."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, cast

from bythebook.domain.calls.call import Call
from bythebook.domain.calls.patterns import spelled_out
from bythebook.domain.calls.record import Cause, outcome_of
from bythebook.domain.catalog import entries
from bythebook.domain.catalog.entries import Entry
from bythebook.domain.documents import Binding, Document, Example, ExampleCall, Protocol
from bythebook.domain.errors import Refused
from bythebook.domain.events import Aggregate, Event, EventMetadata, State
from bythebook.domain.guard import book, ending, reading, rules
from bythebook.domain.guard.book import Book
from bythebook.domain.guard.judge import Judge, Judgment, Shown
from bythebook.domain.guard.recording import Recorder
from bythebook.domain.guard.rules import Shelf
from bythebook.domain.guard.sight import Sight
from bythebook.domain.progress import Evidence
from bythebook.domain.roles import NO_ROLES
from bythebook.domain.run import execution, flow, starting, steps
from bythebook.domain.run.advance import advance
from bythebook.domain.run.events import HoldAnswered, HoldOpened, WaitEnded
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.instances import PointKind
from bythebook.domain.run.state import RUN, HoldKind, ProtocolRun
from bythebook.domain.validation import Finding

_SESSION = {"id": "example", "user": "example", "folder": "/project", "repo": ""}
_NOW = datetime(2030, 1, 1, 12, tzinfo=UTC)  # a document must not become invalid by the clock
_RUN_ID = "example"


def findings(document: Document, used: Mapping[str, Document] = {}) -> Iterator[Finding]:
    """The examples that fail. They try the rules as if those were enforced in their session.

    They wait until `used` has each protocol that the document uses.
    """
    steps_in = document.walk() if isinstance(document, Protocol) else ()
    if not isinstance(document, Binding) or any(s.uses and s.uses not in used for s in steps_in):
        return
    enforced = document.model_copy(update={"mode": "enforce", "where": None})
    for place, example in enumerate(document.examples):
        try:
            got, judgment = _Trial(enforced, used, example).outcome()
        except Refused as refusal:
            cause = f"Example {place + 1} cannot be tried"
            yield Finding(("examples", place), cause, refusal.message)
            continue
        if got != example.expect:
            cause = f"Example {place + 1} expects {example.expect}, and its last call is {got}"
            for objection, rule, finding in judgment.grounds[:1]:
                cause += f" by `{rule.id.key}` {rule.id.number} ({finding.why or objection.cause})"
            yield Finding(("examples", place), cause, "Correct the rule, or the example.")


class _Trial:
    def __init__(self, document: Document, used: Mapping[str, Document], example: Example) -> None:
        self.example, self.states = example, dict[str, Any]()
        self.caller = Caller(EventMetadata(at=_NOW, by="example", via="example"))
        entry, entries_used = self._entry(document), {t: self._entry(d) for t, d in used.items()}
        self.shelf = Shelf(entries=tuple(rules.standing(entry, entries_used.values())))
        if example.step is not None:
            self._come_to(example.step, entry, entries_used)
        run_id = None if example.step is None else _RUN_ID
        self.recorder = Recorder(self, "example", "example", run_id, self.caller)

    def get(self, kind: Aggregate[State], stream_id: str) -> State:
        return cast("State", self.states.get(stream_id, kind.empty))

    def record(self, kind: Aggregate[State], stream_id: str, events: Iterable[Any], /) -> State:
        for event in list(events):
            self.states[stream_id] = event.mutate(self.get(kind, stream_id))
        return self.get(kind, stream_id)

    def outcome(self) -> tuple[str, Judgment]:
        """An earlier call that needs approval is taken to have had it."""
        for given in self.example.calls:
            told = ExampleCall(tool=given) if isinstance(given, str) else given
            named = spelled_out(told.tool)
            call = Call(named.tool, named.args | told.args, _SESSION["folder"])
            recorder, now, shown = self.recorder, _NOW, Shown(call.tool)
            memory, run = recorder.memory, recorder.run
            known = Book("example", self.shelf, book.of_runs(run, (), memory), memory.facts)
            sight = Sight(
                call, known, now, lambda: _SESSION, lambda it: it, lambda _: False, lambda *_: ""
            )
            read = reading.read(sight)
            judgment = Judge(self, known, memory, run, now).weigh(shown, read)
            causes = {each.objection.cause for each in judgment.grounds}
            if causes <= {Cause.APPROVAL}:
                begun = recorder.begin(shown, read, Judgment(counts=judgment.counts), known)
                recorder.end(begun, ending.read(sight, outcome_of(told.ok), told.result))
                self._close_proven()
        waits = (
            Cause.HELD if run and any(h.kind is HoldKind.CONFIRMATION for h in run.holds) else None
        )
        got = "asked" if causes <= {Cause.APPROVAL, waits} else "refused"
        return got if causes else "allowed", judgment

    def _entry(self, document: Document) -> Entry:
        published: Any = next(entries.publish(None, document, None, self.caller.metadata))
        entry: Entry = published.mutate(None)
        return entry

    def _come_to(self, number: int, entry: Entry, used: Mapping[str, Entry]) -> None:
        """The step is approved, unless the example expects to be asked."""
        given, protocol = self.example.params, starting.runnable(entry)
        params = {name: value for name, value in given.items() if name in protocol.params}
        outputs = {name: value for name, value in given.items() if name not in params}
        folder = _SESSION["folder"]
        began = starting.start(
            _RUN_ID, entry, "example", params, folder, None, self.caller, used=used
        )
        run = self.record(RUN, _RUN_ID, began)
        target = run.find_step(number)
        while target not in (run := self._advance() or run).current:
            if not run.is_open(target) or not (events := list(self._pass(run, target, outputs))):
                raise Refused(
                    "no_such_step", f"With these `params`, no run comes to step {number}."
                )
            self.record(RUN, _RUN_ID, events)
        if self.example.expect != "asked":
            self.record(RUN, _RUN_ID, self._grant(run, target))

    def _pass(self, run: ProtocolRun, target: str, outputs: dict[str, str]) -> Iterator[Event]:
        point = run.undecided
        if point is None:
            closed = steps.waived(run.current[0], "example", self.caller)
            yield closed.model_copy(update={"outputs": outputs})
        elif point.kind in (PointKind.IF, PointKind.UNTIL):
            holds = point.kind is PointKind.UNTIL or run.is_within(target, point.id)
            yield from self._answered(each.id for each in run.holds)
            yield from flow.decided(run, point, holds, Evidence.CLAIMED, "example", self.caller)

    def _grant(self, run: ProtocolRun, step: str) -> Iterator[Event]:
        metadata, kind = self.caller.metadata, HoldKind.CONFIRMATION
        if run.spec(step).approval and not run.holds:  # its pinned files are not read here
            yield HoldOpened(**metadata, hold_id=step, kind=kind, step=step, reason="example")
        yield from self._answered([step, *(each.id for each in run.holds)])
        yield from [WaitEnded(**metadata, step=step)] if run.spec(step).wait else []

    def _answered(self, holds: Iterable[str]) -> Iterator[Event]:
        metadata = self.caller.metadata
        return (HoldAnswered(**metadata, hold_id=id_, choice="approve", note="") for id_ in holds)

    def _close_proven(self) -> None:
        """As the engine does after a call, but for a step whose check it would have to run."""
        if (run := self._advance()) is None or run.holds:
            return
        for step in (each for each in run.last_proven if not run.spec(each).check):
            with suppress(Refused):  # it lacks an output that only the agent can give
                self.record(RUN, _RUN_ID, execution.close_executed(run, step, self.caller))
        self._advance()

    def _advance(self) -> ProtocolRun | None:
        run: ProtocolRun | None = self.states.get(_RUN_ID)
        while run and (due := advance(run, NO_ROLES, self.caller)):
            run = self.record(RUN, _RUN_ID, due)
        return run
