import asyncio
import json

import pytest
from mcp import Client, MCPError

from bythebook.adapters.hosts.mcp import Caller, named_session, server
from support.helpers import protocol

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
    assert "no resource" in str(ask("read_resource", f"bythebook://runs/{theirs.id}"))
