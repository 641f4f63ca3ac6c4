"""What the engine does while its store is away."""

import pytest

from bythebook import CommandResult, StoreUnavailable
from support.faults import AFTER, BEFORE
from support.helpers import protocol, statuses, topics

FOR_GOOD = float("inf")


@pytest.fixture
def executed(faults, reopen):
    """Starts a run whose first command, as it ends, brings about the given fault."""
    commands = []

    def start(when, lasting):
        def runner(command):
            commands.append(command.text)
            if len(commands) == 1:
                faults.plan(1, when, of="insert_events", lasting=lasting)
            return CommandResult(0)

        engine = reopen(runner=runner)
        engine.catalog.add(protocol({"title": "A", "run": "a"}, {"title": "B", "run": "b"}))
        return engine, engine.session("chat").start("Deploy").id, commands

    return start


@pytest.mark.parametrize("when", [BEFORE, AFTER])
def test_a_command_s_result_is_kept_until_the_store_is_back(db, executed, clock, when):
    """Only this worker knows the result, so nobody else could record it."""
    engine, run_id, commands = executed(when, lasting=8)
    assert engine.executor.resume(run_id).status == "done"
    assert commands == ["a", "b"]
    assert topics(db).count("CommandEnded") == 2
    assert clock.slept == sorted(clock.slept)
    assert clock.slept[0] < clock.slept[-1] <= 5


def test_a_result_that_could_never_be_recorded_holds_the_run(executed, faults):
    """The engine knows that its own worker has gone, and does not wait for the lease."""
    engine, run_id, commands = executed(BEFORE, lasting=FOR_GOOD)
    with pytest.raises(StoreUnavailable):
        engine.executor.resume(run_id)
    faults.clear()
    assert [hold.kind for hold in engine.executor.resume(run_id).holds] == ["interrupted"]
    assert commands == ["a"]


def test_a_turn_goes_on_without_the_store(faults, engine, session, caplog):
    engine.catalog.add(protocol())
    session.start("Deploy")
    faults.plan(1, BEFORE, lasting=FOR_GOOD)
    turn = [session.new_turn, session.restart_notice, session.reminder, session.stop_nudge]
    assert [ask() for ask in turn] == [None] * 4
    assert "reminder_left_out" in caplog.text
    faults.clear()
    assert session.stop_nudge()
    assert statuses(session.status().steps) == ["pending"] * 3
