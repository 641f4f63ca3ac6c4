"""The way in: an engine opens a store, and hands out sessions and the operator's commands."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from bythebook import wiring
from bythebook.clock import Clock
from bythebook.commands.runner import Runner
from bythebook.commands.step_runner import StepRunner
from bythebook.dispatch.dispatcher import Dispatcher
from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.plan.gate import DEFAULT_CAP
from bythebook.masking import Keyring
from bythebook.persistence.repository import Repository
from bythebook.runs.operator import Operator
from bythebook.session import Session

if TYPE_CHECKING:
    from bythebook.audit.audit import Audit
    from bythebook.catalog.catalog import Catalog
    from bythebook.executor import Executor
    from bythebook.projections.tasks import Manifest
    from bythebook.sessions.tasks import Reader
    from bythebook.tokens import Tokens


class Engine(Operator):
    """Safe across threads. It connects on first use.

    `db` is a file's path or a postgresql:// URL. `user` and `channel` are what the log shows for
    acts that name nobody else. `runner` runs commands and checks; with None, nothing is run,
    and a step that has a check is held for review. `timeout` is how many seconds a call waits for
    the store.

    `db` may also be a team server's http(s):// URL, with its `token` (or $BYTHEBOOK_TOKEN).
    The log then shows the token's person and the server's channel.
    """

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
        secrets = Keyring(str(db or ""), token or "", lambda: self.catalog._secret_variables())
        clock, steps = clock or Clock(), StepRunner(runner, wiring.processes, secrets)
        if wiring.is_server(db):
            from bythebook.adapters.remote.transport import connect

            remote = connect(db, token, timeout, clock, steps).acting_as(user)
            self._transport = replace(remote, place=wiring.place_of(db))
            return
        if token is not None:
            raise Refused("invalid_argument", "A token is for a server. Give its http(s):// URL.")
        self._transport = Dispatcher(
            user=limits.name(wiring.locations.default_user() if user is None else user, "user"),
            channel=limits.name(channel, "channel"),
            clock=clock,
            steps=steps,
            repository=Repository(wiring.open_store(db, timeout), timeout),
            opened_at=clock.now(),
            place=wiring.place_of(db),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends any command that it is running, and records that first."""
        self._transport.steps.in_hand.end_all()
        self._transport.close()

    def acting_as(self, user: str, channel: str | None = None) -> Self:
        """This engine, with its connections and its cache, on behalf of somebody else."""
        other = self._transport.acting_as(user)
        return self._over(replace(other, channel=channel) if channel else other)

    def session(
        self,
        id: str,
        user: str | None = None,
        *,
        folder: str | os.PathLike[str] | None = None,
        stop_cap: int = DEFAULT_CAP,
        watched: bool = False,
    ) -> Session:
        """`folder` is where its runs' commands run; by default, the working folder at start.

        `stop_cap` is how often in one turn the gate may block a stop. With 0 the gate is off.
        `watched` says that the host calls `before_tool` and `after_tool`.
        """
        place = None if folder is None else os.fspath(folder)
        transport = self._transport.acting_as(user).in_session(id, stop_cap, place)
        return Session(transport.watched() if watched else transport)

    @property
    def catalog(self) -> "Catalog":
        from bythebook.catalog.catalog import Catalog

        return Catalog(self._transport)

    @property
    def executor(self) -> "Executor":
        from bythebook.executor import Executor

        return Executor(self._transport)

    @property
    def audit(self) -> "Audit":
        from bythebook.audit.audit import Audit

        return Audit(self._transport)

    @property
    def tokens(self) -> "Tokens":
        from bythebook.tokens import Tokens

        return Tokens(self._here)

    def settle_tasks(self, read: "Reader" = wiring.read_tasks) -> "list[Manifest]":
        """Sweeps every session for manifests whose tasks have ended. Returns those it settled."""
        from bythebook.sessions.tasks import sweep

        return sweep(self._here, read)

    @property
    def _repository(self) -> Repository:
        return self._here.repository
