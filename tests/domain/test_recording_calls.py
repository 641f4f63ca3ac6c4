"""What a host's reports of tool calls add to a run, and which of them close a step."""

import pytest

from bythebook.domain.calls import locks, recording
from bythebook.domain.calls.patterns import ToolCall
from bythebook.domain.calls.recording import CALLS_RECORDED, Report
from bythebook.domain.calls.standing import ProtocolLocks, StandingLocks
from bythebook.domain.progress import Evidence, Execution, Outcome
from bythebook.domain.run import holds
from bythebook.domain.run.state import OpenCall
from support.rules import Run, names, refused

NONE = StandingLocks({})
PAYS = {"unlocks": ["Bash(pay *)"]}
SEES = {"done_by": ["Bash(pay *)"]}
PAYS_ONCE = PAYS | SEES
GROUP = {"parallel": "g"}
ORDER = {"params": {"order": {}}, "given": {"order": "77"}}


def watched(*steps, **fields):
    return Run(*steps, start={"watched": True}, **fields)


def report(line, witness="host", **args):
    call = ToolCall("Bash", {"command": line, **args})
    return Report(call, "Bash", line, f"key of {line}", witness)


def begin(run, line="pay", **more):
    told = report(line, **more)
    return run.do(recording.before, told, locks.judge(run.state, NONE, told.call))


def end(run, line="pay", outcome="ok", result=None, catalog=NONE, **more):
    return run.do(recording.after, catalog, report(line, **more), outcome, result)


def lose_sight(run):
    return run.do(recording.interrupt, list(run.open_calls))


def said(events):
    """What the only event says, apart from its defaults and who recorded it."""
    (event,) = events
    fields = event.model_dump(exclude_defaults=True, exclude={"at", "by", "via"})
    return type(event).__name__, fields


def ended(line="pay", outcome="ok", step="s1", **more):
    return "CallEnded", {"tool": "Bash", "summary": line, "outcome": outcome, "step": step, **more}


def test_an_unlocked_call_is_recorded_before_it_begins():
    run = watched(PAYS_ONCE)
    call = {"tool": "Bash", "summary": "pay", "key": "key of pay", "witness": "host"}
    assert said(begin(run)) == ("CallBegan", call | {"step": "s1", "once_only": ("s1",)})
    assert run.open_calls == (OpenCall(1, "key of pay", "s1", ("s1",), "host"),)
    (progress,) = run.progress
    assert (progress.status, progress.since, progress.begun) == ("in_progress", run.now, 1)
    assert progress.execution == Execution("call 1", 1, None)
    assert run.held == []


def test_a_call_keeps_what_its_step_has_done_so_far():
    run = watched(PAYS | {"wait": 60})
    run.go_on(60)
    begin(run)
    assert run.progress[0].waited


def test_calls_are_numbered_in_the_order_in_which_they_were_first_seen():
    run = watched(PAYS)
    begin(run, "pay a")
    end(run, "ls")
    begin(run, "pay b")
    begin(run, "pay a")
    assert (run.calls, run.unlocked_calls, run.progress[0].execution) == (4, {"s1": 3}, None)
    assert said(end(run, "pay b")) == ended("pay b", began=3)
    assert said(end(run, "pay a")) == ended("pay a", began=4)
    assert (run.calls, [call.number for call in run.open_calls]) == (4, [1])


def test_a_refusal_is_recorded_at_the_step_in_hand():
    run = watched("One", {"approval": True}, PAYS)
    refusal = {"tool": "Bash", "summary": "pay", "cause": "locked"}
    assert said(begin(run)) == ("CallRefused", refusal | {"step": "s1"})
    run.work("s1")
    assert said(begin(run)) == ("CallRefused", refusal | {"step": "s2", "while_held": True})
    assert (run.calls, run.open_calls) == (2, ())


def test_a_call_belongs_to_the_step_that_failed_and_to_none_once_all_are_closed():
    run = watched("One", "Two")
    run.mark("s1", "failed")
    assert said(end(run, "ls")) == ended("ls")
    run = watched("One")
    run.work("s1")
    assert said(end(run, "ls")) == ended("ls", step=None)


def test_a_call_belongs_to_the_step_at_which_it_began():
    run = watched(PAYS, "Two")
    begin(run)
    run.work("s1")
    assert said(end(run)) == ended(began=1)


