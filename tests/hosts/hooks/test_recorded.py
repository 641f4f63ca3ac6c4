"""The events that each real program sent in the story of a refund, played again."""

import json
from pathlib import Path

import pytest

from bythebook.adapters.hosts.hooks.hosts import HOSTS
from support.programs import refunding
from support.server import Served


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


def replay(host, hook, engine, *options):
    """Returns the tools that were denied."""
    text = (refunding.RECORDED / f"{host}.jsonl").read_text()
    transcript, denied = Path("transcript.jsonl").absolute(), []
    for event in map(json.loads, text.replace(refunding.FOLDER, str(Path.cwd())).splitlines()):
        name, records = event.pop("hook_event_name"), event.pop("transcript", [])
        kind, tool = HOSTS[host].events[name], event.get("tool_name", "")
        if kind == "start":
            for hold in engine.holds():
                engine.answer(hold.id, "approve", by="omar")
        reply = hook(name, *options, host=host, transcript_path=str(transcript), **event)
        with transcript.open("a") as file:
            file.writelines(json.dumps({"payload": each}) + "\n" for each in records)
        if "deny" in reply.values():
            denied.append(tool)
        elif kind == "before_tool" and "bythebook" in tool:
            session = engine.session(event["session_id"], watched=True)
            assert session.call("protocol", event["tool_input"]).ok
    return denied


@pytest.mark.parametrize("host", HOSTS)
def test_with_a_store(host, hook, engine):
    engine.catalog.add(refunding.REFUND)
    denied = replay(host, hook, engine)
    assert [tool.endswith("refund") for tool in denied] == [True, False, False, True, True]
    refunding.assert_the_record_is_right(engine)


def test_through_a_server(hook, engine, monkeypatch):
    engine.catalog.add(refunding.REFUND)
    with Served(engine) as server:
        monkeypatch.setenv("BYTHEBOOK_TOKEN", engine.tokens.create("ana", "agent")[0])
        assert len(replay("codex", hook, engine, "--db", server.url)) == 5
    refunding.assert_the_record_is_right(engine)
