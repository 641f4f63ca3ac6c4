"""The `protocol` tool: start a run, see where it stands, and end it."""

from typing import Annotated, Any

from pydantic import Field

from bythebook.dispatch import Text, Transaction, Verbatim
from bythebook.domain.errors import Refused
from bythebook.domain.progress import Outcome
from bythebook.domain.run import ending
from bythebook.domain.run.guards import Result
from bythebook.domain.run.state import ProtocolRun
from bythebook.domain.text import quoted
from bythebook.projections import guidance, replies
from bythebook.runs.operator import Operator
from bythebook.sessions import executing
from bythebook.tools.handler import OR_JSON_TEXT, Agent, Handler, Reply, StepIndex

_MANUAL = """\
Run an agreed procedure as written: close its steps in order, with evidence, then finish.
- start: name (or id), params (object or JSON text); from_run keeps a failed run's work
- status
- execute: the engine runs the step's command
- decide: reason, answer; for the run's question
- redo: reason, index; go back to a closed step
- ask: question; holds for the user's reply, a field that an operator sets, or a review
- pause: reason, if the user says to wait or wants another run first; then resume
- note: text; a remark or correction
- finish: report, covering each post-check
- fail, cancel: reason. Fail if a step cannot be done; cancel if no longer wanted
Only a person can release a held run: tell the user and wait."""


class ProtocolTool(Handler):
    NAME, MANUAL = "protocol", _MANUAL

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

    def start(self, agent: Agent) -> Reply:
        if not (name := self.id or self.name).strip():
            raise Refused("invalid_argument", "start needs the protocol's name or id.")
        agent.start(name, self.params, from_run=self.from_run or None, request_id=agent.request_id)
        now, run = agent.now, agent.tx.run
        data = _identity(run) | {"step_indexes": now.plan.positions_of(run.id)}
        return Reply(replies.started(now, run), data)

    def status(self, agent: Agent) -> Reply:
        notice, now = agent.restart_notice(), executing.proceeded(agent.here)
        lines = replies.status(now) + ([notice] if notice else [])
        if (run := executing.running_view(now)) is None:
            return Reply(lines, {"run_id": None}, now)
        view = run.to_dict()
        return Reply(lines, {"run_id": view.pop("id"), **view}, now)

    def execute(self, agent: Agent) -> Reply:
        uow, run, commands = executing.executed(agent.here, agent.request_id)
        now, lines = agent.here.session.state(uow), []
        positions = now.plan.positions_of(run.id)
        for step, end in commands.items():
            how = Result(end.outcome, end.exit_code, 0, "").summary if end else "was interrupted"
            lines.append(f"The command of step {positions[run.number(step) - 1]} {how}.")
            lines += [quoted(end.output)] if end and end.output else []
        kept = {"step", "outcome", "exit_code", "seconds", "output"}
        ends = [end.model_dump(mode="json", include=kept) for end in commands.values() if end]
        data, code = {"run_id": run.id, "commands": ends}, None
        if not all(end and end.outcome is Outcome.SUCCEEDED for end in commands.values()):
            code = "command_failed"
        elif not commands or any(run.progress_of(step).status != "done" for step in commands):
            code = "check_failed" if commands else "held"
        return Reply(lines + replies.progress(now, run), data, now, code)

    def ask(self, agent: Agent) -> Reply:
        field, review = self.field or None, self.review
        hold = agent.ask(self.question, field=field, review=review, request_id=agent.request_id)
        data = {"run_id": hold.run_id, "hold_id": hold.id, "kind": hold.kind.value}
        return Reply(["The run now waits."], data)

    def finish(self, agent: Agent) -> Reply:
        agent.finish(self.report, request_id=agent.request_id)
        return _ended(agent.tx)

    def cancel(self, agent: Agent) -> Reply:
        agent.cancel(self.reason, request_id=agent.request_id)
        return _ended(agent.tx)

    def fail(self, agent: Agent) -> Reply:
        agent.fail(self.reason, request_id=agent.request_id)
        return _ended(agent.tx)

    def decide(self, agent: Agent) -> Reply:
        if self.answer is None:
            raise Refused("invalid_argument", "decide needs the answer: true or false.")
        agent.decide(self.answer, self.reason, request_id=agent.request_id)
        return _moved(agent.tx, "It is decided.")

    def redo(self, agent: Agent) -> Reply:
        if self.index is None:
            raise Refused("invalid_argument", "redo needs the index of the step to go back to.")
        agent.redo(self.index, self.reason, request_id=agent.request_id)
        return _moved(agent.tx, "The run has gone back, with new steps.")

    def pause(self, agent: Agent) -> Reply:
        run = agent.pause(self.reason, request_id=agent.request_id)
        return Reply(["The run is paused, and the turn may end."], {"run_id": run.id})

    def resume(self, agent: Agent) -> Reply:
        agent.resume(self.id or None, request_id=agent.request_id)
        return _moved(agent.tx, "The run goes on.")

    def note(self, agent: Agent) -> Reply:
        """It is for the session's latest run, which may have ended."""
        latest = agent.now.run or next(iter(agent.runs(1)), None)
        if not (run_id := self.id or (latest and latest.id)):
            raise Refused("no_run", "This session has had no run to add a note to.")
        run = Operator(agent.here).note(run_id, self.text, request_id=agent.request_id)
        return Reply(["It is noted."], {"run_id": run.id})


def _moved(tx: Transaction, how: str) -> Reply:
    return Reply([how, *replies.progress(tx.state, tx.run)], {"run_id": tx.run.id})


def _ended(tx: Transaction) -> Reply:
    now, run = tx.state, tx.run
    positions = now.plan.positions_of(run.id)
    skipped = [positions[run.number(step) - 1] for step in ending.abandoned(run)]
    data = _identity(run) | {"status": run.status.value, "skipped_indexes": skipped}
    more = replies.progress(now, run) if run.running else guidance.parked_lines(now.plan)
    return Reply(replies.ended(run, skipped) + more, data)


def _identity(run: ProtocolRun) -> dict[str, Any]:
    return {
        "run_id": run.id,
        "protocol_id": run.protocol_id,
        "name": run.protocol.name,
        "version": run.version,
    } | ({"has_locks": True} if run.declared.needs_watching else {})
