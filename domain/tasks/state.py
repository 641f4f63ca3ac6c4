"""What is known about a session's tasks. Its stream is their journal."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from bythebook.domain.events import Aggregate, derived_id


class Ending(StrEnum):
    """What told us that a task had ended."""

    UPDATE = "update"  # an update with a final status
    NOTICE = "notice"  # a completion notice
    END_TURN = "end_turn"  # the child's own transcript ends its turn
    UNLISTED = "unlisted"  # the host no longer lists it as running


class Source(StrEnum):
    HOST = "host"  # the host said so as it happened
    TRANSCRIPT = "transcript"  # found afterwards


class TaskState(NamedTuple):
    id: str
    host: str
    ref: str  # the host's own id for it
    description: str
    parent_id: str | None
    run_id: str | None  # the run whose step waits for it
    opened_at: datetime
    status: str | None = None  # in the host's own word, if it gave one
    summary: str = ""
    ending: Ending | None = None
    source: Source | None = None
    closed_at: datetime | None = None

    @property
    def live(self) -> bool:
        return self.ending is None


class ManifestState(NamedTuple):
    id: str
    plan_id: str
    user: str
    session: str
    host: str
    task_ids: tuple[str, ...]
    transcript: str | None
    remote: bool  # a server's client named the transcript, so it is a path on another machine
    recorded_at: datetime
    settled_at: datetime | None = None

    @property
    def status(self) -> str:
        return "settled" if self.settled_at else "open"


class BackgroundTasks(NamedTuple):
    tasks: dict[str, TaskState] = {}  # noqa: RUF012 (never changed in place; oldest first)
    manifests: dict[str, ManifestState] = {}  # noqa: RUF012

    def with_task(self, task: TaskState) -> "BackgroundTasks":
        return self._replace(tasks={**self.tasks, task.id: task})

    def with_manifest(self, manifest: ManifestState) -> "BackgroundTasks":
        return self._replace(manifests={**self.manifests, manifest.id: manifest})

    def live(self, host: str) -> list[TaskState]:
        return [task for task in self.tasks.values() if task.live and task.host == host]


TASKS = Aggregate("Tasks", BackgroundTasks, BackgroundTasks())


def board_id(plan_id: str) -> str:
    return derived_id("tasks", plan_id)


def task_id(plan_id: str, host: str, ref: str) -> str:
    """Never from the tool call's id, which later messages may lack."""
    return derived_id("task", plan_id, host, ref)
