"""Closing a run's steps: in order, with evidence, and for good."""

import pytest

from bythebook.domain.events import CheckNeeded
from bythebook.domain.progress import (
    Artifact,
    Evidence,
    Outcome,
    Progress,
    SkipCause,
    StepStatus,
    Update,
)
from bythebook.domain.run import execution, steps
from bythebook.domain.run.guards import Result
from support.rules import FAILED, PASSED, Run, Unchecked, names, refused

CHECKED = {"check": "test -e x"}


def test_a_closed_step_keeps_what_was_said_of_it():
    run, made = Run(), (Artifact(name="log", path="a.log", type="text"),)

    run.do(steps.update, "s1", Update(StepStatus.DONE, "seen", "in short", made))

    assert run.progress[0] == Progress(
        "done", run.now, "seen", "claimed", None, "in short", made, begun=1, closed_by="ana"
    )
    assert (run.current, run.closed_steps, run.failed_step) == (["s2"], 1, None)


def test_an_open_step_goes_back_and_forth_and_a_repeat_records_nothing():
    run = Run()
    run.mark("s1", "in_progress", "")
    assert run.progress == (Progress("in_progress", run.now, begun=1), Progress(), Progress())
    assert run.mark("s1", "in_progress", "") == []
    run.mark("s1", "pending", "")
    assert (run.statuses[0], run.current) == ("pending", ["s1"])


@pytest.mark.parametrize(
    ("status", "asks"), [("done", "it is done"), ("skipped", "already exists")]
)
def test_done_and_skipped_need_a_note(status, asks):
    with refused("validation_required", asks):
        Run().mark("s1", status, " \n")


def test_a_skip_that_gives_no_cause_is_a_deviation():
    run = Run()
    run.mark("s1", "skipped", cause=SkipCause.ALREADY_DONE)
    run.mark("s2", "skipped")
    assert [each.skip_cause for each in run.progress] == ["already_done", "unexplained", None]
    assert [each[:2] for each in run.deviations] == [("unexplained", "s2")]


def test_under_strict_a_skip_with_no_cause_needs_an_operator():
    run = Run("One", {"check": "ls"}, strict=True)
    with refused("held", "strict"):
        run.mark("s1", "skipped")
    run.answer("approve")
    assert (len(run.deviations), run.approvers_of("s1")) == (1, ())
    with refused("waiver_required", '"already_done"'):
        run.mark("s2", "skipped")


def test_steps_go_in_order_and_the_attempt_is_logged():
    """Positions are those of the caller's plan."""
    run = Run()
    with refused("out_of_order", 'close step 5 "One" before step 7 "Three"'):
        run.mark("s3", position=5)
    assert [(e.code, e.step, e.attempted) for e in run.log] == [("out_of_order", "s3", "done")]
    assert run.statuses == ["pending"] * 3


def test_one_refusal_is_logged_three_times_until_a_step_closes():
    run = Run()

    def logged(step):
        with refused("out_of_order"):
            run.mark(step)
        return len(run.log)

    assert [logged("s3") for _ in range(4)] == [1, 1, 1, 0]
    assert logged("s2") == 1
    run.mark("s1")
    assert logged("s3") == 1


def test_a_parallel_group_is_one_place():
    a, b = {"parallel": "a"}, {"parallel": "b"}
    run = Run(a, a, a, b, b)
    assert run.current == ["s1", "s2", "s3"]
    run.mark("s2")
    assert run.current == ["s1", "s3"]
    with refused("out_of_order"):
        run.mark("s4")
    run.mark("s1")
    assert run.current == ["s3"]
    run.mark("s3")
    assert run.current == ["s4", "s5"]
    run.mark("s5")
    run.mark("s4")
    assert (run.current, run.closed_steps) == ([], 5)


@pytest.mark.parametrize("status", ["done", "skipped", "failed"])
def test_a_closed_step_stays_closed(status):
    run = Run()
    run.mark("s1", status)
    with refused("step_closed", f'step 1 "One" is {status}'):
        run.mark("s1", "pending")


def test_a_failure_needs_no_proof_and_stops_the_run():
    run = Run(CHECKED, "Two")
    run.mark("s1", "failed", "")
    assert (run.failed_step, run.progress[0].evidence) == ("s1", "claimed")
    with refused("step_failed", 'step 1 "No. 1" failed'):
        run.mark("s2")
    with refused("step_failed"):
        run.do(steps.waive, "s2", "why not")


@pytest.mark.parametrize("status", ["done", "skipped"])
def test_a_step_with_a_check_closes_only_when_it_has_passed(status):
    run = Run(CHECKED, CHECKED)
    with pytest.raises(Unchecked) as need:
        run.mark("s1", status, checks={"s2": PASSED})
    assert need.value.args == (CheckNeeded(run.id, "s1"),)

    with refused("check_failed", 'step 1 "No. 1" exited 3', "  | no such file"):
        run.mark("s1", status, checks={"s1": FAILED})
    assert [(e.step, e.exit_code, e.output) for e in run.log] == [("s1", 3, "no such file")]

    assert names(run.mark("s1", status, checks={"s1": PASSED})) == ["CheckRan", "StepClosed"]
    assert (run.statuses[0], run.progress[0].evidence) == (status, "proven")
    assert run.checks_run == {"s1": 2}


