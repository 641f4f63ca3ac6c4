"""Settling manifests, from durable records alone."""

import logging
from collections.abc import Callable, Iterable
from typing import Annotated

from bythebook.dispatch.dispatcher import Command, Dispatcher, Transaction
from bythebook.domain.plan.state import PLAN
from bythebook.domain.tasks import rules
from bythebook.domain.tasks.events import ManifestSettled
from bythebook.domain.tasks.reports import TaskReport
from bythebook.domain.tasks.rules import Reporter
from bythebook.domain.tasks.state import TASKS, Source, board_id
from bythebook.logs import log
from bythebook.persistence.store import Query
from bythebook.projections.tables import ManifestRow
from bythebook.projections.tasks import Manifest, manifest_view
from bythebook.tasks import journal

PAGE = 50
AT_ONCE = 4

Reader = Callable[[str, str], Iterable[TaskReport]]  # from a host's kind and a transcript's place


class SettleManifest(Command):
    """Replies with the manifest, if it was this command that settled it."""

    reporter: Reporter
    manifest_id: str
    reports: Annotated[list[TaskReport], journal.REPORTS]

    def target(self, tx: Transaction) -> str | None:
        return tx.uow.get(PLAN, self.reporter.plan_id).run_id

    def decide(self, tx: Transaction) -> None:
        tasks = journal.enter(tx, self.reports, self.reporter)
        settled = rules.settle(tasks, self.manifest_id, tx.metadata)
        tx.uow.record(TASKS, board_id(self.reporter.plan_id), settled)

    def reply(self, tx: Transaction) -> Manifest | None:
        tasks = tx.uow.get(TASKS, board_id(self.reporter.plan_id))
        settled = any(isinstance(event, ManifestSettled) for _, event in tx.uow.events)
        return manifest_view(tasks, tasks.manifests[self.manifest_id]) if settled else None


def settle(dispatcher: Dispatcher, plan_id: str, id_: str, read: Reader) -> Manifest | None:
    known = dispatcher.repository.read(TASKS, board_id(plan_id))
    manifest = known.manifests[id_]
    reporter = Reporter(plan_id, manifest.host, Source.TRANSCRIPT)
    # A client must not be able to choose a file for whoever has the database to open.
    place = None if manifest.remote and not dispatcher.policy.remote else manifest.transcript
    found = read(manifest.host, place) if place else ()
    reports = [report for report in found if reporter.id_of(report.ref) in manifest.task_ids]
    return dispatcher.send(SettleManifest(reporter=reporter, manifest_id=id_, reports=reports))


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
