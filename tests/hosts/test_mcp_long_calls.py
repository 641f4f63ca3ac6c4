"""Checks and commands that outlast a client's patience. Each waits until the test opens a gate."""

import asyncio
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import psutil
import pytest
from mcp import Client, MCPError

from bythebook.adapters.hosts.mcp.stdio import Callers
from support.helpers import protocol, statuses
from support.stdio import connect, text_of

SLOW = "echo began >> log; until test -e gate; do sleep 0.02; done; echo ended >> log"
EXECUTE = "protocol", {"op": "execute"}


def close(validation="I saw it"):
    return "todo", {"op": "update", "index": 1, "status": "done", "validation": validation}


each_kind = pytest.mark.parametrize(
    ("key", "call", "repeat"),
    [("run", EXECUTE, EXECUTE), ("check", close(), close("As I said"))],
    ids=["command", "check"],
)


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture(autouse=True)
def _short_patience(monkeypatch):
    monkeypatch.setattr("bythebook.adapters.hosts.mcp.long_calls.SLOW_SECONDS", 0)
    server = import_module("bythebook.adapters.hosts.mcp.server")
    monkeypatch.setattr(server, "_PROGRESS_SECONDS", 0.02)
    monkeypatch.setattr(server, "_PATIENCE_SECONDS", 0.02)


@pytest.fixture
def key():
    return "run"


@pytest.fixture
def converse(key, engine, session):
    """In the revision whose messages are those of stdio, cancellations included."""
    engine.catalog.add(protocol({"title": "Slow", key: SLOW}, {"title": "Next", key: "touch next"}))
    session.start("Deploy")

    async def connected(conversation, client):
        try:
            async with client or Client(Callers(engine, "chat").server, mode="legacy") as client:
                await asyncio.wait_for(conversation(client), 40)
        finally:
            Path("gate").touch()

    return lambda conversation, client=None: asyncio.run(connected(conversation, client))


async def until(condition):
    while not condition():
        await asyncio.sleep(0.02)


def log():
    return Path("log").read_text().split() if Path("log").exists() else []


async def open_the_gate(*_):
    Path("gate").touch()


async def time_out(client, call):
    with pytest.raises(MCPError, match="timed out"):
        await client.call_tool(*call, read_timeout_seconds=0.5)
    await until(log)


def test_progress_is_reported_until_the_end(converse):
    heard = []

    async def hear(progress, total, message):
        heard.append(progress)
        if len(heard) == 3:
            await open_the_gate()

    async def conversation(client):
        assert not (await client.call_tool(*EXECUTE, progress_callback=hear)).is_error

    converse(conversation)
    assert heard == sorted(set(heard))


@each_kind
def test_a_repeat_after_a_timeout_waits_for_the_same_call(call, repeat, converse, session):
    async def conversation(client):
        await time_out(client, call)
        assert not (await client.call_tool(*repeat, progress_callback=open_the_gate)).is_error

    converse(conversation)
    assert (log(), statuses(session.todo())) == (["began", "ended"], ["done", "pending"])


@each_kind
def test_a_late_repeat_gets_the_result_that_was_missed(call, repeat, converse, session):
    async def conversation(client):
        await time_out(client, call)
        await open_the_gate()
        await until(lambda: session.todo()[0].status == "done")
        result = await client.call_tool(*repeat)
        assert not result.is_error, text_of(result)

    converse(conversation)
    assert (log(), Path("next").exists()) == (["began", "ended"], False)


@pytest.mark.parametrize("key", ["check"])
def test_a_client_may_give_up_without_saying_so(converse):
    async def conversation(client):
        first = asyncio.create_task(client.call_tool(*close()))
        await until(log)
        second = await client.call_tool(*close(), progress_callback=open_the_gate)
        third = await client.call_tool(*close())
        (said,) = {text_of(each).partition("\n")[0] for each in (await first, second, third)}
        assert said.startswith("Step 1 is done")

    converse(conversation)
    assert log() == ["began", "ended"]


def test_a_result_that_was_heard_is_not_given_again(converse):
    async def conversation(client):
        await client.call_tool(*EXECUTE, progress_callback=open_the_gate)
        await client.call_tool(*EXECUTE)

    converse(conversation)
    assert Path("next").exists()


def test_a_missed_result_is_not_given_once_the_run_has_moved_on(converse, session):
    async def conversation(client):
        await time_out(client, EXECUTE)
        await open_the_gate()
        await until(lambda: session.todo()[0].status == "done")
        await asyncio.sleep(0.3)  # for the call's thread to end
        session.cancel("No longer wanted")
        assert (await client.call_tool(*EXECUTE)).structured_content["code"] == "no_run"

    converse(conversation)


@pytest.mark.parametrize("key", ["run", "check"])
def test_cancelling_a_call_stops_its_command(key, converse, session, db):
    """On the real server, in the SDK's default revision."""

    async def conversation(client):
        waiting = asyncio.create_task(client.call_tool(*(EXECUTE if key == "run" else close())))
        await until(log)
        waiting.cancel()
        with suppress(asyncio.CancelledError):
            await waiting
        await until(lambda: not running())
        if key == "run":
            await until(lambda: session.status().holds)

    converse(conversation, connect("--db", db, "--session", "chat"))
    assert log() == ["began"]
    assert session.todo()[0].status != "done"
    assert [hold.kind for hold in session.status().holds] == ["interrupted"] * (key == "run")


def running():
    everyone = (each.info for each in psutil.process_iter(["cmdline", "cwd"]))
    return [p for p in everyone if p["cwd"] == str(Path.cwd()) and SLOW in (p["cmdline"] or [])]
