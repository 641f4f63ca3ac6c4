import asyncio
import json
import subprocess

import pytest
from mcp import Client, MCPError

from bythebook.adapters.hosts.mcp.server import Caller, named_session, server
from support.helpers import events, protocol, spawn
from support.stdio import connect, connect_in_process

START = {"op": "start", "name": "Deploy"}


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture(params=["auto", "legacy"])
def ask(request, engine):
    """Makes one request on a new connection, in each revision of the protocol."""
    engine.catalog.add(protocol())
    served = server(lambda asked: Caller(engine, engine.session(named_session(asked) or "chat")))

    async def send(method, *arguments, **options):
        async with Client(served, mode=request.param) as client:
            try:
                return await getattr(client, method)(*arguments, **options)
            except MCPError as error:
                return error

    return lambda *arguments, **options: asyncio.run(send(*arguments, **options))


def test_the_tools_have_the_engines_schemas_and_annotations(ask, session):
    tools = ask("list_tools").tools
    assert {t.name: t.input_schema for t in tools} == {t.name: t.schema for t in session.tools()}
    assert [t.name for t in tools if t.annotations.destructive_hint] == ["protocol"]


def test_no_list_fails_while_the_store_is_away(ask, engine, caplog):
    engine.close()
    assert ask("list_tools").tools
    assert (ask("list_prompts").prompts, ask("list_resources").resources) == ([], [])
    assert "store_unavailable" in caplog.text


def test_results_are_structured_and_carry_the_reminder(ask, session):
    assert "reminder" not in ask("call_tool", "todo", {"op": "read"}).structured_content
    started = ask("call_tool", "protocol", START)
    assert started.structured_content["data"]["run_id"] == session.status().id
    refused = ask("call_tool", "todo", {"op": "update", "index": 2, "status": "done"})
    assert refused.is_error
    assert refused.content[1].text == refused.structured_content["reminder"] == session.reminder()


def test_a_client_may_name_the_session_and_the_request(ask, engine, session):
    meta = {"bythebook/session": "other", "bythebook/requestId": "r1"}
    first, again = (ask("call_tool", "protocol", START, meta=meta) for _ in range(2))
    assert again.structured_content == first.structured_content
    assert engine.session("other").status()
    assert session.status() is None


def test_a_session_reads_its_own_runs_and_no_others(ask, engine, session):
    mine, theirs = session.start("Deploy"), engine.session("other").start("Deploy")
    uris = [each.uri for each in ask("list_resources").resources if "/runs/" in each.uri]
    assert uris == [f"bythebook://runs/{mine.id}"]
    assert json.loads(ask("read_resource", uris[0]).contents[0].text) == mine.to_dict()
    for other in (theirs.id, "0" * 36):
        assert "no resource" in str(ask("read_resource", f"bythebook://runs/{other}"))


def test_protocols_are_prompts_that_start_nothing(ask, engine, session):
    params = {"keep": {"default": "30"}, "dir": {"description": "Where"}, "key": {"secret": True}}
    engine.catalog.add(protocol(name="Rotate logs", params=params))
    engine.catalog.add(protocol(name="Rotate: logs"))
    engine.catalog.add("---\nkind: skill\nname: Advice\n---\nBe careful.")
    _, rotate, twin, _ = ask("list_prompts").prompts
    assert (rotate.name, twin.name.rpartition("-")[0]) == ("rotate-logs", "rotate-logs")
    assert [(a.name, a.required) for a in rotate.arguments] == [("dir", True), ("keep", False)]

    def text(name, **arguments):
        return ask("get_prompt", name, arguments).messages[0].content.text

    call = {"op": "start", "name": "Rotate logs", "params": {"dir": 'a"\nb'}}
    assert json.dumps(call) in text("rotate-logs", dir='a"\nb', keep="")
    assert text("rotate-logs").endswith("ask me for them: dir.")
    assert "Rotate: logs" in text(twin.name)
    assert "It has: dir, keep" in str(ask("get_prompt", "rotate-logs", {"key": "x"}))
    assert "is a skill" in str(ask("get_prompt", "Advice"))
    assert session.runs() == []


