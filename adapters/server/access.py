"""Who is calling, what their role lets them do, and the engine that acts as them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import unquote

from starlette.datastructures import Headers
from starlette.requests import Request

from bythebook.adapters.remote import RELEASE, RELEASE_HEADER
from bythebook.adapters.server.guesses import Guesses
from bythebook.adapters.server.problems import OUR_RELEASE
from bythebook.adapters.server.settings import Settings
from bythebook.commands.reports import CheckReport, Reports
from bythebook.dispatch.dispatcher import Dispatcher, local
from bythebook.dispatch.policy import READERS as READERS
from bythebook.dispatch.policy import WORKERS as WORKERS
from bythebook.dispatch.policy import CallerPolicy
from bythebook.domain import tokens
from bythebook.domain.errors import Refused
from bythebook.domain.sign_ins import as_it_stands
from bythebook.domain.tokens import TOKEN, Role, Token
from bythebook.engine import Engine
from bythebook.persistence import requests
from bythebook.persistence.repository import Repository
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.sign_ins import SignIns


class Principal(NamedTuple):
    person: str
    role: Role
    token_id: str | None = None
    reports_checks: bool = False
    runs_commands: bool = False
    groups: tuple[str, ...] = ()  # as a provider of single sign-on gave them
    by_link: bool = False  # they followed the link that `serve` printed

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
        self.sign_ins = SignIns(engine.acting_as("server", "web")._transport)
        engine._transport.steps.unset = ("BYTHEBOOK_DB", "BYTHEBOOK_NOTIFY", "BYTHEBOOK_WEBHOOKS")
        self.guesses = Guesses(lambda: [t.id for t in engine.tokens.list() if not t.revoked_at])
        self.guarded: set[str] = set()  # the tools of the servers that it guards
        self._seen: dict[str, Principal] = {}  # by the digests of their tokens

    def authenticate(self, secret: str) -> Principal:
        self.guesses.admit(tokens.token_id(tokens.digest_of(secret)))
        token = self.engine.tokens.find(secret)
        if token is None:
            self.guesses.missed()
            raise _unknown_token()
        return Principal.of(token)

    def visitor(self, secret: str) -> Principal | None:
        """Who a browser is signed in as. The store is asked each time, of any token too."""
        if (found := self.sign_ins.find(secret)) is None:
            return None
        if found.token_id:
            token = self.engine.tokens.live(found.token_id)
            return token and Principal.of(token)
        if found.role:
            return Principal(found.person, found.role, groups=found.groups)
        # The link's name is only a login's, which four eyes would take for a second person.
        role = Role.AUDITOR if self.settings.four_eyes else Role.OPERATOR
        return Principal(found.person, role, by_link=True)

    def bearer(self, headers: Headers) -> Principal:
        """Whose token a program sent. The store is asked each time, so revoking works at once."""
        secret = _secret_in(headers)
        try:
            principal = self._seen[tokens.digest_of(secret)] = self.authenticate(secret)
        except Refused:
            self._seen.pop(tokens.digest_of(secret), None)
            raise
        return _as_meant(principal, headers)

    def last_seen_with(self, headers: Headers) -> Principal | None:
        """Whose the token was when it was last looked up. It may have ended since."""
        principal = self._seen.get(tokens.digest_of(_secret_in(headers)))
        return principal and _as_meant(principal, headers)

    def engine_for(self, principal: Principal, channel: str) -> Engine:
        """Never use `acting_as` in its place: this also applies the server's own rules."""
        return self.engine._over(self.dispatcher_for(principal, channel))

    def dispatcher_for(
        self,
        principal: Principal,
        channel: str,
        reports: Sequence[CheckReport] | None = None,
        **changes: Any,
    ) -> Dispatcher:
        if reports and not principal.reports_checks:
            raise Refused(
                "forbidden", "This token may not report checks. Make one with `--checks`."
            )
        policy = CallerPolicy(
            Role(principal.role),
            self.settings.four_eyes,
            self.settings.commands_in,
            Reports(reports) if reports is not None and principal.reports_checks else None,
            may_execute=principal.runs_commands,
            groups=frozenset(principal.groups),
            guarded=() if channel == "mcp" else tuple(self.guarded),
        )
        dispatcher = local(self.engine._transport)
        return replace(dispatcher, user=principal.person, channel=channel, policy=policy, **changes)


class WhileTokenLives(Repository):
    """The repository for one request. The token's stream guards each commit, to save a query."""

    def __init__(self, shared: Repository, token_id: str, now: datetime) -> None:
        vars(self).update(vars(shared))
        self._token_id, self._now, self.has_confirmed = token_id, now, False

    def transact(
        self, command: Callable[[UnitOfWork], object], request: requests.Request | None = None
    ) -> UnitOfWork:
        def guarded(uow: UnitOfWork) -> None:
            if not as_it_stands(uow.get(TOKEN, self._token_id), uow.get).lives(self._now):
                raise _unknown_token()
            command(uow)

        uow = super().transact(guarded, request)
        self.has_confirmed |= not uow.repeated
        return uow


def _unknown_token() -> Refused:
    return Refused(
        "unauthorized",
        "The token is not known, has expired or was revoked. Sign in to renew or make one on the "
        "Tokens page, or use `bythebook token create --role ROLE --name NAME`.",
    )


def access_of(request: Request) -> Access:
    access: Access = request.app.state.access
    return access


def _secret_in(headers: Headers) -> str:
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise Refused("unauthorized", "Send a token, as `Authorization: Bearer TOKEN`.")
    return secret.strip()


def _as_meant(principal: Principal, headers: Headers) -> Principal:
    if headers.get(RELEASE_HEADER, RELEASE) != RELEASE:
        raise Refused("wrong_release", OUR_RELEASE)
    # Ignoring the name would put two users' sessions of one id together.
    if (meant := unquote(headers.get("bythebook-user", principal.person))) != principal.person:
        raise Refused(
            "forbidden",
            f"The token is {principal.person}'s, so it cannot act as {meant!r:.200}. Name no "
            "user, or use that person's own token.",
        )
    return principal
