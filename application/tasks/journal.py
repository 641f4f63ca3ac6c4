"""Entering reports in a session's journal, along with what they mean for its steps."""

from collections.abc import Iterable
from typing import Annotated

from bythebook.dispatch import (
    Text,
    Transaction,
)
from bythebook.domain.plan.state import PLAN
from bythebook.domain.progress import Wait
from bythebook.domain.run.state import RUN
from bythebook.domain.tasks import rules, waits
from bythebook.domain.tasks.reports import TaskReport
from bythebook.domain.tasks.rules import Reporter
from bythebook.domain.tasks.state import TASKS, BackgroundTasks, board_id

REPORTS = Text(keep=("kind", "ref", "status", "parent"))  # a description is often a command line
Reports = Annotated[list[TaskReport], REPORTS]


def enter(tx: Transaction, reports: Iterable[TaskReport], reporter: Reporter) -> BackgroundTasks:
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
            uow.record(RUN, run_id, waits.begin_in_run(uow.get(RUN, run_id), wait, metadata))
        elif launch:
            uow.record(PLAN, plan_id, waits.begin_in_plan(uow.get(PLAN, plan_id), wait, metadata))
    for id_ in filter(None, run_ids):
        uow.record(RUN, id_, waits.end_in_run(uow.get(RUN, id_), background, plan_id, metadata))
    uow.record(
        PLAN, plan_id, waits.end_in_plan(uow.get(PLAN, plan_id), background, plan_id, metadata)
    )
    return background
