"""Entering reports in a session's journal, along with what they mean for its steps."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from bythebook.domain.events import Act
from bythebook.domain.plan.state import PLAN
from bythebook.domain.progress import Wait
from bythebook.domain.run.state import RUN
from bythebook.domain.tasks import rules, waits
from bythebook.domain.tasks.reports import TaskReport
from bythebook.domain.tasks.rules import Reporter
from bythebook.domain.tasks.state import TASKS, Board, board_id
from bythebook.ledger.change import Change
from bythebook.runs.commands import Commands


def enter(
    change: Change, reports: Iterable[TaskReport], reporter: Reporter, commands: Commands, act: Act
) -> Board:
    plan_id, stream_id = reporter.plan_id, board_id(reporter.plan_id)
    board, run_id = change.get(TASKS, stream_id), change.get(PLAN, plan_id).run_id
    run_ids = {run_id, *(task.run_id for task in board.live(reporter.host))}
    for report in reports:
        if run_id:
            mask = partial(commands.without_secrets, change.get(RUN, run_id).protocol)
            report = replace(
                report, description=mask(report.description), summary=mask(report.summary)
            )
        launch = rules.is_launch(board, report, reporter)
        heard = rules.hear(board, report, reporter, run_id if launch else None, act)
        board = change.decide(TASKS, stream_id, heard)
        wait = Wait(host=reporter.host, ref=report.ref, description=report.description)
        if launch and run_id:
            change.decide(RUN, run_id, waits.begin_in_run(change.get(RUN, run_id), wait, act))
        elif launch:
            change.decide(PLAN, plan_id, waits.begin_in_plan(change.get(PLAN, plan_id), wait, act))
    for id_ in filter(None, run_ids):
        change.decide(RUN, id_, waits.end_in_run(change.get(RUN, id_), board, plan_id, act))
    change.decide(PLAN, plan_id, waits.end_in_plan(change.get(PLAN, plan_id), board, plan_id, act))
    return board
