"""A session has the operations on its plan, its run and its turns, and the way to the rest."""

import threading
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from bythebook.dispatch import local
from bythebook.domain.calls.record import outcome_of
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.sessions.planning import Planning
from bythebook.sessions.running import Running
from bythebook.sessions.turns import Turns

if TYPE_CHECKING:
    from bythebook.domain.guard.book import Book
    from bythebook.domain.guard.judge import Asking
    from bythebook.projections.verdicts import Verdict
    from bythebook.sessions.offers import Offers
    from bythebook.sessions.scratchpad import Scratchpad
    from bythebook.sessions.tasks import Tasks
    from bythebook.tools.tool import Tool, ToolResult


class Session(Planning, Running, Turns):
    """One conversation's plan and runs. It holds no state, so make one whenever you need it.

    A command that is repeated with the same `request_id` returns its first result and records
    nothing. What a host asks on each turn, and about its tool calls, never raises.
    """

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

    # Long work. None of it loads until it is used.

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
        from bythebook.sessions.tasks import Tasks

        return Tasks(self._transport)

    # The agent's own tool calls

    def before_tool(
        self, tool: str, args: object = None, *, call_id: str | None = None, cwd: str | None = None
    ) -> str | None:
        """If there is a text, do not make the call, and give the model that as its result.

        `call_id` tells apart like calls that overlap. `cwd` is where relative paths begin.
        """
        return self.judge(tool, args, call_id=call_id, cwd=cwd).text

    def judge(
        self,
        tool: str,
        args: object = None,
        *,
        call_id: str | None = None,
        cwd: str | None = None,
        asking: "Asking" = "hold",
    ) -> "Verdict":
        """Like `before_tool`, for a host that can ask its own user or end the model's turn."""
        from bythebook.guard.watching import Seen, before

        return before(Seen(self._transport, tool, args, call_id, cwd, asking))

    def explain(
        self, tool: str, args: object = None, *, cwd: str | None = None, asking: "Asking" = "hold"
    ) -> "Verdict":
        """What `judge` would say now. It records nothing."""
        from bythebook.guard.watching import Seen, before

        return before(Seen(self._transport, tool, args, None, cwd, asking, dry=True))

    def after_tool(
        self,
        tool: str,
        args: object = None,
        ok: bool | None = True,
        result: object = None,
        *,
        call_id: str | None = None,
        cwd: str | None = None,
        made: bool = True,
    ) -> str | None:
        """Records how a call ended. Add any text to its result.

        `ok` is False for a plain failure, and None if nobody knows. `made` is False for a call
        that was allowed and then never began.
        """
        from bythebook.guard.watching import Seen, after

        ended = outcome_of(ok, made)
        return after(Seen(self._transport, tool, args, call_id, cwd, outcome=ended, result=result))

    def has_rules(self) -> bool:
        """Whether any lock or policy may be in force."""
        book = self._book()
        return book is None or bool(book.shelf.entries or book.runs.sources)

    def _book(self) -> "Book | None":
        from bythebook.guard.watching import learn

        return learn(self._transport)

    # Tools

    def tools(self) -> "list[Tool]":
        """The tools to offer the model, each with a name, a description and a schema.

        There are none if the catalog holds only policies, which ask nothing of the model.
        """
        from bythebook.tools import toolbox

        with suppress(Refused, StoreUnavailable):
            if toolbox.has_only_policies(self._transport):
                return []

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


def address(session: Session) -> tuple[str, ...]:
    """Tells it from its engine's other sessions. Unlike `user`, it never asks a server."""
    context = session._transport.session
    return context.user, context.id, *context.sub_agent


def learn_locks(session: Session) -> None:
    """For a host that finds a run begun or ended by somebody else."""
    session._learn_locks()
