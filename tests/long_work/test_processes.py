"""Restarts, races and kills, with real processes, on both stores."""

import signal

import pytest

from bythebook import TaskReport
from support.helpers import protocol, topics
from support.long_work import HISTORY, PROCESSES, SETUP, accept, sweep, take_one_step, together
from support.stores import on_both_stores

KILLED = -signal.SIGKILL


def test_an_agent_that_is_restarted_before_every_step_completes_a_long_run(db, engine, session):
    amounts = [number * 7 % 43 + 1 for number in range(43)]
    engine.catalog.add(protocol(*(f"Add {amount}" for amount in amounts)))
    run = session.start("Deploy")
    for _ in range(43 + 1):
        assert together((take_one_step, db)) == [0]
    run = engine.run(run.id)
    assert (run.status, run.report) == ("done", f"total={sum(amounts)}")
    assert session.scratchpad.read() == "".join(f"{amount};" for amount in amounts)
    assert session.context() is None


@on_both_stores
def test_of_eight_processes_that_accept_one_offer_one_succeeds(db, session, tmp_path):
    """One that is killed before its commit takes nothing from the others."""
    offer, sent = session.offers.rejected(HISTORY, SETUP), tmp_path / "sent"
    assert together((accept, db, offer, sent, None, "before")) == [KILLED]
    barrier = PROCESSES.Barrier(8)
    assert sorted(together(*[(accept, db, offer, sent, barrier)] * 8)) == [0] + [3] * 7
    assert sent.read_text() == "sent\n"
    assert topics(db).count("Consumed") == 1


@on_both_stores
def test_an_offer_stays_spent_when_its_taker_is_killed(db, session, tmp_path):
    offer, sent = session.offers.rejected(HISTORY, SETUP), tmp_path / "sent"
    assert together((accept, db, offer, sent, None, "after")) == [KILLED]
    assert together((accept, db, offer, sent)) == [3]
    assert not sent.exists()
    assert "reasoning" not in [entry.kind for entry in session.offers.repaired(HISTORY, SETUP)]


@pytest.fixture
def _manifest(session):
    session.tasks.record("test", [TaskReport("start", "t1")])
    session.tasks.end_turn("test", transcript="somewhere")


@on_both_stores
@pytest.mark.usefixtures("_manifest")
def test_of_eight_processes_that_sweep_one_manifest_one_settles_it(db):
    assert together((sweep, db, None, "before")) == [KILLED]
    barrier = PROCESSES.Barrier(8)
    assert sorted(together(*[(sweep, db, barrier)] * 8)) == [10] * 7 + [11]
    assert topics(db)[-2:] == ["Closed", "ManifestSettled"]
    assert topics(db).count("ManifestSettled") == 1


@on_both_stores
@pytest.mark.usefixtures("_manifest")
def test_a_manifest_stays_settled_when_its_sweeper_is_killed(db):
    assert together((sweep, db, None, "after")) == [KILLED]
    assert together((sweep, db)) == [10]
    assert topics(db).count("ManifestSettled") == 1
