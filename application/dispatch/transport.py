"""How `Engine`, `Session` and the rest send an operation: to the dispatcher, or to a server."""

import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, Self

from eventsourcing.application import LRUCache

from bythebook.clock import Clock
from bythebook.commands.step_runner import StepRunner
from bythebook.dispatch.declaration import Arguments, Operation
from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.lazy import cached_property
from bythebook.domain.plan.gate import DEFAULT_CAP
from bythebook.domain.plan.state import PLAN, plan_id
from bythebook.domain.run.state import RUN, Driver
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.guidance import SessionState


@dataclass(frozen=True)
class SessionContext:
    """The session that an operation is sent in. It comes from the host, never from a model."""

    user: str
    id: str
    stop_cap: int = DEFAULT_CAP
    folder: str | None = None  # where commands run; with none, the working folder at start
    sub_agent: tuple[str, ...] = ()  # the names that lead from the main agent to this one
    watched: bool = False  # the host reports the agent's tool calls
    driver: Driver = Driver.AGENT  # of the runs that are started in it
    witness: str = ""  # who reports them, if that outlives this engine
    sees: tuple[str, ...] = ()  # the only tools whose calls it reports, if it is not all

    def __bool__(self) -> bool:
        return bool(self.id)

    @cached_property
    def plan_id(self) -> str:
        return plan_id(self.user, self.id, *self.sub_agent)

    def state(self, uow: UnitOfWork) -> SessionState:
        plan = uow.get(PLAN, self.plan_id)
        return SessionState(plan, uow.get(RUN, plan.run_id) if plan.run_id else None)

    def require_main_agent(self) -> None:
        if self.sub_agent:
            raise Refused(
                "sub_agent",
                "A sub-agent has its own todo list, and leaves runs and the catalog to its parent.",
            )


NO_SESSION = SessionContext("", "")


@dataclass(frozen=True, eq=False, kw_only=True)
class Transport(ABC):
    """It knows who is sending. A copy for another sender shares its connections and its cache."""

    user: str  # with a server, empty stands for the token's person
    channel: str
    clock: Clock
    steps: StepRunner
    session: SessionContext = NO_SESSION
    cancel: threading.Event | None = None  # ends a command or a check that is run for the sender
    place: str = ""  # names the store, if its rules are to be kept on this machine too
    copies: LRUCache[Any, Any] = field(default_factory=lambda: LRUCache(1024))  # of those rules

    @abstractmethod
    def send(self, operation: Operation, receiver: Any, given: Arguments) -> Any:
        """Has the operation's body run, and returns its reply. `receiver` is its first argument."""

    @abstractmethod
    def close(self) -> None: ...

    @property
    def server(self) -> str:
        """The URL that operations are sent to, if they are not handled here."""
        return ""

    def who(self) -> str:
        return self.user

    def reports_commands(self) -> bool:
        """Whether the sender runs commands here, and tells a server how they ended."""
        return False

    def server_runs_commands(self) -> bool:
        return False

    def require_commands(self) -> None:  # noqa: B027 (whoever has the database may)
        """Refuses unless the sender may drive a run."""

    def acting_as(self, user: str | None) -> Self:
        return self if user is None else replace(self, user=limits.name(user, "user"))

    def in_session(self, id: str, stop_cap: int = DEFAULT_CAP, folder: str | None = None) -> Self:
        session = SessionContext(self.user, limits.name(id, "session id"), stop_cap, folder)
        return replace(self, session=session)

    def watched(self, witness: str = "", sees: tuple[str, ...] = ()) -> Self:
        session = replace(self.session, watched=True, witness=witness, sees=sees)
        return replace(self, session=session)

    def for_sub_agent(self, name: str) -> Self:
        path = (*self.session.sub_agent, limits.name(name, "sub-agent's name"))
        return replace(self, session=replace(self.session, sub_agent=path))


def needs_database() -> Refused:
    return Refused(
        "needs_database",
        "A server does not offer this, so it cannot be done with a server's URL. Use the "
        "database itself: a file or a postgresql:// URL.",
    )
