"""MCP over streamable HTTP, with the official client."""

import asyncio

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from support.helpers import events, protocol

START = {"op": "start", "name": "Deploy"}


@pytest.fixture(params=["auto", "legacy"])
def ask(request, server, engine):
    """Makes one request on a new connection, in each revision of the protocol."""
    engine.catalog.add(protocol({"title": "One", "check": "true"}))

    async def send(token, query, method, *arguments, **options):
        headers = {"Authorization": f"Bearer {token}"}
        async with httpx2.AsyncClient(headers=headers, trust_env=False, verify=False) as http:
            transport = streamable_http_client(f"{server.url}/mcp{query}", http_client=http)
            async with Client(transport, mode=request.param) as client:
                return await getattr(client, method)(*arguments, **options)

    return lambda *arguments, **options: asyncio.run(send(*arguments, **options))


def test_a_client_that_reconnects_finds_its_run_and_another_person_does_not(ask, server, db):
    ana, ben, status = server.token("ana"), server.token("ben"), {"op": "status"}
    run_id = ask(ana, "", "call_tool", "protocol", START).structured_content["data"]["run_id"]
    again = ask(ana, "", "call_tool", "protocol", status).structured_content
    assert again["data"]["run_id"] == run_id
    assert again["reminder"].startswith("PROTOCOL ACTIVE")
    query = f"?session={again['data']['session']}"
    assert not ask(ben, query, "call_tool", "protocol", status).structured_content["data"]["run_id"]
    assert (events(db, run_id)[0]["by"], events(db, run_id)[0]["via"]) == ("ana", "mcp")


def test_the_url_or_the_request_names_the_session_and_the_server_runs_no_check(ask, server, engine):
    token, done = server.token(), {"op": "update", "index": 1, "status": "done", "validation": "x"}
    ask(token, "?session=chat", "call_tool", "protocol", START)
    meta = {"bythebook/session": "chat"}
    closed = ask(token, "?session=other", "call_tool", "todo", done, meta=meta)
    assert closed.structured_content["code"] == "held"
    assert engine.session("chat").status().holds[0].kind == "review"
