"""The way in: an engine opens a store, and hands out sessions and the operator's commands."""

import os
from typing import TYPE_CHECKING, Self

from bythebook import wiring
from bythebook.clock import Clock
from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.plan.gate import DEFAULT_CAP
from bythebook.domain.roles import ROLES, ROLES_ID, Policy
from bythebook.persistence.repository import Repository
from bythebook.projections.views import Hold, Run
from bythebook.runs import lookup, operator
from bythebook.runs.commands import Commands
from bythebook.runs.runner import Runner
from bythebook.runtime import Actor, Runtime
from bythebook.sessions.desk import Desk
from bythebook.sessions.session import Session
from bythebook.terms import Terms

if TYPE_CHECKING:
    from bythebook.audit.audit import Audit
    from bythebook.catalog.catalog import Catalog
    from bythebook.projections.tasks import Manifest
    from bythebook.runs.executor import Executor
    from bythebook.tasks.settling import Reader
    from bythebook.tokens import Tokens


class Engine:
    """Safe across threads. It connects on first use.

    `db` is a file's path or a postgresql:// URL. `user` and `channel` are what the log shows for
    acts that name nobody else. `runner` runs commands and checks; with None, nothing is run,
    and a step that has a check is held for review. `timeout` is how many seconds a call waits for
    the store.

    `db` may also be a team server's http(s):// URL, with its `token` (or $BYTHEBOOK_TOKEN).
    """

    def __new__(cls, db: str | os.PathLike[str] | None = None, **_: object) -> Self:
        return object.__new__(wiring.remote_engine(db) or cls)

    def __init__(
        self,
        db: str | os.PathLike[str] | None = None,
        *,
        token: str | None = None,
        user: str | None = None,
        channel: str = "library",
        runner: Runner | None = wiring.run_in_shell,
        clock: Clock | None = None,
        timeout: float = 10.0,
    ) -> None:
        if token is not None:
            raise Refused("invalid_argument", "A token is for a server. Give its http(s):// URL.")
        user = limits.name(wiring.default_user() if user is None else user, "user")
        self._actor = Actor(user, limits.name(channel, "channel"))
        self._repository = Repository(wiring.open_store(db, timeout), timeout)
        self._runtime = Runtime(
            self._repository, clock or Clock(), Commands(runner, wiring.processes)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._repository.store.close()

    def acting_as(
        self, user: str, channel: str | None = None, *, _terms: Terms | None = None
    ) -> Self:
        """This engine, with its connections and its cache, on behalf of somebody else."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), _actor=self._by(user, channel))
        if _terms:
            other._runtime = self._runtime.under(_terms)
        return other

    def session(
        self,
        id: str,
        user: str | None = None,
        *,
        folder: str | os.PathLike[str] | None = None,
        stop_cap: int = DEFAULT_CAP,
    ) -> Session:
        """`folder` is where its runs' commands run; by default, the working folder at start.

        `stop_cap` is how often in one turn the gate may block a stop. With 0 the gate is off.
        """
        session_id, place = (
            limits.name(id, "session id"),
            None if folder is None else os.fspath(folder),
        )
        return Session(Desk(self._runtime, self._by(user), session_id, stop_cap, place))

    @property
    def catalog(self) -> "Catalog":
        from bythebook.catalog.catalog import Catalog

        return Catalog(self._runtime, self._actor)

    @property
    def executor(self) -> "Executor":
        from bythebook.runs.executor import Executor

        return Executor(self._runtime, self._actor, self.session)

    @property
    def audit(self) -> "Audit":
        from bythebook.audit.audit import Audit

        return Audit(self._runtime, self._actor)

    @property
    def tokens(self) -> "Tokens":
        from bythebook.tokens import Tokens

        return Tokens(self._runtime, self._actor)

    # Runs and holds, in every session. Ids may be shortened.

    def run(self, run_id: str) -> Run:
        return lookup.run(self._repository, lookup.run_id(self._repository, run_id))

    def runs(self, limit: int = lookup.DEFAULT_PAGE) -> list[Run]:
        """Newest first."""
        return lookup.newest(self._repository, [], limit)

    def holds(self) -> list[Hold]:
        """Those that are open, oldest first."""
        return lookup.open_holds(self._repository)

    # An operator's acts

    def answer(
        self,
        hold_id: str,
        choice: str | None = None,
        *,
        note: str | None = None,
        by: str | None = None,
        request_id: str | None = None,
    ) -> Hold:
        """A note with no choice is kept as guidance, and the hold stays open."""
        return operator.answer(self._runtime, self._by(by), hold_id, choice, note or "", request_id)

    def waive(
        self,
        run_id: str,
        step: str | int,
        reason: str,
        *,
        by: str | None = None,
        request_id: str | None = None,
    ) -> Run:
        """Excuses a step (2 or "s2") or a post-check ("p1"), as when its check is wrong."""
        return operator.waive(self._runtime, self._by(by), run_id, step, reason, request_id)

    def hand_over(
        self,
        run_id: str,
        session: str,
        *,
        user: str | None = None,
        scratchpad: bool = False,
        by: str | None = None,
        request_id: str | None = None,
    ) -> Run:
        """Moves an open run to a session of `user`, or of whoever has it now."""
        from bythebook.runs.handover import hand_over

        return hand_over(self._runtime, self._by(by), run_id, session, user, scratchpad, request_id)

    def settle_tasks(self, read: "Reader" = wiring.read_tasks) -> "list[Manifest]":
        """Sweeps every session for manifests whose tasks have ended. Returns those it settled."""
        from bythebook.tasks.settling import sweep

        return sweep(self._runtime, self._actor, read)

    def set_field(self, run_id: str, field: str, value: str, *, by: str | None = None) -> None:
        """Gives a run a value that it waits for. The next `sweep` wakes it."""
        operator.set_field(self._runtime, self._by(by), run_id, field, value)

    def sweep(self) -> int:
        """Releases the waits whose field is now set, and returns how many."""
        return operator.sweep(self._runtime, self._actor)

    def set_role(self, role: str, policy: str, *, by: str | None = None) -> None:
        """Says whether steps with this role may run commands: allow, ask or deny."""
        operator.set_role(self._runtime, self._by(by), role, policy)

    def roles(self) -> dict[str, Policy]:
        return dict(self._repository.view(lambda uow: uow.get(ROLES, ROLES_ID)).policies)

    def _by(self, user: str | None, channel: str | None = None) -> Actor:
        name = self._actor.name if user is None else limits.name(user, "user")
        return Actor(name, channel or self._actor.channel)
