"""Driving a run: commands, retries, groups, people and ways out."""

import threading
from pathlib import Path

import pytest

from bythebook import CommandResult, Watcher
from support.helpers import events, protocol, refused, statuses, topics


def logs(name, then="true"):
    return {"title": name, "run": f"echo {name} >> log; {then}"}


def log():
    return Path("log").read_text().split()


def run(engine, *steps, **fields):
    engine.catalog.add(protocol(*steps, **fields))
    return engine.executor.run("Deploy")


def test_the_executor_runs_commands_in_order_and_writes_the_report(engine, strongest):
    ended = run(
        engine, logs("a"), logs("b"), post_checks=[{"title": "Logged", "check": "test -s log"}]
    )
    assert (ended.status, log()) == ("done", ["a", "b"])
    assert ended.report == f'Steps: 2 done ({strongest}).\nPost-check p1 "Logged": its check passed'


def test_output_is_shown_while_the_command_runs(engine):
    class Answering(Watcher):
        def output(self, step, text):
            Path(text.strip()).touch()

    waits = {
        "title": "A",
        "run": "echo go; until test -e go; do sleep 0.01; done",
        "timeout": "30s",
    }
    engine.catalog.add(protocol(waits))
    assert engine.executor.run("Deploy", watcher=Answering()).status == "done"


def test_a_service_that_a_command_starts_does_not_keep_it_open(engine):
    stays = {
        "title": "A",
        "run": "(for _ in {1..1200}; do test -e stop && break; sleep 0.05; done) &",
        "timeout": "30s",
    }
    assert run(engine, stays, {"title": "B", "run": "touch stop"}).status == "done"


def test_a_failed_command_fails_the_run_whatever_it_left_behind(engine):
    ended = run(engine, logs("a", "exit 3") | {"check": "test -s log"}, logs("b"))
    assert (ended.status, statuses(ended.steps), log()) == ("failed", ["failed", "skipped"], ["a"])
    assert ended.reason == 'Step s1 "a" failed. The command exited 3 on attempt 1.'


def test_a_failing_check_leaves_the_run_open_and_the_command_is_not_repeated(engine):
    with refused("check_failed"):
        run(engine, logs("a") | {"check": "test -e ready", "retries": 2})
    (left,) = engine.executor.left_open()
    Path("ready").touch()
    assert (engine.executor.resume(left.id).status, log()) == ("done", ["a"])


def test_retries_back_off_and_share_one_execution(db, engine, clock):
    step = logs("$BYTHEBOOK_EXECUTION_ID", 'test "$BYTHEBOOK_ATTEMPT" = 3')
    ended = run(engine, step | {"retries": 5, "timeout": "1h"})
    starts = [event for event in events(db, ended.id) if event["topic"] == "CommandStarted"]
    assert (ended.status, clock.slept) == ("done", [1, 2])
    assert [event["attempt"] for event in starts] == [1, 2, 3]
    assert len({(event["execution_id"], event["deadline"]) for event in starts}) == 1
    assert log() == [starts[0]["execution_id"]] * 3


def test_retries_run_out(engine):
    assert (run(engine, logs("a", "false") | {"retries": 2}).status, log()) == ("failed", ["a"] * 3)


def test_the_shared_deadline_ends_the_retries(engine):
    ended = run(engine, logs("a", "false") | {"retries": 50, "timeout": "20s"})
    assert (ended.status, len(log())) == ("failed", 5)  # at 0, 1, 3, 7 and 15 seconds
    assert "deadline" in ended.reason


def test_a_command_that_times_out_is_not_retried(engine):
    ended = run(engine, logs("a", "sleep 60") | {"retries": 2, "timeout": "1s"})
    assert (ended.status, log()) == ("failed", ["a"])
    assert "timed out" in ended.reason


@pytest.mark.parametrize("result", [None, CommandResult(None), CommandResult(0, cancelled=True)])
def test_a_command_with_no_known_outcome_holds_the_run(reopen, result):
    calls = []
    engine = reopen(runner=lambda command: calls.append(command) or result)
    held = engine.executor.resume(run(engine, logs("a") | {"retries": 3}).id)
    assert ([hold.kind for hold in held.holds], len(calls)) == (["interrupted"], 1)


def test_a_group_runs_side_by_side_but_no_more_than_four_at_once(reopen):
    together, running, most = threading.Barrier(4, timeout=30), set(), []

    def runner(command):
        running.add(command.text)
        together.wait()
        most.append(len(running))
        running.remove(command.text)
        return CommandResult(0)

    members = [{"title": str(n), "run": str(n), "parallel": "all"} for n in range(8)]
    assert run(reopen(runner=runner), *members).status == "done"
    assert max(most) == 4


def test_when_a_member_fails_the_others_that_began_are_still_recorded(engine):
    fails = logs("a", "until grep -q b log; do sleep 0.01; done; false")
    ended = run(
        engine, fails | {"parallel": "g"}, logs("b", "sleep 0.2") | {"parallel": "g"}, logs("c")
    )
    assert (ended.status, statuses(ended.steps)) == ("failed", ["failed", "done", "skipped"])


