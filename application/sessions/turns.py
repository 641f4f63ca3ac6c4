"""What a host asks on each turn."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, TypeVar

from bythebook.dispatch import Facade, Transaction, in_session
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.plan import gate, rules
from bythebook.domain.plan.events import RestartNoticed, StopBlocked
from bythebook.domain.plan.state import PLAN
from bythebook.domain.run import answers
from bythebook.logs import log
from bythebook.projections import replies
from bythebook.runs import attention

if TYPE_CHECKING:
    from bythebook.domain.guard.recording import Recorder

R = TypeVar("R")


def _never_raising(method: "Callable[[Turns], R]") -> "Callable[[Turns], R | None]":
    """If the store fails, it acts as if there were no run."""

    @wraps(method)
    def call(session: "Turns") -> R | None:
        try:
            return method(session)
        except (Refused, StoreUnavailable) as error:
            id_ = session._transport.session.id
            log(f"{method.__name__}_left_out", logging.WARNING, session=id_, code=error.code)
            return None

    return call


class Turns(Facade):
    @_never_raising
    @in_session("GET /reminder")
    def reminder(self) -> str | None:
        """What to tell the model before each call, while a run is open."""
        now = attention.look(self._here)
        return replies.reminder(now, self._here.executes(now))

    @_never_raising
    @in_session("POST /stop")
    def stop_nudge(self) -> str | None:
        """Call when the model would end its turn. If there is a text, give it that and go on."""
        tx = self._commit(_try_to_stop)
        return replies.stop_nudge(tx.state, self._here.executes(tx.state)) if tx.outcome else None

    @_never_raising
    @in_session("POST /turn")
    def new_turn(self) -> None:
        """Call when human input arrives."""
        from bythebook.sessions import offers

        self._commit(_begin_turn)
        self._commit(offers.expire)  # apart, so that unreadable offers hold up nothing else

    @_never_raising
    @in_session("POST /restart-notice")
    def restart_notice(self) -> str | None:
        """Points out, once, a step that was left in progress before this engine was opened."""

        def decide(tx: Transaction) -> list[int]:
            if positions := rules.stale_positions(*tx.state, self._here.opened_at):
                tx.uow.record(PLAN, tx.session.plan_id, [RestartNoticed(**tx.metadata)])
            return positions

        stale = self._commit(decide).outcome
        return replies.stale(stale) if stale else None


def _try_to_stop(tx: Transaction) -> bool:
    if not tx.session.sub_agent:
        _calls(tx).end_turn()
    (plan, run), cap = tx.state, tx.session.stop_cap
    events = list(gate.try_to_stop(plan, run, cap, tx.metadata)) if cap else []
    tx.uow.record(PLAN, tx.session.plan_id, events)
    is_blocked = any(isinstance(event, StopBlocked) for event in events)
    if run and not is_blocked:
        tx.record(gate.end_turn(plan, run, "cap" if cap else "host", tx.metadata))
    return is_blocked


def _begin_turn(tx: Transaction) -> None:
    if not tx.session.sub_agent:
        _calls(tx).end_turn()
        _calls(tx).hear_user()
    plan, run = tx.state
    tx.uow.record(PLAN, tx.session.plan_id, gate.begin_turn(plan, tx.metadata))
    if run:
        tx.record(gate.end_turn(plan, run, "host", tx.metadata))
        tx.record(gate.reopen_turn(tx.run, tx.metadata))
        tx.record(answers.hear_user(tx.run, tx.caller))


def _calls(tx: Transaction) -> "Recorder":
    from bythebook.domain.guard.recording import Recorder

    return Recorder(tx.uow, tx.session.user, tx.session.id, tx.state.plan.run_id, tx.caller)
