"""`session.tasks`: where a host says what its background tasks do."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, cast

from bythebook import wiring
from bythebook.dispatch import Facade, Limited, Name, Sent, Transaction, Transport, in_session
from bythebook.domain.errors import Refused
from bythebook.domain.tasks import rules
from bythebook.domain.tasks.reports import TaskReport
from bythebook.domain.tasks.rules import Reporter
from bythebook.domain.tasks.state import TASKS, BackgroundTasks, Source, board_id
from bythebook.projections.tasks import Manifest, Task, manifest_view, tree
from bythebook.tasks import journal

Host = Annotated[str, Name("host's kind")]


def _listed(_: Transport, reports: object) -> list[TaskReport]:
    given: list[Any] = list(reports) if isinstance(reports, Iterable) else [None]
    if not all(isinstance(report, TaskReport) for report in given):
        raise Refused("invalid_argument", "Give the reports as a list of TaskReport.")
    return given


Reports = Annotated[Iterable[TaskReport], Sent(_listed, journal.Reports)]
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
            self._commit(lambda tx: journal.enter(tx, reports, reporter))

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
            tasks = journal.enter(tx, gone, reporter)
            left = rules.leave_running(tasks, reporter, session.id, place, remote, tx.metadata)
            return tx.uow.record(TASKS, id_, left)

        tasks = self._commit(decide).outcome
        manifest = rules.covering(tasks, host)
        return manifest_view(tasks, manifest) if manifest else None

    def settle(self, read: journal.Reader = wiring.read_tasks) -> list[Manifest]:
        """Settles this session's manifests whose tasks have all ended, and returns those."""
        first = self._settle()
        found = {place: list(read(host, place)) for place, host in first.unread.items()}
        return first.items + (self._settle(found).items if found else [])

    @in_session("POST /tasks/settle", name="settle_tasks")
    def _settle(
        self, found: Annotated[dict[str, list[TaskReport]] | None, journal.REPORTS] = None
    ) -> Settled:
        """No file that a caller names is opened. Read the `unread`, and give what was `found`."""
        unread, found, plan_id = {}, found or {}, self._here.session.plan_id

        def read(host: str, transcript: str) -> list[TaskReport]:
            if transcript not in found:
                unread[transcript] = host
            return found.get(transcript, [])

        manifests = [each.id for each in self._board().manifests.values() if not each.settled_at]
        settled = [journal.settle(self._here, plan_id, id_, read) for id_ in manifests]
        return Settled(list(filter(None, settled)), unread)

    @in_session("GET /tasks", name="list_tasks")
    def tree(self) -> list[Task]:
        """Every task, oldest first, each followed by its descendants."""
        return tree(self._board())

    def _board(self) -> BackgroundTasks:
        return self._here.repository.read(TASKS, board_id(self._here.session.plan_id))
