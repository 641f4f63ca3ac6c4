"""Reading a session's work, and its ancestors', as they all were at one moment."""

from dataclasses import replace

from bythebook.dispatch.dispatcher import Dispatcher
from bythebook.dispatch.operation import Operation
from bythebook.dispatch.transport import SessionContext
from bythebook.domain.scratchpad import SCRATCHPAD, scratchpad_id
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections import context
from bythebook.projections.context import Work
from bythebook.projections.guidance import SessionState
from bythebook.sessions import planning


class ReadWork(Operation):
    """The phase, goal, steps and scratchpad, as data."""

    def handle(self, dispatcher: Dispatcher) -> Work:
        return dispatcher.repository.view(lambda uow: _read(dispatcher.session, uow))[1]


class ReadContext(Operation):
    """All that a model with no history needs for the current step."""

    def handle(self, dispatcher: Dispatcher) -> str | None:
        path = dispatcher.session.sub_agent
        line = [replace(dispatcher.session, sub_agent=path[:n]) for n in range(len(path) + 1)]
        *parents, own = dispatcher.repository.view(lambda uow: [_read(s, uow) for s in line])
        return context.text(*own, parents, dispatcher.executes(own[0]))


def _read(session: SessionContext, uow: UnitOfWork) -> tuple[SessionState, Work]:
    now, notes = session.state(uow), uow.get(SCRATCHPAD, scratchpad_id(session.plan_id))
    return now, context.work(now, planning.listed(session, uow), notes.text)
