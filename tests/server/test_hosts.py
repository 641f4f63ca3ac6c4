"""The hook and `bythebook mcp`, as processes, with a server's URL and a token."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from support.helpers import BYTHEBOOK, protocol


@pytest.fixture(autouse=True)
def _remote(server, engine, monkeypatch):
    """The token is ben's, and the login name is not."""
    engine.catalog.add(protocol({"title": "Build", "check": "test -e built"}))
    monkeypatch.setenv("BYTHEBOOK_DB", server.url)
    monkeypatch.setenv("BYTHEBOOK_TOKEN", server.token("ben", reports_checks=True))


def test_the_hook_gates_the_stop(engine):
    engine.session("chat", "ben").start("Deploy")
    event = json.dumps({"hook_event_name": "Stop", "session_id": "chat"})
    command = [BYTHEBOOK, "hook", "claude-code"]
    ran = subprocess.run(command, input=event, capture_output=True, text=True, check=True)
    assert (ran.stderr, json.loads(ran.stdout)["decision"]) == ("", "block")


def test_mcp_on_stdio_runs_the_check_beside_the_agent(engine):
    async def work():
        words = ["mcp", "--session", "chat"]
        stdio = StdioServerParameters(command=BYTHEBOOK, args=words, env=dict(os.environ))
        async with Client(stdio) as client:
            await client.call_tool("protocol", {"op": "start", "name": "Deploy"})
            done = {"op": "update", "index": 1, "status": "done", "validation": "seen"}
            assert (await client.call_tool("todo", done)).is_error
            Path("built").touch()
            await client.call_tool("todo", done)
            assert (await client.list_resources()).resources

    asyncio.run(work())
    assert engine.session("chat", "ben").todo()[0].evidence == "reported"
