"""When an agent may end its turn with a run open, and what the log says of it."""

import pytest

from bythebook.domain.plan import gate
from bythebook.domain.progress import Progress
from bythebook.domain.run import ending, execution, starting
from bythebook.domain.run.state import Driver
from support.rules import EMPTY_PLAN, FAILED, Run, names, refused

MAKE = {"run": "make"}


def has_work(run):
    return gate.has_work(EMPTY_PLAN, run.state)


def paused(*titled):
    run = Run(*titled)
    run.do(starting.pause, "Wait for Monday")
    return run


def end_turn(run, cause="cap"):
    events = run.do(lambda state, caller: gate.end_turn(EMPTY_PLAN, state, cause, caller.metadata))
    return [event.cause for event in events]


def speak(run):
    return names(run.do(lambda state, caller: gate.reopen_turn(state, caller.metadata)))


def test_a_paused_run_lets_the_agent_stop_until_it_is_resumed():
    run = paused()
    assert (run.paused, has_work(run)) == ("Wait for Monday", False)
    run.do(starting.resume)
    assert (run.paused, has_work(run)) == (None, True)


def test_a_pause_needs_a_reason():
    with refused("reason_required", "A pause"):
        Run().do(starting.pause, " ")


def test_only_a_change_is_recorded():
    run = paused()
    assert run.do(starting.pause, "Wait for Monday") == []
    assert names(run.do(starting.pause, "Wait for Friday")) == ["Paused"]
    assert Run().do(starting.resume) == []


@pytest.mark.parametrize(
    "command", [(execution.take_lease, "lease", "host 1"), (ending.cancel, "No time")]
)
def test_a_run_that_is_driven_or_has_ended_is_not_paused(command):
    run = paused(MAKE)
    run.do(*command)
    assert run.paused is None


def test_an_ended_run_is_neither_paused_nor_resumed():
    run = paused()
    run.fail()
    for command in [(starting.pause, "Wait"), (starting.resume,)]:
        with refused("run_closed"):
            run.do(*command)


def test_the_agent_may_stop_during_a_delay():
    run = Run({"wait": 60}, "Two")
    assert not has_work(run)
    run.go_on(60)
    assert has_work(run)


def test_the_agent_may_stop_while_a_worker_drives_the_run_unless_a_step_has_failed():
    run = Run(MAKE)
    run.take_lease()
    assert not has_work(run)
    run.attempt("s1", FAILED)
    assert has_work(run)


def test_each_turn_that_ends_with_the_run_open_is_logged_once():
    run = Run()
    assert speak(run) == []
    assert (end_turn(run, "cap"), end_turn(run, "cap")) == (["cap"], [])
    assert (speak(run), speak(run)) == (["UserSpoke"], [])
    assert end_turn(run, "host") == ["host"]


def test_a_turn_that_ends_with_nothing_to_do_is_logged_as_waiting():
    assert end_turn(paused()) == end_turn(Run({"approval": True})) == ["waiting"]


def parked():
    run = Run(start={"driver": Driver.SERVER})
    run.do(starting.pause, "The user said so")
    run.do(starting.park, "another run")
    assert (run.parked, run.driver) == (True, "server")
    return run


def test_a_run_is_parked_until_it_is_resumed_ends_or_is_handed_over():
    resumed, failed, moved = parked(), parked(), parked()
    resumed.do(starting.resume)
    failed.fail()
    moved.do(starting.hand_over, "bob", "other")
    assert (resumed.parked, failed.parked, moved.parked) == (False, False, False)
    assert moved.driver == "agent"


def test_a_run_whose_work_is_under_way_does_not_make_way():
    cut_off, waiting = Run({"run": "make"}), Run()
    cut_off.interrupt("s1")
    waiting.state = waiting.with_progress("s1", Progress(waits=("a task",)))
    for run in (cut_off, waiting):
        with refused("run_active", "cannot make way"):
            run.do(starting.park, "another run")


def test_whoever_had_a_run_took_part_in_it_only_if_it_moved_meanwhile():
    run = Run()
    for person in ("bob", "cy", "dee"):
        run.do(starting.hand_over, person, "chat")
        if person == "cy":
            run.work("s1")
    assert run.involved == ("ana", "cy", "dee")
