"""Seeing to runs that nobody gives a command: a worker has died, or a time has come."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from bythebook.commands.step_runner import StepRunner
from bythebook.dispatch import Dispatcher, Transaction
from bythebook.domain import protocol_lock
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.events import by_the_system
from bythebook.domain.ids import copy_mark
from bythebook.domain.protocol_lock import PROTOCOL_LOCK, lock_id_of
from bythebook.domain.run import carrying, watching
from bythebook.domain.run.events import Restored
from bythebook.domain.run.guards import Caller, Leased
from bythebook.domain.run.state import RUN, Hold, OpenCall, ProtocolRun, RunStatus
from bythebook.guard import holds as call_holds
from bythebook.persistence.store import Query
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections import tags
from bythebook.projections.guidance import SessionState
from bythebook.projections.tables import AttentionRow, RunRow


def look(dispatcher: Dispatcher) -> SessionState:
    """The session, once its run has been seen to."""
    now = dispatcher.look()
    if now.run and now.run.declared.locks and notice_copy(dispatcher, now.run):
        now = dispatcher.look()
    return dispatcher.look() if now.run and see_to(dispatcher, now.run) else now


def see_to_all(dispatcher: Dispatcher) -> None:
    store, now = dispatcher.repository.store, dispatcher.clock.now()
    # Asked for the order of their ids, SQLite would read every row to save itself the sort.
    wanted = Query(AttentionRow, [("at_work = ? OR due_at <= ?", True, now)], order=None)
    for row in store.select(wanted):
        with suppress(Refused, StoreUnavailable):  # one damaged run must not hide the others
            if row.protocol_ids:
                see_to(dispatcher, dispatcher.read_run(row.id))
            else:
                call_holds.up_to_date(dispatcher, row.id)


def see_to(dispatcher: Dispatcher, run: ProtocolRun) -> bool:
    """Whether anything was due. Whoever only looks runs no check, and may be unable to write."""

    def interrupt_calls(tx: Transaction) -> None:
        system = Caller(by_the_system(tx.metadata["at"]))
        tx.record(watching.interrupt(tx.run, _orphans(dispatcher, tx.run), system))

    is_deserted = run.lease is not None and dispatcher.is_deserted(run.lease)
    is_due = (due_at := run.due_at) is not None and due_at <= dispatcher.clock.now()
    is_orphaned = not run.holds and bool(_orphans(dispatcher, run))
    with suppress(Refused, StoreUnavailable):
        if is_deserted:
            steps = StepRunner(None, dispatcher.steps.processes, dispatcher.steps.secrets)
            steps.deserted = dispatcher.steps.deserted
            policy = dispatcher.policy._replace(reports=None)
            replace(dispatcher, steps=steps, policy=policy).take_over(Leased(run))
        if is_orphaned:
            dispatcher.commit(interrupt_calls, run_id=run.id)
        elif is_due:
            dispatcher.catch_up(run.id)
    return is_deserted or is_due or is_orphaned


def notice_copy(dispatcher: Dispatcher, run: ProtocolRun) -> bool:
    """For whoever is about to go on with a run. One that was open when it was copied is marked."""
    if is_marked := run.running and is_copied(dispatcher, run):
        dispatcher.commit(lambda tx: tx.record([Restored(**tx.metadata)]), run_id=run.id)
        dispatcher.repository.store.forget_beats(copy_mark(run.id))
    return is_marked


def is_copied(dispatcher: Dispatcher, run: ProtocolRun) -> bool:
    return dispatcher.repository.store.is_beating(copy_mark(run.id))


def alongside(
    dispatcher: Dispatcher, earlier: ProtocolRun, new: ProtocolRun
) -> Iterator[ProtocolRun]:
    """The runs with a protocol in common with a new one, that were open since the earlier began.

    Those of its own work count from the first on, as 0.2.0 could continue one run several times.
    """
    repository, first = dispatcher.repository, dispatcher.read_run(earlier.first_run_id)
    since = ("ended_at IS NULL OR ended_at >= ?", first.started_at)
    for id_ in new.protocol_ids:
        for shared in (("protocol_id = ?", id_), (tags.HAS, tags.uses(id_))):
            for row in repository.store.select(Query(RunRow, [shared, since], "started_at, id")):
                run = repository.load(RUN, row.id).state
                is_recent = not row.ended_at or row.ended_at >= earlier.started_at
                if run and (is_recent or run.first_run_id == first.id):
                    yield run


def left_unfinished(dispatcher: Dispatcher, new: ProtocolRun) -> Iterator[ProtocolRun]:
    """The stopped runs that use a new one's protocol, unless either has been done again since."""
    store = dispatcher.repository.store

    def not_done_since(like: ProtocolRun, rows: list[RunRow]) -> list[RunRow]:
        same = ("protocol_id = ? AND status = ?", like.protocol_id, RunStatus.DONE)
        where = [same, *((tags.HAS, tags.param(*each)) for each in like.params.items())]
        for last in store.select(Query(RunRow, where, "started_at DESC", 1)) if rows else ():
            return [row for row in rows if not row.ended_at or row.ended_at > last.started_at]
        return rows

    users = [(tags.HAS, tags.uses(new.protocol_id)), ("status <> ?", RunStatus.DONE)]
    rows = store.select(Query(RunRow, users, "started_at, id")) if new.declared.has_effects else []
    for row in not_done_since(new, rows):
        run = dispatcher.repository.load(RUN, row.id).state
        if run and (row.ended_at or run.failed_step or run.rollback):
            yield from [run] if not_done_since(run, [row]) else []


