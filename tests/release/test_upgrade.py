"""A store that 0.1.0 itself wrote goes on under this release."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from bythebook import Engine
from support.helpers import protocol, refused, sql

PRELUDE = """
import os, sys
from bythebook import Engine

assert not hasattr(Engine, "groups"), "This is not 0.1.0."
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
def in_0_1_0(released):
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
    session.update(1, "done", "by 0.1.0")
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


def test_the_store_of_a_killed_worker_goes_on_after_a_killed_migration(db, in_0_1_0):
    assert in_0_1_0(WRITES_AND_DIES, db, DEPLOY, PAY) == -signal.SIGKILL
    migrating = subprocess.run([sys.executable, "-c", MIGRATES_AND_DIES, db])
    assert migrating.returncode == -signal.SIGKILL
    assert sql(db, "SELECT version FROM bythebook_format") == [(1,)]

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
            assert session.finish("Live").steps[0].validation == "by 0.1.0"
        assert [run.status for run in engine.runs()].count("done") == 3
        assert engine.audit.verify(checkpoint="checkpoints", public_key="key.pub").ok
