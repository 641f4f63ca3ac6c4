"""0.1.0 itself, beside this release: its store, its client, and the settings that it installed."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from bythebook import Engine
from support.helpers import protocol, refused, sql, statuses
from support.server import Served
from support.stdio import text_of

PRELUDE = """
import contextlib, json, os, signal, sys
from click.testing import CliRunner
from bythebook import Engine, Refused, StoreUnavailable
from bythebook.adapters.cli.root import bythebook

assert not hasattr(Engine, "groups"), "This is not 0.1.0."

def cli(*arguments, exits=0, **env):
    result = CliRunner().invoke(bythebook, arguments, env=env, catch_exceptions=False)
    assert result.exit_code == exits, result.output
    return result.output

def refusal(call, *arguments):
    try:
        sys.exit(f"It was not refused: {call(*arguments)}")
    except Refused as error:
        return error.code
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


USES_A_SERVER = """
url, ana, olga, deploy = sys.argv[1:]
agent, operator = Engine(url, token=ana), Engine(url, token=olga)
catalog, audit, chat = operator.catalog, operator.audit, agent.session("chat")

catalog.add(deploy)
catalog.accept(agent.catalog.propose(deploy.replace("Look", "Read")).id)
assert len(catalog.history("Deploy")) == 2 and catalog.diff("Deploy@1", "Deploy@2")
assert catalog.search("deploy")[0] in catalog.list() and catalog.get("Deploy").version == 2

run = chat.start("Deploy")
assert all("Read" in text for text in (chat.reminder(), chat.stop_nudge(), chat.context()))
chat.new_turn()
assert chat.call("todo", {"op": "update", "index": 1, "status": "done", "validation": "x"}).ok
assert chat.update(2, "done", "tested").evidence == "reported"
assert refusal(chat.update, 3, "done", "shipped") == "held"
operator.set_field(run.id, "ticket", "7")
operator.answer(operator.holds()[0].id, "approve")
assert chat.scratchpad.append("Mine") == "Mine" and chat.work().current == 3
operator.hand_over(run.id, "later")
agent.session("later").update(3, "done", "shipped")
assert agent.session("later").finish("Live").status == operator.runs()[0].status == "done"
assert audit.log(run.id) and audit.feed().items and audit.stats()[0].runs == 1
assert audit.provenance(run.id).version == 2 and audit.replay(run.id) and audit.verify().ok
assert json.loads(audit.export(run.id)) and audit.erase(run.id, "Asked").runs == [run.id]

os.environ.update(BYTHEBOOK_DB=url, BYTHEBOOK_TOKEN=ana, BYTHEBOOK_SESSION="shell")
cli("start", "Deploy")
for step in "12":
    cli("done", step, "--validation", "typed")
(hold,) = json.loads(cli("holds", "--json", BYTHEBOOK_TOKEN=olga))
cli("answer", hold["id"], "approve", BYTHEBOOK_TOKEN=olga)
cli("done", "3", "--validation", "typed")
cli("finish", "--report", "Live")
assert "olga" in cli("log", hold["run_id"]) and "Deploy" in cli("runs")

def start(name):
    (session := agent.session(name)).start(name)
    return session

start("By")
assert refusal(operator.answer, operator.holds()[0].id, "approve") == "not_an_approver"
assert refusal(operator.waive, operator.holds()[0].run_id, 1, "why") == "not_an_approver"
start("Count")
assert operator.answer(operator.holds()[1].id, "approve").status == "open"
assert refusal(start("Outputs").update, 1, "done", "x") == "outputs_required"
assert refusal(start("Wait").update, 1, "done", "x") == "waiting"
assert refusal(start("Call").update, 1, "done", "x") == "held"
for name in ("Bash", "Pins", "If"):
    assert refusal(start(name).update, 1, "done", "x") == "client_too_old", name
for name in sorted(os.listdir("newer")):
    cli("add", f"newer/{name}", exits=1, BYTHEBOOK_TOKEN=olga)
"""

NEWER = {
    "By": {"approval": {"by": ["ben"]}},
    "Count": {"approval": {"count": 2}},
    "Outputs": {"outputs": ["version"]},
    "Wait": {"wait": "1h"},
    "Call": {"done_by": "pay"},
    "Bash": {"check": "false | true"},
    "Pins": {"approval": {"pins": ["newer/*"]}},
    "If": {"if": {"check": "true"}},
}


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_its_client_works_with_this_server_and_breaks_no_newer_rule(engine, in_0_1_0, monkeypatch):
    monkeypatch.delenv("BYTHEBOOK_USER")
    Path("newer").mkdir()
    for name, keys in NEWER.items():
        shell = {"shell": "bash"} if name == "Bash" else {}
        document = protocol({"title": "Do it"} | keys, name=name, **shell)
        Path("newer", f"{name}.md").write_text(document)
        engine.catalog.add(document)
    with Served(engine) as server:
        tokens = server.token("ana", reports_checks=True), server.token("olga", "operator")
        assert in_0_1_0(USES_A_SERVER, server.url, *tokens, DEPLOY) == 0
    runs = {run.session: statuses(run.steps) for run in engine.runs()}
    assert [runs[name] for name in ("later", "shell")] == [["done"] * 3] * 2
    assert [runs[name] for name in NEWER] == [["pending"]] * len(NEWER)
    assert [engine.catalog.get(name).version for name in NEWER] == [1] * len(NEWER)


INSTALLS = """
Engine("store.db").catalog.add(sys.argv[1])
cli("install", "claude-code", "--db", "store.db", "--stop-cap", "2")
"""


def test_the_hooks_and_the_mcp_server_that_it_installed_run_this_release(in_0_1_0):
    assert in_0_1_0(INSTALLS, DEPLOY) == 0
    hooks = json.loads(Path(".claude/settings.json").read_text())["hooks"]
    server = json.loads(Path(".mcp.json").read_text())["mcpServers"]["bythebook"]
    start = {"op": "start", "name": "Deploy"}

    def hook(name, **fields):
        event = json.dumps({"hook_event_name": name, "session_id": "chat", **fields})
        command = hooks[name][0]["hooks"][0]["command"]
        ran = subprocess.run(command, shell=True, input=event, capture_output=True, text=True)
        assert (ran.returncode, ran.stderr) == (0, "")
        return ran.stdout

    async def call_the_server():
        program = StdioServerParameters(**server, env=dict(os.environ))
        async with Client(program) as client:
            meta = {"claudecode/toolUseId": "call-1"}
            return text_of(await client.call_tool("protocol", start, meta=meta))

    hook("PreToolUse", tool_name="mcp__bythebook__protocol", tool_use_id="call-1", tool_input=start)
    assert "Look" in asyncio.run(call_the_server())
    assert "Look" in hook("UserPromptSubmit", prompt="Go on")
    assert json.loads(hook("Stop"))["decision"] == "block"
    assert "no lock is enforced" in hook("SessionStart", source="resume")
    with Engine("store.db") as engine:
        assert engine.session("chat").status().watched is False