@pytest.mark.parametrize(
    ("outcome", "words"),
    [("timed_out", "timed out"), ("cancelled", "was cancelled"), ("unknown", "gave no result")],
)
def test_a_check_with_no_exit_code_does_not_pass(outcome, words):
    with refused("check_failed", words, "It printed nothing"):
        Run(CHECKED).mark("s1", checks={"s1": Result(Outcome(outcome), None, 1, "")})


def test_a_failing_check_is_logged_again_when_its_output_changes():
    run = Run(CHECKED)

    def logged(output):
        with refused("check_failed"):
            run.mark("s1", checks={"s1": FAILED._replace(output=output)})
        return len(run.log)

    assert [logged(output) for output in "aaaab"] == [1, 1, 1, 0, 1]


def test_a_remote_runner_s_result_is_graded_as_reported():
    run = Run(CHECKED)
    run.mark("s1", checks={"s1": PASSED._replace(evidence=Evidence.REPORTED)})
    assert run.progress[0].evidence == "reported"


def test_a_note_cannot_close_a_command_that_has_not_succeeded():
    run = Run({"run": "make", "retries": 1})
    with refused("execution_required", 'step 1 "No. 1"'):
        run.mark("s1")
    assert [(e.code, e.step, e.attempted) for e in run.log] == [
        ("execution_required", "s1", "done")
    ]
    run.take_lease()
    run.attempt("s1", FAILED)
    with refused("execution_required"):
        run.mark("s1")
    run.attempt("s1", PASSED)
    run.mark("s1")
    assert run.progress[0].evidence == "proven"
    assert execution.has_succeeded(run.state, "s1")


def test_a_waiver_skips_any_open_step_or_post_check():
    run = Run("One", CHECKED, "Three", post_checks=["Up", CHECKED])
    run.do(steps.waive, "s2", "The check is wrong")
    assert run.progress[1] == Progress(
        "skipped", run.now, "The check is wrong", "claimed", "waived", closed_by="ana"
    )
    run.do(steps.waive, "p1", "Moot")
    assert run.statuses == ["pending", "skipped", "pending", "skipped", "pending"]
    assert (run.current, run.closed_steps) == (["s1"], 1)
    run.mark("s1")
    assert run.current == ["s3"]
    with refused("step_closed", 'post-check p1 "Up"'):
        run.do(steps.waive, "p1", "Again")
    with refused("step_closed", 'step 1 "One" is done'):
        run.do(steps.waive, "s1", "Too late")


def test_a_waiver_needs_a_step_and_a_reason():
    with refused("no_such_step", "s1 to s3 and p1 to p3."):
        Run(post_checks="ABC").do(steps.waive, "s4", "why")
    with refused("no_such_step", "It has s1 to s3."):
        Run().do(steps.waive, "p1", "why")
    with refused("reason_required"):
        Run().do(steps.waive, "s1", " ")


def test_titles_are_filled_in_but_never_with_a_secret():
    params = {"dir": {}, "key": {"secret": True}}
    run = Run("{{dir}} {{ key }} {{ end }}", params=params, given={"dir": "logs"})
    assert run.title("s1") == "logs [secret] {{ end }}"
    assert run.state._replace(params={}).title("s1") == "[erased] [secret] {{ end }}"


def test_a_run_has_reached_the_last_step_that_was_worked_on():
    run = Run()
    assert run.reached == 0
    run.mark("s1", "in_progress")
    assert run.reached == 1
    run.mark("s1")
    run.mark("s2", "in_progress")
    assert run.reached == 2
    run.mark("s2", "skipped")
    assert run.reached == 1
    run.mark("s3", "failed")
    assert run.reached == 3


def test_the_latest_note_on_an_open_step_is_kept_and_a_repeat_records_nothing():
    run = Run()
    run.mark("s1", "in_progress", "Half of them")
    assert run.mark("s1", "in_progress", "Half of them") == run.mark("s1", "in_progress", " ") == []
    assert run.progress[0].note == "Half of them"


def test_a_step_can_only_be_failed_before_its_delay_is_over():
    run = Run({"wait": 60.5})
    with refused("waiting", 'step 1 "No. 1" waits until 2030-01-01T00:01:01+00:00.'):
        run.mark("s1")
    run.mark("s1", "failed")
    assert run.failed_step == "s1"


def test_a_skip_that_is_refused_has_not_begun_its_step():
    run = Run(CHECKED | {"undo": {"title": "Clean"}})
    with refused("check_failed"):
        run.mark("s1", "skipped", checks={"s1": FAILED})
    assert run.fail().rollback is None


def test_a_long_title_is_cut_in_a_refusal_and_in_a_hold():
    run, cut = Run({"title": "x" * 500, "approval": True}), f'"{"x" * 119}…"'
    assert cut in run.holds[0].reason
    run.answer("skip")
    with refused("step_closed", cut):
        run.mark("s1")
