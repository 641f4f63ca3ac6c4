"""What the engine leaves behind: in the store, in logs, and on the terminal."""

import logging
import subprocess
import sys

import structlog

from bythebook import CommandResult
from support.faults import BEFORE
from support.helpers import protocol, refused, sql


def test_a_change_costs_the_same_in_a_large_state_as_in_a_small_one(db, engine):

    def costs(size):
        session, own = engine.session(f"of {size}"), [f"Own step {n}" for n in range(size)]
        engine.catalog.add(protocol(*(f"Step {n}" for n in range(size))))
        session.set_plan(own)
        session.scratchpad.write("x" * 20 * size)
        session.start("Deploy")
        for change in (
            lambda: session.update(1, "done", "seen"),
            lambda: session.update(size + 1, "done", "seen"),
            lambda: session.set_plan([*own, "One more"]),
            lambda: session.scratchpad.append("A note."),
            session.stop_nudge,
            lambda: session.cancel("Enough."),
        ):
            before = stored()
            change()
            yield stored() - before

    def stored():
        return sql(db, "SELECT sum(length(state) + length(free_text)) FROM bythebook_events")[0][0]

    for small, large in zip(list(costs(2)), costs(1000), strict=True):
        assert 0 < large <= small + 16  # numbers have more digits


def test_snapshots_do_not_pile_up(db, session):
    session.set_plan(["Only"])
    for _ in range(260):
        session.update(1, "done", "again")
    assert sql(db, "SELECT count(*) FROM bythebook_snapshots") == [(1,)]


def test_no_log_event_holds_free_text(faults, reopen, caplog):
    """Every kind of text that a user, an agent or a command can supply says "private"."""

    def runner(command):
        if command.text == "private":
            faults.plan(1, BEFORE, of="insert_events")
        return CommandResult(int(command.text == "check private"), "private output")

    engine = reopen(runner=runner)
    session = engine.session("chat", folder="private")
    steps = [
        {"title": "private {{ who }}", "check": "check private"},
        {"title": "private", "run": "private"},
    ]
    caplog.set_level(logging.DEBUG)
    with structlog.testing.capture_logs() as logged:
        engine.catalog.add(protocol(*steps, params={"who": {"description": "private"}}))
        session.set_plan(["private"], goal="private")
        session.scratchpad.write("private")
        run = session.start("Deploy", {"who": "private"})
        with refused("check_failed"):
            session.update(1, "done", "private")
        session.call("private", {"op": "private"})
        session.call("todo", {"op": "update", "index": "private"})
        hold = session.ask("private")
        engine.answer(hold.id, note="private")
        engine.answer(hold.id, "resolved", note="private")
        engine.set_field(run.id, "ticket", "private")
        engine.waive(run.id, 1, "private")
        session.execute()
        session.finish("private", request_id="private")
    structlog.reset_defaults()
    assert {"ProtocolRun.Finished", "refused", "result_not_recorded"} <= {
        e["event"] for e in logged
    }
    assert "private" not in repr(logged) + caplog.text


def test_the_library_prints_nothing_and_configures_no_logging(tmp_path):
    """In a process of its own, because pytest sets up logging."""
    program = f"""
import logging, structlog
from bythebook import Engine

with Engine("store.db") as engine:
    engine.catalog.add({protocol({"title": "Shout", "run": "echo out; echo err >&2"})!r})
    assert engine.executor.run("Deploy").status == "done"
    assert not engine.session("chat").call("protocol", {{"op": "finish"}}).ok
assert Engine("nowhere/store.db").session("chat").reminder() is None
assert not (logging.root.handlers or structlog.is_configured())
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "", "")
