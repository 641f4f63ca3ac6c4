"""The public face of a session. Each method sends one of the operations beside it."""

import logging
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bythebook.dispatch.dispatcher import local
from bythebook.dispatch.transport import Decided, Handled, R, Transport
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.progress import step_status
from bythebook.logs import log
from bythebook.projections.views import Hold, Run, Step
from bythebook.runs import lookup
from bythebook.sessions import attaching, planning, running, turns
from bythebook.sessions.executing import Execute, execute_here

if TYPE_CHECKING:
    from bythebook.projections.context import Work
    from bythebook.sessions.offers import Offers
    from bythebook.sessions.scratchpad import Scratchpad
    from bythebook.tasks.tasks import Tasks
    from bythebook.tools.tool import Tool, ToolResult


class Session:
    """One conversation's plan and runs. It holds no state, so make one whenever you need it.

    A command that is repeated with the same `request_id` returns its first result and records
    nothing.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._send = transport.send

    @property
    def id(self) -> str:
        return self._transport.session.id

    @property
    def user(self) -> str:
        return self._transport.who()

    def child(self, name: str) -> "Session":
        """A sub-agent's session. It has its own plan, and no run or catalog tools."""
        return Session(self._transport.for_sub_agent(name))

    def watched(self, witness: str = "") -> "Session":
        """This session, for a host that calls `before_tool` and `after_tool`. Its runs say so.

        A host whose calls outlive this engine, as with hooks, names itself in one word.
        """
        return Session(self._transport.watched(witness))

    # The plan

    def todo(self) -> list[Step]:
        return self._send(planning.ReadPlan())

    def set_plan(
        self,
        tasks: Sequence[planning.TaskLike],
        *,
        goal: str | None = None,
        request_id: str | None = None,
    ) -> list[Step]:
        """Replaces the agent's own steps. A running run's steps stay."""
        return self._send(planning.SetPlan(tasks=tasks, goal=goal, request_id=request_id))

    def update(
        self,
        index: int | str,
        status: str,
        validation: str | None = None,
        *,
        summary: str = "",
        artifacts: Sequence[Mapping[str, str]] = (),
        needs_approval: str = "",
        outputs: Mapping[str, object] | None = None,
        cause: str | None = None,
        attach: Sequence[attaching.FileLike] = (),
        request_id: str | None = None,
    ) -> Step:
        """Moves a step, by its position or its id. Closing one that has a check runs the check.

        A step that does not apply is "skipped" with the `cause` "not_applicable". `attach` keeps
        files as evidence: each is a path, or a (name, bytes) pair.
        """
        more: dict[str, Any] = {
            "summary": summary,
            "artifacts": artifacts,
            "needs_approval": needs_approval,
            "outputs": outputs,
            "cause": cause,
            "attach": attach and attaching.read(self._transport, attach),
        }
        update = planning.UpdateStep(
            index=index,
            status=step_status(status),
            validation=validation or None,
            request_id=request_id,
            **{name: value for name, value in more.items() if value},
        )
        return self._send(update)

    def give_feedback(self, index: int | str, text: str, *, by: str | None = None) -> Step:
        """An operator's words on a step, shown when it is current. They replace earlier ones."""
        owner = self._transport.session.user or None
        return self._send(planning.GiveFeedback(index=index, text=text, user=owner), by)

    # Long work. None of it loads until it is used.

    def context(self) -> str | None:
        """All that a model with no history needs for the current step."""
        from bythebook.sessions import context

        return self._send(context.ReadContext())

    def work(self) -> "Work":
        """The phase, goal, steps and scratchpad, as data."""
        from bythebook.sessions import context

        return self._send(context.ReadWork())

    @property
    def scratchpad(self) -> "Scratchpad":
        from bythebook.sessions.scratchpad import Scratchpad

        return Scratchpad(self._transport)

    @property
    def offers(self) -> "Offers":
        from bythebook.sessions.offers import Offers

        return Offers(local(self._transport))

    @property
    def tasks(self) -> "Tasks":
        from bythebook.tasks.tasks import Tasks

        return Tasks(self._transport)

    # The run

    def start(
        self,
        name: str,
        params: Mapping[str, object] | None = None,
        *,
        after: int | None = None,
        from_run: str | None = None,
        requested_by: str | None = None,
        request_id: str | None = None,
    ) -> Run:
        """Starts a protocol, by name or id, and puts its steps in the plan.

        `after` is the position that they follow. `from_run` names a failed or cancelled run whose
        done steps are carried over. `requested_by` is the person behind a run that a job starts.
        """
        start = running.Start(
            name=name,
            params=params,
            after=after,
            from_run=from_run or None,
            requested_by=requested_by,
            request_id=request_id,
        )
        return self._minding_locks(start)

    def status(self) -> Run | None:
        """The running run, if there is one."""
        run = self._send(running.Status())
        return self._send(running.Proceed()) if run and run.next_action == "decide" else run

    def execute(self, *, request_id: str | None = None) -> Run:
        """Has the engine run the current step's command."""
        return self._send(Execute(request_id=execute_here(self._transport, request_id)))

    def decide(self, answer: bool, reason: str, *, request_id: str | None = None) -> Run:
        """Answers the run's `question`."""
        return self._send(running.Decide(answer=answer, reason=reason, request_id=request_id))

    def redo(self, index: int | str, reason: str, *, request_id: str | None = None) -> Run:
        """Has a closed step, and those after it, done again as new instances."""
        return self._send(running.Redo(index=index, reason=reason, request_id=request_id))

    def pause(self, reason: str, *, request_id: str | None = None) -> Run:
        """Lets the turn end, as the user said to wait. Going on with the run ends the pause."""
        return self._send(running.Pause(reason=reason, request_id=request_id))

    def resume(self, *, request_id: str | None = None) -> Run:
        return self._send(running.Resume(request_id=request_id))

    def ask(
        self,
        question: str,
        *,
        field: str | None = None,
        review: bool = False,
        request_id: str | None = None,
    ) -> Hold:
        """Holds the run until the user replies, a field is set, or an operator reviews the step."""
        ask = running.Ask(
            question=question, field=field, review=bool(review), request_id=request_id
        )
        return self._send(ask)

    def finish(self, report: str, *, request_id: str | None = None) -> Run:
        return self._minding_locks(running.Finish(report=report, request_id=request_id))

    def cancel(self, reason: str, *, request_id: str | None = None) -> Run:
        return self._minding_locks(running.Cancel(reason=reason, request_id=request_id))

    def fail(self, reason: str, *, request_id: str | None = None) -> Run:
        return self._minding_locks(running.Fail(reason=reason, request_id=request_id))

    def runs(self, limit: int = lookup.DEFAULT_PAGE) -> list[Run]:
        """Newest first."""
        return self._send(running.SessionRuns(limit=limit))

    # Each turn. These never raise: if the store fails, they act as if there were no run.

    def reminder(self) -> str | None:
        """What to tell the model before each call, while a run is open."""
        return self._each_turn("reminder", turns.Reminder())

    def stop_nudge(self) -> str | None:
        """Call when the model would end its turn. If there is a text, give it that and go on."""
        return self._each_turn("stop_nudge", turns.TryToStop())

    def new_turn(self) -> None:
        """Call when human input arrives."""
        self._each_turn("new_turn", turns.NewTurn())

    def restart_notice(self) -> str | None:
        """Points out, once, a step that was left in progress before this engine was opened."""
        return self._each_turn("restart_notice", turns.NoticeRestart())

    # The agent's own tool calls. These never raise either.

    def before_tool(
        self, tool: str, args: object = None, *, call_id: str | None = None, cwd: str | None = None
    ) -> str | None:
        """If there is a text, do not make the call, and give the model that as its result.

        `call_id` tells apart like calls that overlap. `cwd` is where relative paths begin.
        """
        from bythebook.sessions import watching

        return watching.before(self._transport, tool, args, call_id, cwd)

    def after_tool(
        self,
        tool: str,
        args: object = None,
        ok: bool | None = True,
        result: object = None,
        *,
        call_id: str | None = None,
        cwd: str | None = None,
    ) -> str | None:
        """Records how a call ended: `ok` is None if nobody knows. Add any text to its result."""
        from bythebook.sessions import watching

        return watching.after(self._transport, tool, args, ok, result, call_id, cwd)

    # Tools

    def tools(self) -> "list[Tool]":
        """The tools to offer the model, each with a name, a description and a schema."""
        from bythebook.tools import toolbox

        return toolbox.offered(to_sub_agent=bool(self._transport.session.sub_agent))

    def call(
        self,
        tool: str,
        arguments: object = None,
        *,
        request_id: str | None = None,
        cancel: threading.Event | None = None,
    ) -> "ToolResult":
        """Makes a model's tool call, whose arguments are a mapping or JSON text. Never raises.

        Setting `cancel` ends a command or a check that the call is running on this machine.
        """
        from bythebook.tools import toolbox

        transport = replace(self._transport, cancel=cancel) if cancel else self._transport
        result = toolbox.call(transport, tool, arguments, request_id)
        if result.data.get("has_locks"):
            self._learn_locks(in_force=result.data.get("status", "running") == "running")
        return result

    def _minding_locks(self, command: running.RunChange) -> Run:
        run = self._send(command)
        if run.has_locks:
            self._learn_locks(in_force=run.status == "running")
        return run

    def _learn_locks(self, in_force: bool = False) -> None:
        from bythebook.sessions import watching

        watching.learn_locks(self._transport, in_force)

    def _each_turn(self, name: str, operation: Decided[R] | Handled[R]) -> R | None:
        try:
            return self._send(operation)
        except (Refused, StoreUnavailable) as error:
            log(f"{name}_left_out", logging.WARNING, session=self.id, code=error.code)
            return None


def address(session: Session) -> tuple[str, ...]:
    """Tells it from its engine's other sessions. Unlike `user`, it never asks a server."""
    context = session._transport.session
    return context.user, context.id, *context.sub_agent


def learn_locks(session: Session) -> None:
    """For a host that finds a run begun or ended by somebody else."""
    session._learn_locks()
