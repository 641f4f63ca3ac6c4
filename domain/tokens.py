"""Tokens: who may use the server, as whom, and for what. Only a digest of the secret is kept."""

import hashlib
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from bythebook.domain.errors import Refused
from bythebook.domain.events import Aggregate, Decision, Event, EventMetadata, derived_id
from bythebook.domain.text import encodable

LIFE = timedelta(days=90)  # unless its maker says otherwise


class Role(StrEnum):
    AGENT = "agent"  # the tools, in its own person's sessions
    OPERATOR = "operator"  # also holds and the catalog, and it reads everybody's runs
    AUDITOR = "auditor"  # reads everything, and changes nothing
    APPROVER = "approver"  # answers holds, and reads the runs that it is asked about


class Token(NamedTuple):
    id: str
    digest: str
    person: str
    role: Role
    reports_checks: bool  # its holder may run checks where the work is, and report the results
    label: str
    created_by: str
    created_at: datetime
    revoked_at: datetime | None = None
    runs_commands: bool = False  # its holder may also drive a run, and report its commands
    expires_at: datetime | None = None
    made_with: str | None = None  # the id of the token that signed its maker in
    by_single_sign_on: bool = False

    def lives(self, now: datetime) -> bool:
        return self.revoked_at is None and (self.expires_at is None or now < self.expires_at)


TOKEN = Aggregate("Token", Token)


def digest_of(secret: str) -> str:
    """A secret is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(encodable(secret).encode()).hexdigest()


def token_id(digest: str) -> str:
    """Derived, so that a secret leads to its stream with no lookup."""
    return derived_id("token", digest)


class Issued(Event, topic="Token.Issued"):
    """A token for the server was made. Only its digest is kept."""

    digest: str
    person: str
    role: Role
    reports_checks: bool = False
    label: str = ""
    runs_commands: bool = False
    expires_at: datetime | None = None
    made_with: str | None = None
    by_single_sign_on: bool = False

    def mutate(self, _: None) -> Token:
        return Token(
            token_id(self.digest),
            self.digest,
            self.person,
            self.role,
            self.reports_checks,
            self.label,
            self.by,
            self.at,
            runs_commands=self.runs_commands,
            expires_at=self.expires_at,
            made_with=self.made_with,
            by_single_sign_on=self.by_single_sign_on,
        )


class Revoked(Event, topic="Token.Revoked"):
    """The token no longer works."""

    def mutate(self, token: Token) -> Token:
        return token._replace(revoked_at=self.at)


def issue(
    digest: str,
    person: str,
    role: str,
    reports_checks: bool,
    label: str,
    metadata: EventMetadata,
    runs_commands: bool = False,
    life: timedelta | None = LIFE,
    made_with: str | None = None,
    by_single_sign_on: bool = False,
) -> Decision:
    if role not in tuple(Role):
        raise Refused("invalid_argument", f"A token's role is one of: {', '.join(Role)}.")
    reports_checks |= runs_commands
    if reports_checks and role in (Role.AUDITOR, Role.APPROVER):
        raise Refused("invalid_argument", f"An {role} does no work, so it cannot report checks.")
    if life is not None and not timedelta(0) < life <= timedelta(days=36_500):
        raise Refused("invalid_argument", "A token's life is more than 0, and at most 100 years.")
    yield Issued(
        **metadata,
        digest=digest,
        person=person,
        role=Role(role),
        reports_checks=reports_checks,
        label=label,
        runs_commands=runs_commands,
        expires_at=metadata["at"] + life if life else None,
        made_with=made_with,
        by_single_sign_on=by_single_sign_on,
    )


def revoke(token: Token, metadata: EventMetadata) -> Decision:
    if token.revoked_at is None:
        yield Revoked(**metadata)
