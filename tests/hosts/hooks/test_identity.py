"""A hook's session and its MCP calls are the same session."""

import asyncio
import os
import subprocess
from itertools import count

import pytest

from support.helpers import protocol
from support.stdio import connect, text_of

START = {"op": "start", "name": "Deploy"}


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


def test_one_server_follows_clear_sub_agents_and_worktrees(hook, engine, tmp_path, monkeypatch):
    engine.catalog.add(protocol())
    monkeypatch.setenv("CLAUDE_PID", str(os.getpid()))
    git = "git -c user.name=a -c user.email=a@b.c -c commit.gpgsign=false"
    made = f"git init -q && {git} commit -q --allow-empty -m a && git worktree add -q tree"
    subprocess.run(made, shell=True, check=True)
    call_ids = map(str, count())

    async def converse(client):
        async def use(tool, arguments, **fields):
            call_id = next(call_ids)
            name = f"mcp__plugin_bythebook_bythebook__{tool}"
            assert hook("PreToolUse", tool_name=name, tool_use_id=call_id, **fields) == {}
            return await client.call_tool(tool, arguments, meta={"claudecode/toolUseId": call_id})

        async def listed_runs():
            uris = [each.uri for each in (await client.list_resources()).resources]
            return [uri.rpartition("/")[2] for uri in uris if "/runs/" in uri]

        hook("SessionStart", source="startup")
        started = await use("protocol", START, cwd=str(tmp_path / "src"))
        first = engine.session("chat").status()
        assert (first.folder, await listed_runs()) == (str(tmp_path), [first.id])
        assert started.structured_content is None
        assert "PROTOCOL ACTIVE" not in text_of(started)  # the hook gives it

        assert (await use("protocol", {"op": "cancel", "reason": "Mine"}, agent_id="a1")).is_error
        await use("todo", {"op": "set", "tasks": ["Look"]}, agent_id="a1")
        assert [step.text for step in engine.session("chat").child("a1").todo()] == ["Look"]

        hook("SessionStart", session_id="cleared", source="clear")
        assert await listed_runs() == []
        await use("protocol", START, session_id="cleared", cwd=str(tmp_path / "tree/src"))
        second = engine.session("cleared").status()
        assert second.folder == str(tmp_path / "tree")
        assert second.id in text_of(await client.call_tool("protocol", {"op": "status"}))
        assert engine.session("chat").status() == first

    async def connected():
        async with connect(name="claude-code", CLAUDE_CODE_SESSION_ID="chat") as client:
            await converse(client)

    asyncio.run(connected())
