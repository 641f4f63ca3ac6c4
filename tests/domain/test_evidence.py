"""How a closed step is known to be done, where a call, a runner or outputs have a part in it."""

import pytest

from bythebook.domain.progress import Evidence
from bythebook.domain.run import execution, holds, proof
from bythebook.domain.run.events import CallEnded
from support.rules import ACT, FAILED, PASSED, Run, document, refused

MAKE, CHECKED, CALLED = {"run": "make"}, {"check": "test -e x"}, {"done_by": ["refund"]}
GIVES = {"outputs": {"file": {}}}
WROTE = PASSED._replace(outputs={"file": "a.sql", "undeclared": "1"})
CHECK_OF_FILE = {("s1", "check", (("file", "a.sql"),)): PASSED}
WATCHED = {"watched": True}


def executed(step, result=PASSED):
    run = Run(step)
    run.take_lease()
    run.attempt("s1", result)
    return run


def called(step):
    run = Run(step, start=WATCHED)
    run.happen(CallEnded(**ACT, tool="refund", step="s1", outcome="ok", proves=("s1",)))
    return run


def how_known(run):
    return run.progress[0].evidence, run.progress[0].validation


# Commands


@pytest.mark.parametrize("result", [PASSED, FAILED])
def test_a_command_that_a_client_ran_is_only_reported(result):
    run = executed(MAKE, result._replace(evidence=Evidence.REPORTED))
    run.do(execution.close_executed, "s1")
    assert run.progress[0].evidence == "reported"


def test_a_note_does_not_make_it_proven():
    run = executed(MAKE, PASSED._replace(evidence=Evidence.REPORTED))
    run.mark("s1")
    assert how_known(run) == ("reported", "seen")


def test_a_command_whose_check_was_only_reviewed_is_a_claim():
    run = executed(MAKE | CHECKED)
    with refused("held"):
        run.do(execution.close_executed, "s1", checks={"s1": None})
    assert run.holds[0].reason.endswith("nobody here may run.")
    run.answer("approve")
    run.do(execution.close_executed, "s1", checks={"s1": None}, epoch=None)
    assert how_known(run) == ("claimed", proof.REVIEWED)


def test_the_engine_closes_a_step_that_needs_only_its_check():
    used = {"Inner": document("One", name="Inner", post_checks=[CHECKED])}
    run = Run({"uses": "Inner"}, CHECKED, used=used)
    first, verified, last = run.step_ids
    run.mark(first)
    assert run.do(execution.close_executed, last) == []
    run.do(execution.close_executed, verified, checks={verified: PASSED})
    assert run.progress_of(verified)[2:4] == ("The check exited 0.", "proven")
    assert run.do(execution.close_executed, last) == []


# Outputs


def test_only_the_declared_outputs_of_a_command_are_recorded():
    run = executed(MAKE | GIVES, WROTE)
    assert run.last("CommandEnded", "outputs") == {"file": "a.sql"}


def test_a_command_s_outputs_go_to_its_check_and_close_with_its_step():
    run = executed(MAKE | CHECKED | GIVES, WROTE)
    run.do(execution.close_executed, "s1", checks=CHECK_OF_FILE)
    assert run.progress[0].outputs == {"file": "a.sql"}


def test_a_step_is_only_claimed_if_a_note_gives_what_its_command_did_not():
    silent, telling = executed(MAKE | GIVES), executed(MAKE | GIVES, WROTE)
    for run in (silent, telling):
        run.mark("s1", outputs={"file": "a.sql"})
    assert (silent.progress[0].evidence, telling.progress[0].evidence) == ("claimed", "proven")


def test_outputs_are_given_only_as_a_step_closes():
    with refused("invalid_output", "Mark it done"):
        Run(GIVES).mark("s1", "in_progress", outputs={"file": "a.sql"})


