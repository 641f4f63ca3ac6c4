"""Leases, attempts at a command, and what a crash leaves."""

from datetime import timedelta

import pytest

from bythebook.domain.ids import derived_id
from bythebook.domain.progress import Outcome, Progress
from bythebook.domain.roles import RolePolicy, Roles
from bythebook.domain.run import execution, guards, holds, starting, steps
from bythebook.domain.run.events import CallBegan
from bythebook.domain.run.guards import Leased, Result
from bythebook.domain.run.state import Lease, StepRef
from support.rules import ACT, FAILED, OTHER_ID, PASSED, RUN_ID, Run, names, refused

MAKE = {"run": "make"}
CHECKED, IDEMPOTENT = MAKE | {"check": "test -e x"}, MAKE | {"idempotent": True}
GROUP = {"parallel": "g"}


def leased(*titled, **fields):
    run = Run(*titled, **fields)
    run.take_lease()
    return run


@pytest.mark.parametrize(
    "command",
    [
        (guards.require_control,),
        (execution.take_lease, "another", "host 2"),
        (execution.start_command, "s1", Roles({}), ()),
        (execution.end_command, "s1", PASSED),
        (execution.give_up, "s1"),
        (execution.close_executed, "s1"),
        (holds.need_person, ["s1"]),
        (holds.ask, "Why?", None, False),
        (steps.waive, "s1", "Moot"),
        (starting.hand_over, "bob", "chat"),
        (starting.pause, "Wait"),
    ],
)
def test_only_the_lease_s_holder_moves_a_run(command):
    run = leased(MAKE)
    with refused("busy", "run 11111111."):
        run.do(*command, epoch=None)
    run.crash()
    with refused("lease_lost", "run 11111111 "):
        run.do(*command, epoch=1)
    run.take_lease("next")
    with refused("lease_lost"):
        run.do(*command, epoch=1)


def test_each_lease_has_a_later_epoch():
    run = leased(MAKE)
    assert run.lease == Lease("lease", 1, "host 1")
    with pytest.raises(Leased) as busy:
        run.do(guards.require_control, epoch=None)
    assert busy.value.run == run.state
    assert run.do(execution.end_lease, "another", {}) == []
    assert [event.lapsed for event in run.do(execution.end_lease, "lease", {})] == [False]
    assert run.do(execution.end_lease, "lease", {}) == []
    run.take_lease()
    assert run.lease.epoch == 2
    assert [event.lapsed for event in run.crash()] == [True]


def test_a_held_run_has_no_lease_and_executes_nothing():
    run = leased("One", MAKE | {"approval": True})
    run.mark("s1")
    assert run.lease is None
    run.epoch = None
    for command, step in [
        ((execution.take_lease, "lease", "host 1"), None),
        ((execution.require_command,), None),
        ((execution.start_command, "s2", run.roles, ()), "s2"),
    ]:
        with refused("held"):
            run.do(*command)
        assert [(event.step, event.attempted) for event in run.log] == [(step, "execute")]


def test_an_agent_can_have_only_a_command_executed():
    run = Run("One", MAKE)
    with refused("nothing_to_execute", 'no command in step 1 "One"'):
        run.do(execution.require_command)
    run.mark("s1")
    assert run.do(execution.require_command) == []
    run.do(steps.waive, "s2", "Moot")
    with refused("nothing_to_execute", "Every step is closed"):
        run.do(execution.require_command)
    run = Run("One", MAKE)
    run.mark("s1", "failed")
    with refused("step_failed"):
        run.do(execution.require_command)


def test_a_command_that_succeeds_closes_its_step_and_is_not_repeated():
    run = leased(MAKE, MAKE)
    assert execution.has_attempt_left(run.state, "s1")
    assert run.do(execution.close_executed, "s1") == []
    run.start_command("s1")
    assert (run.statuses[0], run.progress[0].since) == ("in_progress", run.now)
    assert run.progress[0].execution.deadline is None
    assert run.do(execution.close_executed, "s1") == []
    run.do(execution.end_command, "s1", PASSED)
    assert [(e.exit_code, e.seconds, e.output) for e in run.log] == [(0, 0.5, "fine")]
    assert run.do(execution.end_command, "s1", PASSED) == []  # as after a lost acknowledgement
    assert not execution.has_attempt_left(run.state, "s1")
    with refused("already_executed", 'step 1 "No. 1"'):
        run.start_command("s1")

    run.do(execution.close_executed, "s1")

    closed = Progress("done", run.now, "The command exited 0.", "proven", begun=1, closed_by="ana")
    assert run.progress[0]._replace(execution=None) == closed
    assert run.do(execution.close_executed, "s1") == []


def test_a_command_s_step_still_needs_its_check():
    run = leased(CHECKED)
    run.attempt("s1", PASSED)
    with refused("check_failed"):
        run.do(execution.close_executed, "s1", checks={"s1": FAILED})
    run.do(execution.close_executed, "s1", checks={"s1": PASSED})
    assert run.progress[0].validation == "The command and its check exited 0."


