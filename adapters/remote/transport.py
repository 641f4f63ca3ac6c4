"""Sending operations to a server. Checks are run here, where the work is, and secrets stay here."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache, partial
from pathlib import Path
from secrets import token_hex
from typing import Any
from urllib.parse import quote, urlencode

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from bythebook import wiring
from bythebook.adapters import locations
from bythebook.adapters.remote import SAME_RELEASE
from bythebook.adapters.remote.connection import Connection, sendable
from bythebook.clock import Clock
from bythebook.commands.orders import CheckOrder
from bythebook.commands.reports import CheckReport
from bythebook.commands.step_runner import StepRunner
from bythebook.dispatch.arguments import without_secrets
from bythebook.dispatch.declaration import Arguments, Operation
from bythebook.dispatch.policy import may_not_run_commands
from bythebook.dispatch.transport import SessionContext, Transport, needs_database
from bythebook.domain import limits
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.plan.gate import DEFAULT_CAP
from bythebook.domain.progress import Outcome
from bythebook.domain.run.state import Driver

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
        if not operation.path:
            raise needs_database()
        # The server cannot mask what it does not know.
        fields = operation.stated(without_secrets(operation.texts, given, self.steps.secrets.now()))
        fields["session_id"] = self.session.id
        path = operation.path.format_map({n: _encoded(fields.pop(n)) for n in operation.in_path})
        fields.pop("session_id", None)
        runs_one = (operation.commands or operation.checks) and self.server_runs_commands()
        send = partial(
            self.connection.send,
            operation.verb,
            headers=self._headers(operation, given),
            slow=operation.slow or runs_one,
            repeatable=operation.repeatable,
        )
        context = _context(self.session, _working_folder(), self.opened_at) if self.session else ""
        if operation.checkout(given) if callable(operation.checkout) else operation.checkout:
            folder = str(Path(_working_folder(), self.session.folder or ""))
            if checkout := wiring.git.checkout_of(folder, with_tree=True):
                fields["checkouts"] = {folder: checkout}
        try:
            if operation.verb not in ("GET", "DELETE"):
                answer = self._with_reports(
                    operation, partial(send, _target(path, context)), fields
                )
            else:
                # The server would make the whole list again for each page of it.
                whole = {"limit": sys.maxsize} if operation.order else {}
                answer = send(_target(path, context, _query(fields | whole)))
            key = operation.reply_key
            return _reader(operation).validate_python(answer[key] if key else answer)
        except (KeyError, TypeError, ValueError):
            raise StoreUnavailable(f"The server's answer cannot be read. {SAME_RELEASE}") from None

    def _headers(self, operation: Operation, given: Arguments) -> dict[str, str]:
        """The server refuses any user but the token's person."""
        headers, is_own = {}, operation.in_own_session or not self.session
        if user := given.get("by") or (self.user if is_own else ""):
            headers["Bythebook-User"] = _encoded(limits.name(user, "user"))
        if "request_id" in operation.arguments:  # with a key, a lost answer can be asked for again
            key = given.get("request_id")
            key = token_hex(16) if key is None else _encoded(limits.name(key, "request id"))
            headers["Idempotency-Key"] = key
        return headers

    def _with_reports(self, operation: Operation, send: partial[Any], body: Arguments) -> Any:
        """Sends a command, and sends it again with the report of each check that it needs."""
        if not operation.checks or self.steps.runner is None:
            return send(body)
        reports: list[CheckReport] = []
        while isinstance(answer := send(body | {"reports": reports}), CheckOrder):
            alike = answer.id.step_id, answer.id.of
            if sum((each.id.step_id, each.id.of) == alike for each in reports) == _MOST_ATTEMPTS:
                raise Refused("busy", "Another caller keeps checking this step first. Try again.")
            reports += map(self._report, (answer, *answer.more))
        return answer

    def _report(self, order: CheckOrder) -> CheckReport:
        result = self.steps.check(order, self.cancel)
        return CheckReport(
            id=order.id,
            exit_code=None if result.outcome is Outcome.CANCELLED else result.exit_code,
            timed_out=result.outcome is Outcome.TIMED_OUT,
            seconds=result.seconds,
            output=result.output,
            content=result.content,
        )


def _encoded(text: object) -> str:
    """For a path or a header. Dots too, as `..` in a path would be resolved away."""
    return quote(str(text) or " ", safe="", errors="replace").replace(".", "%2E")


def _target(path: str, *queries: str) -> str:
    return f"{path}?{'&'.join(filter(None, queries))}".removesuffix("?")


def _query(fields: Arguments) -> str:
    with sendable():
        given = to_jsonable_python({k: v for k, v in fields.items() if v is not None})
        return urlencode(given, doseq=True, safe="/:")


@lru_cache(maxsize=1024)
def _context(session: SessionContext, here: str, opened_at: datetime) -> str:
    """What each request in a session says of where and how its caller works."""
    folder, cap = Path(here, session.folder or ""), session.stop_cap
    return _query(
        {
            "child": session.sub_agent,
            "stop_cap": None if cap == DEFAULT_CAP else cap,
            "watched": session.watched or None,
            "sees": session.sees,
            "driver": None if session.driver is Driver.AGENT else session.driver,
            "folder": folder if folder.is_absolute() else None,
            "opened_at": opened_at,
        }
    )


def _working_folder() -> str:
    with suppress(FileNotFoundError):  # it is gone
        return os.getcwd()  # noqa: PTH109
    return ""


@cache
def _reader(operation: Operation) -> TypeAdapter[Any]:
    return TypeAdapter(operation.reply)
