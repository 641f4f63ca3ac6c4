"""The agent's own tool calls: judging each before it is made, and recording what came of it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

from pydantic import Field, SkipValidation
from pydantic_core import to_jsonable_python

from bythebook.dispatch.dispatcher import Command, Dispatcher, GoOn, Transaction, WorkerCommand
from bythebook.dispatch.operation import Mask, Operation, RequestId
from bythebook.dispatch.transport import SessionContext
from bythebook.domain.calls import locks, recording
from bythebook.domain.calls.locks import Cause, Denial, Permit, Rule
from bythebook.domain.calls.patterns import ToolCall
from bythebook.domain.calls.recording import Report
from bythebook.domain.calls.standing import STANDING_LOCKS, StandingLocks
from bythebook.domain.errors import Refused
from bythebook.domain.ids import STANDING_LOCKS_ID
from bythebook.domain.run import execution
from bythebook.domain.run.events.calls import CallOutcome
from bythebook.domain.run.state import ProtocolRun
from bythebook.domain.text import one_line
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections import calls
from bythebook.projections.guidance import SessionState
from bythebook.runs.reports import CheckOrdered
from bythebook.runs.step_runner import mask_for

_SUMMARY_CHARACTERS = 2_000
_SENT_CHARACTERS = 100_000  # of any one text, such as a file's contents, that goes to a server


class Verdict(NamedTuple):
    text: str | None  # for the model
    locked: list[Rule]  # what to go by if the store cannot be reached next time


class ReadLocks(Operation):
    def handle(self, dispatcher: Dispatcher) -> Verdict:
        now, standing = dispatcher.repository.view(lambda uow: _read(dispatcher.session, uow))
        return Verdict(None, locks.in_force(now.run, standing))


class CallCommand(Command):
    """A sub-agent's calls are judged by its parent's run, and count in it."""

    ACKNOWLEDGED = False
    tool: str
    args: Annotated[Mapping[str, Any], SkipValidation] = {}
    call_id: str | None = Field(default=None, description="The host's id for the call.")
    cwd: str | None = None
    witness: str = Field(default="", description="Names whoever would report the call's end.")
    request_id: RequestId = None

    def target(self, tx: Transaction) -> str | None:
        return _read(tx.session, tx.uow)[0].plan.run_id

    def given(self) -> dict[str, Any]:
        """A call is judged as it is, and only its summary is stored. A server is told no secret."""
        return {name: _cut(value, mask_for()) for name, value in super().given().items()}

    def call(self, run: ProtocolRun | None) -> ToolCall:
        return ToolCall(self.tool, self.args, self.cwd or (run.folder if run else None))

    def report(self, run: ProtocolRun) -> Report:
        call, mask = self.call(run), mask_for(*run.protocols)
        summary = mask(call.summary)[:_SUMMARY_CHARACTERS]
        key = self.call_id or _digest([self.tool, summary or self.args])
        return Report(call, one_line(mask(self.tool), 200), summary, key, self.witness)


class BeforeTool(CallCommand):
    """Its reply has a text if the call is refused."""

    WORKS = True

    def handle(self, dispatcher: Dispatcher) -> Verdict:
        """Most calls are none of the run's business, and take only a look."""
        now, standing = dispatcher.repository.view(lambda uow: _read(dispatcher.session, uow))
        verdict = locks.judge(now.run, standing, self.call(now.run))
        if now.run and (verdict or now.run.due_at or not now.run.watched):
            return self.reply(dispatcher.commit(self))
        return self._verdict(dispatcher, now, standing, verdict)

    def decide(self, tx: Transaction) -> None:
        now, standing = _read(tx.session, tx.uow)
        if now.run:
            run = tx.record(recording.watch(now.run, tx.caller))
            if verdict := locks.judge(run, standing, self.call(run)):
                tx.record(recording.before(run, self.report(run), verdict, tx.caller))

    def reply(self, tx: Transaction) -> Verdict:
        """It is worked out from the state alone, so that a repeated request gets the same."""
        now, standing = _read(tx.session, tx.uow)
        verdict = locks.judge(now.run, standing, self.call(now.run))
        unrecorded = None if self._has_begun(now.run) else verdict
        return self._verdict(tx.dispatcher, now, standing, unrecorded)

    def _verdict(
        self,
        dispatcher: Dispatcher,
        now: SessionState,
        standing: StandingLocks,
        unrecorded: Denial | Permit | None,
    ) -> Verdict:
        """Even a call that is unlocked does not go ahead until its beginning is recorded."""
        denial = (
            Denial(Cause.HELD, unrecorded.step) if isinstance(unrecorded, Permit) else unrecorded
        )
        refusal = denial and calls.refusal(
            now, self.call(now.run), denial, dispatcher.executes(now)
        )
        return Verdict(refusal, locks.in_force(now.run, standing))

    def _has_begun(self, run: ProtocolRun | None) -> bool:
        """Whether the run's latest call is this one, and was let through."""
        last = run.open_calls[-1] if run and run.open_calls else None
        return bool(run and last and (last.number, last.key) == (run.calls, self.report(run).key))


