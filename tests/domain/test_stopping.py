"""Stopping a run that a worker drives, or that is rolling back."""

import pytest

from bythebook.domain.progress import Outcome, Progress
from bythebook.domain.run import ending, execution, holds, starting
from bythebook.domain.run.guards import Result
from support.rules import FAILED, PASSED, Run, names, refused

MAKE = {"run": "make"}
UNDOABLE = MAKE | {"undo": {"title": "Clean", "run": "make clean"}}


def stopped(rule, *titled):
    """Somebody else stops the run while its worker is in the middle of the first command."""
    run = Run(*titled)
    run.take_lease()
    run.start_command("s1")
    run.do(rule, "Wrong host", by="bob", epoch=None)
    return run


@pytest.mark.parametrize(("rule", "end"), [(ending.cancel, "cancelled"), (ending.fail, "failed")])
def test_stopping_needs_no_lease_and_takes_the_run_from_its_worker(rule, end):
    run = stopped(rule, MAKE)
    assert (run.status, run.lease, run.stopped.id) == (end, None, "lease")
    assert (run.agenda, run.progress[0].begun) == ((), 1)


def test_a_worker_that_has_lost_its_lease_cannot_stop_the_run():
    run = Run(MAKE)
    run.take_lease()
    run.crash()
    for rule in (ending.cancel, ending.fail):
        with refused("lease_lost"):
            run.do(rule, "It broke", epoch=1)


@pytest.mark.parametrize("result", [PASSED, FAILED, Result(Outcome.TIMED_OUT, None, 9, "")])
def test_the_worker_may_still_say_how_its_command_ended_and_that_closes_nothing(result):
    run = stopped(ending.cancel, MAKE)
    assert names(run.do(execution.end_command, "s1", result)) == ["CommandEnded"]
    (progress,) = run.progress
    assert (progress.skip_cause, progress.execution.outcome) == ("abandoned", result.outcome)


def test_it_may_say_nothing_else_and_nobody_else_may_say_that():
    run = stopped(ending.cancel, MAKE, MAKE)
    assert run.do(execution.end_command, "s2", PASSED) == []
    with refused("run_closed"):
        run.start_command("s2")
    for epoch in (None, 2):
        with refused("run_closed"):
            run.do(execution.end_command, "s1", PASSED, epoch=epoch)


def test_the_worker_is_still_heard_after_the_rollback_has_been_given_up():
    run = stopped(ending.fail, UNDOABLE)
    assert (run.rollback, run.lease, run.held) == ("running", None, [("interrupted", "s1")])
    run.give_up(epoch=None)
    assert names(run.do(execution.end_command, "s1", PASSED)) == ["CommandEnded"]


def test_a_rollback_is_given_up_only_by_an_act_that_says_so():
    run = Run("One", on_failure=[{"title": "Tell"}])
    with refused("invalid_argument", "not rolling back"):
        run.give_up()
    run.fail("It broke")
    for stop in (ending.cancel, ending.fail):
        with refused("rolling_back", "--give-up"):
            run.do(stop, "Again")
    run.give_up()
    assert (run.status, run.rollback) == ("failed", "failed")
    assert run.reason == "It broke\nThe rollback was given up: No time"


def test_the_steps_that_a_rollback_gives_up_say_when_and_why():
    run = Run("One", post_checks=["Up"], on_failure=[{"title": "Tell"}])
    run.do(starting.pause, "Wait for Monday")
    run.fail("It broke")
    given_up = Progress("skipped", run.now, "Run failed: It broke", skip_cause="abandoned")
    assert (run.progress_of("s1"), run.progress_of("p1"), run.paused) == (given_up, given_up, None)


def test_a_rollback_keeps_the_hold_of_an_interrupted_step_and_no_other():
    run = Run(UNDOABLE)
    run.interrupt("s1")
    interrupted = run.holds
    run.do(holds.ask, "What now?", None, False)
    run.fail()
    assert run.holds == interrupted


def test_a_step_that_is_only_being_reconciled_does_not_have_to_pass_its_check():
    run = stopped(ending.fail, UNDOABLE | {"check": "test -e x"})
    run.answer("done", epoch=None)
    assert (run.progress[0].evidence, run.to_do) == ("claimed", ["Clean"])


def test_an_open_step_s_undo_keeps_the_outputs_that_the_step_saw():
    gives = {"outputs": {"file": {}}}
    run = Run(gives, {"undo": {"title": "Remove {{ file }}"}})
    run.mark("s1", outputs={"file": "a.sql"})
    run.mark("s2", "in_progress")
    run.fail()
    assert run.to_do == ["Remove a.sql"]


def test_a_command_that_runs_beside_a_failed_undo_is_still_heard():
    group = [{"title": title, "run": "x", "parallel": "g"} for title in "abc"]
    run = Run({"undo": {"title": "Undo", "steps": group}})
    run.work("s1")
    run.fail("It broke")
    first, second, third = run.current
    run.take_lease()
    run.start_command(second)
    run.attempt(first, FAILED)
    assert run.current == [second]
    run.do(execution.end_command, second, PASSED)
    run.do(execution.close_executed, second)
    assert (run.status, run.rollback, run.left) == ("failed", "failed", (first, third))
