"""A store that an earlier release itself wrote goes on under this one."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from bythebook import Engine, Refused
from bythebook.adapters.store.schema import FORMAT
from support.flow import held, says, trace
from support.helpers import protocol, refused, sql

PRELUDE = """
import os, sys
import bythebook
from bythebook import Engine

assert bythebook.__file__.startswith(os.environ["PYTHONPATH"]), "This is not the release."
"""

DEPLOY = protocol(
    "Look",
    {"title": "Test", "check": "true"},
    {"title": "Ship", "approval": True},
    params={"who": {"default": "Zoë"}},
)
PAY = protocol(
    {"title": "Pay", "run": 'echo paid >> ledger; kill -9 "$WORKER"'},
    {"title": "Tell", "run": "echo told >> ledger"},
    name="Pay",
)


@pytest.fixture
def in_release(released):
    """Runs a script, and returns its exit code."""

    def run(script, *arguments):
        command = [sys.executable, "-c", PRELUDE + script, *arguments]
        return subprocess.run(command, env=os.environ | {"PYTHONPATH": str(released)}).returncode

    return run


WRITES_AND_DIES = """
engine = Engine(sys.argv[1])
for document in sys.argv[2:]:
    engine.catalog.add(document)
for name in ("erased", "open", "held"):
    session = engine.session(name)
    run = session.start("Deploy", {"who": f"Mr {name}"})
    session.update(1, "done", "by the release")
    if name == "held":
        session.update(2, "done", "tested")
    if name == "erased":
        session.cancel("Not wanted")
        engine.audit.erase(run.id, "He asked")
engine.audit.checkpoint("checkpoints", key="key")
os.environ["WORKER"] = str(os.getpid())
engine.executor.run("Pay", session="killed")
"""

MIGRATES_AND_DIES = """
import os, signal, sys
from bythebook import Engine
from bythebook.adapters.store import migration

refill = migration._refill
migration._refill = lambda tables: (refill(tables), os.kill(os.getpid(), signal.SIGKILL))
Engine(sys.argv[1]).runs()
"""


@pytest.mark.parametrize(
    ("released", "its_format"), [("0.1.0", 1), ("0.2.0", 2)], indirect=["released"]
)
def test_the_store_of_a_killed_worker_goes_on_after_a_killed_migration(db, in_release, its_format):
    assert in_release(WRITES_AND_DIES, db, DEPLOY, PAY) == -signal.SIGKILL
    migrating = subprocess.run([sys.executable, "-c", MIGRATES_AND_DIES, db])
    assert migrating.returncode == (-signal.SIGKILL if its_format < FORMAT else 0)
    assert sql(db, "SELECT max(version) FROM bythebook_format") == [(its_format,)]

    with Engine(db) as engine:
        verdict = engine.audit.verify(checkpoint="checkpoints", public_key="key.pub")
        assert (verdict.ok, verdict.erased_streams) == (True, 1)
        assert "Mr erased" not in repr(engine.runs())
        approval, interrupted = engine.holds()
        assert (approval.kind, interrupted.kind) == ("confirmation", "interrupted")

        again = engine.executor.run("Pay")
        assert [hold.kind for hold in again.holds] == ["interrupted"]
        engine.cancel(again.id, "The first run will do")
        engine.answer(interrupted.id, "done")
        assert engine.executor.resume(interrupted.run_id).status == "done"
        assert Path("ledger").read_text() == "paid\ntold\n"

        engine.session("open").update(2, "done", "tested")
        for hold in engine.holds():
            session = engine.session(engine.run(hold.run_id).session)
            with refused("held"):
                session.update(3, "done", "shipped")
            engine.answer(hold.id, "approve")
            session.update(3, "done", "shipped")
            assert session.finish("Live").steps[0].validation == "by the release"
        assert [run.status for run in engine.runs()].count("done") == 3
        assert engine.audit.verify(checkpoint="checkpoints", public_key="key.pub").ok


LEAVES_FLOW_AND_A_CALL_OPEN = """
engine = Engine(sys.argv[1])
engine.catalog.add(sys.argv[2])
session = engine.session("chat", watched=True)
session.start("Deploy", request_id="start")
session.execute(request_id="execute")
session.execute()
engine.answer(engine.holds()[0].id, "approve", by="ben")
assert session.before_tool("refund", {}, call_id="lost") is None
"""
FLOW = protocol(
    {
        "title": "Take {{ seat }}",
        "for_each": {"seat": ["a", "b"]},
        "run": 'echo "took $PARAM_SEAT" >> ledger',
        "undo": {"title": "Free it", "run": 'echo "freed $PARAM_SEAT" >> ledger'},
    },
    {"title": "Refund", "approval": True, "unlocks": "refund", "done_by": "refund"},
)


@pytest.mark.parametrize("released", ["0.2.0"], indirect=True)
def test_what_a_release_began_is_not_repeated_and_can_be_rolled_back(db, in_release):
    assert in_release(LEAVES_FLOW_AND_A_CALL_OPEN, db, FLOW) == 0
    with Engine(db) as engine:
        session = engine.session("chat", watched=True)
        with suppress(Refused):  # a request from before the upgrade is answered or refused
            session.execute(request_id="execute")
        assert session.before_tool("refund", {}, call_id="again")
        (hold,) = engine.holds()
        assert hold.kind == "interrupted"
        engine.answer(hold.id, "fail")
        assert engine.executor.resume(hold.run_id).rollback == "done"
        assert Path("ledger").read_text() == "took a\ntook b\nfreed b\nfreed a\n"
        assert engine.audit.verify().ok


CONTINUES_ONE_RUN_TWICE = """
engine = Engine(sys.argv[1])
engine.catalog.add(sys.argv[2])
first = engine.executor.run("Deploy")
engine.cancel(first.id, "Later")
for choice in sys.argv[3:]:
    run = engine.executor.run("Deploy", from_run=first.id)
    if choice == "cancel":
        engine.cancel(run.id, "Later")
    else:
        engine.answer(run.holds[0].id, choice, by="ben")
        engine.executor.resume(run.id)