class AfterTool(CallCommand):
    """Records how a call ended. Its reply has a text if that closed a step, or should have."""

    ok: bool | None = Field(default=True, description="Null if the host cannot tell.")
    result: Annotated[Any, SkipValidation] = None

    def handle(self, dispatcher: Dispatcher) -> Verdict:
        tx = dispatcher.commit(self)
        proven = tx.run.last_proven if tx.uow.subject else ()
        now, standing = _read(tx.session, tx.uow)
        if not proven:
            hint = calls.unproven(now, self.call(now.run), dispatcher.executes(now))
            return Verdict(hint if self.ok else None, locks.in_force(now.run, standing))
        problem = None
        try:
            for step in proven:
                dispatcher.commit(CloseObserved(run_id=tx.run.id, step=step))
            dispatcher.commit(GoOn(run_id=tx.run.id))
        except CheckOrdered:
            raise
        except Refused as refusal:
            problem = refusal
        run = dispatcher.read_run(tx.run.id)
        now, standing = dispatcher.repository.view(lambda uow: _read(dispatcher.session, uow))
        closed = [step for step in proven if not run.is_open(step)]
        news = calls.news(now, run, closed, problem, dispatcher.executes(now))
        return Verdict(news, locks.in_force(now.run, standing))

    def decide(self, tx: Transaction) -> None:
        now, standing = _read(tx.session, tx.uow)
        if now.run:
            run = tx.record(recording.watch(now.run, tx.caller))
            outcome: CallOutcome = "unknown" if self.ok is None else "ok" if self.ok else "failed"
            ended = recording.after(
                run, standing, self.report(run), outcome, self.result, tx.caller
            )
            tx.record(ended)


class CloseObserved(WorkerCommand):
    """Runs the check of a step whose call was seen. The call is recorded whatever that says."""

    step: str

    def decide(self, tx: Transaction) -> None:
        if tx.run.is_open(self.step) and not tx.run.holds:
            tx.record(execution.close_executed(tx.run, self.step, tx.caller))


def _read(session: SessionContext, uow: UnitOfWork) -> tuple[SessionState, StandingLocks]:
    main = replace(session, sub_agent=()) if session.sub_agent else session
    return main.state(uow), uow.get(STANDING_LOCKS, STANDING_LOCKS_ID)


def _cut(value: Any, mask: Mask = str) -> Any:
    """As plain data of a size that a server takes."""
    if isinstance(value, str):
        return mask(value[:_SENT_CHARACTERS])
    if isinstance(value, Mapping):
        return {
            str(key): mask(each) if key == "command" and isinstance(each, str) else _cut(each, mask)
            for key, each in value.items()
        }
    if isinstance(value, list | tuple):
        return [_cut(each, mask) for each in value]
    plain = to_jsonable_python(value, fallback=str, bytes_mode="base64", inf_nan_mode="strings")
    return _cut(plain, mask) if isinstance(plain, dict | list | str) else plain


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(_cut(value), sort_keys=True).encode()).hexdigest()[:16]
