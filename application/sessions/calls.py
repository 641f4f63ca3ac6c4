"""The agent's own tool calls: judging each before it is made, and recording what came of it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, NamedTuple

from pydantic import SkipValidation
from pydantic_core import to_jsonable_python

from bythebook.commands.step_runner import mask_for
from bythebook.dispatch import (
    Dispatcher,
    RequestId,
    Sent,
    SessionContext,
    Transaction,
    Transport,
    in_session,
)
from bythebook.dispatch.arguments import Mask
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

_SUMMARY_CHARACTERS = 2_000
_SENT_CHARACTERS = 100_000  # of any one text, such as a file's contents, that goes to a server


class Verdict(NamedTuple):
    text: str | None  # for the model
    locked: list[Rule]  # what to go by if the store cannot be reached next time


def _for_a_server(transport: Transport, value: object) -> object:
    """A call is judged as it is, and only its summary is stored. A server is told no secret."""
    return _cut(value, mask_for()) if transport.server else value


_NO_ARGS: Mapping[str, Any] = {}
Tool = Annotated[str, Sent(_for_a_server)]
Args = Annotated[Mapping[str, Any], SkipValidation, Sent(_for_a_server)]


class _Made(NamedTuple):
    tool: str
    args: Mapping[str, Any]
    call_id: str | None
    cwd: str | None
    witness: str

    def call(self, run: ProtocolRun | None) -> ToolCall:
        return ToolCall(self.tool, self.args, self.cwd or (run.folder if run else None))

    def report(self, run: ProtocolRun) -> Report:
        call, mask = self.call(run), mask_for(*run.protocols)
        summary = mask(call.summary)[:_SUMMARY_CHARACTERS]
        key = self.call_id or _digest([self.tool, summary or self.args])
        return Report(call, one_line(mask(self.tool), 200), summary, key, self.witness)


@in_session("GET /locks")
def read_locks(here: Dispatcher) -> Verdict:
    now, standing = here.repository.view(partial(_read, here.session))
    return Verdict(None, locks.in_force(now.run, standing))


@in_session("POST /before-tool", checks=True)
def before_tool(
    here: Dispatcher,
    tool: Tool,
    args: Args = _NO_ARGS,
    call_id: str | None = None,
    cwd: str | None = None,
    witness: str = "",
    request_id: RequestId = None,
) -> Verdict:
    """Its reply has a text if the call is refused. `witness` would report the call's end."""
    made = _Made(tool, args, call_id, cwd, witness)

    def decide(tx: Transaction) -> None:
        now, standing = _read(tx.session, tx.uow)
        if now.run:
            run = tx.record(recording.watch(now.run, tx.caller))
            if verdict := locks.judge(run, standing, made.call(run)):
                tx.record(recording.before(run, made.report(run), verdict, tx.caller))

    # Most calls are none of the run's business, and take only a look.
    now, standing = here.repository.view(partial(_read, here.session))
    verdict = locks.judge(now.run, standing, made.call(now.run))
    if now.run and (verdict or now.run.due_at or not now.run.watched):
        # The reply is worked out from the state alone, so that a repeated request gets the same.
        now, standing = _read(here.session, _commit(here, decide, request_id, works=True).uow)
        verdict = locks.judge(now.run, standing, made.call(now.run))
        verdict = None if _has_begun(made, now.run) else verdict
    # Even a call that is unlocked does not go ahead until its beginning is recorded.
    denial = Denial(Cause.HELD, verdict.step) if isinstance(verdict, Permit) else verdict
    refusal = denial and calls.refusal(now, made.call(now.run), denial, here.executes(now))
    return Verdict(refusal, locks.in_force(now.run, standing))


def _has_begun(made: _Made, run: ProtocolRun | None) -> bool:
    """Whether the run's latest call is this one, and was let through."""
    last = run.open_calls[-1] if run and run.open_calls else None
    return bool(run and last and (last.number, last.key) == (run.calls, made.report(run).key))


@in_session("POST /after-tool", checks=True)
def after_tool(
    here: Dispatcher,
    tool: Tool,
    args: Args = _NO_ARGS,
    call_id: str | None = None,
    cwd: str | None = None,
    witness: str = "",
    ok: bool | None = True,
    result: Annotated[Any, Sent(_for_a_server)] = None,
    request_id: RequestId = None,
) -> Verdict:
    """Records how a call ended. Its reply has a text if that closed a step, or should have."""
    made = _Made(tool, args, call_id, cwd, witness)

    def decide(tx: Transaction) -> None:
        now, standing = _read(tx.session, tx.uow)
        if now.run:
            run = tx.record(recording.watch(now.run, tx.caller))
            outcome: CallOutcome = "unknown" if ok is None else "ok" if ok else "failed"
            tx.record(recording.after(run, standing, made.report(run), outcome, result, tx.caller))

    tx = _commit(here, decide, request_id)
    proven = tx.run.last_proven if tx.uow.subject else ()
    now, standing = _read(tx.session, tx.uow)
    if not proven:
        hint = calls.unproven(now, made.call(now.run), here.executes(now))
        return Verdict(hint if ok else None, locks.in_force(now.run, standing))
    problem = None
    try:
        for step in proven:
            here.commit(partial(_close_observed, step), run_id=tx.run.id)
        here.catch_up(tx.run.id, works=True)
    except Refused as refusal:
        problem = refusal
    run = here.read_run(tx.run.id)
    now, standing = here.repository.view(partial(_read, here.session))
    closed = [step for step in proven if not run.is_open(step)]
    news = calls.news(now, run, closed, problem, here.executes(now))
    return Verdict(news, locks.in_force(now.run, standing))


def _close_observed(step: str, tx: Transaction) -> None:
    """Runs the check of a step whose call was seen. The call is recorded whatever that says."""
    if tx.run.is_open(step) and not tx.run.holds:
        tx.record(execution.close_executed(tx.run, step, tx.caller))


def _commit(here: Dispatcher, decide: Any, request_id: str | None, **how: Any) -> Transaction:
    """A sub-agent's calls are judged by its parent's run, and count in it."""
    main = replace(here.session, sub_agent=()).plan_id if here.session.sub_agent else None
    return here.commit(decide, request_id, plan_id=main, acknowledged=False, **how)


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
