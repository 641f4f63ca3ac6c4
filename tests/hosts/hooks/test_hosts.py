"""Where the hosts differ, and what a conversation hears when it goes on under a new id."""

import os
from pathlib import Path

import pytest

from bythebook.adapters.hosts.hooks.event import MOST_BYTES, Event
from bythebook.adapters.hosts.hooks.hosts import CODEX
from support.helpers import protocol


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture
def run(engine, session):
    engine.catalog.add(protocol())
    return session.start("Deploy")


def test_copilot_gets_its_own_replies_from_claude_codes_hooks(hook, run, cli, monkeypatch):
    monkeypatch.setenv("COPILOT_PROJECT_DIR", str(Path.cwd()))
    assert "PROTOCOL" in hook("PostToolUse", tool_name="Bash")["additionalContext"]
    nudge = hook("Stop", "--stop-cap=1")["reason"]
    hook("UserPromptSubmit", prompt=nudge)
    assert hook("Stop", "--stop-cap=1") == {}
    hook("UserPromptSubmit", prompt="Go on")
    cli("install", "copilot")
    assert hook("Stop") == {}  # or each stop would count twice
    assert hook("Stop", host="copilot")["decision"] == "block"


def test_copilots_sub_agents_belong_to_the_conversation_at_any_depth(hook, session):
    session.child("inner").set_plan(["Look"])
    outer = {"session_id": "outer", "agent_id": "outer", "parent_agent_id": "chat"}
    inner = {"session_id": "inner", "agent_id": "inner", "parent_agent_id": "outer"}
    hook("UserPromptSubmit", host="copilot", prompt="Help", **outer)
    assert hook("Stop", host="copilot", **outer) == {}
    assert hook("Stop", host="copilot", **inner)["decision"] == "block"


def test_the_reminder_returns_after_copilot_compacts(hook, run):
    assert hook("UserPromptSubmit", host="copilot", prompt="Go")
    assert hook("UserPromptSubmit", host="copilot", prompt="Go") == {}
    hook("PreCompact", host="copilot")
    assert hook("UserPromptSubmit", host="copilot", prompt="Go")


def test_gemini_tells_of_no_compaction_so_each_turn_has_the_reminder(hook, session, run):
    session.ask("Which region?")
    for _ in range(2):
        assert run.id in hook("BeforeAgent", host="gemini", prompt="Go")["additionalContext"]
        hook("AfterAgent", "--stop-cap=0", host="gemini")


def test_an_agent_may_wait_for_a_call_in_the_background(hook, run):
    task = {"id": "k1", "type": "MCP task", "server": "bythebook", "tool": "todo"}
    assert hook("Stop", background_tasks=[task | {"status": "running"}]) == {}
    assert hook("Stop", background_tasks=[task | {"status": "completed"}])["decision"] == "block"


def test_a_long_text_keeps_its_first_and_last_lines_under_the_hosts_cap():
    lines = [f"Line {number} {'é' * 50}" for number in range(500)]
    event = Event(CODEX, {"hook_event_name": "Stop", "session_id": "chat"})
    text = event.context("\n".join(lines))["hookSpecificOutput"]["additionalContext"]
    kept = text.splitlines()
    assert len(text.encode()) <= MOST_BYTES
    assert (kept[0], kept[-1]) == (lines[0], lines[-1])
    assert ["left out" in line for line in kept if line not in lines] == [True]


def test_a_fork_in_the_same_process_hears_how_to_go_on(hook, run, cli, monkeypatch):
    monkeypatch.setenv("CLAUDE_PID", str(os.getpid()))
    hook("SessionStart", source="startup")
    reply = hook("SessionStart", session_id="fork", source="fork")
    assert run.id in reply["additionalContext"]
    cli(*reply["systemMessage"].partition(": bythebook ")[2].split())
    assert hook("Stop", session_id="fork")["decision"] == "block"


def test_a_fork_in_a_new_process_is_known_by_its_transcript(hook, run):
    fields = {"source": "resume", "transcript_path": str(Path("chat.jsonl").absolute())}
    Path("chat.jsonl").write_text("Talk of other things")
    assert hook("SessionStart", session_id="other", **fields) == {}
    Path("chat.jsonl").write_text(f"PROTOCOL STARTED: run {run.id}")
    assert run.id in hook("SessionStart", session_id="fork", **fields)["additionalContext"]
