"""Finishing, cancelling and failing a run."""

import pytest

from bythebook.domain.checkouts import Checkout
from bythebook.domain.progress import Progress
from bythebook.domain.run import answers, ending, holds, steps
from support.rules import FAILED, PASSED, Run, names, refused

CHECKED = {"check": "test -e x"}


def test_finish_refuses_in_order():
    run = Run()
    with refused("report_required"):
        run.do(ending.finish, " ")
    run.mark("s1")
    run.mark("s2", "in_progress")
    with refused("steps_open", ':\n- step 2 "Two" is in_progress\n- step 3 "Three" is pending'):
        run.do(ending.finish, "All well")
    assert [(e.code, e.step, e.attempted) for e in run.log] == [("steps_open", None, "finish")]
    run.mark("s2", "failed")
    with refused("step_failed", 'step 2 "Two"'):
        run.do(ending.finish, "All well")


@pytest.mark.parametrize(("count", "last"), [(10, '"No. 10" is pending'), (12, "- and 2 more")])
def test_ten_open_steps_are_named(count, last):
    with pytest.raises(Exception, match=f"{last}$"):
        Run(*[{}] * count).do(ending.finish, "All well")


def test_a_held_run_cannot_finish():
    run = Run("One")
    run.mark("s1")
    run.do(holds.ask, "Is that all?", None, False)
    with refused("held", "Is that all?"):
        run.do(ending.finish, "All well")
    assert [(e.code, e.step, e.attempted) for e in run.log] == [("held", None, "finish")]


def test_the_report_is_the_claim_for_post_checks_with_no_check():
    run = Run("One", post_checks=["Up", CHECKED, CHECKED])
    run.mark("s1")
    run.do(steps.waive, "p3", "Moot")

    run.do(ending.finish, "All well", checks={"p2": PASSED})

    assert (run.status, run.ended_at, run.report, run.reason) == ("done", run.now, "All well", None)
    assert run.progress_of("p1") == Progress("done", run.now, evidence="claimed")
    assert run.last("Finished", "vouched_for") == ("p1",)
    assert run.progress_of("p2") == Progress(
        "done", run.now, "The check exited 0.", "proven", begun=2, closed_by="ana"
    )
    assert (run.statuses[3], run.current, run.closed_steps) == ("skipped", [], 1)


def test_post_checks_must_all_pass_at_once():
    run = Run("One", post_checks=[CHECKED, CHECKED])
    run.mark("s1")
    with refused("check_failed", "post-check p2"):
        run.do(ending.finish, "All well", checks={"p1": PASSED, "p2": FAILED})
    assert names(run.log) == ["CheckRan", "CheckRan"]
    assert (run.status, run.statuses) == ("running", ["done", "pending", "pending"])


@pytest.mark.parametrize(
    ("rule", "status", "doing"),
    [(ending.cancel, "cancelled", "Cancelling a"), (ending.fail, "failed", "Failing a")],
)
def test_cancel_and_fail_abandon_what_is_open(rule, status, doing):
    run = Run("One", {"approval": True}, "Three")
    run.mark("s1", "skipped")
    with refused("reason_required", doing):
        run.do(rule, " ")

    run.do(rule, "No time")

    assert (run.status, run.ended_at, run.reason) == (status, run.now, "No time")
    abandoned = Progress("skipped", run.now, f"Run {status}: No time", skip_cause="abandoned")
    assert run.progress[1:] == (abandoned, abandoned)
    assert ending.abandoned(run.state) == ["s2", "s3"]
    assert (run.current, run.closed_steps, run.holds) == ([], 3, ())
    with refused("hold_closed", "withdrawn"):
        run.answer("approve", hold=run.past_holds[0])


def test_after_a_failed_step_only_fail_is_left():
    run = Run()
    run.mark("s1", "failed")
    with refused("step_failed"):
        run.do(ending.cancel, "Never mind")
    run.do(ending.fail, "It broke")
    assert (run.status, run.statuses) == ("failed", ["failed", "skipped", "skipped"])


def test_ending_a_run_ends_its_lease():
    run = Run()
    run.take_lease()
    run.do(ending.fail, "It broke")
    assert run.lease is None


@pytest.mark.parametrize(
    "command",
    [
        (ending.finish, "again"),
        (ending.cancel, "again"),
        (ending.fail, "again"),
        (steps.waive, "s1", "late"),
        (answers.set_field, "ticket", "T-1"),
    ],
)
def test_an_ended_run_is_final(command):
    run = Run()
    run.do(ending.cancel, "No time")
    with refused("run_closed", "Run 11111111 has ended as cancelled"):
        run.do(*command)


@pytest.mark.parametrize(
    ("first", "end"),
    [({}, "finish"), ({}, "cancel"), ({}, "fail"), ({"undo": {"title": "U"}}, "fail")],
)
def test_a_run_keeps_the_commit_at_which_its_work_stopped(first, end):
    def noting(state, caller):
        events = getattr(ending, end)(state, "That is all", caller)
        return [event.model_copy(update={"checkout": seen}) for event in events]

    run, seen = Run(first), Checkout(commit="a" * 40)
    assert run.history[0].model_copy(update={"checkout": seen}).mutate(None).started_on == seen
    run.work("s1")
    run.do(noting)
    run.work(*run.current)
    assert (run.finished_on if end == "finish" else run.stopped_on, run.running) == (seen, False)
