"""A session on a server."""

import json
import logging
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bythebook.adapters.remote.routes import Line, Remote, Route, read_as, route
from bythebook.domain import limits
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.logs import log
from bythebook.projections.views import Step
from bythebook.sessions.session import Session

if TYPE_CHECKING:
    from bythebook.projections.context import Work
    from bythebook.sessions.scratchpad import Scratchpad
    from bythebook.tasks.tasks import Tasks
    from bythebook.tools.tool import Tool, ToolResult


class _EachTurn(Route):
    """A server that fails or refuses never breaks the turn."""

    def __call__(self, remote: Any, /, *arguments: object, **named: object) -> Any:
        try:
            return super().__call__(remote, *arguments, **named)
        except (Refused, StoreUnavailable) as error:
            log(f"{self.local.__name__}_left_out", logging.WARNING, code=error.code)
            return None


def _each_turn(verb: str, path: str, pick: str = "") -> Any:
    return _EachTurn(verb, path, pick=pick)


class RemoteSession(Remote, Session):
    def __init__(self, session_id: str, line: Line) -> None:
        self._id = session_id
        self._line = line

    @property
    def id(self) -> str:
        return self._id

    @property
    def user(self) -> str:
        return self._line.user or str(self._line.connection.me["name"])

    def child(self, name: str) -> Session:
        path = [*self._line.query.get("child", ()), limits.name(name, "sub-agent's name")]
        return RemoteSession(
            self._id, replace(self._line, query={**self._line.query, "child": path})
        )

    @property
    def scratchpad(self) -> "Scratchpad":
        from bythebook.adapters.remote.long_work import RemoteScratchpad

        return RemoteScratchpad(self._line)

    @property
    def tasks(self) -> "Tasks":
        from bythebook.adapters.remote.long_work import RemoteTasks

        return RemoteTasks(self._line)

    def work(self) -> "Work":
        from bythebook.projections.context import Work

        return read_as(Work, self._line.send(Route("GET", "/work"), {}))

    def give_feedback(self, index: int, text: str, *, by: str | None = None) -> Step:
        """The one call in which the session may be another person's."""
        given = {"index": index, "text": text, "user": self._line.user, "by": by}
        return read_as(Step, replace(self._line, user=None).send(Route("POST", "/feedback"), given))

    context = route("GET", "/context", pick="text")
    todo = route("GET", "/todo")
    set_plan = route("PUT", "/todo")
    update = route("POST", "/update", checks=True)
    start = route("POST", "/start", checks=True)
    status = route("GET", "/status")
    execute = route("POST", "/execute", commands=True)
    ask = route("POST", "/ask")
    finish = route("POST", "/finish", checks=True)
    cancel = route("POST", "/cancel")
    fail = route("POST", "/fail")
    runs = route("GET", "/runs")

    reminder = _each_turn("GET", "/reminder", "text")
    stop_nudge = _each_turn("POST", "/stop", "text")
    new_turn = _each_turn("POST", "/turn")
    restart_notice = _each_turn("POST", "/restart-notice", "text")

    def tools(self) -> "list[Tool]":
        from bythebook.tools import toolbox

        return toolbox.offered(to_sub_agent="child" in self._line.query)

    def call(
        self, tool: str, arguments: object = None, *, request_id: str | None = None
    ) -> "ToolResult":
        from bythebook.tools.tool import TRY_AGAIN, ToolResult

        given = {"tool": str(tool), "arguments": _sendable(arguments), "request_id": request_id}
        try:
            return ToolResult(**self._line.send(Route("POST", "/call", checks=True), given))
        except Refused as refusal:
            text = f"Refused: {refusal}\nNext: put that right and call again, or tell the user."
            return ToolResult(False, text, code=refusal.code)
        except StoreUnavailable as error:
            return ToolResult(False, f"{error}\n{TRY_AGAIN}", code=error.code)


def _sendable(arguments: object) -> object:
    """What is not an object is left for the server to refuse, in the words of a local engine."""
    if not isinstance(arguments, str | bytes):
        return arguments
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(arguments), dict):
            return fields
    return ""