def test_a_prompt_has_the_agent_rewrite_a_runbook(ask, engine):
    engine.catalog.add(protocol(name="Rewrite runbook"))
    assert len({prompt.name for prompt in ask("list_prompts").prompts}) == 3
    (message,) = ask("get_prompt", "rewrite-runbook", {"runbook": "docs/{a}.md"}).messages
    assert message.content.text.startswith('Rewrite the runbook "docs/{a}.md"')
    assert "takes one argument" in str(ask("get_prompt", "rewrite-runbook", {}))


def test_the_catalog_is_readable_but_not_another_users_entries(ask, engine):
    engine.catalog.add(protocol("Changed"))
    theirs = engine.acting_as("omar").catalog.add(protocol(name="Secret"), personal=True)
    (listed,) = ask("list_resources").resources
    assert "- Changed" in ask("read_resource", listed.uri).contents[0].text
    assert "- Three" in ask("read_resource", "bythebook://catalog/Deploy%401").contents[0].text
    assert isinstance(ask("read_resource", f"bythebook://catalog/{theirs.id}"), MCPError)


def test_one_answer_lists_every_prompt(ask, engine):
    engine.catalog.add(protocol(name="Ship"))
    listed = ask("list_prompts")
    assert [prompt.name for prompt in listed.prompts] == ["deploy", "ship", "rewrite-runbook"]
    assert listed.next_cursor is None


def test_servers_with_no_session_keep_apart_and_a_reconnection_finds_its_run(engine, db):
    engine.catalog.add(protocol())

    async def run_of(client):
        result = await client.call_tool("protocol", {"op": "status"})
        return result.structured_content["data"]["run_id"]

    async def converse():
        options = {"BYTHEBOOK_DB": db, "CLAUDE_CODE_SESSION_ID": ""}
        async with connect(**options) as first:
            await first.call_tool("protocol", START)
            async with connect(**options) as second:
                assert await run_of(second) is None
        async with connect(**options) as again:
            assert await run_of(again) == engine.runs()[0].id

    asyncio.run(converse())


def test_nothing_but_protocol_goes_to_stdout(engine, db):
    engine.catalog.add(protocol({"title": "Shout", "run": "echo out; echo err >&2; cat"}))
    client = {"name": "raw", "version": "1"}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
    calls = [{"name": "protocol", "arguments": each} for each in (START, {"op": "execute"})]
    requests = [("initialize", hello), *(("tools/call", call) for call in calls)]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with spawn("mcp", "--db", db, "--session", "chat", "--json", **pipes) as process:
        for number, (method, params) in enumerate(requests):
            message = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            print(json.dumps(message), file=process.stdin, flush=True)
            answer = json.loads(process.stdout.readline())
            assert answer["id"] == number
        assert process.communicate() == ("", None)
    assert process.returncode == 0
    assert answer["result"]["structuredContent"]["data"]["commands"][0]["output"] == "out\nerr\n"
    assert {event["via"] for event in events(db, engine.runs()[0].id)} == {"mcp"}


def test_a_client_that_gave_up_on_its_probe_may_use_the_older_handshake(db):
    """As Copilot CLI does when the server is slow to start."""
    client, key = {"name": "raw", "version": "1"}, "io.modelcontextprotocol/{}".format
    probe = {key("protocolVersion"): "2026-07-28", key("clientCapabilities"): {}}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
    requests = {"server/discover": {"_meta": probe}, "initialize": hello, "tools/list": {}}
    with spawn("mcp", "--db", db, "--session", "chat", stdin=subprocess.PIPE) as process:
        for method, params in requests.items():
            message = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            print(json.dumps(message), file=process.stdin, flush=True)
        answers = [json.loads(process.stdout.readline()) for _ in requests]
    assert [each["id"] for each in answers if "result" in each] == list(requests)


def test_a_blank_session_is_refused_on_stderr(db):
    process = spawn("mcp", "--db", db, "--session", " ", "--json", stderr=subprocess.PIPE)
    printed, complaint = process.communicate()
    assert (process.returncode, printed, "not blank" in complaint) == (1, "", True)


def test_the_argument_that_gemini_adds_for_itself_is_passed_over(engine):
    async def read():
        async with connect_in_process(engine, "chat") as client:
            return await client.call_tool("todo", {"op": "read", "wait_for_previous": True})

    assert not asyncio.run(read()).is_error
