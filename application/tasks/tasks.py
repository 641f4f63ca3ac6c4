"""`session.tasks`: where a host says what its background tasks do."""

import os
from collections.abc import Iterable

from bythebook import wiring
from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.run.guards import Caller
from bythebook.domain.tasks import rules
from bythebook.domain.tasks.reports import TaskReport
from bythebook.domain.tasks.rules import Reporter
from bythebook.domain.tasks.state import TASKS, BackgroundTasks, Source, board_id
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.guidance import SessionState
from bythebook.projections.tasks import Manifest, Task, manifest_view, tree
from bythebook.sessions.desk import Desk
from bythebook.tasks import journal, settling


class Tasks:
    """`host` names the kind of host, such as "claude-code". Saying a thing twice is harmless."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._id = board_id(desk.plan_id)

    def record(self, host: str, reports: Iterable[TaskReport], *, recovered: bool = False) -> None:
        """The current step waits for each task that starts.

        With `recovered`, the reports come from a transcript, and no step begins to wait.
        """
        reporter, given = self._reporter(host, recovered), _checked(reports)

        def decide(uow: UnitOfWork, _: SessionState, caller: Caller) -> None:
            journal.enter(uow, given, reporter, self._desk.runtime.commands, caller.metadata)

        if given:
            self._desk.command(decide)

    def end_turn(
        self,
        host: str,
        *,
        transcript: str | os.PathLike[str] | None = None,
        running: Iterable[str] | None = None,
    ) -> Manifest | None:
        """Records a manifest of the live tasks, if there are any.

        `transcript` is where to look later for endings that were missed. `running` is the host's
        own list of the tasks that still run, by its ids: any other is closed.
        """
        if isinstance(running, str):
            raise Refused("invalid_argument", "`running` is a list of the host's task ids.")
        reporter, desk, remote = self._reporter(host), self._desk, self._desk.runtime.remote
        place = None if transcript is None else limits.note(os.fspath(transcript), "transcript")
        listed = None if running is None else set(running)

        def decide(uow: UnitOfWork, _: SessionState, caller: Caller) -> None:
            background = uow.get(TASKS, self._id)
            gone = [] if listed is None else rules.unlisted(background, host, listed)
            background = journal.enter(uow, gone, reporter, desk.runtime.commands, caller.metadata)
            left = rules.leave_running(
                background, reporter, desk.session_id, place, remote, caller.metadata
            )
            uow.record(TASKS, self._id, left)

        background = desk.command(decide).get(TASKS, self._id)
        manifest = rules.covering(background, host)
        return manifest_view(background, manifest) if manifest else None

    def settle(self, read: settling.Reader = wiring.read_tasks) -> list[Manifest]:
        """Settles this session's manifests whose tasks have all ended, and returns those."""
        desk, manifests = self._desk, self._board().manifests.values()
        settled = [
            settling.settle(desk.runtime, desk.actor, desk.plan_id, manifest.id, read)
            for manifest in manifests
            if not manifest.settled_at
        ]
        return list(filter(None, settled))

    def tree(self) -> list[Task]:
        """Every task, oldest first, each followed by its descendants."""
        return tree(self._board())

    def _board(self) -> BackgroundTasks:
        return self._desk.runtime.repository.view(lambda uow: uow.get(TASKS, self._id))

    def _reporter(self, host: str, recovered: bool = False) -> Reporter:
        source = Source.TRANSCRIPT if recovered else Source.HOST
        return Reporter(self._desk.plan_id, limits.name(host, "host's kind"), source)


def _checked(reports: Iterable[TaskReport]) -> list[TaskReport]:
    given = list(reports) if isinstance(reports, Iterable) else [None]
    checked = [report for report in given if isinstance(report, TaskReport)]
    if len(checked) < len(given):
        raise Refused("invalid_argument", "Give the reports as a list of TaskReport.")
    return checked