def interrupted(
    dispatcher: Dispatcher, uow: UnitOfWork, new: ProtocolRun
) -> Iterator[tuple[ProtocolRun, str]]:
    """The steps in doubt, of the runs that have a protocol in common with a new one.

    A dead worker's run is taken over first, and the command is then decided again. A call that is
    under way counts only if whoever would report its end has died.
    """
    repository, ids = dispatcher.repository, new.protocol_ids
    locks = [uow.get(PROTOCOL_LOCK, lock_id_of(each)) for each in ids]
    for ref in dict.fromkeys(ref for lock in locks for ref in lock.interrupted_steps):
        yield uow.get(RUN, ref.run_id), ref.step_id
    in_doubt = ("at_work = ? OR interrupted = ?", True, True)
    for row in _sharing(dispatcher, new, in_doubt) if new.declared.has_effects else ():
        run = repository.load(RUN, row.id).state
        assert run
        if run.lease and dispatcher.is_deserted(run.lease):
            raise Leased(run)
        if run.running and protocol_lock.interrupted_in(run, _orphans(dispatcher, run)):
            run = uow.get(RUN, row.id)
            steps = protocol_lock.interrupted_in(run, _orphans(dispatcher, run))
            yield from ((run, step) for step in steps)


def tell_twins(dispatcher: Dispatcher, tx: Transaction, hold: Hold) -> None:
    for row in _sharing(dispatcher, tx.run, ("interrupted = ?", True)):
        twin = tx.uow.get(RUN, row.id)
        tx.uow.record(RUN, row.id, carrying.tell_twin(twin, tx.run, hold, tx.caller))


def _sharing(
    dispatcher: Dispatcher, run: ProtocolRun, where: tuple[Any, ...]
) -> list[AttentionRow]:
    ids = run.protocol_ids
    shared = (" OR ".join(["protocol_ids LIKE ?"] * len(ids)), *(f"%{each}%" for each in ids))
    return sorted(dispatcher.repository.store.select(Query(AttentionRow, [where, shared], None)))


def _orphans(dispatcher: Dispatcher, run: ProtocolRun) -> list[OpenCall]:
    calls = run.open_calls if run.running else ()
    return [call for call in calls if call.once_only and dispatcher.steps.is_dead(call.witness)]
