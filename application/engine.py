"""The way in: an engine opens a store, and hands out sessions and the operator's commands."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from bythebook import wiring
from bythebook.clock import Clock
from bythebook.dispatch.dispatcher import Dispatcher, local
from bythebook.dispatch.transport import LockMemory, Transport
from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.plan.gate import DEFAULT_CAP
from bythebook.domain.roles import Policy
from bythebook.persistence.repository import Repository
from bythebook.projections.views import Hold, Run
from bythebook.runs import lookup, operator
from bythebook.runs.runner import Runner
from bythebook.runs.step_runner import StepRunner
from bythebook.sessions.session import Session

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
    The log then shows the token's person and the server's channel.
    """

    _transport: Transport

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
        clock, steps = clock or Clock(), StepRunner(runner, wiring.processes)
        if wiring.is_server(db):
            from bythebook.adapters.remote.transport import connect

            self._transport = connect(db, token, timeout, clock, steps).acting_as(user)
            return
        if token is not None:
            raise Refused("invalid_argument", "A token is for a server. Give its http(s):// URL.")
        self._transport = Dispatcher(
            user=limits.name(wiring.default_user() if user is None else user, "user"),
            channel=limits.name(channel, "channel"),
            clock=clock,
            steps=steps,
            repository=Repository(wiring.open_store(db, timeout), timeout),
            opened_at=clock.now(),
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

    def keeping_locks_in(self, memory: LockMemory) -> Self:
        """This engine, with the locks that it last knew kept in a place that outlives it."""
        return self._over(replace(self._transport, known_locks=memory))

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
        from bythebook.runs.executor import Executor

        return Executor(self._transport)

    @property
    def audit(self) -> "Audit":
        from bythebook.audit.audit import Audit

        return Audit(self._transport)

    @property
    def tokens(self) -> "Tokens":
        from bythebook.tokens import Tokens

        return Tokens(local(self._transport))

    # Runs and holds, in every session. Ids may be shortened.

    def run(self, run_id: str) -> Run:
        return self._transport.send(operator.GetRun(run_id=run_id))

    def runs(self, limit: int = lookup.DEFAULT_PAGE) -> list[Run]:
        """Newest first."""
        return self._transport.send(operator.RecentRuns(limit=limit))

    def holds(self) -> list[Hold]:
        """Those that are open, oldest first."""
        return self._transport.send(operator.ListHolds())

    # An operator's acts

    def answer(
        self,
        hold_id: str,
        choice: str | None = None,
        *,
        note: str | None = None,
        outputs: Mapping[str, object] | None = None,
        by: str | None = None,
        request_id: str | None = None,
    ) -> Hold:
        """A note with no choice is kept as guidance, and the hold stays open."""
        given = operator.AnswerHold(
            hold_id=hold_id,
            choice=choice,
            note=note,
            outputs=outputs or None,
            request_id=request_id,
        )
        return self._transport.send(given, by)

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
        waiver = operator.Waive(run_id=run_id, step=step, reason=reason, request_id=request_id)
        return self._transport.send(waiver, by)

    def cancel(
        self, run_id: str, reason: str, *, by: str | None = None, request_id: str | None = None
    ) -> Run:
        """Ends a run, and its command if a worker is running one. It undoes nothing."""
        cancel = operator.CancelRun(run_id=run_id, reason=reason, request_id=request_id)
        return self._transport.send(cancel, by)

    def fail(
        self, run_id: str, reason: str, *, by: str | None = None, request_id: str | None = None
    ) -> Run:
        """Like `cancel`, but a run that owes undos stays open until they are done."""
        fail = operator.FailRun(run_id=run_id, reason=reason, request_id=request_id)
        return self._transport.send(fail, by)

    def note(
        self, run_id: str, text: str, *, by: str | None = None, request_id: str | None = None
    ) -> Run:
        """Adds a remark or a correction, also after the end. It changes no outcome."""
        note = operator.AddNote(run_id=run_id, text=text, request_id=request_id)
        return self._transport.send(note, by)

    def move(self, run_id: str, folder: str | os.PathLike[str], *, by: str | None = None) -> Run:
        """Names the folder that the run's commands run in from now on."""
        move = operator.Move(run_id=run_id, folder=str(Path(folder).absolute()))
        return self._transport.send(move, by)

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
        move = operator.HandOver(
            run_id=run_id, session=session, user=user, scratchpad=scratchpad, request_id=request_id
        )
        return self._transport.send(move, by)

    def settle_tasks(self, read: "Reader" = wiring.read_tasks) -> "list[Manifest]":
        """Sweeps every session for manifests whose tasks have ended. Returns those it settled."""
        from bythebook.tasks.settling import sweep

        return sweep(local(self._transport), read)

    def set_field(self, run_id: str, field: str, value: str, *, by: str | None = None) -> None:
        """Gives a run a value that it waits for. The next `sweep` wakes it."""
        self._transport.send(operator.SetField(run_id=run_id, field=field, value=value), by)

    def sweep(self) -> int:
        """Releases the waits whose field is now set, and returns how many."""
        return self._transport.send(operator.Sweep())

    def set_role(self, role: str, policy: str, *, by: str | None = None) -> None:
        """Says whether steps with this role may run commands: allow, ask or deny."""
        self._transport.send(operator.SetRole(role=role, policy=policy), by)

    def roles(self) -> dict[str, Policy]:
        return self._transport.send(operator.ListRoles())

    def change_group(
        self,
        group: str,
        *,
        add: Sequence[str] = (),
        remove: Sequence[str] = (),
        by: str | None = None,
    ) -> None:
        """Says who is in a group that an approval names as `@group`."""
        self._transport.send(operator.ChangeGroup(group=group, add=add, remove=remove), by)

    def groups(self) -> dict[str, list[str]]:
        return self._transport.send(operator.ListGroups())

    @property
    def _repository(self) -> Repository:
        return local(self._transport).repository

    def _over(self, transport: Transport) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), _transport=transport)
        return other
