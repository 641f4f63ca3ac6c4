"""The `protocol` tool: start a run, see where it stands, and end it."""

from typing import Annotated, Any

from pydantic import Field

from bythebook.dispatch.dispatcher import Dispatcher, Transaction
from bythebook.dispatch.operation import Text, Verbatim
from bythebook.domain.errors import Refused
from bythebook.domain.progress import Outcome
from bythebook.domain.run import ending
from bythebook.domain.run.guards import Result
from bythebook.domain.run.state import ProtocolRun
from bythebook.domain.text import quoted
from bythebook.projections import replies
from bythebook.projections.views import run_view
from bythebook.sessions import running, turns
from bythebook.tools.handler import Arguments, Handler, Reply

MANUAL = """\
Run an agreed procedure exactly as written. Its steps join your todo list: close them in order \
with the todo tool, each with evidence, then finish. One run at a time.
- start: name (or id), params
- status: where the run stands
- execute: have the engine run the current step's command
- ask: question; pauses the run for the user's reply, for a missing field, or for a review
- finish: report, covering each post-check
- fail, cancel: reason. Fail if a step cannot be done; cancel if the run is no longer wanted
If the run is held, only a person can release it: tell the user and wait."""


class ProtocolArguments(Arguments):
    name: str = ""
    id: str = ""
    params: Annotated[dict[str, Any], Verbatim(code="invalid_parameter")] = Field(
        default={}, description="The protocol's parameters, by name"
    )
    report: Annotated[str, Text()] = ""
    reason: Annotated[str, Text()] = ""
    question: Annotated[str, Text()] = ""
    field: str = Field(default="", description="ask: the value that an operator must set")
    review: bool = Field(default=False, description="ask: have an operator review this step")


def _start(dispatcher: Dispatcher, given: ProtocolArguments, request_id: str | None) -> Reply:
    if not (given.id or given.name).strip():
        raise Refused("invalid_argument", "start needs the protocol's name or id.")
    start = running.Start(name=given.id or given.name, params=given.params, request_id=request_id)
    tx = dispatcher.commit(start.prepare(dispatcher))
    now, run = tx.state, tx.run
    data = _identity(run) | {"step_indexes": now.plan.positions_of(run.id)}
    return Reply(now, replies.started(now, run), data)


def _status(dispatcher: Dispatcher, _: ProtocolArguments, request_id: str | None) -> Reply:
    notice, now = dispatcher.send(turns.NoticeRestart()), dispatcher.look()
    lines = replies.status(now) + ([notice] if notice else [])
    if now.run is None:
        return Reply(now, lines, {"run_id": None})
    view = run_view(now.run, now.plan.positions_of(now.run.id)).to_dict()
    return Reply(now, lines, {"run_id": view.pop("id"), **view})


def _execute(dispatcher: Dispatcher, _: ProtocolArguments, request_id: str | None) -> Reply:
    uow, attempts = running.Execute(request_id=request_id).attempts(dispatcher)
    now, lines = dispatcher.session.state(uow), []
    last = {attempt.step: attempt for attempt in attempts}
    for step, ended in last.items():
        summary = Result(ended.outcome, ended.exit_code, ended.seconds, "").summary
        lines.append(f"The command of step {now.position(step)} {summary}.")
        lines += [quoted(ended.output)] if ended.output else []
    kept = {"step", "outcome", "exit_code", "seconds", "output"}
    data = {
        "run_id": uow.subject,
        "commands": [a.model_dump(mode="json", include=kept) for a in last.values()],
    }
    succeeded = all(ended.outcome is Outcome.SUCCEEDED for ended in last.values())
    return Reply(now, lines + replies.progress(now), data, None if succeeded else "command_failed")


def _ask(dispatcher: Dispatcher, given: ProtocolArguments, request_id: str | None) -> Reply:
    ask = running.Ask(
        question=given.question,
        field=given.field or None,
        review=given.review,
        request_id=request_id,
    )
    tx = dispatcher.commit(ask)
    hold = ask.reply(tx)
    data = {"run_id": hold.run_id, "hold_id": hold.id, "kind": hold.kind.value}
    return Reply(tx.state, ["The run now waits."], data)


def _finish(dispatcher: Dispatcher, given: ProtocolArguments, request_id: str | None) -> Reply:
    return _ended(dispatcher.commit(running.Finish(report=given.report, request_id=request_id)))


def _cancel(dispatcher: Dispatcher, given: ProtocolArguments, request_id: str | None) -> Reply:
    return _ended(dispatcher.commit(running.Cancel(reason=given.reason, request_id=request_id)))


def _fail(dispatcher: Dispatcher, given: ProtocolArguments, request_id: str | None) -> Reply:
    return _ended(dispatcher.commit(running.Fail(reason=given.reason, request_id=request_id)))


def _ended(tx: Transaction) -> Reply:
    now, run = tx.state, tx.run
    positions = now.plan.positions_of(run.id)
    skipped = [positions[run.number(step) - 1] for step in ending.abandoned(run)]
    data = _identity(run) | {"status": run.status.value, "skipped_indexes": skipped}
    return Reply(now, replies.ended(run, skipped), data)


def _identity(run: ProtocolRun) -> dict[str, Any]:
    return {
        "run_id": run.id,
        "protocol_id": run.protocol_id,
        "name": run.protocol.name,
        "version": run.version,
    }


HANDLER = Handler(
    "protocol",
    MANUAL,
    ProtocolArguments,
    {
        "start": _start,
        "status": _status,
        "execute": _execute,
        "ask": _ask,
        "finish": _finish,
        "cancel": _cancel,
        "fail": _fail,
    },
)
