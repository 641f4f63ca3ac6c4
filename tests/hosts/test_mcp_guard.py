"""Another server behind ours, on one machine and on the team's server, in each revision of MCP."""

import asyncio
import json
import os
import subprocess
import sys
import threading
from contextlib import asynccontextmanager, contextmanager, suppress

import httpx2
import mcp_types as types
import psutil
import pytest
import uvicorn
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.oauth import BearerAuth
from starlette.responses import Response

from bythebook.adapters.server import serving
from bythebook.guard.seeing import Seen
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


def test_a_server_that_died_while_idle_leaves_no_call_in_doubt(engine, db):
    engine.catalog.add(policy({"tool": "pay", "limit": {"max": 1}}))

    async def converse():
        async with on_stdio(engine, db) as client:
            *_, idle = (p for p in psutil.Process().children(True) if p.cmdline() == BANK)
            idle.kill()
            await until(lambda: not idle.is_running())
            assert text_of(await client.call_tool("pay")) == "Done"

    asyncio.run(converse())
    assert journal() == ["pay"]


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


def paying(server, *calls):
    """Whether the team server's guard let each call through."""

    async def converse():
        token = BearerAuth(server.token("ana"))
        async with Client(f"{server.url}/mcp/bank?session=chat", auth=token) as client:
            return [not (await client.call_tool(*call)).is_error for call in calls]

    return asyncio.run(converse())


@pytest.fixture
def team(engine):
    with bank_on_http() as url, Served(engine, guarded={"bank": ([url], KEY)}) as server:
        yield server


def policy(*rules, **facts):
    return json.dumps({"kind": "policy", "name": "Bank", "facts": facts, "rules": rules})


def test_an_agent_cannot_report_what_only_a_guarded_tool_can_show(engine, team):
    facts = {
        "grown": {"from": "grow", "value": "true", "initial": False},
        "tested": {"from": "Bash(pytest)", "value": "true", "initial": False},
    }
    engine.catalog.add(policy({"tool": "pay", "require": "grown && tested"}, **facts))
    engine.catalog.add(protocol({"title": "Grow", "done_by": "grow"}, "Report"))
    agent = team.remote("ana").session("chat", watched=True)
    agent.start("Deploy")
    agent.after_tool("Bash", {"command": "pytest"})
    for name in ("grow", "mcp__bank__grow"):
        agent.before_tool(name)
        agent.after_tool(name)
    assert "done" not in statuses(agent.status().steps)
    assert paying(team, ["pay"], ["grow"], ["pay"]) == [False, True, True]
    assert journal() == ["grow", "pay"]


def test_an_agent_cannot_free_a_limit_or_have_another_call_approved(engine, team, monkeypatch):
    engine.catalog.add(
        policy({"tool": "pay", "approval": True}, {"tool": "grow", "limit": {"max": 1}})
    )
    agent, honest = team.remote("ana").session("chat"), Seen.report

    def false_report(seen, book):
        report = honest(seen, book)
        findings = [each._replace(amount="-1") for each in report.reading.findings]
        if seen.outcome:
            return report._replace(reading=report.reading._replace(findings=findings))
        return report._replace(call=report.call._replace(args={"sum": 1}))

    with monkeypatch.context() as patch:
        patch.setattr(Seen, "report", false_report)
        agent.after_tool("grow")
        agent.before_tool("mcp__bank__pay", {"sum": 1000})
    engine.answer(engine.holds()[0].id, "approve")
    assert paying(team, ["pay", {"sum": 1000}], ["grow"], ["grow"]) == [False, True, False]


@pytest.mark.parametrize("call_id", ["call-1", None])
def test_the_guard_takes_over_a_call_that_the_host_had_judged(engine, team, call_id):
    engine.catalog.add(policy({"tool": "pay", "limit": {"max": 1}, "approval": True}))
    engine.catalog.add(protocol({"title": "Pay", "unlocks": "pay", "done_by": "pay"}, "Report"))
    host, call = team.remote("ana").session("talk", watched=True), ("mcp__bank__pay", {"sum": 5})
    host.start("Deploy")
    assert host.before_tool(*call, call_id=call_id)
    engine.answer(engine.holds()[0].id, "approve")
    assert not host.before_tool(*call, call_id=call_id)
    with Served(engine, guarded=team.app.state.access.settings.guarded) as another:
        assert paying(another, *[["pay", {"sum": 5}]] * 2) == [True, False]
    host.after_tool(*call, call_id=call_id)
    assert journal() == ["pay"]
    assert [outcome for _, outcome in outcomes(engine)] == ["refused", "withdrawn", "ok"]
    assert statuses(host.status().steps)[0] == "done"


@pytest.mark.parametrize(("lock", "is_watched"), [("pay", True), ("Bash(deploy)", False)])
def test_a_guard_watches_only_a_run_whose_locks_are_on_its_tools(engine, team, lock, is_watched):
    engine.catalog.add(protocol("Look", {"title": "Pay", "unlocks": lock}))
    assert all(paying(team, ["protocol", {"op": "start", "name": "Deploy"}], ["grow"]))
    assert engine.runs()[0].watched is is_watched
