"""Hooks are answered by the MCP server beside them, and are as right without it."""

import json
import os
import signal
import stat
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from bythebook.adapters.hosts import memos
from bythebook.adapters.hosts.hooks import answers, relay
from bythebook.adapters.hosts.hooks.listener import listening
from support.helpers import BYTHEBOOK, protocol, spawn, sql, wait_until

STOP = json.dumps({"hook_event_name": "Stop", "session_id": "chat"})


def stop(command=f"exec {BYTHEBOOK} hook codex"):
    """Returns whether it was blocked, and whether the hook loaded an engine of its own."""
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    ran = subprocess.run(command, shell=True, input=STOP, capture_output=True, text=True, env=env)
    return '"block"' in ran.stdout, "pydantic" in ran.stderr


@contextmanager
def mcp_server():
    with spawn("mcp", stdin=subprocess.PIPE) as server:
        yield server, wait_until(lambda: next(Path(memos.folder()).glob("*.sock"), None))


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_the_server_answers_its_own_hosts_hooks_until_it_is_gone(session, db, monkeypatch):
    monkeypatch.setenv("BYTHEBOOK_DB", db)
    monkeypatch.setenv("BYTHEBOOK_STOP_CAP", "9")
    session.set_plan(["One"])
    with mcp_server() as (server, socket):
        assert stat.S_IMODE(socket.stat().st_mode) == 0o600
        assert stop() == (True, False)
        assert stop(f"{BYTHEBOOK} hook codex; true") == (True, False)  # under a shell
        assert stop(f"exec {BYTHEBOOK} hook codex --user omar") == (False, False)
        server.send_signal(signal.SIGKILL)
        server.wait()
        assert socket.exists()
        assert stop() == (True, True)


def test_a_server_that_does_not_answer_is_not_waited_for(hook, session, db, monkeypatch):
    monkeypatch.setattr(relay, "_READY_SECONDS", 0.05)
    monkeypatch.setattr("socketserver.BaseServer.serve_forever", lambda *_: None)
    session.set_plan(["One"])
    with listening(relay.address(os.getppid(), db, "ana"), engine=None):
        assert hook("Stop")["decision"] == "block"


@pytest.mark.parametrize("db", ["postgres"], indirect=True)
def test_a_connection_that_has_gone_silent_opens_no_gate(hook, session, db, monkeypatch):
    def backends():
        others = "backend_type = 'client backend' AND pid <> pg_backend_pid()"
        return {pid for (pid,) in sql(db, f"SELECT pid FROM pg_stat_activity WHERE {others}")}

    session.set_plan(["One"])
    before = backends()
    with monkeypatch.context() as patch:
        patch.setattr(answers, "_STORE_SECONDS", 1)
        servers = answers.open_engine(db, None)
    with servers, listening(relay.address(os.getppid(), db, "ana"), servers):
        servers.session("chat").status()
        (backend,) = backends() - before
        os.kill(backend, signal.SIGSTOP)
        try:
            assert hook("Stop")["decision"] == "block"
        finally:
            os.kill(backend, signal.SIGCONT)


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_a_call_is_not_recorded_again_when_the_server_dies_in_its_check(
    hook, engine, session, db, monkeypatch
):
    monkeypatch.setenv("BYTHEBOOK_DB", db)
    monkeypatch.setenv("CLAUDE_PID", str(os.getpid()))
    check = "kill -9 $(cat server.pid)"
    engine.catalog.add(
        protocol({"title": "Pay", "unlocks": "pay", "done_by": "pay", "check": check})
    )
    run, pay = session.start("Deploy"), {"tool_name": "pay", "tool_use_id": "t1"}
    monkeypatch.setattr(relay, "address", lambda *_: socket.name)
    with mcp_server() as (server, socket):
        Path("server.pid").write_text(str(server.pid))
        hook("PreToolUse", **pay), hook("PostToolUse", **pay)
        assert server.wait(30) == -signal.SIGKILL
    assert [call.outcome for call in engine.audit.calls(run.id)] == ["ok"]