def test_what_has_no_command_waits_for_a_person(engine, strongest):
    held = run(engine, {"title": "Plug it in", "check": "test -e plugged"}, post_checks=["It hums"])
    (hold,) = held.holds
    assert (hold.kind, hold.choices) == ("manual", ("done", "skip", "fail"))
    with refused("validation_required"):
        engine.answer(hold.id, "done")
    with refused("check_failed"):
        engine.answer(hold.id, "done", note="I did")
    Path("plugged").touch()
    engine.answer(hold.id, "done", note="I did")
    (hold,) = engine.executor.resume(held.id).holds
    assert (hold.kind, hold.step_id) == ("manual", "p1")
    engine.answer(hold.id, "done", note="I hear it")
    ended = engine.executor.resume(held.id)
    assert (ended.status, ended.steps[0].evidence) == ("done", strongest)
    assert 'p1 "It hums": done, I hear it' in ended.report


def test_a_person_may_fail_a_manual_step(engine):
    held = run(engine, "Plug it in", "Switch it on")
    engine.answer(held.holds[0].id, "fail", note="No socket")
    ended = engine.executor.resume(held.id)
    assert (ended.status, ended.reason, statuses(ended.steps)) == (
        "failed",
        "No socket",
        ["failed", "skipped"],
    )


def test_a_dry_run_records_and_runs_nothing(db, engine):
    engine.catalog.add(protocol(logs("a")))
    assert engine.executor.dry_run("Deploy").steps[0].command == logs("a")["run"]
    assert (topics(db), Path("log").exists()) == (["Published"], False)


def test_an_agent_has_the_engine_execute_its_current_step_once(engine, session):
    engine.catalog.add(protocol(logs("a", "echo hello"), logs("b"), "By hand"))
    session.start("Deploy")
    first = session.call("protocol", {"op": "execute"}, request_id="r")
    assert first.text.startswith("The command of step 1 exited 0.\n  | hello\n1 of 3 steps closed")
    assert session.call("protocol", {"op": "execute"}, request_id="r") == first
    assert log() == ["a"]
    session.execute()
    assert session.call("protocol", {"op": "execute"}).code == "nothing_to_execute"


def test_an_agent_hears_that_its_command_failed(engine, session):
    engine.catalog.add(protocol(logs("a", "echo no space; exit 2")))
    session.start("Deploy")
    result = session.call("protocol", {"op": "execute"})
    assert (result.ok, result.code) == (False, "command_failed")
    assert "no space" in result.text
    assert result.text.endswith('{"op": "fail", "reason": "..."}.')


def test_a_new_run_carries_over_what_still_checks_out(engine):
    checked = [logs(name, f"touch {name}") | {"check": f"test -e {name}"} for name in "bc"]
    failed = run(engine, logs("a"), *checked, logs("d", "test -e fixed"))
    Path("c").rename("fixed")
    (repeat,) = engine.executor.run("Deploy", from_run=failed.id[:8]).holds
    engine.answer(repeat.id, "retry")
    ended = engine.executor.resume(repeat.run_id)
    assert (ended.status, ended.carried_from) == ("done", failed.id)
    assert log() == ["a", "b", "c", "d", "c", "d"]
    assert ended.steps[0].validation.startswith(f"Carried over from run {failed.id[:8]}")


def test_only_an_unfinished_run_with_the_same_values_is_carried_over(engine, session):
    engine.catalog.add(protocol("Use {{ n }}", params={"n": {}}))
    earlier = engine.session("other").start("Deploy", {"n": "1"})
    with refused("cannot_continue", "it is running"):
        session.start("Deploy", from_run=earlier.id)
    engine.session("other").fail("broken")
    with refused("cannot_continue", "other parameters"):
        session.start("Deploy", {"n": "2"}, from_run=earlier.id)


def test_an_exclusive_protocol_runs_in_one_session_at_a_time(engine, reopen, session):
    engine.catalog.add(protocol(exclusive=True))
    first = session.start("Deploy")
    other = reopen().session("other", user="ben")
    with refused("exclusive", first.id[:8]):
        other.start("Deploy")
    assert other.todo() == []
    session.cancel("Your turn")
    assert other.start("Deploy").status == "running"


def unattended(engine, *steps, **fields):
    engine.catalog.add(protocol(*steps, **fields))
    started = engine.session("night").start("Deploy")
    return lambda: engine.executor.resume(started.id, unattended=True)


def test_a_failed_check_holds_an_unattended_run_until_it_passes(engine):
    resume = unattended(engine, logs("a") | {"check": "echo not yet; test -e fixed"})
    for _ in range(2):
        assert resume().holds == engine.holds()
        (hold,) = engine.holds()
        assert (hold.kind, hold.step_id, "not yet" in hold.reason) == ("waiting", "s1", True)
        engine.answer(hold.id, "resolved")
    Path("fixed").touch()
    assert (resume().status, log()) == ("done", ["a"])


def test_waiving_what_blocks_an_unattended_run_releases_it(engine):
    engine.set_role("intern", "deny")
    group = [logs("a") | {"parallel": "g"}, logs("b") | {"parallel": "g", "role": "intern"}]
    checks = [{"title": name, "check": name} for name in ("true", "false")]
    resume = unattended(engine, *group, post_checks=checks)
    for blocked in ("s2", "p2"):
        (hold,) = resume().holds
        assert hold.step_id == blocked
        engine.waive(hold.run_id, blocked, "Not tonight")
    assert (resume().status, log()) == ("done", ["a"])


def test_a_session_s_name_does_not_make_its_run_the_executor_s(engine):
    engine.catalog.add(protocol("One"))
    theirs = engine.session("executor-server-1").start("Deploy")
    ours = engine.executor.run("Deploy")
    assert (theirs.driver, ours.driver) == ("agent", "executor")
    assert [run.id for run in engine.executor.left_open()] == [ours.id]
