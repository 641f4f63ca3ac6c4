"""An agent has the engine run its current step's command."""

import uuid
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bythebook.dispatch.dispatcher import Dispatcher
from bythebook.dispatch.operation import Operation, RequestId
from bythebook.dispatch.transport import Transport
from bythebook.domain.events import Event
from bythebook.domain.plan import rules
from bythebook.domain.plan.state import PLAN
from bythebook.domain.run.actions import ActionKind
from bythebook.domain.run.events import CommandEnded, CommandStarted, LeaseTaken
from bythebook.domain.run.guards import Leased
from bythebook.domain.run.state import RUN, ProtocolRun
from bythebook.persistence.mapper import Recorded
from bythebook.persistence.requests import request
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.views import Run
from bythebook.runs import lookup
from bythebook.runs.step_runner import commands_off
from bythebook.sessions.running import Proceed


class Executed(NamedTuple):
    uow: UnitOfWork  # the session as it was when the worker let go
    run: ProtocolRun
    commands: dict[str, CommandEnded | None]  # how each step's last attempt ended, if it is known


class Execute(Operation):
    """Has the engine run the current step's command. A server must have that allowed."""

    request_id: RequestId = None

    def handle(self, dispatcher: Dispatcher) -> Run:
        uow, run, _ = self.executed(dispatcher)
        return lookup.view_of(uow, run.id)

    def executed(self, dispatcher: Dispatcher) -> Executed:
        """A repeat gives what came of the first call, or "busy" while that is still at work."""
        dispatcher.session.require_main_agent()
        repository, plan_id = dispatcher.repository, dispatcher.session.plan_id
        asked = request(self.request_id, plan_id, "execute")
        uow = (asked and repository.first_result(asked)) or self._work(dispatcher)
        assert uow.subject
        taken, now = uow.get(RUN, uow.subject), dispatcher.read_run(uow.subject)
        if now.lease and now.lease == taken.lease:
            dispatcher.take_over(Leased(now))
        history = repository.streams.history(taken.id, uow.versions()[taken.id])
        events = list(_under_lease(taken, history))
        run = uow.record(RUN, taken.id, events)
        uow.record(PLAN, plan_id, rules.follow(uow.get(PLAN, plan_id), run, dispatcher.metadata()))
        commands = {
            event.step: event if isinstance(event, CommandEnded) else None
            for event in events
            if isinstance(event, CommandStarted | CommandEnded)
        }
        return Executed(uow, run, commands)

    def _work(self, dispatcher: Dispatcher) -> UnitOfWork:
        from bythebook.runs import work, worker  # threads are slow to import

        run = rules.require_run(dispatcher.look().run)
        driver = worker.Worker(dispatcher, run.id, worker.Watcher())
        driver.recover()
        secrets = driver.send(work.RequireCommand).secrets
        if dispatcher.policy.remote and not dispatcher.runs_commands_of(run):
            raise commands_off("the server runs none for this run")
        dispatcher.steps.require_ready(secrets)
        return dispatcher.repository.as_of(driver.execute_once(self.request_id).versions, run.id)


def execute_here(transport: Transport, request_id: str | None) -> str | None:
    """A client that may run commands does so first. The server takes its `execute` for a repeat.

    Returns the request id to send.
    """
    from bythebook.runs import worker

    if transport.reports_commands() and (run := transport.send(Proceed())):
        request_id = request_id or str(uuid.uuid4())
        driver = worker.Worker(transport, run.id, worker.Watcher())
        if driver.recover().action is ActionKind.EXECUTE:
            driver.execute_once(request_id)
    return request_id


def _under_lease(run: ProtocolRun, history: Iterable[Recorded]) -> Iterator[Event]:
    """To the end of the commit that ended the lease, so that a repeat hears of nothing later."""
    ended_at = None
    for event, _ in history:
        if ended_at and (event.at != ended_at or isinstance(event, LeaseTaken)):
            return
        yield event
        run = event.mutate(run)
        ended_at = None if run.lease else event.at
