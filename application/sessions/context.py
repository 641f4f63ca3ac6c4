"""Reading a session's work, and its ancestors', as they all were at one moment."""

from dataclasses import replace

from bythebook.domain.scratchpad import SCRATCHPAD, scratchpad_id
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections import context
from bythebook.projections.context import Work
from bythebook.projections.guidance import SessionState
from bythebook.sessions import planning
from bythebook.sessions.desk import Desk


def work(desk: Desk) -> Work:
    return desk.runtime.repository.view(lambda uow: _read(desk, uow))[1]


def text(desk: Desk) -> str | None:
    path = desk.sub_agent
    line = [replace(desk, sub_agent=path[:depth]) for depth in range(len(path) + 1)]
    *parents, own = desk.runtime.repository.view(lambda uow: [_read(d, uow) for d in line])
    return context.text(*own, parents)


def _read(desk: Desk, uow: UnitOfWork) -> tuple[SessionState, Work]:
    now, notes = desk.situation(uow), uow.get(SCRATCHPAD, scratchpad_id(desk.plan_id))
    return now, context.work(now, planning.listed(desk, uow), notes.text)
