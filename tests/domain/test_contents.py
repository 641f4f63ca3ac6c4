"""What the folder held when each step was proven."""

import pytest

from bythebook.domain.run import carrying, contents, ending
from support.rules import FAILED, OTHER_ID, PASSED, Run

OLD, NEW = "a" * 40, "b" * 40
MAKE, CHECKED = {"run": "make"}, {"check": "pytest"}


def executed(*steps, **fields):
    run = Run(*steps, "After", **fields)
    run.take_lease()
    for step in run.step_ids[:-1]:
        run.attempt(step, PASSED._replace(content=OLD))
        run.mark(step, checks={step: PASSED._replace(content=NEW)})
    return run


def test_a_step_keeps_what_its_command_and_then_its_check_left():
    run = executed(MAKE, MAKE | CHECKED)
    assert contents.proven_on(run.state) == {"s1": [OLD], "s2": [OLD, NEW]}
    assert contents.proven_elsewhere(run.state, OLD) == ["s2"]


@pytest.mark.parametrize(("result", "status"), [(PASSED, "in_progress"), (FAILED, "failed")])
def test_one_that_is_open_or_whose_command_failed_was_proven_on_nothing(result, status):
    run = Run(MAKE | CHECKED)
    run.take_lease()
    run.attempt("s1", result._replace(content=OLD))
    assert (run.statuses, contents.proven_on(run.state)) == ([status], {})


def test_with_no_look_at_the_folder_a_warning_goes_by_the_last_step():
    assert contents.warning(executed(MAKE, MAKE | CHECKED).state, None).count("Step") == 2


def test_a_warning_names_ten_steps_at_most():
    ten, twelve = (executed(*[MAKE] * n).state for n in (10, 12))
    assert contents.warning(ten, NEW).endswith('"No. 9", Step s10 "No. 10".')
    assert contents.warning(twelve, NEW).endswith('Step s10 "No. 10" and 2 more.')
    assert contents.warning(ten, OLD) == contents.warning(ten, None) == ""


def test_a_step_that_is_carried_over_was_proven_on_what_it_was_then():
    first = executed(MAKE, id=OTHER_ID)
    first.do(ending.cancel, "Not now")
    run = Run(MAKE, "After", earlier=first.state)
    run.do(carrying.carry_over, first.state)
    assert contents.proven_on(run.state) == {"s1": [OLD]}
    assert contents.warning(run.state, NEW).endswith('Step s1 "No. 1" (carried over).')
