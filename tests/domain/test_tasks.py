"""Background tasks, their manifests, and the steps that wait for them."""

import pytest

from bythebook.domain.ids import derived_id
from bythebook.domain.plan import gate
from bythebook.domain.progress import Wait
from bythebook.domain.run import execution, holds
from bythebook.domain.tasks import rules, waits
from bythebook.domain.tasks.reports import TaskReport
from bythebook.domain.tasks.rules import Reporter
from bythebook.domain.tasks.state import BackgroundTasks, ManifestState, Source, TaskState, task_id
from support.rules import ACT, PASSED, Run, act, after, at, marked, names, planned, refused

HOST = Reporter("plan", "claude", Source.HOST)
EMPTY = BackgroundTasks()


def heard(board, kind, ref="t1", status=None, reporter=HOST, seconds=0, **more):
    report = TaskReport(kind, ref, status, **more)
    return after(board, rules.hear(board, report, reporter, "run", act("ana", seconds)))


def task(board, ref="t1"):
    return board.tasks[task_id("plan", "claude", ref)]


def left_running(board):
    return after(board, rules.leave_running(board, HOST, "chat", "chat.jsonl", True, ACT))


def wait(ref, host="claude"):
    return Wait(host=host, ref=ref, description="Build")


STARTED = heard(EMPTY, "start", description="Build")


def test_a_task_is_opened_updated_then_closed():
    opened = TaskState(HOST.id_of("t1"), "claude", "t1", "Build", None, "run", ACT["at"])
    assert task(heard(EMPTY, "start", description="Build")) == opened
    board = heard(STARTED, "update", status="paused", description="Renamed", summary="Early")
    assert task(board) == opened._replace(status="paused")
    board = heard(board, "update", status="killed", seconds=5, summary="Cut short")
    closed = {"ending": "update", "source": "host", "closed_at": at(5)}
    assert task(board) == opened._replace(status="killed", summary="Cut short", **closed)


@pytest.mark.parametrize(
    ("known", "report"),
    [
        (EMPTY, TaskReport("update", "t1")),
        (EMPTY, TaskReport("unlisted", "t1")),
        (STARTED, TaskReport("update", "t1")),
        (heard(STARTED, "update", status="paused"), TaskReport("update", "t1", "paused")),
        (heard(STARTED, "update", status="paused"), TaskReport("start", "t1", "running")),
        (heard(STARTED, "end_turn"), TaskReport("update", "t1", "running", summary="Early")),
        (
            heard(STARTED, "notice", status="killed", summary="Cut short"),
            TaskReport("notice", "t1", "completed", summary="All well"),
        ),
    ],
)
def test_a_report_that_tells_nothing_new_records_nothing(known, report):
    assert list(rules.hear(known, report, HOST, None, ACT)) == []


def test_a_late_report_supplies_what_the_task_lacks():
    assert task(heard(STARTED, "start", status="running")).status == "running"
    board = heard(heard(EMPTY, "update", status="running"), "start", description="Build")
    assert (task(board).status, task(board).description) == ("running", "Build")

    board = heard(heard(STARTED, "end_turn"), "update", status="completed")
    board = heard(board, "notice", status="failed", summary="All well")
    assert task(board)[7:10] == ("completed", "All well", "end_turn")
    assert task(heard(board, "start", parent="t0"))[7:9] == ("completed", "All well")


def test_an_ending_is_recorded_once():
    ending = rules.hear(STARTED, TaskReport("update", "t1", "failed"), HOST, None, ACT)
    assert names(ending) == ["Closed"]
    assert task(heard(EMPTY, "start", status="completed")).ending == "update"


def test_tasks_form_a_tree_and_none_is_its_own_ancestor():
    board = heard(heard(STARTED, "start", "t2", parent="t1"), "start", "t3", parent="t2")
    assert task(board, "t3").parent_id == HOST.id_of("t2")
    assert heard(board, "start", "t1", parent="t3") == board
    assert heard(board, "start", "t3", parent="t1") == board
    assert task(heard(board, "update", "t3", "paused"), "t3").parent_id == HOST.id_of("t2")
    assert task(heard(board, "start", "t1", parent="t0")).parent_id == HOST.id_of("t0")
    assert task(heard(EMPTY, "start", parent="t1")).parent_id is None
    opening = rules.hear(board, TaskReport("start", "t4", parent="t1"), HOST, None, ACT)
    assert names(opening) == ["Opened"]


def test_a_launch_is_a_new_task_of_the_agent_s_own_that_the_host_reports():
    start = TaskReport("start", "t1")
    assert rules.is_launch(EMPTY, start, HOST)
    assert not rules.is_launch(STARTED, start, HOST)
    assert not rules.is_launch(EMPTY, start, HOST._replace(source=Source.TRANSCRIPT))
    assert not rules.is_launch(EMPTY, TaskReport("update", "t1", "running"), HOST)
    assert not rules.is_launch(EMPTY, TaskReport("start", "t1", parent="t0"), HOST)


