"""Everything that can happen to a task or a manifest."""

from typing import Annotated

from bythebook.domain.events import Erasable, Event, FreeText
from bythebook.domain.tasks.state import BackgroundTasks, Ending, ManifestState, Source, TaskState


class Opened(Event, topic="Tasks.Opened"):
    """The agent's host has started a background task."""

    task_id: str
    host: str
    ref: str
    parent_id: str | None = None
    run_id: str | None = None
    description: FreeText

    def mutate(self, background: BackgroundTasks) -> BackgroundTasks:
        known = (self.host, self.ref, self.description, self.parent_id, self.run_id)
        return background.with_task(TaskState(self.task_id, *known, self.at))


class Updated(Event, topic="Tasks.Updated"):
    """There is news of a background task. It holds only what is new."""

    task_id: str
    status: str | None = None
    parent_id: str | None = None
    description: Annotated[str, Erasable("")] = ""
    summary: Annotated[str, Erasable("")] = ""

    def mutate(self, background: BackgroundTasks) -> BackgroundTasks:
        task = background.tasks[self.task_id]
        return background.with_task(
            task._replace(
                status=self.status or task.status,
                parent_id=self.parent_id or task.parent_id,
                description=self.description or task.description,
                summary=self.summary or task.summary,
            )
        )


class Closed(Event, topic="Tasks.Closed"):
    """A background task has ended."""

    task_id: str
    status: str | None = None
    ending: Ending
    source: Source
    summary: Annotated[str, Erasable("")] = ""

    def mutate(self, background: BackgroundTasks) -> BackgroundTasks:
        return background.with_task(
            background.tasks[self.task_id]._replace(
                status=self.status,
                summary=self.summary,
                ending=self.ending,
                source=self.source,
                closed_at=self.at,
            )
        )


class ManifestRecorded(Event, topic="Tasks.ManifestRecorded"):
    """A turn ended while these background tasks were running."""

    manifest_id: str
    plan_id: str
    session: str
    host: str
    task_ids: tuple[str, ...]
    transcript: Annotated[str | None, Erasable(None)] = None
    remote: bool = False

    def mutate(self, background: BackgroundTasks) -> BackgroundTasks:
        whose = (self.plan_id, self.by, self.session, self.host)
        return background.with_manifest(
            ManifestState(
                self.manifest_id, *whose, self.task_ids, self.transcript, self.remote, self.at
            )
        )


class ManifestSettled(Event, topic="Tasks.ManifestSettled"):
    """All the tasks of that manifest have ended."""

    manifest_id: str

    def mutate(self, background: BackgroundTasks) -> BackgroundTasks:
        return background.with_manifest(
            background.manifests[self.manifest_id]._replace(settled_at=self.at)
        )