def test_retries_share_an_id_and_a_deadline_and_the_last_fails_the_step():
    run = leased(MAKE | {"retries": 2, "timeout": 90})
    deadline = run.now + timedelta(seconds=91)
    attempts = []
    for _ in range(3):
        assert execution.has_attempt_left(run.state, "s1")
        run.attempt("s1", FAILED)
        attempts.append(run.progress[0].execution)
    shared = attempts[0].id
    assert [each[:4] for each in attempts] == [
        (shared, number, deadline, "failed") for number in (1, 2, 3)
    ]
    assert (run.failed_step, run.progress[0].evidence) == ("s1", "proven")
    assert run.progress[0].validation == "The command exited 3 on attempt 3."


def test_the_deadline_ends_the_retries():
    timed_out, late = leased(MAKE | {"retries": 2}), leased(MAKE | {"retries": 2})
    timed_out.attempt("s1", Result(Outcome.TIMED_OUT, None, 90, ""))
    late.attempt("s1", FAILED)
    late.do(execution.give_up, "s1")
    assert (timed_out.failed_step, late.failed_step) == ("s1", "s1")


def test_a_failure_in_a_group_ends_the_attempts_of_the_others():
    run = leased(*[MAKE | GROUP] * 3)
    run.start_command("s2")
    run.attempt("s1", FAILED)
    assert not execution.has_attempt_left(run.state, "s3")
    run.do(execution.end_command, "s2", FAILED)
    assert run.failed_step == "s1"


def test_an_execution_id_is_one_step_s_own_and_outlasts_a_crash():
    """As an idempotency key, it is needed most when nobody knows what the command did."""
    run, other = leased(*[IDEMPOTENT | GROUP] * 2), leased(MAKE, id=OTHER_ID)
    started = run.start_command("s1") + run.start_command("s2") + other.start_command("s1")
    run.crash()
    run.take_lease()
    assert run.start_command("s1")[0].execution_id == started[0].execution_id
    assert len({event.execution_id for event in started}) == 3
    assert started[0].execution_id == derived_id("execution", RUN_ID, "s1")


def test_a_denied_role_stops_its_whole_group():
    run = leased(
        MAKE | GROUP, MAKE | GROUP | {"role": "dba"}, roles=Roles({"dba": RolePolicy.DENY})
    )
    with refused("role_denied", "role dba", 'step 2 "No. 2"'):
        run.start_command("s1")
    assert [(e.code, e.step, e.attempted) for e in run.log] == [("role_denied", "s2", "execute")]


@pytest.mark.parametrize("outcome", [None, Outcome.CANCELLED, Outcome.UNKNOWN])
def test_a_command_with_no_known_outcome_holds_the_run(outcome):
    run = leased(MAKE | {"retries": 5})
    run.start_command("s1")
    if outcome:
        run.do(execution.end_command, "s1", Result(outcome, None, 1, ""))
    assert not execution.has_attempt_left(run.state, "s1")
    run.crash()
    assert run.held == [("interrupted", "s1")]
    assert run.holds[0].reason == (
        'Step s1 "No. 1" was interrupted, and may or may not have taken effect.'
    )


def test_an_approved_step_is_tried_again_only_by_somebody_who_may_approve_it():
    run = Run(MAKE | {"approval": {"by": ["ben"]}})
    run.answer("approve", by="ben")
    run.interrupt("s1")
    with refused("not_an_approver", "retry"):
        run.answer("retry", by="lea")
    run.answer("retry", by="ben")
    assert run.progress[0].execution is None


def test_a_step_that_took_two_approvers_takes_two_to_be_tried_again():
    run = Run(MAKE | {"approval": {"count": 2}})
    for person in ("ben", "cho"):
        run.answer("approve", by=person)
    run.interrupt("s1")
    run.answer("retry", by="lea")
    assert [hold.kind for hold in run.state.holds] == ["confirmation"]


def test_an_interrupted_step_is_done_or_run_again_as_a_person_says():
    run = Run(MAKE)
    run.interrupt("s1")
    run.answer("retry")
    assert (run.statuses, run.progress[0].execution) == (["pending"], None)
    run.interrupt("s1")
    run.answer("done")
    assert (run.statuses, run.progress[0].evidence) == (["done"], "claimed")


@pytest.mark.parametrize(
    ("result", "words"), [(PASSED, "passes now (it exited 0)"), (FAILED, "does not pass now")]
)
def test_a_check_of_an_interrupted_step_is_only_advice(result, words):
    run = Run(CHECKED)
    events = run.interrupt("s1", checks={"s1": result})
    assert names(events) == ["LeaseEnded", "CheckRan", "HoldOpened"]
    assert f"taken effect. As advice only: its check {words}" in run.holds[0].reason
    assert run.statuses == ["in_progress"]


