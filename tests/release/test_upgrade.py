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
