"""Who is signed in to the pages, and the people whom a provider of single sign-on vouches for."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from bythebook.domain.errors import Refused
from bythebook.domain.events import Aggregate, Decision, Event, EventMetadata, derived_id
from bythebook.domain.groups import group_key
from bythebook.domain.limits import NAME_CHARACTERS
from bythebook.domain.tokens import TOKEN, Role, Token

LIFE = timedelta(hours=12)
TRUSTED_FOR = timedelta(days=7)  # a provider does not tell us when somebody leaves

_FIRST_TO_COUNT = (Role.OPERATOR, Role.APPROVER, Role.AUDITOR, Role.AGENT)


class SignIn(NamedTuple):
    """Its stream's id comes from the digest of a browser's secret, which opens only the pages."""

    person: str
    role: Role | None  # none for whoever followed the link that `serve` printed
    groups: tuple[str, ...]  # as a provider gave them
    token_id: str | None  # of the token that was typed in, with which it ends
    ends_at: datetime
    has_ended: bool = False  # by signing out, which holds whatever a server's clock says


SIGN_IN = Aggregate("SignIn", SignIn)


def sign_in_id(digest: str) -> str:
    return derived_id("sign-in", digest)


class Began(Event, topic="SignIn.Began"):
    """A browser has signed in to the pages."""

    person: str
    role: Role | None
    groups: tuple[str, ...] = ()
    token_id: str | None = None
    ends_at: datetime

    def mutate(self, _: None) -> SignIn:
        return SignIn(self.person, self.role, self.groups, self.token_id, self.ends_at)


class Ended(Event, topic="SignIn.Ended"):
    """The person has signed out."""

    def mutate(self, sign_in: SignIn) -> SignIn:
        return sign_in._replace(has_ended=True)


class Claims(NamedTuple):
    """What a provider says of somebody."""

    issuer: str
    subject: str
    name: str  # empty if it vouches for none
    groups: tuple[str, ...]
    roles: tuple[str, ...]


class Person(NamedTuple):
    issuer: str
    subject: str
    name: str  # in the log. It stays theirs, whatever the provider calls them or others later
    role: Role | None  # these two are as at their last sign-in
    groups: tuple[str, ...]
    seen_at: datetime

    @property
    def trusted_until(self) -> datetime:
        """How long the tokens that they made for their agents work, unless they sign in again."""
        return self.seen_at if self.role in (None, Role.AUDITOR) else self.seen_at + TRUSTED_FOR


class People(NamedTuple):
    by_identity: dict[str, Person]

    def named(self, name: str) -> list[Person]:
        return [it for it in self.by_identity.values() if it.name.casefold() == name.casefold()]

    def groups_of(self, name: str) -> frozenset[str]:
        return frozenset(group for person in self.named(name) for group in person.groups)

    def still_vouch_for(self, sign_in: SignIn) -> bool:
        """One that the provider gave ends once a later one shows other rights."""
        is_theirs = sign_in.role and not sign_in.token_id
        known = self.named(sign_in.person) if is_theirs else []
        return all((each.role, each.groups) == (sign_in.role, sign_in.groups) for each in known)


PEOPLE = Aggregate("People", People, People({}))
PEOPLE_ID = derived_id("people")


class Recognised(Event, topic="People.Recognised"):
    """Somebody has come through single sign-on, with these rights or with none."""

    issuer: str
    subject: str
    person: str
    role: Role | None
    groups: tuple[str, ...] = ()

    def mutate(self, people: People) -> People:
        person = Person(self.issuer, self.subject, self.person, self.role, self.groups, self.at)
        return People({**people.by_identity, identity(person): person})


def identity(who: Claims | Person) -> str:
    return f"{who.issuer} {who.subject}"


def recognise(
    people: People, claims: Claims, grants: Sequence[tuple[Role, str]], metadata: EventMetadata
) -> Decision:
    """Each grant gives a role to a name, to a `@group`, or with `*` to everybody."""
    known = people.by_identity.get(identity(claims))
    name = known.name if known else _free_name(people, claims)
    groups = tuple(sorted({group_key(each) for each in claims.groups}))
    goes_by = {"*", name.casefold(), *(f"@{group}" for group in groups)}
    given = {role for role, to in grants if to.casefold() in goes_by} if grants else claims.roles
    role = next((each for each in _FIRST_TO_COUNT if each in given), None)
    issuer, subject = claims.issuer, claims.subject
    seen = Recognised(
        **metadata, issuer=issuer, subject=subject, person=name, role=role, groups=groups
    )
    if role is None:
        raise Refused(
            "forbidden",
            f"{name} has no role here. Whoever runs the server gives one, with `--oidc-role`.",
        ).recording([seen] if known and known.role else [])
    yield seen


def as_it_stands(token: Token, get: Callable[[Aggregate[Any], str], Any]) -> Token:
    """A token ends with whatever signed its maker in: another token, or a provider's word."""
    ends, revoked_at = [token.expires_at], token.revoked_at
    if token.made_with:
        maker = as_it_stands(get(TOKEN, token.made_with), get)
        ends, revoked_at = [*ends, maker.expires_at], revoked_at or maker.revoked_at
    if token.by_single_sign_on:
        ends += [each.trusted_until for each in get(PEOPLE, PEOPLE_ID).named(token.person)]
    return token._replace(revoked_at=revoked_at, expires_at=min(filter(None, ends), default=None))


def _free_name(people: People, claims: Claims) -> str:
    """An address that is given to somebody new does not bring its last holder's approvals."""
    taken = {person.name.casefold() for person in people.by_identity.values()}
    for name in (claims.name.strip(), f"{urlsplit(claims.issuer).hostname}/{claims.subject}"):
        is_plain = name.isprintable() and 0 < len(name) <= NAME_CHARACTERS
        if is_plain and not name.startswith("@") and name.casefold() not in taken:
            return name
    raise Refused("forbidden", "The provider gives no name for you that can be used here.")
