"""What a host asks on each turn. A store that fails never breaks the turn."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from bythebook.domain.errors import StoreUnavailable
from bythebook.domain.plan import gate
from bythebook.domain.plan.events import GateGaveWay, StopBlocked
from bythebook.domain.plan.state import PLAN
from bythebook.domain.run import answers
from bythebook.domain.run.events import LeftOpen
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import RUN
from bythebook.logs import log
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections import reminder as texts
from bythebook.projections import replies
from bythebook.projections.guidance import SessionState
from bythebook.sessions import planning
from bythebook.sessions.desk import Desk

T = TypeVar("T")


def never_breaks_the_turn(ask: Callable[[Desk], T | None]) -> Callable[[Desk], T | None]:
    @wraps(ask)
    def guarded(desk: Desk) -> T | None:
        try:
            return ask(desk)
        except StoreUnavailable as error:
            log(
                f"{ask.__name__}_left_out",
                logging.WARNING,
                session=desk.session_id,
                code=error.code,
            )
            return None

    return guarded


@never_breaks_the_turn
def reminder(desk: Desk) -> str | None:
    return texts.reminder(desk.look())


@never_breaks_the_turn
def stop_nudge(desk: Desk) -> str | None:
    if not desk.stop_cap:
        return None

    def decide(uow: UnitOfWork, now: SessionState, caller: Caller) -> None:
        events = list(gate.try_to_stop(now.plan, now.run, desk.stop_cap, caller.metadata))
        uow.record(PLAN, desk.plan_id, events)
        if now.run and any(isinstance(event, GateGaveWay) for event in events):
            uow.subject = now.run.id
            uow.record(RUN, now.run.id, [LeftOpen(**caller.metadata)])

    uow = desk.command(decide)
    blocked = any(isinstance(event, StopBlocked) for _, event in uow.events)
    return texts.stop_nudge(desk.situation(uow)) if blocked else None


@never_breaks_the_turn
def new_turn(desk: Desk) -> None:
    from bythebook.sessions import offers

    def decide(uow: UnitOfWork, now: SessionState, caller: Caller) -> None:
        uow.record(PLAN, desk.plan_id, gate.begin_turn(now.plan, caller.metadata))
        if now.run:
            uow.subject = now.run.id
            uow.record(RUN, now.run.id, answers.hear_user(now.run, caller))

    desk.command(decide)
    offers.expire(desk)


@never_breaks_the_turn
def restart_notice(desk: Desk) -> str | None:
    positions = planning.stale_positions(desk)
    return replies.stale(positions) if positions else None
