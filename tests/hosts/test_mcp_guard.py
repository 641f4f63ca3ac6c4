"""Another server behind ours, on one machine and on the team's server, in each revision of MCP."""

import asyncio
import os
import subprocess
import sys
import threading
from contextlib import asynccontextmanager, contextmanager, suppress

import httpx2
import mcp_types as types
import pytest
import uvicorn
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.oauth import BearerAuth
from starlette.responses import Response

from bythebook.adapters.server import serving
from support.helpers import BYTHEBOOK, protocol, statuses, wait_until
from support.programs import bank
from support.programs.bank import journal
from support.server import Served
from support.stdio import text_of

BANK = [sys.executable, bank.__file__]
KEY = "bank" + "-key"
each_revision = pytest.mark.parametrize("mode", ["legacy", "auto"])


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


@contextmanager
def bank_on_http():
    """It answers only to its key."""
    app = bank.bank(["pay", "slow", "grow", "decline"]).streamable_http_app()

    async def locked(scope, receive, send):
        is_known = (b"authorization", f"Bearer {KEY}".encode()) in scope.get("headers", ())
        door = app if is_known or scope["type"] != "http" else Response(status_code=401)
        await door(scope, receive, send)

    listener = serving.listen("127.0.0.1", 0)
    server = uvicorn.Server(uvicorn.Config(locked, log_config=None, timeout_graceful_shutdown=1))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    wait_until(lambda: server.started)
    try:
        yield f"{serving.url_of(listener)}/mcp"
    finally:
        server.should_exit = True
        thread.join()


@asynccontextmanager
async def on_stdio(engine, db, **options):
    words = ["mcp", "--db", db, "--session", "chat", "--guard", "--", *BANK]
    env = os.environ | {"BYTHEBOOK_TOKEN": "ours", "BANK_KEY": "theirs"}
    server = StdioServerParameters(command=BYTHEBOOK, args=words, env=env)
    async with Client(server, **options) as client:
        yield client


@asynccontextmanager
async def on_the_team_server(engine, db, **options):
    with bank_on_http() as url, Served(engine, guarded={"bank": ([url], KEY)}) as server:
        guarded, token = f"{server.url}/mcp/bank?session=chat", BearerAuth(server.token("ana"))
        async with Client(guarded, auth=token, **options) as client:
            yield client


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)


async def every_tool(client):
    names, cursor = [], None
    while cursor or not names:
        page = await client.list_tools(cursor=cursor, cache_mode="bypass")
        names, cursor = names + [tool.name for tool in page.tools], page.next_cursor
    return names


def outcomes(engine):
    return [(call.tool, call.outcome) for call in engine.audit.calls(engine.runs()[0].id)]


async def passes_through(client):
    names = await every_tool(client)
    assert names[:2] == ["pay", "slow"]
    assert set(names[-4:]) == {"skills", "protocol", "todo", "scratchpad"}
    assert "pennies" in client.instructions
    assert (await client.list_resources()).resources[0].uri == "bank://rates"
    assert (await client.read_resource("bank://rates")).contents[0].text == "3%"
    assert "Deploy" in (await client.read_resource("bythebook://catalog/Deploy")).contents[0].text
    assert [each.name for each in (await client.list_prompts()).prompts][:2] == ["greet", "deploy"]
    assert (await client.get_prompt("greet")).messages[0].content.text == "Hello"
    assert "Deploy" in (await client.get_prompt("deploy")).messages[0].content.text
    declined = await client.call_tool("decline", {"to": None}, meta={"trace": "7"})
    assert declined.is_error
    assert declined.structured_content == {"given": {"to": None}, "meta": "7"}
    with pytest.raises(MCPError, match="No such tool"):
        await client.call_tool("rob")


async def hears_of_a_change(client, mode, heard):
    if mode == "legacy":
        await client.call_tool("grow")
        await until(lambda: any(isinstance(n, types.ToolListChangedNotification) for n in heard))
    else:
        async with client.listen(tools_list_changed=True) as changes:
            await client.call_tool("grow")
            await asyncio.wait_for(anext(aiter(changes)), 30)
    assert "new" in await every_tool(client)


