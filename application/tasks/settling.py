"""Settling manifests, from durable records alone."""

import logging
from collections.abc import Callable, Iterable

from bythebook.domain.run.guards import Caller
from bythebook.domain.tasks import rules
from bythebook.domain.tasks.events import ManifestSettled
from bythebook.domain.tasks.reports import TaskReport
from bythebook.domain.tasks.rules import Reporter
from bythebook.domain.tasks.state import TASKS, Source, board_id
from bythebook.logs import log
from bythebook.persistence.store import Query
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.tables import ManifestRow
from bythebook.projections.tasks import Manifest, manifest_view
from bythebook.runtime import Actor, Runtime
from bythebook.tasks import journal

PAGE = 50
AT_ONCE = 4

Reader = Callable[[str, str], Iterable[TaskReport]]  # from a host's kind and a transcript's place


def settle(
    runtime: Runtime, actor: Actor, plan_id: str, manifest_id: str, read: Reader
) -> Manifest | None:
    """The manifest, if it was this call that settled it."""
    stream_id = board_id(plan_id)
    known = runtime.repository.view(lambda uow: uow.get(TASKS, stream_id))
    manifest = known.manifests[manifest_id]
    reporter = Reporter(plan_id, manifest.host, Source.TRANSCRIPT)
    # A client must not be able to choose a file for whoever has the database to open.
    place = None if manifest.remote and not runtime.remote else manifest.transcript
    found = read(manifest.host, place) if place else ()
    reports = [report for report in found if reporter.id_of(report.ref) in manifest.task_ids]

    def decide(uow: UnitOfWork, caller: Caller) -> None:
        background = journal.enter(uow, reports, reporter, runtime.commands, caller.metadata)
        uow.record(TASKS, stream_id, rules.settle(background, manifest_id, caller.metadata))

    uow = runtime.command(actor, decide)
    if not any(isinstance(event, ManifestSettled) for _, event in uow.events):
        return None
    background = uow.get(TASKS, stream_id)
    return manifest_view(background, background.manifests[manifest_id])


def sweep(runtime: Runtime, actor: Actor, read: Reader) -> list[Manifest]:
    """Tries the newest page of open manifests. An index leads past the settled ones."""
    from concurrent.futures import ThreadPoolExecutor  # slow to import, and a hook never sweeps

    def attempt(row: ManifestRow) -> Manifest | None:
        try:
            return settle(runtime, actor, row.plan_id, row.id, read)
        except Exception as error:  # it stays open for the next sweep, and the rest go on
            log("settling_failed", logging.WARNING, manifest=row.id, error=type(error).__name__)
            return None

    newest = Query(ManifestRow, [("status = ?", "open")], "recorded_at DESC, id DESC", PAGE)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(filter(None, pool.map(attempt, runtime.repository.store.select(newest))))
