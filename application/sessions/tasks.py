"""Background tasks: recording what a host says, and settling what a turn left running."""

import logging
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, cast

from bythebook import wiring
from bythebook.dispatch import (
    Dispatcher,
    Facade,
    Limited,
    Name,
    Sent,
    Text,
    Transaction,
    Transport,
    in_session,
)
from bythebook.dispatch.arguments import without_secrets
from bythebook.domain.errors import Refused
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
from bythebook.projections.tasks import Manifest, Task, manifest_view, tree

_SWEPT, _AT_ONCE = 50, 4  # manifests
_MASKED = Text(keep=("kind", "ref", "status", "parent"))  # a description is often a command line


def _listed(_: Transport, reports: object) -> list[TaskReport]:
    given: list[object] = list(reports) if isinstance(reports, Iterable) else [None]
    if not all(isinstance(report, TaskReport) for report in given):
        raise Refused("invalid_argument", "Give the reports as a list of TaskReport.")
    return cast("list[TaskReport]", given)


Host = Annotated[str, Name("host's kind")]
Reader = Callable[[str, str], Iterable[TaskReport]]  # from a host's kind and a transcript's place
Reports = Annotated[Iterable[TaskReport], Sent(_listed, Annotated[list[TaskReport], _MASKED])]
Transcript = Annotated[
    str | os.PathLike[str] | None,
    Sent(lambda _, path: os.fspath(path), Annotated[str | None, Limited("transcript")]),
]


@dataclass
class Settled:
    items: list[Manifest]
    unread: dict[str, str]  # the transcripts that are worth reading, each with its host


class Tasks(Facade):
    """`host` names the kind of host, such as "claude-code". Saying a thing twice is harmless."""

    @in_session("POST /tasks", name="record_tasks")
    def record(self, host: Host, reports: Reports, *, recovered: bool = False) -> None:
        """The current step waits for each task that starts.

        With `recovered`, the reports come from a transcript, and no step begins to wait.
        """
        source = Source.TRANSCRIPT if recovered else Source.HOST
        reporter = Reporter(self._here.session.plan_id, host, source)
        if reports:
            self._commit(lambda tx: _enter(tx, reports, reporter))

    @in_session("POST /tasks/end-turn")
    def end_turn(
        self,
        host: Host,
        *,
        transcript: Transcript = None,
        running: Annotated[Iterable[str] | None, Sent(kind=list[str] | None)] = None,
    ) -> Manifest | None:
        """Records a manifest of the live tasks, if there are any.

        `transcript` is where to look later for endings that were missed. `running` is the host's
        own list of the tasks that still run, by its ids: any other is closed.
        """
        session, remote = self._here.session, self._here.policy.remote
        id_, reporter = board_id(session.plan_id), Reporter(session.plan_id, host, Source.HOST)
        place = cast("str | None", transcript)

        def decide(tx: Transaction) -> BackgroundTasks:
            tasks = tx.uow.get(TASKS, id_)
            gone = [] if running is None else rules.unlisted(tasks, host, set(running))
            tasks = _enter(tx, gone, reporter)
            left = rules.leave_running(tasks, reporter, session.id, place, remote, tx.metadata)
            return tx.uow.record(TASKS, id_, left)

        tasks = self._commit(decide).outcome
        manifest = rules.covering(tasks, host)
        return manifest_view(tasks, manifest) if manifest else None

    def settle(self, read: Reader = wiring.read_tasks) -> list[Manifest]:
        """Settles this session's manifests whose tasks have all ended, and returns those."""
        first = self._settle()
        found = {place: list(read(host, place)) for place, host in first.unread.items()}
        return first.items + (self._settle(found).items if found else [])

    @in_session("POST /tasks/settle", name="settle_tasks")
    def _settle(
        self, found: Annotated[dict[str, list[TaskReport]] | None, _MASKED] = None
    ) -> Settled:
        """No file that a caller names is opened. Read the `unread`, and give what was `found`."""
        unread, found, plan_id = {}, found or {}, self._here.session.plan_id

        def read(host: str, transcript: str) -> list[TaskReport]:
            if transcript not in found:
                unread[transcript] = host
            return found.get(transcript, [])

        manifests = [each.id for each in self._board().manifests.values() if not each.settled_at]
        settled = [_try_to_settle(self._here, plan_id, id_, read) for id_ in manifests]
        return Settled(list(filter(None, settled)), unread)

    @in_session("GET /tasks", name="list_tasks")
    def tree(self) -> list[Task]:
        """Every task, oldest first, each followed by its descendants."""
        return tree(self._board())

    def _board(self) -> BackgroundTasks:
        return self._here.repository.read(TASKS, board_id(self._here.session.plan_id))


def sweep(here: Dispatcher, read: Reader) -> list[Manifest]:
    """Tries the newest page of open manifests. An index leads past the settled ones."""
    from concurrent.futures import ThreadPoolExecutor  # slow to import, and a hook never sweeps

    def attempt(row: ManifestRow) -> Manifest | None:
        try:
            return _try_to_settle(here, row.plan_id, row.id, read)
        except Exception as error:  # it stays open for the next sweep, and the rest go on
            log("settling_failed", logging.WARNING, manifest=row.id, error=type(error).__name__)
            return None

    newest = Query(ManifestRow, [("status = ?", "open")], "recorded_at DESC, id DESC", _SWEPT)
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(filter(None, pool.map(attempt, here.repository.store.select(newest))))


def _try_to_settle(here: Dispatcher, plan_id: str, id_: str, read: Reader) -> Manifest | None:
    """From durable records alone. Returns the manifest, if it was this call that settled it."""
    manifest = here.repository.read(TASKS, board := board_id(plan_id)).manifests[id_]
    reporter = Reporter(plan_id, manifest.host, Source.TRANSCRIPT)
    # A client must not be able to choose a file for whoever has the database to open.
    place = None if manifest.remote and not here.policy.remote else manifest.transcript
    found = read(manifest.host, place) if place else ()
    given = {"reports": [each for each in found if reporter.id_of(each.ref) in manifest.task_ids]}
    reports = without_secrets({"reports": _MASKED}, given, here.steps.secrets.now())["reports"]

    def decide(tx: Transaction) -> Manifest | None:
        _enter(tx, reports, reporter)
        tasks = tx.uow.apply(TASKS, board, rules.settle, id_, tx.metadata)
        is_ours = any(isinstance(event, ManifestSettled) for _, event in tx.uow.events)
        return manifest_view(tasks, tasks.manifests[id_]) if is_ours else None

    return cast("Manifest | None", here.commit(decide, plan_id=plan_id).outcome)


def _enter(tx: Transaction, reports: Iterable[TaskReport], reporter: Reporter) -> BackgroundTasks:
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
            uow.apply(RUN, run_id, waits.begin_in_run, wait, metadata)
        elif launch:
            uow.apply(PLAN, plan_id, waits.begin_in_plan, wait, metadata)
    for id_ in filter(None, run_ids):
        uow.apply(RUN, id_, waits.end_in_run, background, plan_id, metadata)
    uow.apply(PLAN, plan_id, waits.end_in_plan, background, plan_id, metadata)
    return background
