"""Who is calling, what their role lets them do, and the engine that acts as them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fastapi import Depends, Request
from fastapi.requests import HTTPConnection
from fastapi.security import HTTPBearer

from bythebook.adapters.server.guesses import Guesses
from bythebook.adapters.server.settings import Settings
from bythebook.dispatch.dispatcher import Dispatcher, local
from bythebook.dispatch.policy import READERS as READERS
from bythebook.dispatch.policy import WORKERS as WORKERS
from bythebook.dispatch.policy import CallerPolicy, may_not_run_commands
from bythebook.domain import tokens
from bythebook.domain.errors import Refused
from bythebook.domain.tokens import Role, Token
from bythebook.engine import Engine
from bythebook.runs.reports import CheckReport


class Principal(NamedTuple):
    person: str
    role: Role
    token_id: str | None = None  # none for whoever followed the link that `serve` printed
    reports_checks: bool = False
    runs_commands: bool = False

    @classmethod
    def of(cls, token: Token) -> "Principal":
        return cls(token.person, token.role, token.id, token.reports_checks, token.runs_commands)

    def require(self, *roles: Role) -> None:
        CallerPolicy(self.role).require(self.person, *roles)


class Access:
    """The one way from a request to the engine, for the API, MCP and the pages alike.

    Whatever else checks a secret, such as a sign-in link, shares `guesses`.
    """

    def __init__(self, engine: Engine, settings: Settings) -> None:
        self.engine = engine
        self.settings = settings
        engine._transport.steps.unset = ("BYTHEBOOK_DB", "BYTHEBOOK_NOTIFY", "BYTHEBOOK_WEBHOOKS")
        self.guesses = Guesses(lambda: [t.id for t in engine.tokens.list() if not t.revoked_at])

    def authenticate(self, secret: str) -> Principal:
        self.guesses.admit(tokens.token_id(tokens.digest_of(secret)))
        token = self.engine.tokens.find(secret)
        if token is None:
            self.guesses.missed()
            raise Refused(
                "unauthorized",
                "The token is not known, or was revoked. `bythebook token create` makes one.",
            )
        return Principal.of(token)

    def engine_for(self, principal: Principal, channel: str) -> Engine:
        """Never use `acting_as` in its place: this also applies the server's own rules."""
        return self.engine._over(self.dispatcher_for(principal, channel))

    def dispatcher_for(
        self, principal: Principal, channel: str, reports: Sequence[CheckReport] | None = None
    ) -> Dispatcher:
        if reports and not principal.reports_checks:
            raise Refused(
                "forbidden", "This token may not report checks. Make one with `--checks`."
            )
        policy = CallerPolicy(
            Role(principal.role),
            self.settings.four_eyes,
            self.settings.commands_in,
            tuple(reports) if reports is not None and principal.reports_checks else None,
            may_execute=principal.runs_commands,
        )
        dispatcher = local(self.engine._transport)
        return replace(dispatcher, user=principal.person, channel=channel, policy=policy)


def access_of(request: Request) -> Access:
    access: Access = request.app.state.access
    return access


def principal_of(request: HTTPConnection) -> Principal:
    """The guard has checked the token."""
    principal: Principal = request.state.principal
    return principal


class _RoleCheck(HTTPBearer):
    """As a security scheme, it also tells the OpenAPI document that a token is needed."""

    def __init__(self, roles: Sequence[Role], drivers: bool) -> None:
        super().__init__(scheme_name=HTTPBearer.__name__)
        self._roles, self._drivers = roles, drivers

    async def __call__(self, request: HTTPConnection) -> None:
        principal = principal_of(request)
        principal.require(*self._roles)
        if self._drivers and not principal.runs_commands:
            raise may_not_run_commands()


def only_for(*roles: Role, drivers: bool = False) -> Any:
    """A dependency, so that a caller who may not use a route learns nothing of what it takes."""
    return Depends(_RoleCheck(roles, drivers))
