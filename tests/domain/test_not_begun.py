"""A command that could not begin, as when its folder is gone, and naming another folder."""

from bythebook.domain.progress import Outcome
from bythebook.domain.run import answers, execution, holds
from bythebook.domain.run.guards import Result
from support.rules import FAILED, PASSED, Run, names, refused

MAKE = {"run": "make", "retries": 1, "undo": {"title": "Clean"}}
NOT_BEGUN = Result(Outcome.NOT_BEGUN, None, 0, "No such folder")


def cannot_begin(run):
    run.take_lease()
    run.attempt("s1", NOT_BEGUN)
    run.epoch = None
    return run


def test_the_run_is_held_and_told_how_to_go_on():
    run = cannot_begin(Run(MAKE))
    assert (run.held, run.failed_step) == ([("waiting", "s1")], None)
    assert run.holds[0].reason.startswith('Step s1 "No. 1" could not begin')
    assert "`bythebook move 11111111 FOLDER`" in run.holds[0].reason


def test_the_command_is_tried_again_once_the_cause_is_resolved():
    run = cannot_begin(Run(MAKE))
    run.answer("resolved")
    run.take_lease()
    run.attempt("s1", PASSED)
    assert execution.has_succeeded(run.state, "s1")


def test_naming_a_folder_resolves_it_too():
    run = cannot_begin(Run(MAKE))
    assert names(run.do(answers.move, "/new")) == ["FolderSet", "HoldAnswered", "RerunAllowed"]
    assert (run.folder, run.holds, run.progress[0].execution) == ("/new", (), None)
    assert run.past_holds[0].answer[:2] == ("resolved", "The folder is named.")


def test_naming_a_folder_does_not_answer_what_the_agent_asked():
    run = cannot_begin(Run(MAKE))
    run.do(holds.ask, "Is this the right host?", None, False)
    run.do(holds.ask, "May I go on?", None, True)
    asked = run.holds[1:]
    run.do(answers.move, "/new")
    assert run.holds == asked


def test_naming_the_same_folder_records_nothing():
    assert Run().do(answers.move, "/srv") == []


def test_the_folder_does_not_change_under_a_worker():
    run = Run(MAKE)
    run.take_lease()
    with refused("busy"):
        run.do(answers.move, "/new", epoch=None)


def test_a_command_that_never_began_is_not_undone():
    run = cannot_begin(Run(MAKE))
    run.answer("fail")
    assert (run.status, run.rollback) == ("failed", None)


def test_nor_is_it_however_often_it_was_tried():
    run = cannot_begin(Run(MAKE))
    run.answer("resolved")
    cannot_begin(run).answer("fail")
    assert (run.status, run.rollback) == ("failed", None)


def test_it_is_undone_if_an_earlier_attempt_failed():
    run = Run(MAKE)
    run.take_lease()
    run.attempt("s1", FAILED)
    run.crash()
    cannot_begin(run).answer("resolved")
    cannot_begin(run).answer("fail")
    assert run.to_do == ["Clean"]


def test_it_is_undone_if_an_earlier_attempt_was_interrupted():
    run = Run(MAKE)
    run.interrupt("s1")
    run.answer("retry")
    cannot_begin(run).answer("fail")
    assert run.to_do == ["Clean"]
