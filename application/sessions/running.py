"""The operations on a session's run."""

import os
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Concatenate, ParamSpec, TypeVar

from pydantic import BeforeValidator, StrictBool

from bythebook import lookup
from bythebook.catalog import versions
from bythebook.commands.orders import secrets_of
from bythebook.dispatch import (
    Facade,
    Id,
    Name,
    Reason,
    RequestId,
    Text,
    Transaction,
    Verbatim,
    checkouts,
    in_session,
)
from bythebook.domain import limits, parameters, protocol_lock
from bythebook.domain.errors import Refused
from bythebook.domain.plan import rules
from bythebook.domain.plan.events import RunParked
from bythebook.domain.plan.state import PLAN, Plan
from bythebook.domain.protocol_lock import PROTOCOL_LOCK, lock_id_of
from bythebook.domain.run import carrying, effects, ending, flow, holds, redo, starting
from bythebook.domain.run.events import Continued, Restored
from bythebook.domain.run.state import RUN
from bythebook.domain.sign_ins import PEOPLE, PEOPLE_ID
from bythebook.lookup import find
from bythebook.projections.views import Hold, Run, hold_view
from bythebook.runs import attention
from bythebook.sessions import executing
from bythebook.sessions.planning import Index, Position, step_at


def _params(given: object) -> dict[str, Any]:
    if not isinstance(given, Mapping | None):
        raise Refused("invalid_argument", "Parameters are a mapping of names to values.")
    return {str(name): value for name, value in (given or {}).items()}


Params = Annotated[
    Mapping[str, Any] | None, BeforeValidator(_params), Verbatim(code="invalid_parameter")
]


P = ParamSpec("P")
S = TypeVar("S", bound="Running")


def _minding_locks(method: Callable[Concatenate[S, P], Run]) -> Callable[Concatenate[S, P], Run]:
    """When a run with locks begins or ends, its caller learns which are in force."""

    @wraps(method)
    def call(session: S, /, *args: P.args, **named: P.kwargs) -> Run:
        run = method(session, *args, **named)
        if run.has_locks:
            session._learn_locks(in_force=run.status == "running")
        return run

    return call


