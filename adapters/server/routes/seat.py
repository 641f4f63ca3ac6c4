"""How a request comes by its session, which always belongs to the token's person."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Annotated

from fastapi import Depends, Query, Request
from pydantic import AwareDatetime, Field

from bythebook.adapters.server.access import AsWorker, Bearer, access_of
from bythebook.adapters.server.routes.common import Body, Encoded
from bythebook.domain.plan.gate import DEFAULT_CAP
from bythebook.runs.reports import CheckReport
from bythebook.sessions.session import Session

Child = Annotated[tuple[str, ...], Query(description="The names that lead to a sub-agent.")]


class MayNeedChecks(Body):
    reports: list[CheckReport] | None = Field(
        default=None,
        description="Send [] to offer to run checks. One that is needed comes back with status "
        "428: run it, and repeat the request with its report added.",
    )


@dataclass
class _Seat:
    request: Request
    principal: Bearer
    engine: AsWorker
    session_id: Encoded
    child: Child = ()
    folder: Annotated[str, Query(description="Where the caller works.")] = ""
    stop_cap: Annotated[int, Query(ge=0)] = DEFAULT_CAP
    opened_at: Annotated[
        AwareDatetime | None, Query(description="When the caller started, to notice a restart.")
    ] = None

    def session(self, reports: Sequence[CheckReport] | None = None) -> Session:
        """A run begins in the caller's folder, unless the server is the one to run its commands."""
        access = access_of(self.request)
        engine = access.engine_for(self.principal, "http", reports, self.opened_at)
        checks_there = reports is not None and self.principal.reports_checks
        folder = self.folder if checks_there else access.settings.commands_in or self.folder
        main = engine.session(self.session_id, folder=folder, stop_cap=self.stop_cap)
        return reduce(Session.child, self.child, main)


Seat = Annotated[_Seat, Depends()]
