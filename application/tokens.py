"""Issuing, finding and revoking the server's tokens."""

import re
import secrets
from typing import Annotated

from bythebook.dispatch.dispatcher import Command, Dispatcher, Transaction
from bythebook.dispatch.operation import Name, Text
from bythebook.domain import limits, tokens
from bythebook.domain.tokens import TOKEN, Token
from bythebook.persistence.store import Query
from bythebook.projections.tables import TokenRow
from bythebook.runs import lookup

SECRET = re.compile(r"btb_[0-9a-f]{64}")  # the prefix lets a scanner find one that has leaked


class IssueToken(Command):
    digest: str
    person: Annotated[str, Name("person's name")]
    role: str
    reports_checks: bool = False
    runs_commands: bool = False
    label: Annotated[str | None, Text("label", limits.name)] = None

    def decide(self, tx: Transaction) -> None:
        rights = self.person, self.role, self.reports_checks
        issued = tokens.issue(
            self.digest, *rights, self.label or "", tx.metadata, self.runs_commands
        )
        tx.uow.record(TOKEN, tokens.token_id(self.digest), issued)

    def reply(self, tx: Transaction) -> Token:
        return tx.uow.get(TOKEN, tokens.token_id(self.digest))


class RevokeToken(Command):
    id: str

    def decide(self, tx: Transaction) -> None:
        tx.uow.record(TOKEN, self.id, tokens.revoke(tx.uow.get(TOKEN, self.id), tx.metadata))

    def reply(self, tx: Transaction) -> Token:
        return tx.uow.get(TOKEN, self.id)


class Tokens:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._repository = dispatcher.repository

    def create(
        self,
        person: str,
        role: str,
        *,
        reports_checks: bool = False,
        runs_commands: bool = False,
        label: str = "",
    ) -> tuple[str, Token]:
        """Returns the secret, which cannot be had again, and the token's record."""
        secret = f"btb_{secrets.token_hex(32)}"
        issue = IssueToken(
            digest=tokens.digest_of(secret),
            person=person,
            role=role,
            reports_checks=reports_checks,
            runs_commands=runs_commands,
            label=label or None,
        )
        return secret, self._dispatcher.send(issue)

    def list(self) -> list[Token]:
        """Oldest first, the revoked ones too."""
        rows = self._repository.store.select(Query(TokenRow, order="created_at, id"))
        return self._repository.view(lambda uow: [uow.get(TOKEN, row.id) for row in rows])

    def revoke(self, token_id: str) -> Token:
        """Takes effect on the next request, on every server. The id may be shortened."""
        found = lookup.by_id(self._repository, TokenRow, token_id, "token", "token list")
        return self._dispatcher.send(RevokeToken(id=found.id))

    def find(self, secret: str) -> Token | None:
        """The token with this secret, unless it is revoked."""
        if not SECRET.fullmatch(secret):
            return None
        digest = tokens.digest_of(secret)
        token = self.live(tokens.token_id(digest))
        return token if token and secrets.compare_digest(token.digest, digest) else None

    def live(self, token_id: str) -> Token | None:
        """The token with this whole id, unless it is revoked."""
        token = self._repository.load(TOKEN, token_id).state
        return token if token and token.revoked_at is None else None
