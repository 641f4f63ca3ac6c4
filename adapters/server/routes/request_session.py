"""How a request comes by the dispatcher that acts as the token's person, and by its session."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Annotated

from fastapi import Query, Request
from pydantic import AwareDatetime

from bythebook.adapters.server.access import access_of, principal_of
from bythebook.adapters.server.routes.common import Encoded, from_request
from bythebook.dispatch.dispatcher import Dispatcher
from bythebook.domain.ids import SERVERS_SESSION
from bythebook.domain.plan.gate import DEFAULT_CAP
from bythebook.runs.reports import CheckReport

Reports = Sequence[CheckReport] | None


@dataclass
class RequestCaller:
    request: Request

    def dispatcher(self, reports: Reports = None) -> Dispatcher:
        return access_of(self.request).dispatcher_for(principal_of(self.request), "http", reports)


@dataclass
class AnySession(RequestCaller):
    session_id: Encoded
    child: Annotated[tuple[str, ...], Query(description="The names that lead to a sub-agent.")] = ()

    def dispatcher(self, reports: Reports = None) -> Dispatcher:
        main = super().dispatcher(reports).in_session(self.session_id)
        return reduce(Dispatcher.for_sub_agent, self.child, main)


@dataclass
class RequestSession(AnySession):
    """The session of the token's person, with what the caller says of where and how it works."""

    folder: Annotated[str, Query(description="Where the caller works.")] = ""
    stop_cap: Annotated[int, Query(ge=0)] = DEFAULT_CAP
    opened_at: Annotated[
        AwareDatetime | None, Query(description="When the caller started, to notice a restart.")
    ] = None
    watched: Annotated[bool, Query(description="The host reports the agent's tool calls.")] = False

    def dispatcher(self, reports: Reports = None) -> Dispatcher:
        """A run begins in the caller's folder, unless the server is the one to run its commands."""
        dispatcher = super().dispatcher(reports)
        policy = dispatcher.policy
        is_theirs = policy.reports is not None and not self.session_id.startswith(SERVERS_SESSION)
        folder = self.folder if is_theirs else policy.commands_in or self.folder
        session = replace(
            dispatcher.session, folder=folder, stop_cap=self.stop_cap, watched=self.watched
        )
        return replace(
            dispatcher, session=session, opened_at=self.opened_at or dispatcher.opened_at
        )


OwnSession = Annotated[RequestSession, from_request(RequestSession)]
