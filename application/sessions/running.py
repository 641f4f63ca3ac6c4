"""A session's commands on its run. The typed methods and the tools both come here."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from bythebook.catalog.finding import find
from bythebook.domain import limits, protocol_lock
from bythebook.domain.errors import Refused
from bythebook.domain.events import Decision, Event
from bythebook.domain.plan import rules
from bythebook.domain.plan.state import PLAN
from bythebook.domain.protocol_lock import PROTOCOL_LOCK, lock_id_of
from bythebook.domain.run import execution, holds, starting
from bythebook.domain.run.events import CommandEnded, LeaseTaken
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import RUN, ProtocolRun
from bythebook.persistence.mapper import Recorded
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.guidance import SessionState
from bythebook.runs import lookup
from bythebook.runs.moves import move
from bythebook.sessions.desk import Desk

Ending = Callable[[ProtocolRun, str, Caller], Decision]


def start(
    desk: Desk,
    name: str,
    params: Mapping[str, object] | None,
    after: int | None = None,
    from_run: str | None = None,
    request_id: str | None = None,
) -> UnitOfWork:
    desk.require_main_agent()
    if not isinstance(params, Mapping | None):
        raise Refused("invalid_argument", "Parameters are a mapping of names to values.")
    given, folder, run_id = dict(params or {}), _folder(desk), str(uuid.uuid4())
    earlier_id = lookup.run_id(desk.runtime.repository, from_run) if from_run else None

    def decide(uow: UnitOfWork, now: SessionState, caller: Caller) -> None:
        rules.require_no_run(now.run)
        entry = find(uow, name, desk.actor.name)
        earlier = uow.get(RUN, earlier_id) if earlier_id else None
        began = starting.start(run_id, entry, desk.session_id, given, folder, earlier, caller)
        run = uow.record(RUN, run_id, began)
        desk.runtime.commands.require_secrets(run)
        uow.record(PLAN, desk.plan_id, rules.insert(now.plan, run, after, caller.metadata))
        lock_id = lock_id_of(entry.id)
        lock = uow.get(PROTOCOL_LOCK, lock_id)
        uow.record(PROTOCOL_LOCK, lock_id, protocol_lock.enter(lock, run, caller.metadata))
        if earlier:
            run = uow.record(RUN, run_id, starting.carry_over(run, earlier, caller))
        interrupted_steps = [
            (uow.get(RUN, ref.run_id), ref.step_id) for ref in lock.interrupted_steps
        ]
        move(uow, run, starting.inherit(run, interrupted_steps, caller), caller)

    asked = desk.request(
        request_id, "start", name, {str(k): v for k, v in given.items()}, after, earlier_id
    )
    return desk.command(decide, asked)


def end(desk: Desk, ending: Ending, text: str, request_id: str | None) -> UnitOfWork:
    """`ending` is the rule for finish, cancel or fail, and `text` its report or reason."""
    desk.require_main_agent()
    limits.note(text, "report or reason")

    def decide(uow: UnitOfWork, now: SessionState, caller: Caller) -> None:
        run = rules.require_run(now.run)
        move(uow, run, ending(run, desk.masked(now, text), caller), caller)

    return desk.command(decide, desk.request(request_id, ending.__name__, text))


def ask(
    desk: Desk, question: str, field: str | None, review: bool, request_id: str | None
) -> UnitOfWork:
    desk.require_main_agent()
    limits.note(question, "question")

    def decide(uow: UnitOfWork, now: SessionState, caller: Caller) -> None:
        run = rules.require_run(now.run)
        said = desk.masked(now, question)
        move(uow, run, holds.ask(run, said, field, review, caller), caller)

    return desk.command(decide, desk.request(request_id, "ask", question, field, review))


def execute(desk: Desk, request_id: str | None) -> tuple[UnitOfWork, list[CommandEnded]]:
    """Has the engine run the current step. Returns the outcome, and how each attempt ended."""
    from bythebook.runs.worker import Watcher, Worker  # threads are slow to import

    desk.require_main_agent()
    repository, asked = desk.runtime.repository, desk.request(request_id, "execute")
    taken = asked and repository.first_result(asked)
    if not taken:
        worker = Worker(desk.runtime, desk.actor, rules.require_run(desk.look().run).id, Watcher())
        worker.recover()
        run = worker.decide(lambda run, caller: execution.require_command(run, caller) or ())
        desk.runtime.commands.require_here(run)
        desk.runtime.commands.require_ready(run.protocol)
        with worker.lease(asked) as taken:
            run = taken.get(RUN, run.id)
            if not taken.repeated:
                worker.execute(run, execution.commands_due(run))
    run = subject(taken)
    events = list(_under_lease(run, repository.streams.history(run.id, taken.versions()[run.id])))
    taken.record(RUN, run.id, events)
    return taken, [event for event in events if isinstance(event, CommandEnded)]


def _under_lease(run: ProtocolRun, history: Iterable[Recorded]) -> Iterator[Event]:
    """To the end of the commit that ended the lease, so that a repeat hears of nothing later."""
    ended_at = None
    for event, _ in history:
        if ended_at and (event.at != ended_at or isinstance(event, LeaseTaken)):
            return
        yield event
        run = event.mutate(run)
        ended_at = None if run.lease else event.at


def subject(uow: UnitOfWork) -> ProtocolRun:
    assert uow.subject
    return uow.get(RUN, uow.subject)


def _folder(desk: Desk) -> str:
    if desk.folder == "":  # a remote caller named none, and the server's own would mislead
        return ""
    try:
        return limits.note(str(Path(desk.folder or "").absolute()), "working folder")
    except FileNotFoundError:
        raise Refused(
            "invalid_argument", "The working folder is gone. Change to one that exists."
        ) from None
