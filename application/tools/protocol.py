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
from bythebook.runs.operator import AddNote
from bythebook.sessions import running, turns
from bythebook.sessions.executing import Execute
from bythebook.tools.handler import OR_JSON_TEXT, Arguments, Handler, Reply, StepIndex

MANUAL = """\
Run an agreed procedure as written: close its steps in order, with evidence, then finish.
- start: name (or id), params (object or JSON text); from_run keeps a failed run's work
- status
- execute: the engine runs the step's command
- decide: reason, answer; for the run's question
- redo: reason, index; go back to a closed step
- ask: question; holds for the user's reply, a field that an operator sets, or a review
- pause: reason, if the user says to wait; then resume
- note: text; a remark or correction
- finish: report, covering each post-check
- fail, cancel: reason. Fail if a step cannot be done; cancel if no longer wanted
Only a person can release a held run: tell the user and wait."""


class ProtocolArguments(Arguments):
    name: str = ""
    id: str = ""
    params: Annotated[dict[str, Any], Verbatim(code="invalid_parameter"), OR_JSON_TEXT] = Field({})
    report: Annotated[str, Text()] = ""
    reason: Annotated[str, Text()] = ""
    question: Annotated[str, Text()] = ""
    field: str = ""
    review: bool = False
    answer: bool | None = None
    index: StepIndex | None = None
    text: Annotated[str, Text()] = ""
    from_run: str = ""


def _start(dispatcher: Dispatcher, given: ProtocolArguments, request_id: str | None) -> Reply:
    if not (given.id or given.name).strip():
        raise Refused("invalid_argument", "start needs the protocol's name or id.")
    start = running.Start(
        name=given.id or given.name,
        params=given.params,
        from_run=given.from_run or None,
        request_id=request_id,
    )
    tx = dispatcher.commit(start.prepare(dispatcher))
    now, run = tx.state, tx.run
    data = _identity(run) | {"step_indexes": now.plan.positions_of(run.id)}
    return Reply(now, replies.started(now, run), data)


def _status(dispatcher: Dispatcher, _: ProtocolArguments, request_id: str | None) -> Reply:
    notice, now = dispatcher.send(turns.NoticeRestart()), running.Proceed().state(dispatcher)
    lines = replies.status(now) + ([notice] if notice else [])
    if (run := running.running_view(now)) is None:
        return Reply(now, lines, {"run_id": None})
    view = run.to_dict()
    return Reply(now, lines, {"run_id": view.pop("id"), **view})


def _execute(dispatcher: Dispatcher, _: ProtocolArguments, request_id: str | None) -> Reply:
    uow, run, commands = Execute(request_id=request_id).executed(dispatcher)
    now, lines, ends = dispatcher.session.state(uow), [], list(filter(None, commands.values()))
    positions = now.plan.positions_of(run.id)
    for step, end in commands.items():
        how = Result(end.outcome, end.exit_code, 0, "").summary if end else "was interrupted"
        lines.append(f"The command of step {positions[run.number(step) - 1]} {how}.")
        lines += [quoted(end.output)] if end and end.output else []
    kept = {"step", "outcome", "exit_code", "seconds", "output"}
    data = {"run_id": run.id, "commands": [e.model_dump(mode="json", include=kept) for e in ends]}
    code = None
    if not all(end and end.outcome is Outcome.SUCCEEDED for end in commands.values()):
        code = "command_failed"
    elif not commands or any(run.progress_of(step).status != "done" for step in commands):
        code = "check_failed" if commands else "held"
    return Reply(now, lines + replies.progress(now, run), data, code)


def _decide(dispatcher: Dispatcher, given: ProtocolArguments, request_id: str | None) -> Reply:
    if given.answer is None:
        raise Refused("invalid_argument", "decide needs the answer: true or false.")
    decide = running.Decide(answer=given.answer, reason=given.reason, request_id=request_id)
    return _moved(dispatcher.commit(decide), "It is decided.")


def _redo(dispatcher: Dispatcher, given: ProtocolArguments, request_id: str | None) -> Reply:
    if given.index is None:
        raise Refused("invalid_argument", "redo needs the index of the step to go back to.")
    redo = running.Redo(index=given.index, reason=given.reason, request_id=request_id)
    return _moved(dispatcher.commit(redo), "The run has gone back, with new steps.")


def _pause(dispatcher: Dispatcher, given: ProtocolArguments, request_id: str | None) -> Reply:
    tx = dispatcher.commit(running.Pause(reason=given.reason, request_id=request_id))
    return Reply(tx.state, ["The run is paused, and the turn may end."], {"run_id": tx.run.id})


def _resume(dispatcher: Dispatcher, _: ProtocolArguments, request_id: str | None) -> Reply:
    return _moved(dispatcher.commit(running.Resume(request_id=request_id)), "The run goes on.")


def _note(dispatcher: Dispatcher, given: ProtocolArguments, request_id: str | None) -> Reply:
    """It is for the session's latest run, which may have ended."""
    latest = dispatcher.look().run or next(
        iter(dispatcher.send(running.SessionRuns(limit=1))), None
    )
    if not (run_id := given.id or (latest and latest.id)):
        raise Refused("no_run", "This session has had no run to add a note to.")
    note = AddNote(run_id=run_id, text=given.text, request_id=request_id).prepare(dispatcher)
    return Reply(dispatcher.commit(note).state, ["It is noted."], {"run_id": note.run_id})


def _moved(tx: Transaction, how: str) -> Reply:
    return Reply(tx.state, [how, *replies.progress(tx.state, tx.run)], {"run_id": tx.run.id})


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
    return Reply(
        now, replies.ended(run, skipped) + (replies.progress(now, run) if run.running else []), data
    )


def _identity(run: ProtocolRun) -> dict[str, Any]:
    return {
        "run_id": run.id,
        "protocol_id": run.protocol_id,
        "name": run.protocol.name,
        "version": run.version,
    } | ({"has_locks": True} if run.declared.needs_watching else {})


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
        "decide": _decide,
        "redo": _redo,
        "pause": _pause,
        "resume": _resume,
        "note": _note,
    },
)