async def cancels_after_progress(client):
    progress = []

    async def hear(*told):
        progress.append(told)

    slow = asyncio.create_task(client.call_tool("slow", progress_callback=hear))
    await until(lambda: progress)
    slow.cancel()
    with suppress(asyncio.CancelledError):
        await slow
    await until(lambda: "cancelled" in journal())
    assert progress == [(1, 2, "Half")]


@each_revision
@pytest.mark.parametrize("connect", [on_stdio, on_the_team_server])
def test_calls_are_judged_and_everything_else_passes_through(connect, mode, engine, db):
    pay = {"title": "Pay", "unlocks": "mcp__bank__pay", "done_by": "pay"}
    engine.catalog.add(protocol("Look", pay, "Report"))
    heard = []

    async def hear(notice):
        heard.append(notice)

    async def converse():
        async with connect(engine, db, mode=mode, message_handler=hear) as client:
            await passes_through(client)
            await hears_of_a_change(client, mode, heard)
            await client.call_tool("protocol", {"op": "start", "name": "Deploy"})
            early = await client.call_tool("pay")
            assert (early.is_error, "step 2" in text_of(early)) == (True, True)
            engine.session("chat", "ana").update(1, "done", "Looked")
            assert "Step 2 is done" in text_of(await client.call_tool("pay"))
            assert (await client.call_tool("pay")).is_error
            await cancels_after_progress(client)
            await until(lambda: len(outcomes(engine)) == 4)

    asyncio.run(converse())
    assert journal() == ["decline", "grow", "pay", "slow", "cancelled"]
    assert [outcome for _, outcome in outcomes(engine)] == ["refused", "ok", "refused", "unknown"]


@each_revision
def test_a_server_that_dies_leaves_the_outcome_unknown_and_is_started_again(mode, engine, db):
    engine.catalog.add(protocol({"title": "Pay", "unlocks": "die", "done_by": "die"}))
    engine.session("chat", watched=True).start("Deploy")

    async def agree(*_):
        return types.ElicitResult(action="accept", content={})

    async def converse():
        async with on_stdio(engine, db, mode=mode, elicitation_callback=agree) as client:
            assert text_of(await client.call_tool("consult")) == "accept"
            assert "nobody knows" in text_of(await client.call_tool("die"))
            assert (await client.call_tool("die")).is_error
            assert text_of(await client.call_tool("secrets")) == "None theirs"

    asyncio.run(converse())
    assert journal() == ["consult", "die", "secrets"]
    assert [outcome for _, outcome in outcomes(engine)] == ["ok", "unknown", "refused", "ok"]
    assert statuses(engine.runs()[0].steps) != ["done"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["mcp", "--guard", "--", *BANK, "todo"], "has a tool named 'todo'"),
        (["serve", "--port", "0", "--guard", f"bank={' '.join(BANK)} todo"], "named 'todo'"),
        (["mcp", "--guard", "--", "no-such-program"], "Check its command"),
        (["mcp", "--guard"], "--guard -- COMMAND"),
        (["serve", "--guard", "bank"], "NAME=URL"),
    ],
)
def test_what_cannot_be_guarded_is_refused_at_the_start(words, said):
    ran = subprocess.run([BYTHEBOOK, *words], input="", capture_output=True, text=True)
    assert ran.returncode
    assert said in ran.stderr
    assert "Traceback" not in ran.stderr


def test_only_the_team_server_has_the_credential(engine):
    with bank_on_http() as url, Served(engine, guarded={"bank": ([url], KEY)}) as server:
        agent = server.http()
        assert httpx2.post(url, headers=agent.headers, trust_env=False).status_code == 401
        assert server.http(role=None).post("/mcp/bank").status_code == 401
        assert server.http(role="auditor").post("/mcp/bank").status_code == 403
        assert agent.post("/mcp/other").status_code == 404
