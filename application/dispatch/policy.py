"""What a server lets one caller see and do. Whoever has the database itself has the defaults."""

from collections.abc import Mapping
from typing import NamedTuple

from bythebook.commands.reports import Reports
from bythebook.domain.checkouts import Checkout
from bythebook.domain.errors import Refused
from bythebook.domain.tokens import Role

ALL_BUT_APPROVERS = (Role.AGENT, Role.OPERATOR, Role.AUDITOR)
RUN_READERS = tuple(Role)  # each of the runs that it may see
HOLD_READERS = (Role.OPERATOR, Role.AUDITOR, Role.APPROVER)
ANSWERERS = (Role.OPERATOR, Role.APPROVER)
WORKERS = (Role.AGENT, Role.OPERATOR)
READERS = (Role.OPERATOR, Role.AUDITOR)
OPERATORS = (Role.OPERATOR,)


class CallerPolicy(NamedTuple):
    role: Role | None = None  # of the caller's token
    four_eyes: bool = False
    commands_in: str | None = None  # the one folder in which the server runs commands, if any
    reports: Reports | None = None  # with none, the caller runs no checks
    executes: bool = False  # the caller runs the commands too, and says how they ended
    may_execute: bool = False  # its token lets it do so
    groups: frozenset[str] = frozenset()  # that a provider of single sign-on puts the caller in
    checkouts: Mapping[str, Checkout] = {}  # what the caller says that its folders are at
    rehearses: bool = False  # nothing is real, so the caller stands in for whoever may start a run
    guarded: tuple[str, ...] = ()  # the tools of which only the server's own guard can tell

    @property
    def remote(self) -> bool:
        return self.role is not None

    @property
    def sees_all_runs(self) -> bool:
        """An agent sees its own person's runs, and learns nothing of the others."""
        return self.role in (None, *READERS)

    def allows_commands_in(self, folder: str) -> bool:
        """A server runs commands in the folder that it was given, never in a caller's."""
        return not self.remote or self.commands_in == folder

    def require(self, person: str, *roles: Role) -> None:
        if self.remote and self.role not in roles:
            raise Refused(
                "forbidden",
                f"This needs the role {' or '.join(roles)}, and {person}'s token has the role "
                f"{self.role}.",
            )


def may_not_run_commands() -> Refused:
    return Refused(
        "forbidden",
        "This token may not run a protocol's commands. Make one with `token create --commands`.",
    )
