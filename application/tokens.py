"""Issuing, finding and revoking the server's tokens."""

import re
import secrets
from datetime import timedelta
from typing import Annotated

from bythebook import lookup
from bythebook.dispatch import Facade, Name, Text, Transaction, operation
from bythebook.domain import limits, tokens
from bythebook.domain.sign_ins import as_it_stands
from bythebook.domain.tokens import TOKEN, Token
from bythebook.persistence.store import Query
from bythebook.projections.tables import TokenRow

SECRET = re.compile(r"btb_[0-9a-f]{64}")  # the prefix lets a scanner find one that has leaked


class Tokens(Facade):
    @operation()
    def create(
        self,
        person: Annotated[str, Name("person's name")],
        role: str,
        *,
        reports_checks: bool = False,
        runs_commands: bool = False,
        label: Annotated[str, Text()] = "",
        expires: timedelta | None = tokens.LIFE,
        made_with: str | None = None,
        by_single_sign_on: bool = False,
    ) -> tuple[str, Token]:
        """Returns the secret, which cannot be had again, and the token's record."""
        secret = f"btb_{secrets.token_hex(32)}"
        digest, label = tokens.digest_of(secret), label and limits.name(label, "label")

        def decide(tx: Transaction) -> Token:
            rights = person, role, reports_checks
            ends = expires, made_with, by_single_sign_on
            issued = tokens.issue(digest, *rights, label, tx.metadata, runs_commands, *ends)
            made = tx.uow.record(TOKEN, tokens.token_id(digest), issued)
            return as_it_stands(made, tx.uow.get)

        return secret, self._commit(decide).outcome

    def list(self) -> list[Token]:
        """Oldest first, the revoked ones too."""
        rows = self._here.repository.store.select(Query(TokenRow, order="created_at, id"))
        return self._here.repository.view(
            lambda uow: [as_it_stands(uow.get(TOKEN, row.id), uow.get) for row in rows]
        )

    def revoke(self, token_id: str) -> Token:
        """Takes effect on the next request, on every server. The id may be shortened."""
        found = lookup.by_id(self._here.repository, TokenRow, token_id, "token", "token list")

        def decide(tx: Transaction) -> None:
            token = tx.uow.get(TOKEN, found.id)
            if not token.revoked_at and token.person.casefold() != tx.metadata["by"].casefold():
                tx.require_second(f"revoke {token.person}'s token {token.id}")
            tx.uow.apply(TOKEN, found.id, tokens.revoke, tx.metadata)

        return self._commit(decide).uow.get(TOKEN, found.id)

    def find(self, secret: str) -> Token | None:
        """The token with this secret, unless it is revoked or has expired."""
        if not SECRET.fullmatch(secret):
            return None
        digest = tokens.digest_of(secret)
        token = self.live(tokens.token_id(digest))
        return token if token and secrets.compare_digest(token.digest, digest) else None

    def live(self, token_id: str) -> Token | None:
        """The token with this whole id, unless it is revoked or has expired."""
        token = self._here.repository.load(TOKEN, token_id).state
        token = token and as_it_stands(token, self._here.repository.read)
        return token if token and token.lives(self._here.clock.now()) else None