def test_a_call_that_succeeds_closes_every_current_step_that_names_it():
    run = watched(GROUP, SEES | GROUP, SEES | GROUP, SEES)
    assert said(end(run)) == ended(step="s2", proves=("s2", "s3"))
    assert run.statuses == ["pending", "done", "done", "pending"]
    seen = Execution("call 1", 1, None, Outcome.SUCCEEDED, evidence=Evidence.OBSERVED)
    assert (run.progress[1].execution, run.last_proven) == (seen, ("s2", "s3"))


@pytest.mark.parametrize(
    ("line", "outcome"),
    [("pay 77", "failed"), ("pay 77", "unknown"), ("pay 77 || true", "ok"), ("pay 78", "ok")],
)
def test_any_other_call_is_only_recorded(line, outcome):
    run = watched({"done_by": ["Bash(pay {{ order }})"]}, **ORDER)
    assert said(end(run, line, outcome)) == ended(line, outcome)
    assert (run.statuses, run.held) == (["pending"], [])
    end(run, "pay 77")
    assert run.statuses == ["done"]


def test_a_pass_of_a_loop_is_closed_by_the_call_for_its_own_item():
    wanted = {"tool": "Bash", "args": {"command": "pay {{ x }}"}, "result": {"paid": True}}
    run = watched(PAYS | {"done_by": [wanted], "for_each": {"x": ["a", "b"]}})
    for paid in (False, True):
        begin(run, "pay a")
        end(run, "pay a", result={"paid": paid})
    assert (run.statuses, run.held) == (["done", "pending"], [])


def test_a_call_proves_nothing_while_the_run_is_held():
    run = watched(SEES | GROUP, GROUP | {"approval": True})
    assert said(end(run)) == ended(while_held=True)


def test_a_call_proves_nothing_before_its_step_s_delay_is_over():
    assert said(end(watched(SEES | {"wait": 60}))) == ended()


def test_a_call_that_was_let_through_counts_though_a_hold_has_opened_since():
    run = watched(PAYS_ONCE)
    begin(run)
    run.do(holds.ask, "Which card?", None, False)
    assert said(end(run)) == ended(began=1, proves=("s1",))


def test_a_call_that_a_host_made_in_spite_of_a_lock_is_marked_and_proves_nothing():
    assert said(end(watched(SEES, PAYS))) == ended(despite_lock=True)
    catalog = StandingLocks({"id": ProtocolLocks(name="Refund", patterns=("Bash(pay)",))})
    assert said(end(watched(SEES), catalog=catalog)) == ended(despite_lock=True)


def test_an_unlocked_call_counts_though_its_beginning_was_not_reported():
    assert said(end(watched(PAYS_ONCE))) == ended(proves=("s1",))


def test_a_call_that_failed_leaves_its_step_open_to_another():
    run = watched(PAYS_ONCE)
    begin(run)
    assert said(end(run, "pay", "failed")) == ended("pay", "failed", began=1)
    assert (run.progress[0].execution.outcome, run.held) == (Outcome.FAILED, [])


@pytest.mark.parametrize(
    ("line", "outcome", "args"),
    [
        ("pay", "unknown", {}),
        ("pay || true", "ok", {}),
        ("pay | tee log", "ok", {}),
        ("pay", "ok", {"run_in_background": True}),
    ],
)
@pytest.mark.parametrize("pattern", ["Bash(pay)", {"tool": "Bash", "args": {"command": "pay"}}])
def test_a_call_that_may_have_had_its_one_effect_holds_the_run(pattern, line, outcome, args):
    run = watched(PAYS | {"done_by": [pattern]})
    begin(run, line, **args)
    assert said(end(run, line, outcome, **args)) == ended(line, outcome, began=1, unsure=True)
    assert run.held == [("interrupted", "s1")]


def test_a_call_that_proves_its_step_is_not_in_doubt():
    run = watched(PAYS | {"done_by": ["Bash(pay a)", "Bash(pay b)"]})
    begin(run, "pay a; pay b")
    assert said(end(run, "pay a; pay b")) == ended("pay a; pay b", began=1, proves=("s1",))


@pytest.mark.parametrize(("paid", "more"), [(True, {"proves": ("s1",)}), (False, {})])
def test_a_result_other_than_the_one_wanted_is_a_plain_failure(paid, more):
    wanted = {"tool": "Bash", "args": {"command": "pay {{ order }}"}, "result": {"paid": True}}
    run = watched(PAYS | {"done_by": [wanted, "Bash(confirm)"]}, **ORDER)
    begin(run, "pay 77")
    assert said(end(run, "pay 77", result={"paid": paid})) == ended("pay 77", began=1, **more)
    assert run.held == []


