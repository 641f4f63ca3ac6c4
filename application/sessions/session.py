"""The public face of a session. Each method is a thin caller of the modules beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from bythebook.domain import limits
from bythebook.domain.progress import Update, step_status
from bythebook.domain.run import ending, holds
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.views import Hold, Run, Step, hold_view, run_view
from bythebook.runs import lookup
from bythebook.sessions import artifacts as produced
from bythebook.sessions import planning, running, turns
from bythebook.sessions.desk import Desk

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

    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    @property
    def id(self) -> str:
        return self._desk.session_id

    @property
    def user(self) -> str:
        return self._desk.actor.name

    def child(self, name: str) -> "Session":
        """A sub-agent's session. It has its own plan, and no run or catalog tools."""
        path = (*self._desk.sub_agent, limits.name(name, "sub-agent's name"))
        return Session(replace(self._desk, sub_agent=path))

    # The plan

    def todo(self) -> list[Step]:
        return self._desk.runtime.repository.view(lambda uow: planning.listed(self._desk, uow))

    def set_plan(
        self,
        tasks: Sequence[planning.TaskLike],
        *,
        goal: str | None = None,
        request_id: str | None = None,
    ) -> list[Step]:
        """Replaces the agent's own steps. A running run's steps stay."""
        return planning.listed(self._desk, planning.set_plan(self._desk, tasks, goal, request_id))

    def update(
        self,
        index: int,
        status: str,
        validation: str | None = None,
        *,
        summary: str = "",
        artifacts: Sequence[Mapping[str, str]] = (),
        needs_approval: str = "",
        request_id: str | None = None,
    ) -> Step:
        """Moves a step. Closing one that has a check runs the check."""
        files = produced.parsed(artifacts) if artifacts else ()
        said = Update(step_status(status), validation or "", summary, files, needs_approval)
        return planning.step_at(
            self._desk, planning.update(self._desk, index, said, request_id), index
        )

    def give_feedback(self, index: int, text: str, *, by: str | None = None) -> Step:
        """An operator's words on a step, shown when it is current. They replace earlier ones."""
        uow = planning.give_feedback(self._desk, index, text, by)
        return planning.step_at(self._desk, uow, index)

    # Long work. None of it loads until it is used.

    def context(self) -> str | None:
        """All that a model with no history needs for the current step."""
        from bythebook.sessions import context

        return context.text(self._desk)

    def work(self) -> "Work":
        """The phase, goal, steps and scratchpad, as data."""
        from bythebook.sessions import context

        return context.work(self._desk)

    @property
    def scratchpad(self) -> "Scratchpad":
        from bythebook.sessions.scratchpad import Scratchpad

        return Scratchpad(self._desk)

    @property
    def offers(self) -> "Offers":
        from bythebook.sessions.offers import Offers

        return Offers(self._desk)

    @property
    def tasks(self) -> "Tasks":
        from bythebook.tasks.tasks import Tasks

        return Tasks(self._desk)

    # The run

    def start(
        self,
        name: str,
        params: Mapping[str, object] | None = None,
        *,
        after: int | None = None,
        from_run: str | None = None,
        request_id: str | None = None,
    ) -> Run:
        """Starts a protocol, by name or id, and puts its steps in the plan.

        `after` is the position that they follow. `from_run` names a failed or cancelled run whose
        done steps are carried over.
        """
        return self._run(running.start(self._desk, name, params, after, from_run, request_id))

    def status(self) -> Run | None:
        """The running run, if there is one."""
        plan, run = self._desk.look()
        return run_view(run, plan.positions_of(run.id)) if run else None

    def execute(self, *, request_id: str | None = None) -> Run:
        """Has the engine run the current step's command."""
        uow, _ = running.execute(self._desk, request_id)
        return self._run(uow)

    def ask(
        self,
        question: str,
        *,
        field: str | None = None,
        review: bool = False,
        request_id: str | None = None,
    ) -> Hold:
        """Holds the run until the user replies, a field is set, or an operator reviews the step."""
        run = running.subject(running.ask(self._desk, question, field, review, request_id))
        return hold_view(run, holds.asked(run, field, review))

    def finish(self, report: str, *, request_id: str | None = None) -> Run:
        return self._run(running.end(self._desk, ending.finish, report, request_id))

    def cancel(self, reason: str, *, request_id: str | None = None) -> Run:
        return self._run(running.end(self._desk, ending.cancel, reason, request_id))

    def fail(self, reason: str, *, request_id: str | None = None) -> Run:
        return self._run(running.end(self._desk, ending.fail, reason, request_id))

    def runs(self, limit: int = lookup.DEFAULT_PAGE) -> list[Run]:
        """Newest first."""
        where = [("session_id = ? AND user_name = ?", self.id, self.user)]
        return lookup.newest(self._desk.runtime.repository, where, limit)

    # Each turn. These never raise: if the store fails, they act as if there were no run.

    def reminder(self) -> str | None:
        """What to tell the model before each call, while a run is open."""
        return turns.reminder(self._desk)

    def stop_nudge(self) -> str | None:
        """Call when the model would end its turn. If there is a text, give it that and go on."""
        return turns.stop_nudge(self._desk)

    def new_turn(self) -> None:
        """Call when human input arrives."""
        turns.new_turn(self._desk)

    def restart_notice(self) -> str | None:
        """Points out, once, a step that was left in progress before this engine was opened."""
        return turns.restart_notice(self._desk)

    # Tools

    def tools(self) -> "list[Tool]":
        """The tools to offer the model, each with a name, a description and a schema."""
        from bythebook.tools import toolbox

        return toolbox.offered(to_sub_agent=bool(self._desk.sub_agent))

    def call(
        self, tool: str, arguments: object = None, *, request_id: str | None = None
    ) -> "ToolResult":
        """Makes a model's tool call, whose arguments are a mapping or JSON text. Never raises."""
        from bythebook.tools import toolbox

        return toolbox.call(self._desk, tool, arguments, request_id)

    def _run(self, uow: UnitOfWork) -> Run:
        return lookup.view_of(uow, running.subject(uow).id)
