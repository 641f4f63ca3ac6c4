"""How a server was started. No request can change any of it."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from bythebook.adapters.remote import LOOPBACK
from bythebook.domain.lazy import cached_property
from bythebook.domain.tokens import Role

# Threads are made as they are needed. A request that waits for a command keeps its own.
REQUESTS_AT_ONCE = 512


@dataclass(frozen=True)
class Provider:
    """Of single sign-on, by OpenID Connect."""

    issuer: str
    client_id: str = "bythebook"
    secret: str = field(default="", repr=False)
    grants: tuple[tuple[Role, str], ...] = ()  # with none, the claim `roles` gives the role
    name_claim: str = "email"
    groups_claim: str = "groups"


@dataclass(frozen=True)
class Settings:
    url: str = "http://127.0.0.1:8750"  # where people reach it, for links and for the Host check
    other_hosts: tuple[str, ...] = ()  # further names that it answers to
    four_eyes: bool = False
    commands_in: str | None = None  # the one folder in which it runs commands, if any
    webhooks: tuple[str, ...] = field(default=(), repr=False)
    webhook_key: bytes = field(default=b"", repr=False)
    notify: tuple[str, ...] = field(default=(), repr=False)  # Apprise's URLs
    # The MCP servers that it guards, by name: each one's command or URL, and its token.
    guarded: dict[str, tuple[list[str], str]] = field(default_factory=dict, repr=False)
    provider: Provider | None = None

    @cached_property
    def hosts(self) -> frozenset[str]:
        names = (*LOOPBACK, urlsplit(self.url).hostname or "", *self.other_hosts)
        return frozenset(name.lower() for name in names if name)
