"""Real processes that race, fork and are killed, on both stores."""

import multiprocessing
import os
import random
import threading
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

from bythebook import Engine, Refused
from support.helpers import events, protocol, sql, statuses, topics, wait_until

FORK = multiprocessing.get_context("fork")

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")


@contextmanager
def processes(target, *arguments):
    """One for each argument. Any that is still alive at the end is killed."""
    started = [FORK.Process(target=target, args=(argument,)) for argument in arguments]
    try:
        for process in started:
            process.start()
        yield started
    finally:
        for process in started:
            process.kill()
            process.join()


@pytest.mark.parametrize("loser", ["run_active", "exclusive"])
def test_of_8_processes_that_race_to_start_exactly_one_wins(db, engine, loser):
    engine.catalog.add(protocol(exclusive=loser == "exclusive"))
    together, results, rounds = FORK.Barrier(8), FORK.Queue(), 4

    def race(number):
        session = Engine(db, timeout=60).session(f"s{number if loser == 'exclusive' else ''}")
        for _ in range(rounds):
            together.wait()
            try:
                result = "won", session.start("Deploy").id[:8]
            except Refused as refusal:
                result = refusal.code, refusal.message
            together.wait()
            if result[0] == "won":
                session.cancel("Next round.")
            results.put(result)

    with processes(race, *range(8)):
        outcomes = [results.get(timeout=60) for _ in range(8 * rounds)]
    winners = [run_id for code, run_id in outcomes if code == "won"]
    refusals = [message for code, message in outcomes if code == loser]
    assert [sum(run_id in message for message in refusals) for run_id in winners] == [7] * rounds
    assert topics(db).count("Started") == topics(db).count("StepInserted") == rounds


def test_a_kill_at_any_moment_loses_nothing_that_was_acknowledged(db, engine):
    """Each life goes on from the last one's journal, so it repeats the request that was cut off."""
    engine.catalog.add(protocol("One", "Two"))
    journal = Path("acknowledged")
    journal.touch()
    cycle = ["Started", "StepClosed", "StepClosed", "Finished"]

    def work(_):
        with Engine(db, timeout=60) as own, journal.open("ab", buffering=0) as acknowledged:
            session = own.session("chat")
            for number in count(journal.stat().st_size):
                asked, turn = {"request_id": str(number)}, number % 4
                if turn == 0:
                    session.start("Deploy", after=0, **asked)
                elif turn == 3:
                    session.finish("Done.", **asked)
                else:
                    session.update(turn, "done", "seen", **asked)
                acknowledged.write(b".")

    moments = random.Random(0)
    for life in range(20):
        before = journal.stat().st_size
        with processes(work, None):
            if life % 4:  # the others die while they connect
                wait_until(lambda before=before: journal.stat().st_size > before)
            time.sleep(moments.uniform(0, 0.02))
        stored, acknowledged = events(db), journal.stat().st_size
        commands = [event["topic"] for event in stored if event["topic"] in cycle]
        assert commands in ((cycle * 9999)[:n] for n in (acknowledged, acknowledged + 1))
        runs = [event["run_id"] for event in stored if event["topic"] == "Started"]
        assert runs == [event["run_id"] for event in stored if event["topic"] == "StepInserted"]
        assert commands.count("Finished") == sum(e["topic"] == "RunEnded" for e in stored)
    assert len(sql(db, "SELECT id FROM bythebook_runs")) >= len(runs) > 3


def test_a_child_goes_on_with_the_engine_after_its_parent_has_closed_it(db, reopen):
    """SQLite's locks are not inherited. A child that thinks it has them loses its commits."""
    engine = reopen()
    engine.catalog.add(protocol())
    session = engine.session("chat")
    session.start("Deploy")
    turn = FORK.Barrier(2)

    def child(_):
        session.update(1, "done", "while the parent is there")
        turn.wait()
        turn.wait()
        session.update(2, "done", "after it has gone")
        os._exit(0)

    with processes(child, None) as (process,):
        turn.wait(60)
        assert session.todo()[0].status == "done"
        engine.close()
        turn.wait(60)
        process.join(60)
        assert process.exitcode == 0
    assert statuses(reopen().session("chat").todo()) == ["done", "done", "pending"]


def test_a_fork_in_the_middle_of_other_threads_commands_leaves_both_sides_working(db, engine):
    stop, written = threading.Event(), []

    def write():
        while not stop.is_set():
            written.append(engine.session("parent").set_plan([f"Plan {len(written)}"]))

    def child(number):
        engine.session(f"child {number}").set_plan(["Its own"])

    writer = threading.Thread(target=write)
    writer.start()
    try:
        wait_until(lambda: written)
        with processes(child, *range(12)) as children:
            assert [each.join(30) or each.exitcode for each in children] == [0] * 12
    finally:
        stop.set()
        writer.join()
    assert topics(db).count("Planned") == len(written) + 12


def test_a_fork_while_the_cache_is_locked_does_not_hang_the_child(db, engine, session):
    """Another thread holds that lock for too short a time to be caught in the act."""
    with engine._repository._cache.lock, processes(session.set_plan, ["Its own"]) as (child,):
        child.join(30)
        assert child.exitcode == 0
    assert topics(db) == ["Planned"]
