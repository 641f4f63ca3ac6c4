"""A task's life, and a manifest's.

Reports come twice, late and out of order, since a transcript repeats what the host has said. So
one that tells nothing new yields nothing, and none reopens a task.
"""

from collections.abc import Collection
from typing import NamedTuple

from bythebook.domain.events import Decision, EventMetadata, derived_id
from bythebook.domain.tasks.events import Closed, ManifestRecorded, ManifestSettled, Opened, Updated
from bythebook.domain.tasks.reports import TaskReport
from bythebook.domain.tasks.state import BackgroundTasks, ManifestState, Source, TaskState, task_id


class Reporter(NamedTuple):
    """Whose tasks these are, and how we hear of them."""

    plan_id: str
    host: str
    source: Source

    def id_of(self, ref: str) -> str:
        return task_id(self.plan_id, self.host, ref)


def is_launch(background: BackgroundTasks, report: TaskReport, reporter: Reporter) -> bool:
    """Whether the current step launched it. One that is found afterwards may be of any age."""
    new = report.kind == "start" and reporter.id_of(report.ref) not in background.tasks
    return new and reporter.source is Source.HOST and not report.parent


def hear(
    background: BackgroundTasks,
    report: TaskReport,
    reporter: Reporter,
    run_id: str | None,
    metadata: EventMetadata,
) -> Decision:
    id_ = reporter.id_of(report.ref)
    if id_ not in background.tasks:
        if report.kind in ("update", "unlisted") and not report.status:
            return
        opened = Opened(
            **metadata,
            task_id=id_,
            host=reporter.host,
            ref=report.ref,
            parent_id=_parent_id(background, id_, report, reporter),
            run_id=run_id,
            description=report.description,
        )
        yield opened
        background = opened.mutate(background)
    task = background.tasks[id_]
    yield from _news(
        task, report, reporter.source, _parent_id(background, id_, report, reporter), metadata
    )
    if task.live and report.ending:
        yield Closed(
            **metadata,
            task_id=id_,
            status=report.status,
            ending=report.ending,
            source=reporter.source,
            summary=report.summary,
        )


def unlisted(background: BackgroundTasks, host: str, running: Collection[str]) -> list[TaskReport]:
    """A task that died with its host sends no notice."""
    return [TaskReport("unlisted", t.ref) for t in background.live(host) if t.ref not in running]


def covering(background: BackgroundTasks, host: str) -> ManifestState | None:
    """The open manifest that lists every live task."""
    live = {task.id for task in background.live(host)}
    manifests = reversed(background.manifests.values())
    return next((m for m in manifests if live and live <= set(m.task_ids)), None)


def leave_running(
    background: BackgroundTasks,
    reporter: Reporter,
    session: str,
    transcript: str | None,
    remote: bool,
    metadata: EventMetadata,
) -> Decision:
    """Turn after turn may end with the same tasks running, and one manifest does for all."""
    live = background.live(reporter.host)
    if live and not covering(background, reporter.host):
        yield ManifestRecorded(
            **metadata,
            manifest_id=derived_id("manifest", reporter.plan_id, str(len(background.manifests))),
            plan_id=reporter.plan_id,
            session=session,
            host=reporter.host,
            task_ids=tuple(task.id for task in live),
            transcript=transcript,
            remote=remote,
        )


def settle(background: BackgroundTasks, manifest_id: str, metadata: EventMetadata) -> Decision:
    manifest = background.manifests[manifest_id]
    if not manifest.settled_at and not any(background.tasks[id_].live for id_ in manifest.task_ids):
        yield ManifestSettled(**metadata, manifest_id=manifest_id)


def _news(
    task: TaskState,
    report: TaskReport,
    source: Source,
    parent_id: str | None,
    metadata: EventMetadata,
) -> Decision:
    """A live task takes the host's latest status. Of all else, only what it lacks."""
    if task.live:
        latest = not task.status or (report.kind == "update" and source is Source.HOST)
        status = report.status if latest and not report.ending else None
        summary = ""
    else:
        status = report.status if report.ending and not task.status else None
        summary = report.summary if report.ending and not task.summary else ""
    status = None if status == task.status else status
    parent_id = None if task.parent_id else parent_id
    description = "" if task.description else report.description
    if status or parent_id or description or summary:
        yield Updated(
            **metadata,
            task_id=task.id,
            status=status,
            parent_id=parent_id,
            description=description,
            summary=summary,
        )


def _parent_id(
    background: BackgroundTasks, id_: str, report: TaskReport, reporter: Reporter
) -> str | None:
    """None if the task would become its own ancestor."""
    parent_id = above = reporter.id_of(report.parent) if report.parent else None
    while above and above != id_:
        above = background.tasks[above].parent_id if above in background.tasks else None
    return None if above else parent_id
