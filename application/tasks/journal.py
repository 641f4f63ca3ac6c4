"""Entering reports in a session's journal, and settling manifests from durable records alone."""

import logging
from collections.abc import Callable, Iterable
from typing import Annotated

from bythebook.dispatch import Dispatcher, Text, Transaction, operation
from bythebook.domain.plan.state import PLAN
from bythebook.domain.progress import Wait
from bythebook.domain.run.state import RUN
from bythebook.domain.tasks import rules, waits
from bythebook.domain.tasks.events import ManifestSettled
from bythebook.domain.tasks.reports import TaskReport
from bythebook.domain.tasks.rules import Reporter
from bythebook.domain.tasks.state import TASKS, BackgroundTasks, Source, board_id
from bythebook.logs import log
from bythebook.persistence.store import Query
from bythebook.projections.tables import ManifestRow
from bythebook.projections.tasks import Manifest, manifest_view

REPORTS = Text(keep=("kind", "ref", "status", "parent"))  # a description is often a command line
Reports = Annotated[list[TaskReport], REPORTS]


def enter(tx: Transaction, reports: Iterable[TaskReport], reporter: Reporter) -> BackgroundTasks:
    uow, metadata = tx.uow, tx.metadata
    plan_id, stream_id = reporter.plan_id, board_id(reporter.plan_id)
    background, run_id = uow.get(TASKS, stream_id), uow.get(PLAN, plan_id).run_id
    run_ids = {run_id, *(task.run_id for task in background.live(reporter.host))}
    for report in reports:
        launch = rules.is_launch(background, report, reporter)
        heard = rules.hear(background, report, reporter, run_id if launch else None, metadata)
        background = uow.record(TASKS, stream_id, heard)
        wait = Wait(host=reporter.host, ref=report.ref, description=report.description)
        if launch and run_id:
            uow.record(RUN, run_id, waits.begin_in_run(uow.get(RUN, run_id), wait, metadata))
        elif launch:
            uow.record(PLAN, plan_id, waits.begin_in_plan(uow.get(PLAN, plan_id), wait, metadata))
    for id_ in filter(None, run_ids):
        uow.record(RUN, id_, waits.end_in_run(uow.get(RUN, id_), background, plan_id, metadata))
    uow.record(
        PLAN, plan_id, waits.end_in_plan(uow.get(PLAN, plan_id), background, plan_id, metadata)
    )
    return background


PAGE = 50
AT_ONCE = 4

Reader = Callable[[str, str], Iterable[TaskReport]]  # from a host's kind and a transcript's place


def settle(dispatcher: Dispatcher, plan_id: str, id_: str, read: Reader) -> Manifest | None:
    """Returns the manifest, if it was this call that settled it."""
    known = dispatcher.repository.read(TASKS, board_id(plan_id))
    manifest = known.manifests[id_]
    reporter = Reporter(plan_id, manifest.host, Source.TRANSCRIPT)
    # A client must not be able to choose a file for whoever has the database to open.
    place = None if manifest.remote and not dispatcher.policy.remote else manifest.transcript
    found = read(manifest.host, place) if place else ()
    reports = [report for report in found if reporter.id_of(report.ref) in manifest.task_ids]
    return _settle(dispatcher, reporter, id_, reports)


@operation()
def _settle(here: Dispatcher, reporter: Reporter, id_: str, reports: Reports) -> Manifest | None:
    board = board_id(reporter.plan_id)

    def decide(tx: Transaction) -> None:
        tasks = enter(tx, reports, reporter)
        tx.uow.record(TASKS, board, rules.settle(tasks, id_, tx.metadata))

    uow = here.commit(decide, plan_id=reporter.plan_id).uow
    tasks, settled = (
        uow.get(TASKS, board),
        any(isinstance(e, ManifestSettled) for _, e in uow.events),
    )
    return manifest_view(tasks, tasks.manifests[id_]) if settled else None


def sweep(dispatcher: Dispatcher, read: Reader) -> list[Manifest]:
    """Tries the newest page of open manifests. An index leads past the settled ones."""
    from concurrent.futures import ThreadPoolExecutor  # slow to import, and a hook never sweeps

    def attempt(row: ManifestRow) -> Manifest | None:
        try:
            return settle(dispatcher, row.plan_id, row.id, read)
        except Exception as error:  # it stays open for the next sweep, and the rest go on
            log("settling_failed", logging.WARNING, manifest=row.id, error=type(error).__name__)
            return None

    newest = Query(ManifestRow, [("status = ?", "open")], "recorded_at DESC, id DESC", PAGE)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(filter(None, pool.map(attempt, dispatcher.repository.store.select(newest))))