"""
GUARDED = protocol(
    says("save", undo=says("unsave")),
    {"title": "Agree", "run": "true", "approval": True},
    says("pay"),
)


def continued(engine, run):
    """Its continuation, as far as that goes with an approval."""
    run = engine.executor.run("Deploy", from_run=run.id)
    if held(run) == [("confirmation", "s2")]:
        engine.answer(run.holds[0].id, "approve", by="ben")
    return engine.executor.resume(run.id)


@pytest.mark.parametrize("released", ["0.2.0"], indirect=True)
@pytest.mark.parametrize("choices", [("approve", "cancel"), ("cancel", "approve")])
def test_what_another_continuation_did_in_a_release_is_not_repeated(db, in_release, choices):
    assert in_release(CONTINUES_ONE_RUN_TWICE, db, GUARDED, *choices) == 0
    with Engine(db) as engine:
        cancelled, first = (run for run in engine.runs() if run.status == "cancelled")
        with refused("cannot_continue"):
            continued(engine, first)
        assert (held(continued(engine, cancelled)), trace()) == (
            [("repeat", "s2")],
            ["save", "pay"],
        )


@pytest.mark.parametrize("released", ["0.2.0"], indirect=True)
@pytest.mark.parametrize("status", ["cancelled", "failed"])
def test_what_a_continuation_undid_in_a_release_is_not_carried_over(db, in_release, status):
    assert in_release(CONTINUES_ONE_RUN_TWICE, db, GUARDED, "reject", "cancel") == 0
    with Engine(db) as engine:
        run = continued(engine, next(run for run in engine.runs() if run.status == status))
        assert run.steps[0].carried_from is None
        if status == "cancelled":  # it took the step for done, so a person must say
            engine.answer(run.holds[0].id, "retry")
            engine.executor.resume(run.id)
        assert trace()[:3] == ["save", "unsave", "save"]


DROPS_A_STEP = """
engine, run = Engine(sys.argv[1]), None
for document in sys.argv[2:]:
    engine.catalog.add(document)
    run = engine.executor.run("Deploy", from_run=run and run.id)
"""


@pytest.mark.parametrize("released", ["0.2.0"], indirect=True)
def test_an_effect_is_remembered_through_a_release_s_run_that_lacked_its_step(db, in_release):
    fails = {"title": "Break", "run": "false"}
    whole = protocol(says("pay"), fails)
    assert in_release(DROPS_A_STEP, db, whole, protocol(fails)) == 0
    with Engine(db) as engine:
        engine.catalog.add(whole)
        assert (held(continued(engine, engine.runs()[0])), trace()) == ([("repeat", "s1")], ["pay"])


IS_APPROVED = """
engine = Engine(sys.argv[1])
engine.catalog.add(sys.argv[2])
engine.answer(engine.executor.run("Deploy").holds[0].id, "approve", by="ben")
"""


@pytest.mark.parametrize("released", ["0.2.0"], indirect=True)
@pytest.mark.parametrize(("now", "holds"), [("old", []), ("new", [("confirmation", "s1")])])
def test_a_release_s_run_still_pins_the_file_named_head(db, in_release, now, holds):
    Path("HEAD").write_text("old")
    assert in_release(IS_APPROVED, db, protocol(says("ship", approval={"pins": ["HEAD"]}))) == 0
    Path("HEAD").write_text(now)
    with Engine(db) as engine:
        assert held(engine.executor.resume(engine.runs()[0].id)) == holds