class Running(Facade):
    @_minding_locks
    @in_session("POST /start", checks=True, checkout=True)
    def start(
        self,
        name: Annotated[str, Name("name or id")],
        params: Params = None,
        *,
        after: Position | None = None,
        from_run: Id | None = None,
        requested_by: Annotated[str | None, Name("requester's name")] = None,
        request_id: RequestId = None,
    ) -> Run:
        """Starts a protocol, by name or id, and puts its steps in the plan.

        `after` is the position that they follow. `from_run` names a failed or cancelled run whose
        done steps are carried over. `requested_by` is the person behind a run that a job starts.
        A paused run is parked, with its locks in force, until it is resumed.
        """
        here = self._here
        here.session.require_main_agent()
        earlier_id = here.run_id(from_run) if from_run else None

        def decide(tx: Transaction) -> None:
            uow, caller, id_ = tx.uow, tx.caller, tx.new_run_id()
            plan = _make_way(tx, id_)
            entry, folder = find(uow, name, tx.session.user), _folder(tx.session.folder)
            earlier = uow.get(RUN, earlier_id) if earlier_id else None
            uow.subject = id_
            began = starting.start(
                id_,
                entry,
                tx.session.id,
                params or {},
                folder,
                earlier,
                caller,
                used=versions.used_by(here.repository, uow, entry),
                requested_by=requested_by,
                watched=tx.session.watched,
                sees=tx.session.sees,
                driver=tx.session.driver,
            )
            began = checkouts.noted(began, earlier.folder if earlier else folder, here.policy)
            run = uow.record(RUN, id_, began)
            if any(each.started_by for each in run.protocols) and not here.policy.rehearses:
                # An agent's token has no sign-in, so the groups are those of its person's last.
                groups = tx.approver.groups | uow.get(PEOPLE, PEOPLE_ID).groups_of(here.user)
                starting.require_starter(run.protocols, caller._replace(groups=groups))
            if here.runs_commands_of(run):
                parameters.secrets(secrets_of(*run.protocols), os.environ)
            uow.record(PLAN, tx.session.plan_id, rules.insert(plan, run, after, tx.metadata))
            lock = uow.get(PROTOCOL_LOCK, lock_id := lock_id_of(entry.id))
            uow.record(PROTOCOL_LOCK, lock_id, protocol_lock.enter(lock, run, tx.metadata))
            if earlier:
                others = list(attention.alongside(here, earlier, run))
                run = tx.record(carrying.carry_over(run, earlier, caller, others))
                run = tx.record(effects.left_by(earlier, run, caller))
                if earlier.restored or attention.is_copied(here, earlier):
                    run = tx.record([Restored(**tx.metadata)])
                uow.record(RUN, earlier.id, [Continued(**tx.metadata, run_id=id_)])
            else:
                others = list(attention.left_unfinished(here, run))
            run = tx.record(carrying.done_meanwhile(run, others, caller))
            tx.record(carrying.inherit(run, list(attention.interrupted(here, uow, run)), caller))

        return self._commit(decide, request_id, works=True).run_view()

    def status(self) -> Run | None:
        """The running run, if there is one."""
        run = self._status()
        return executing.proceed(self._transport) if run and run.next_action == "decide" else run

    @in_session("GET /status")
    def _status(self) -> Run | None:
        """The running run, if there is one."""
        return executing.running_view(attention.look(self._here))

    def execute(self, *, request_id: str | None = None) -> Run:
        """Has the engine run the current step's command."""
        return executing.execute(
            self._transport, executing.execute_here(self._transport, request_id)
        )

    @in_session("POST /decide", checks=True)
    def decide(self, answer: StrictBool, reason: Reason, *, request_id: RequestId = None) -> Run:
        """Answers the run's `question`."""
        return self._apply(
            flow.decide, answer, reason, request_id=request_id, works=True
        ).run_view()

    @in_session("POST /redo", checks=True)
    def redo(self, index: Index, reason: Reason, *, request_id: RequestId = None) -> Run:
        """Has a closed step, and those after it, done again as new instances."""

        def decide(tx: Transaction) -> None:
            tx.session.require_main_agent()
            run, place = tx.run, step_at(tx, index)
            if isinstance(place, int) or place[0].id != run.id:
                raise Refused("cannot_redo", f"Step {index} is no step of the running run.")
            tx.record(redo.redo(*place, reason, tx.caller))

        return self._commit(decide, request_id, works=True).run_view()

    @in_session("POST /pause")
    def pause(self, reason: Reason, *, request_id: RequestId = None) -> Run:
        """Lets the turn end, as the user said to wait. Going on with the run ends the pause."""
        return self._apply(starting.pause, reason, request_id=request_id).run_view()

    @_minding_locks
    @in_session("POST /resume", checks=True)
    def resume(self, run_id: Id | None = None, *, request_id: RequestId = None) -> Run:
        """Goes on with the paused run, or with a parked one: by default the latest."""

        def decide(tx: Transaction) -> None:
            plan = tx.state.plan
            if not (plan.run_id and plan.run_id.startswith(run_id or "")):
                id_ = rules.parked_run(plan, run_id)
                plan, tx.uow.subject = _make_way(tx, id_), id_
                tx.uow.record(
                    PLAN, tx.session.plan_id, rules.insert(plan, tx.run, None, tx.metadata)
                )
            tx.record(starting.resume(tx.run, tx.caller))

        return self._commit(decide, request_id, works=True).run_view()

    @in_session("POST /ask")
    def ask(
        self,
        question: Annotated[str, Text("question")],
        *,
        field: str | None = None,
        review: bool = False,
        request_id: RequestId = None,
    ) -> Hold:
        """Holds the run until the user replies, a field is set, or an operator reviews the step."""
        run = self._apply(holds.ask, question, field, review, request_id=request_id).run
        return hold_view(run, holds.asked(run, field, review))

    @_minding_locks
    @in_session("POST /finish", checks=True, checkout=True)
    def finish(
        self, report: Annotated[str, Text("report")], *, request_id: RequestId = None
    ) -> Run:
        rule = checkouts.noting(ending.finish, self._here.policy)
        return self._apply(rule, report, request_id=request_id, works=True).run_view()

    @_minding_locks
    @in_session("POST /cancel", checkout=True)
    def cancel(self, reason: Reason, *, request_id: RequestId = None) -> Run:
        rule = checkouts.noting(ending.cancel, self._here.policy)
        return self._apply(rule, reason, request_id=request_id).run_view()

    @_minding_locks
    @in_session("POST /fail", checkout=True)
    def fail(self, reason: Reason, *, request_id: RequestId = None) -> Run:
        rule = checkouts.noting(ending.fail, self._here.policy)
        return self._apply(rule, reason, request_id=request_id).run_view()

    @in_session("GET /runs", name="session_runs")
    def runs(self, limit: int = lookup.DEFAULT_PAGE) -> list[Run]:
        """The session's own, newest first."""
        session = self._here.session
        where = ("session_id = ? AND user_name = ?", session.id, session.user)
        return lookup.newest(self._here.repository, [where], limit)

    def _learn_locks(self, in_force: bool = False) -> None:
        from bythebook.guard import watching

        watching.learn(self._transport, in_force)


def _make_way(tx: Transaction, run_id: str) -> Plan:
    """The plan, once it is free for that run."""
    plan, running = tx.state
    if running is None or running.paused is None:
        rules.require_no_run(running)
        return plan
    tx.uow.record(RUN, running.id, starting.park(running, run_id, tx.caller))
    return tx.uow.record(PLAN, tx.session.plan_id, [RunParked(**tx.metadata)])


def _folder(given: str | None) -> str:
    if given == "":  # a remote caller named none, and the server's own would mislead
        return ""
    try:
        return limits.note(str(Path(given or "").absolute()), "working folder")
    except FileNotFoundError:
        raise Refused(
            "invalid_argument", "The working folder is gone. Change to one that exists."
        ) from None
