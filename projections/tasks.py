"""Tasks and manifests as callers see them. These classes are public."""

from dataclasses import dataclass
from datetime import datetime

from bythebook.domain.tasks.state import BackgroundTasks, Ending, ManifestState, Source, TaskState
from bythebook.projections.views import View


@dataclass
class Task(View):
    id: str
    host: str
    ref: str  # the host's own id for it
    description: str
    parent_id: str | None
    live: bool
    status: str | None  # in the host's own word, if it gave one
    operations: tuple[str, ...]  # what a host may offer its user
    summary: str
    ending: Ending | None
    source: Source | None
    opened_at: datetime
    closed_at: datetime | None


@dataclass
class Manifest(View):
    """The tasks that a turn left running."""

    id: str
    user: str
    session: str
    recorded_at: datetime
    settled_at: datetime | None
    tasks: list[Task]


def tree(background: BackgroundTasks) -> list[Task]:
    """Every task, each followed by its descendants."""
    children: dict[str | None, list[TaskState]] = {}
    for task in reversed(background.tasks.values()):
        parent = task.parent_id if task.parent_id in background.tasks else None
        children.setdefault(parent, []).append(task)
    listed, stack = [], children.get(None, [])
    while stack:
        listed.append(task_view(stack.pop()))
        stack += children.get(listed[-1].id, [])
    return listed


def task_view(task: TaskState) -> Task:
    return Task.of(task, operations=("stop",) if task.live else ())


def manifest_view(background: BackgroundTasks, manifest: ManifestState) -> Manifest:
    tasks = [task_view(background.tasks[id_]) for id_ in manifest.task_ids]
    return Manifest.of(manifest, tasks=tasks)