def test_an_idempotent_step_runs_again_with_no_hold():
    run = leased(IDEMPOTENT | GROUP, MAKE | GROUP)
    run.start_command("s1")
    run.start_command("s2")
    run.crash()
    assert (run.held, run.statuses) == ([("interrupted", "s2")], ["pending", "in_progress"])
    assert run.do(execution.release_idempotent, {}) == []


def test_a_step_that_is_interrupted_every_time_is_put_to_a_person():
    run = Run(IDEMPOTENT, IDEMPOTENT)
    for _ in range(5):
        run.interrupt("s1")
    assert run.holds == ()
    run.interrupt("s1")
    assert run.do(execution.release_idempotent, {}) == []
    assert run.held == [("interrupted", "s1")]
    run.answer("done")
    run.interrupt("s2")
    assert run.holds == ()


def test_an_idempotent_step_waits_for_its_old_processes():
    run = Run(IDEMPOTENT)
    run.interrupt("s1", survivors={"s1": list(range(1, 12))})
    alive = "effect. Its processes are still alive (pid 1, 2, 3, 4, 5, 6, 7, 8, 9, 10). Nothing"
    assert alive in run.holds[0].reason
    assert run.do(execution.release_idempotent, {"s1": [7]}) == []
    run.do(execution.release_idempotent, {"s1": []})
    assert (run.holds, run.statuses) == ((), ["pending"])
    assert run.past_holds[0].answer.choice == "retry"


def test_being_idempotent_releases_no_other_hold():
    run = leased(
        IDEMPOTENT | GROUP | {"role": "dba"}, IDEMPOTENT | GROUP, roles=Roles({"dba": "allow"})
    )
    run.start_command("s2")
    run.roles = Roles({})
    run.do(guards.require_control)
    assert run.holds == ()  # not while a command is in hand: a hold would end its lease
    run.crash(survivors={"s2": [7]})
    run.state = run.state._replace(holds=run.holds[::-1])
    run.do(execution.release_idempotent, {})
    assert run.held == [("permission", "s1")]


def test_nothing_runs_again_beside_its_earlier_self():
    run = Run(MAKE | {"approval": True}, MAKE)
    run.answer("approve")
    this = {StepRef(RUN_ID, "s1")}
    assert execution.earlier_commands(run.state, "s1") == set()
    run.take_lease()
    run.start_command("s1")
    assert execution.earlier_commands(run.state, "s1") == this
    run.crash()
    run.answer("retry")
    assert execution.earlier_commands(run.state, "s1") == this
    assert execution.earlier_commands(run.state, "s2") == set()
    with refused("busy", 'step 1 "No. 1" is still running (pid 7)'):
        run.start_command("s1", survivors=[7])


def test_a_command_is_not_executed_before_its_delay_or_its_question():
    for step, code in [({"wait": 60}, "waiting"), ({"if": "It is full"}, "out_of_order")]:
        run = Run(MAKE | step)
        with refused(code, 'step 1 "No. 1"'):
            run.do(execution.require_command)
        assert [(event.step, event.attempted) for event in run.log] == [("s1", "execute")]


def test_only_a_command_that_is_waiting_for_its_retry_is_given_up():
    run = leased(*[MAKE | GROUP | {"retries": 1}] * 3)
    run.attempt("s2", PASSED)
    run.attempt("s3", FAILED)
    run.do(steps.waive, "s3", "Moot")
    assert [run.do(execution.give_up, step) for step in run.step_ids] == [[], [], []]


def test_a_command_that_never_began_has_no_end():
    assert leased(MAKE).do(execution.end_command, "s1", FAILED) == []


def test_a_policy_that_begins_to_ask_stops_a_worker_until_it_has_permission():
    run = leased(MAKE | {"role": "dba"}, roles=Roles({"dba": RolePolicy.ALLOW}))
    run.roles = Roles({})
    with refused("held", 'First, step 1 "No. 1" needs permission.'):
        run.start_command("s1")
    run.crash()
    run.answer("approve")
    run.take_lease()
    assert names(run.start_command("s1")) == ["CommandStarted"]


def test_a_step_that_runs_again_keeps_its_feedback():
    run = Run(IDEMPOTENT)
    run.do(steps.give_feedback, "s1", "Slower")
    run.interrupt("s1")
    assert (run.statuses, run.progress[0].feedback) == (["pending"], "Slower")


def test_a_retry_gives_up_on_that_step_s_open_call_and_on_no_other():
    run = Run(*[{"unlocks": [tool], "done_by": [tool]} | GROUP for tool in "ab"])
    for step in run.step_ids:
        began = CallBegan(**ACT, tool="a", step=step, once_only=(step,), key=step, witness="host")
        run.happen(began)
    run.do(lambda state, caller: holds.opened(state, [execution.interruption(state, "s1")], caller))
    run.answer("retry")
    assert [call.step for call in run.open_calls] == ["s2"]