def test_a_step_that_is_failed_keeps_what_its_command_wrote():
    by_note = executed(MAKE | GIVES, WROTE)
    by_note.mark("s1", "failed")
    by_answer = executed(MAKE | GIVES, WROTE._replace(outcome="cancelled"))
    by_answer.crash()
    by_answer.answer("fail")
    assert by_note.progress[0].outputs == by_answer.progress[0].outputs == {"file": "a.sql"}


def test_a_person_who_does_a_step_gives_its_outputs():
    run = Run(GIVES)
    run.do(holds.need_person, ["s1"])
    with refused("outputs_required", 'step 1 "No. 1"'):
        run.answer("done", "Did it")
    run.answer("done", "Did it", outputs={"file": "a.sql"})
    assert run.progress[0].outputs == {"file": "a.sql"}


@pytest.mark.parametrize("given", [{}, {"file": "a.sql"}])
def test_whoever_answers_for_an_interrupted_step_may_not_know_its_outputs(given):
    run = Run(MAKE | GIVES)
    run.interrupt("s1")
    run.answer("done", outputs=given)
    assert (run.statuses, run.progress[0].outputs) == (["done"], given)


def test_they_must_if_the_step_has_a_check_to_give_them_to():
    run = Run(MAKE | CHECKED | GIVES)
    run.interrupt("s1")
    with refused("outputs_required"):
        run.answer("done")
    run.answer("done", outputs={"file": "a.sql"}, checks=CHECK_OF_FILE)
    assert run.progress[0].evidence == "proven"


def test_what_an_interrupted_command_wrote_stands():
    run = executed(MAKE | GIVES, WROTE._replace(outcome="cancelled"))
    run.crash()
    run.answer("done")
    assert run.progress[0].outputs == {"file": "a.sql"}


# Calls


def test_a_note_cannot_close_a_step_whose_call_the_host_would_see():
    step = {"done_by": ["refund", "Bash(pay {{ order }})"]}
    run = Run(step | {"for_each": {"order": ["77"]}}, start=WATCHED)
    (only,) = run.current
    with refused("call_required", 'step 1 "No. 1"', "succeeds: refund or Bash(pay 77)."):
        run.mark(only)
    assert [(e.code, e.step, e.attempted) for e in run.log] == [("call_required", only, "done")]


def test_a_note_closes_any_other_step_of_such_a_run():
    run = Run("One", CALLED, start=WATCHED)
    run.mark("s1")
    assert how_known(run) == ("claimed", "seen")


def test_where_the_host_reports_no_calls_a_review_stands_in_for_one():
    run = Run(CALLED)
    with refused("held", 'A call closes step 1 "No. 1"'):
        run.mark("s1", note="x" * 2_000)
    assert run.held == [("review", "s1")]
    assert run.holds[0].reason.startswith('Step s1 "No. 1" is closed by a tool call')
    assert run.holds[0].reason.endswith(f"ana says: {'x' * 999}…")
    run.answer("approve")
    run.mark("s1")
    assert how_known(run) == ("claimed", "seen")


def test_a_call_that_was_seen_needs_no_review():
    run = called(CALLED | GIVES)
    run.mark("s1", outputs={"file": "a.sql"})
    assert how_known(run) == ("observed", "seen")


def test_a_call_is_observed_though_its_check_is_proven():
    by_engine, by_note = called(CALLED | CHECKED), called(CALLED | CHECKED)
    by_engine.do(execution.close_executed, "s1", checks={"s1": PASSED})
    by_note.mark("s1", checks={"s1": PASSED})
    assert how_known(by_engine) == ("observed", f"{execution.CALL_SEEN} The check exited 0.")
    assert how_known(by_note) == ("observed", "seen")


def test_a_call_s_check_that_was_only_reviewed_is_not_said_to_have_passed():
    run = called(CALLED | CHECKED)
    with refused("held"):
        run.do(execution.close_executed, "s1", checks={"s1": None})
    run.answer("approve")
    run.do(execution.close_executed, "s1", checks={"s1": None})
    assert how_known(run) == ("observed", execution.CALL_SEEN)
