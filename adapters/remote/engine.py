"""An engine on a server. `Engine` makes one when it is given a server's URL."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, Self

from bythebook.adapters import locations, shell
from bythebook.adapters.remote.connection import Connection
from bythebook.adapters.remote.routes import Line, Remote, encoded, route
from bythebook.adapters.remote.session import RemoteSession
from bythebook.clock import Clock
from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.plan.gate import DEFAULT_CAP
from bythebook.engine import Engine
from bythebook.projections.views import Run
from bythebook.runs.lookup import DEFAULT_PAGE
from bythebook.runs.runner import Runner
from bythebook.sessions.session import Session

if TYPE_CHECKING:
    from bythebook.audit.audit import Audit
    from bythebook.catalog.catalog import Catalog


class RemoteEngine(Remote, Engine):
    """The log shows the token's person and the server's channel, whatever is passed here."""

    def __init__(
        self,
        db: str | None = None,
        *,
        token: str | None = None,
        user: str | None = None,
        channel: str = "library",
        runner: Runner | None = shell.run_in_shell,
        clock: Clock | None = None,
        timeout: float = 10.0,
    ) -> None:
        token = os.environ.get("BYTHEBOOK_TOKEN", "") if token is None else token
        connection = Connection(db or locations.default_store(), token, timeout)
        self._line = Line(connection, runner, user)
        self._opened_at = (clock or Clock()).now()

    def close(self) -> None:
        self._line.connection.close()

    def acting_as(self, user: str, channel: str | None = None, **_: object) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), _line=replace(self._line, user=user))
        return other

    def session(
        self,
        id: str,
        user: str | None = None,
        *,
        folder: str | os.PathLike[str] | None = None,
        stop_cap: int = DEFAULT_CAP,
    ) -> Session:
        prefix = f"/sessions/{encoded(limits.name(id, 'session id'))}"
        query = {"stop_cap": stop_cap, "opened_at": self._opened_at}
        with suppress(FileNotFoundError):  # the working folder is gone
            query["folder"] = str(Path(folder or "").absolute())
        user = self._line.user if user is None else limits.name(user, "user")
        return RemoteSession(id, replace(self._line, user=user, prefix=prefix, query=query))

    @property
    def catalog(self) -> "Catalog":
        from bythebook.adapters.remote.catalog import RemoteCatalog

        return RemoteCatalog(self._line)

    @property
    def audit(self) -> "Audit":
        from bythebook.adapters.remote.audit import RemoteAudit

        return RemoteAudit(self._line)

    @property
    def executor(self) -> NoReturn:
        raise Refused(
            "needs_database",
            "The executor does not work through a server. Use the database itself, or go step by "
            "step: start the run, do each step and close it as done. A server that allows "
            'commands runs one on the call protocol {"op": "execute"}.',
        )

    def runs(self, limit: int = DEFAULT_PAGE) -> list[Run]:
        return [self.run(each.id) for each in self.audit.runs(limit=limit).items]

    run = route("GET", "/runs/{run_id}")
    holds = route("GET", "/holds")
    answer = route("POST", "/holds/{hold_id}/answer", commands=True)
    waive = route("POST", "/runs/{run_id}/waive")
    hand_over = route("POST", "/runs/{run_id}/hand-over")
    set_field = route("PUT", "/runs/{run_id}/fields/{field}")
    sweep = route("POST", "/sweep", pick="released")
    set_role = route("PUT", "/roles/{role}")
    roles = route("GET", "/roles")
