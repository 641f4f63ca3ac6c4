"""`session.tasks`: where a host says what its background tasks do."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, cast

from pydantic import Field

from bythebook import wiring
from bythebook.dispatch.dispatcher import Command, Dispatcher, Transaction
from bythebook.dispatch.operation import Limited, Name, Operation
from bythebook.dispatch.transport import Transport
from bythebook.domain.errors import Refused
from bythebook.domain.tasks import rules
from bythebook.domain.tasks.reports import TaskReport
from bythebook.domain.tasks.rules import Reporter
from bythebook.domain.tasks.state import TASKS, BackgroundTasks, Source, board_id
from bythebook.projections.tasks import Manifest, Task, manifest_view, tree
from bythebook.tasks import journal, settling

Host = Annotated[str, Name("host's kind")]


class ListTasks(Operation):
    """Oldest first, each followed by its descendants."""

    def handle(self, dispatcher: Dispatcher) -> list[Task]:
        return tree(_tasks_of(dispatcher))


class RecordTasks(Command):
    """What the host says of its tasks. Saying a thing twice is harmless."""

    host: Host
    reports: Annotated[list[TaskReport], journal.REPORTS]
    recovered: bool = False

    def decide(self, tx: Transaction) -> None:
        source = Source.TRANSCRIPT if self.recovered else Source.HOST
        journal.enter(tx, self.reports, Reporter(tx.session.plan_id, self.host, source))


class EndTurn(Command):
    """Records a manifest of the live tasks, if there are any."""

    host: Host
    transcript: Annotated[str | None, Limited("transcript")] = None
    running: list[str] | None = None

    def decide(self, tx: Transaction) -> None:
        id_, remote = board_id(tx.session.plan_id), tx.dispatcher.policy.remote
        reporter = Reporter(tx.session.plan_id, self.host, Source.HOST)
        tasks = tx.uow.get(TASKS, id_)
        gone = [] if self.running is None else rules.unlisted(tasks, self.host, set(self.running))
        tasks = journal.enter(tx, gone, reporter)
        left = rules.leave_running(
            tasks, reporter, tx.session.id, self.transcript, remote, tx.metadata
        )
        tx.uow.record(TASKS, id_, left)

    def reply(self, tx: Transaction) -> Manifest | None:
        tasks = tx.uow.get(TASKS, board_id(tx.session.plan_id))
        manifest = rules.covering(tasks, self.host)
        return manifest_view(tasks, manifest) if manifest else None


@dataclass
class Settled:
    items: list[Manifest]
    unread: dict[str, str]  # the transcripts that are worth reading, each with its host


class SettleTasks(Operation):
    """No file that a caller names is opened. Read those that are `unread`, and ask again."""

    found: Annotated[dict[str, list[TaskReport]], journal.REPORTS] = Field(
        default={}, description="By transcript."
    )

    def handle(self, dispatcher: Dispatcher) -> Settled:
        unread, plan_id = {}, dispatcher.session.plan_id

        def read(host: str, transcript: str) -> list[TaskReport]:
            if transcript not in self.found:
                unread[transcript] = host
            return self.found.get(transcript, [])

        manifests = [m.id for m in _tasks_of(dispatcher).manifests.values() if not m.settled_at]
        settled = [settling.settle(dispatcher, plan_id, id_, read) for id_ in manifests]
        return Settled(list(filter(None, settled)), unread)


class Tasks:
    """`host` names the kind of host, such as "claude-code". Saying a thing twice is harmless."""

    def __init__(self, transport: Transport) -> None:
        self._send = transport.send

    def record(self, host: str, reports: Iterable[TaskReport], *, recovered: bool = False) -> None:
        """The current step waits for each task that starts.

        With `recovered`, the reports come from a transcript, and no step begins to wait.
        """
        given = list(reports) if isinstance(reports, Iterable) else [None]
        if not all(isinstance(report, TaskReport) for report in given):
            raise Refused("invalid_argument", "Give the reports as a list of TaskReport.")
        record = RecordTasks(host=host, reports=given, recovered=recovered)
        if given:
            self._send(record)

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
        place = None if transcript is None else os.fspath(transcript)
        return self._send(EndTurn(host=host, transcript=place, running=cast("Any", running)))

    def settle(self, read: settling.Reader = wiring.read_tasks) -> list[Manifest]:
        """Settles this session's manifests whose tasks have all ended, and returns those."""
        first = self._send(SettleTasks())
        found = {place: list(read(host, place)) for place, host in first.unread.items()}
        return first.items + (self._send(SettleTasks(found=found)).items if found else [])

    def tree(self) -> list[Task]:
        """Every task, oldest first, each followed by its descendants."""
        return self._send(ListTasks())


def _tasks_of(dispatcher: Dispatcher) -> BackgroundTasks:
    return dispatcher.repository.read(TASKS, board_id(dispatcher.session.plan_id))
