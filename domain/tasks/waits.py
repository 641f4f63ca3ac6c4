"""A step waits for the tasks that it launched.

The wait is kept with the step, in its run or its plan, so that closing a step or building a
reminder never has to load the tasks.
"""

from bythebook.domain.events import Decision, EventMetadata
from bythebook.domain.plan import events as plan_events
from bythebook.domain.plan import focus
from bythebook.domain.plan.state import Plan
from bythebook.domain.progress import Wait
from bythebook.domain.run import events as run_events
from bythebook.domain.run.state import ProtocolRun
from bythebook.domain.tasks.state import BackgroundTasks, TaskState, task_id


def begin_in_run(run: ProtocolRun, wait: Wait, metadata: EventMetadata) -> Decision:
    if step := focus.latest(focus.run_in_hand(run)):
        yield run_events.TaskLaunched(**metadata, step=step, **dict(wait))


def begin_in_plan(plan: Plan, wait: Wait, metadata: EventMetadata) -> Decision:
    if (number := focus.latest(focus.own_in_hand(plan))) is not None:
        yield plan_events.TaskLaunched(**metadata, number=number, **dict(wait))


def end_in_run(
    run: ProtocolRun, background: BackgroundTasks, plan_id: str, metadata: EventMetadata
) -> Decision:
    for step in run.current:
        for wait in run.progress_of(step).waits:
            if task := _ended(wait, background, plan_id):
                yield run_events.TaskEnded(
                    **metadata, step=step, host=wait.host, ref=wait.ref, status=task.status
                )


def end_in_plan(
    plan: Plan, background: BackgroundTasks, plan_id: str, metadata: EventMetadata
) -> Decision:
    for number, own in enumerate(plan.own):
        for wait in own.progress.waits:
            if _ended(wait, background, plan_id):
                yield plan_events.TaskEnded(**metadata, number=number, host=wait.host, ref=wait.ref)


def _ended(wait: Wait, background: BackgroundTasks, plan_id: str) -> TaskState | None:
    """A wait names its task as the host does, so after a hand-over either session can end it."""
    task = background.tasks.get(task_id(plan_id, wait.host, wait.ref))
    return task if task and not task.live else None
