"""Sending operations to a server. Checks are run here, where the work is, and secrets stay here."""

import os
import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic import TypeAdapter, ValidationError

from bythebook.adapters import locations
from bythebook.adapters.remote.connection import Connection
from bythebook.clock import Clock
from bythebook.commands.orders import CheckOrder
from bythebook.commands.reports import CheckReport
from bythebook.commands.step_runner import StepRunner
from bythebook.dispatch.arguments import without_secrets
from bythebook.dispatch.declaration import Arguments, Operation
from bythebook.dispatch.policy import may_not_run_commands
from bythebook.dispatch.transport import Transport, needs_database
from bythebook.domain import limits
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.progress import Outcome

_MOST_ATTEMPTS = 3  # at one check


def connect(
    url: object, token: str | None, timeout: float, clock: Clock, steps: StepRunner
) -> "HttpTransport":
    token = os.environ.get("BYTHEBOOK_TOKEN", "") if token is None else token
    connection = Connection(str(url or locations.default_store()), token, timeout)
    return HttpTransport(
        user="", channel="", clock=clock, steps=steps, connection=connection, opened_at=clock.now()
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class HttpTransport(Transport):
    connection: Connection
    opened_at: datetime

    def close(self) -> None:
        self.connection.close()

    @property
    def server(self) -> str:
        return self.connection.url

    def who(self) -> str:
        return self.user or str(self.connection.me["name"])

    def reports_commands(self) -> bool:
        return self.steps.runner is not None and bool(self.connection.me.get("runs_commands"))

    def server_runs_commands(self) -> bool:
        return bool(self.connection.me.get("server_runs_commands"))

    def require_commands(self) -> None:
        if not self.connection.me.get("runs_commands"):
            raise may_not_run_commands()

    def send(self, operation: Operation, receiver: Any, given: Arguments) -> Any:
        route, arguments = operation, given
        if not route.path:
            raise needs_database()
        given = route.stated(self._without_secrets(route, arguments)) | {
            "session_id": self.session.id
        }
        path = route.path.format_map({name: _encoded(given.pop(name)) for name in route.in_path})
        given.pop("session_id", None)
        runs_one = route.commands or route.checks
        slow = route.slow or (runs_one and self.server_runs_commands())
        headers = self._headers(route, arguments)
        send = partial(
            self.connection.send,
            route.verb,
            path,
            headers=headers,
            slow=slow,
            repeatable=route.repeatable,
        )
        try:
            if route.verb not in ("GET", "DELETE"):
                answer = self._with_reports(route, partial(send, self._query()), given)
            else:
                answer = page = send(self._query() | given, None)
                while route.order and page["next"]:
                    page = send(self._query() | given | {"after": page["next"]}, None)
                    answer["items"] += page["items"]
            key, reply = _reader(route)
            read = reply.validate_python(answer[key] if key else answer)
        except (KeyError, TypeError, ValidationError):
            raise StoreUnavailable(
                "The server's answer cannot be read. Check the URL, or use the release of "
                "bythebook that the server runs."
            ) from None
        return read

    def _without_secrets(self, operation: Operation, given: Arguments) -> Arguments:
        """The server cannot mask what it does not know."""
        return without_secrets(operation.texts, given, self.steps.secrets.now())

    def _headers(self, route: Operation, given: Arguments) -> dict[str, str]:
        """The server refuses any user but the token's person."""
        headers = {}
        if user := given.get("by") or (
            self.user if route.in_own_session or not self.session else ""
        ):
            headers["Bythebook-User"] = _encoded(limits.name(user, "user"))
        if "request_id" in route.arguments:  # with a key, a lost answer can be asked for again
            key = given.get("request_id")
            key = str(uuid.uuid4()) if key is None else limits.name(key, "request id")
            headers["Idempotency-Key"] = _encoded(key)
        return headers

    def _query(self) -> dict[str, Any]:
        if not (session := self.session):
            return {}
        query = {"child": session.sub_agent, "stop_cap": session.stop_cap}
        query |= {"watched": True} if session.watched else {}
        with suppress(FileNotFoundError):  # the working folder is gone
            query["folder"] = str(Path(session.folder or "").absolute())
        return query | {"opened_at": self.opened_at}

    def _with_reports(self, route: Operation, send: partial[Any], body: dict[str, Any]) -> Any:
        """Sends a command, and sends it again with the report of each check that it needs."""
        if not route.checks or self.steps.runner is None:
            return send(body)
        reports: list[CheckReport] = []
        while True:
            if not isinstance(order := send(body | {"reports": reports}), CheckOrder):
                return order
            alike = order.id.step_id, order.id.of
            if sum((each.id.step_id, each.id.of) == alike for each in reports) == _MOST_ATTEMPTS:
                raise Refused("busy", "Another caller keeps checking this step first. Try again.")
            reports.append(self._report(order))

    def _report(self, order: CheckOrder) -> CheckReport:
        result = self.steps.check(order, self.cancel)
        return CheckReport(
            id=order.id,
            exit_code=None if result.outcome is Outcome.CANCELLED else result.exit_code,
            timed_out=result.outcome is Outcome.TIMED_OUT,
            seconds=result.seconds,
            output=result.output,
        )


def _encoded(text: object) -> str:
    """For a path or a header. Dots too, as `..` in a path would be resolved away."""
    return quote(str(text) or " ", safe="", errors="replace").replace(".", "%2E")


@cache
def _reader(route: Operation) -> tuple[str, TypeAdapter[Any]]:
    return route.reply_key, TypeAdapter(route.reply)