def test_a_live_task_that_its_host_no_longer_lists_has_ended():
    board = heard(heard(STARTED, "start", "t2"), "end_turn", "t3")
    board = heard(board, "start", "t4", reporter=HOST._replace(host="other"))
    assert rules.unlisted(board, "claude", ["t2"]) == [TaskReport("unlisted", "t1")]
    assert task(heard(board, "unlisted")).ending == "unlisted"


def test_one_manifest_does_until_another_task_is_left_running():
    assert left_running(EMPTY) == EMPTY
    board = left_running(left_running(STARTED))
    first_id, whose = derived_id("manifest", "plan", "0"), ("plan", "ana", "chat", "claude")
    first = ManifestState(first_id, *whose, (HOST.id_of("t1"),), "chat.jsonl", True, ACT["at"])
    assert board.manifests == {first_id: first}

    board = left_running(heard(board, "start", "t2"))
    board = heard(board, "end_turn", "t2")
    assert len(board.manifests) == 2
    assert len(rules.covering(board, "claude").task_ids) == 2
    assert rules.covering(heard(board, "end_turn"), "claude") is None


def test_a_manifest_is_settled_once_when_all_its_tasks_have_ended():
    board = left_running(heard(STARTED, "start", "t2"))
    (manifest,) = board.manifests.values()
    board = heard(heard(board, "end_turn"), "start", "t3")
    assert (manifest.status, list(rules.settle(board, manifest.id, ACT))) == ("open", [])
    board = heard(board, "end_turn", "t2")
    board = after(board, rules.settle(board, manifest.id, act("ana", 5)))
    settled = board.manifests[manifest.id]
    assert (settled.status, settled.settled_at) == ("settled", at(5))
    assert list(rules.settle(board, manifest.id, ACT)) == []


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"kind": "finish"}, "invalid_argument", "start, update, notice"),
        ({"kind": "notice"}, "status_required", "'t1'"),
        ({"ref": " "}, "invalid_argument", "task's id"),
        ({"status": " "}, "invalid_argument", "task's status"),
        ({"parent": " "}, "invalid_argument", "parent task's id"),
        ({"summary": 7}, "invalid_argument", "task's summary"),
        ({"description": 7}, "invalid_argument", "task's description"),
    ],
)
def test_a_report_is_checked(fields, code, words):
    with refused(code, words):
        TaskReport(**{"kind": "start", "ref": "t1"} | fields)


def launch(run, *launched):
    for each in launched:
        run.do(lambda run, caller, each=each: waits.begin_in_run(run, each, caller.metadata))


def test_a_run_s_step_waits_for_the_tasks_that_it_launched():
    run = Run()
    launch(run, wait("t1"), wait("t2"), wait("t1", "other"))
    assert not gate.has_work(planned(""), run.state)
    with refused("tasks_running", 'ended: task t1 "Build", task t2 "Build", task t1 "Build".'):
        run.mark("s1")

    board = heard(heard(STARTED, "start", "t2"), "notice", status="failed")
    events = run.do(lambda run, caller: waits.end_in_run(run, board, "plan", caller.metadata))

    assert [event.status for event in events] == ["failed"]
    assert run.progress[0].waits == (wait("t2"), wait("t1", "other"))
    run.mark("s1", "failed")
    assert list(waits.begin_in_run(run.state, wait("t3"), ACT)) == []


@pytest.mark.parametrize(("count", "end"), [(5, 't4 "Build". '), (6, 't4 "Build" and 1 more. ')])
def test_neither_the_executor_nor_a_person_closes_a_step_that_waits(count, end):
    run = Run({"run": "make"})
    launch(run, *(wait(f"t{number}") for number in range(count)))
    run.take_lease()
    run.attempt("s1", PASSED)
    with refused("tasks_running", end):
        run.do(execution.close_executed, "s1")
    run.do(holds.need_person, ["s1"])
    with refused("tasks_running"):
        run.answer("done", "Did it")


def test_an_own_step_waits_for_the_tasks_that_it_launched():
    free = planned("ab")
    plan = after(free, waits.begin_in_plan(free, wait("t1"), ACT))
    assert plan.own[0].progress.waits == (wait("t1"),)
    with refused("tasks_running"):
        marked(plan, 0, "done")
    assert list(waits.end_in_plan(plan, STARTED, "plan", ACT)) == []
    assert after(plan, waits.end_in_plan(plan, heard(STARTED, "end_turn"), "plan", ACT)) == free
    assert list(waits.begin_in_plan(planned(""), wait("t1"), ACT)) == []


def test_a_transcript_s_status_does_not_replace_the_host_s():
    paused, found = heard(STARTED, "update", status="paused"), HOST._replace(source="transcript")
    assert task(heard(paused, "update", status="running")).status == "running"
    assert task(heard(paused, "update", status="running", reporter=found)).status == "paused"


def test_a_task_with_no_description_is_named_by_its_id():
    assert Wait(host="claude", ref="t1", description="").label == "task t1"


def test_a_task_s_long_id_and_description_are_cut_where_a_step_names_it():
    wait = Wait(host="host", ref="r" * 100, description="d" * 100)
    assert wait.label == f'task {"r" * 39}… "{"d" * 79}…"'
