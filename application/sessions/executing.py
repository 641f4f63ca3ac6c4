"""An agent has the engine run its current step's command, or check a condition."""

import uuid
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bythebook import lookup
from bythebook.commands.step_runner import commands_off
from bythebook.dispatch import (
    Dispatcher,
    RequestId,
    Transport,
    in_session,
)
from bythebook.domain.events import Event
from bythebook.domain.plan import rules
from bythebook.domain.plan.state import PLAN
from bythebook.domain.run import execution
from bythebook.domain.run.actions import ActionKind, next_action
from bythebook.domain.run.events import CommandEnded, CommandStarted, LeaseTaken
from bythebook.domain.run.guards import Leased
from bythebook.domain.run.state import RUN, ProtocolRun
from bythebook.persistence.mapper import Recorded
from bythebook.persistence.requests import request
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.guidance import SessionState
from bythebook.projections.views import Run, run_view
from bythebook.runs import attention


class Executed(NamedTuple):
    uow: UnitOfWork  # the session as it was when the worker let go
    run: ProtocolRun
    commands: dict[str, CommandEnded | None]  # how each step's last attempt ended, if it is known


def running_view(now: SessionState) -> Run | None:
    return run_view(now.run, now.plan.positions_of(now.run.id)) if now.run else None


@in_session("POST /proceed", checks=True, repeatable=True)
def proceed(here: Dispatcher) -> Run | None:
    """The running run, once the conditions that it has come to have been checked."""
    return running_view(proceeded(here))


def proceeded(here: Dispatcher) -> SessionState:
    now = attention.look(here)
    if now.run and next_action(now.run).kind is ActionKind.DECIDE:
        return here.catch_up(now.run.id, works=True).state
    return now


@in_session("POST /execute", commands=True)
def execute(here: Dispatcher, request_id: RequestId = None) -> Run:
    """Has the engine run the current step's command. A server must have that allowed."""
    uow, run, _ = executed(here, request_id)
    return lookup.view_of(uow, run.id)


def executed(here: Dispatcher, request_id: str | None) -> Executed:
    """A repeat gives what came of the first call, or "busy" while that is still at work."""
    here.session.require_main_agent()
    repository, plan_id = here.repository, here.session.plan_id
    asked = request(request_id, plan_id, "execute")
    uow = (asked and repository.first_result(asked)) or _work(here, request_id)
    assert uow.subject
    taken, now = uow.get(RUN, uow.subject), here.read_run(uow.subject)
    if now.lease and now.lease == taken.lease:
        here.take_over(Leased(now))
    history = repository.streams.history(taken.id, uow.versions()[taken.id])
    events = list(_under_lease(taken, history))
    run = uow.record(RUN, taken.id, events)
    uow.record(PLAN, plan_id, rules.follow(uow.get(PLAN, plan_id), run, here.metadata()))
    commands = {
        event.step: event if isinstance(event, CommandEnded) else None
        for event in events
        if isinstance(event, CommandStarted | CommandEnded)
    }
    return Executed(uow, run, commands)


def _work(here: Dispatcher, request_id: str | None) -> UnitOfWork:
    from bythebook.runs import work, worker  # threads are slow to import

    run = rules.require_run(here.look().run)
    driver = worker.Worker(here, run.id, worker.Watcher())
    now = driver.look()
    work.recover(here, run.id, here.steps.survivors(now.interrupted))
    here.commit(lambda tx: execution.require_command(tx.run, tx.caller), run_id=run.id, works=True)
    if here.policy.remote and not here.runs_commands_of(run):
        raise commands_off("the server runs none for this run")
    here.steps.require_ready(now.secrets)
    return here.repository.as_of(driver.execute_once(request_id).versions, run.id)


def execute_here(transport: Transport, request_id: str | None) -> str | None:
    """A client that may run commands does so first. The server takes its `execute` for a repeat.

    Returns the request id to send.
    """
    from bythebook.runs import worker

    if transport.reports_commands() and (run := proceed(transport)):
        request_id = request_id or str(uuid.uuid4())
        worker.Worker(transport, run.id, worker.Watcher()).execute_once(request_id)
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