def test_a_second_call_holds_the_run_only_if_the_first_one_s_witness_is_another():
    run = watched(PAYS_ONCE)
    begin(run)
    assert names(begin(run)) == ["CallRefused"]
    begin(run, witness="restarted host")
    assert run.held == [("interrupted", "s1")]


def test_a_refusal_for_another_cause_interrupts_nothing():
    run = watched(PAYS_ONCE, forbids=["Bash(drop)"])
    begin(run)
    assert names(begin(run, "drop", witness="another host")) == ["CallRefused"]


def test_losing_sight_of_a_call_holds_only_a_step_that_it_leaves_in_doubt():
    run = watched(PAYS)
    begin(run)
    assert lose_sight(run) == []
    run = watched(PAYS | {"done_by": ["Bash(pay)", "Bash(confirm)"], "check": "true"})
    begin(run)
    end(run, "confirm")
    assert lose_sight(run) == []


@pytest.mark.parametrize(("outcome", "status"), [("ok", "done"), ("failed", "in_progress")])
def test_a_call_that_was_only_slow_ends_the_hold_that_took_it_for_interrupted(outcome, status):
    run = watched(PAYS_ONCE)
    begin(run)
    lose_sight(run)
    (hold,) = run.holds
    _, *withdrawal = end(run, "pay", outcome)
    assert said(withdrawal) == ("HoldWithdrawn", {"hold_id": hold.id, "cause": "ended"})
    assert (run.held, run.statuses) == ([], [status])


def test_the_hold_stays_if_the_call_s_end_says_nothing_or_is_another_call_s():
    run = watched(PAYS_ONCE)
    begin(run)
    lose_sight(run)
    assert said(end(run, "ls")) == ended("ls", while_held=True)
    assert said(end(run, "pay", "unknown")) == ended("pay", "unknown", began=1, unsure=True)


def test_a_slow_call_ends_the_holds_of_just_the_steps_that_it_proves():
    hidden = {"unlocks": ["Bash(mail)"], "done_by": ["Bash(mail)"]}
    run = watched(PAYS_ONCE | GROUP, hidden | GROUP, SEES | GROUP)
    begin(run, "mail; pay")
    lose_sight(run)
    assert end(run, "mail; pay")[0].proves == ("s1", "s3")
    assert run.held == [("interrupted", "s2")]


def test_a_call_s_end_leaves_any_other_hold_on_its_step():
    run = watched(PAYS_ONCE)
    begin(run)
    run.do(holds.ask, "Which card?", None, False)
    assert names(end(run)) == ["CallEnded"]


def test_past_the_limit_a_call_that_no_rule_is_about_is_only_counted():
    run = watched({"done_by": ["Bash(check)"]}, PAYS, forbids=["Bash(drop)"])
    run.state = run.state._replace(calls=CALLS_RECORDED - 1)
    log = end(run, "ls") + end(run, "ls") + end(run, "drop") + end(run, "check")
    assert names(log) == ["CallEnded", "CallCounted", "CallEnded", "CallEnded"]
    end(run, "ls")
    assert (run.calls, run.last_proven) == (CALLS_RECORDED + 4, ())
    assert names(begin(run) + end(run)) == ["CallBegan", "CallEnded"]


def test_a_watch_begins_once():
    run = Run(PAYS)
    assert names(run.do(recording.watch)) == ["WatchBegan"]
    assert run.watched is True
    assert run.do(recording.watch) == []


def test_a_watch_ends_the_review_that_stood_in_for_a_call():
    run = Run(SEES)
    with refused("held"):
        run.mark("s1")
    (hold,) = run.holds
    _, *withdrawal = run.do(recording.watch)
    assert said(withdrawal) == ("HoldWithdrawn", {"hold_id": hold.id, "cause": "watched"})


def test_a_watch_leaves_an_approval_open():
    assert names(Run(SEES | {"approval": True}).do(recording.watch)) == ["WatchBegan"]


@pytest.mark.parametrize("closed", [[], ["s1"]])
def test_a_watch_leaves_a_review_that_the_agent_asked_for(closed):
    run = Run(PAYS if closed else SEES)
    run.work(*closed)
    run.do(holds.ask, "Is this right?", None, True)
    assert names(run.do(recording.watch)) == ["WatchBegan"]
