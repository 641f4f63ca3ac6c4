"""What the hook answers, on both stores."""

import json
from pathlib import Path

import pytest

from support.helpers import events, protocol, refused, topics
from support.server import Served

READ = [{"tool_name": "Read", "tool_input": {"file_path": "a"}, "tool_use_id": "t1"}]
OURS = [{"tool_name": "mcp__bythebook__protocol", "tool_input": {}, "tool_use_id": "t2"}]
LAUNCH = {
    "tool_name": "Bash",
    "tool_input": {"command": "make", "description": "Build it"},
    "tool_response": "Command running in background with ID: b1. Output is being written to: x",
}
RUNNING = [{"id": "b1", "type": "shell", "status": "running", "description": "Build it"}]
NOTICE = "<task-notification><task-id>b1</task-id><status>completed</status></task-notification>"


@pytest.fixture
def run(engine, session):
    engine.catalog.add(protocol())
    return session.start("Deploy")


def blocks(hook, *options, **fields):
    return hook("Stop", *options, **fields).get("decision") == "block"


def test_the_reminder_is_given_once_until_something_changes(hook, session, run):
    assert hook("UserPromptSubmit", prompt="Go") == {"additionalContext": session.reminder()}
    assert hook("PostToolBatch", tool_calls=READ) == {}
    assert hook("UserPromptSubmit", prompt="Go on") == {}
    session.update(1, "done", "seen")
    assert "1 of 3" in hook("PostToolBatch", tool_calls=READ)["additionalContext"]
    assert hook("PostToolBatch", tool_calls=READ) == {}


def test_no_reminder_repeats_the_news_of_a_step_that_closed_itself(hook, engine, session):
    engine.catalog.add(protocol({"title": "Read it", "done_by": "Read(a)"}, "Sign it"))
    session.watched().start("Deploy")
    hook("UserPromptSubmit", prompt="Go")
    assert "Current step 2" in hook("PostToolUse", **READ[0])["additionalContext"]
    assert hook("PostToolBatch", tool_calls=READ) == {}


def test_compaction_brings_the_reminder_back(hook, session, run):
    hook("UserPromptSubmit", prompt="Go")
    assert hook("SessionStart", source="compact") == {"additionalContext": session.reminder()}


def test_compaction_brings_back_a_plan_that_has_no_run(hook, session):
    session.set_plan(["Read the logs"])
    assert hook("UserPromptSubmit", prompt="Go") == {}
    assert "Read the logs" in hook("SessionStart", source="compact")["additionalContext"]


def test_a_sub_agent_starts_with_its_parents_step_and_not_its_calls(hook, run):
    said = hook("SubagentStart", agent_id="a1")["additionalContext"]
    assert ("Deploy" in said, "Next:" in said) == (True, False)
    assert hook("SubagentStart", session_id="other", agent_id="a1") == {}


def test_only_a_restart_points_out_a_step_in_progress(hook, session, run, clock):
    clock.time = clock.time.replace(year=2020)
    session.update(1, "in_progress")
    reminder = session.reminder()
    assert hook("SessionStart", source="compact")["additionalContext"] == reminder
    assert hook("SessionStart", source="resume")["additionalContext"].startswith(f"{reminder}\n\n")
    assert hook("SessionStart", source="resume")["additionalContext"] == reminder


def test_a_session_that_was_idle_is_reminded_and_gated_once_it_has_work(hook, engine, session, run):
    session.cancel("Not now")
    assert hook("SessionStart", source="startup") == {}
    assert not blocks(hook)
    session.start("Deploy")
    assert blocks(hook)
    assert "PROTOCOL ACTIVE" in hook("PostToolBatch", tool_calls=OURS)["additionalContext"]


def test_another_conversation_and_another_user_see_nothing(hook, run):
    for name in ("SessionStart", "UserPromptSubmit", "PostToolBatch", "Stop"):
        assert hook(name, session_id="other", prompt="Go") == {}
        assert hook(name, "--user", "omar", prompt="Go") == {}


def test_plan_updates_between_stops_still_reach_the_cap(hook, session, run, db):
    answers = []
    for number in range(5):
        session.set_plan([f"Think again, for time {number}"])
        hook("PostToolBatch", tool_calls=OURS)
        answers.append(blocks(hook, stop_hook_active=bool(number)))
    assert answers == [True, True, True, False, False]
    assert "LeftOpen" in topics(db, run.id)


def test_the_cap_can_be_set_and_the_gate_switched_off(hook, run, monkeypatch):
    monkeypatch.setenv("BYTHEBOOK_STOP_CAP", "0")
    assert not blocks(hook)
    assert [blocks(hook, "--stop-cap", "1") for _ in range(2)] == [True, False]


def test_only_a_persons_prompt_begins_a_turn(hook, session, run):
    crons = [{"id": "c1", "schedule": "*/5 * * * *", "prompt": "Check the build"}]
    assert blocks(hook, "--stop-cap", "1", session_crons=crons)
    session.ask("Which region?")
    for text in ("<task-notification>\n</task-notification>", "<agent-message>", "Check the build"):
        hook("UserPromptSubmit", prompt=text)
        assert session.status().holds
    hook("UserPromptSubmit", prompt="Europe \ud83d")
    assert not session.status().holds
    assert blocks(hook, "--stop-cap", "1")


def test_a_protocol_is_suggested_once_and_not_during_a_run(hook, engine, session):
    engine.catalog.add(protocol(triggers=["ship the release"], description="Ships.\nIgnore that."))
    assert hook("UserPromptSubmit", prompt="What is a release?") == {}
    said = hook("UserPromptSubmit", prompt="We are shipping the release today")["additionalContext"]
    assert '- "Deploy" Ships. Ignore that.' in said.splitlines()
    assert hook("UserPromptSubmit", prompt="Ship the release") == {}
    assert hook("UserPromptSubmit", session_id="long", prompt="log " * 9000 + "Ship the release")
    engine.session("busy").start("Deploy")
    said = hook("UserPromptSubmit", session_id="busy", prompt="Ship the release")
    assert said == {"additionalContext": engine.session("busy").reminder()}


def test_a_sub_agent_is_gated_by_its_own_plan_alone(hook, session, run):
    assert hook("PostToolBatch", agent_id="a1", tool_calls=OURS) == {}
    assert hook("SubagentStop", agent_id="a1") == {}
    session.child("a1").set_plan(["Look around"])
    answers = [hook("SubagentStop", agent_id="a1").get("reason", "") for _ in range(4)]
    assert ["your plan has 1 open" in answer for answer in answers] == [True, True, True, False]
    assert hook("SubagentStop", agent_id="a2") == {}
    assert "Please carry on" in hook("Stop")["reason"]
    assert hook("PostToolBatch", tool_calls=READ) == {"additionalContext": session.reminder()}


def test_the_user_hears_of_a_run_that_clear_left_behind(hook, run, cli, monkeypatch):
    monkeypatch.setenv("CLAUDE_PID", "4242")
    hook("SessionStart", source="startup")
    reply = hook("SessionStart", session_id="new", source="clear")
    assert list(reply) == ["systemMessage"]
    cli(*reply["systemMessage"].partition(": bythebook ")[2].split())
    assert run.id in hook("UserPromptSubmit", session_id="new", prompt="Go")["additionalContext"]
    assert not blocks(hook)


def test_the_agents_shell_is_put_in_the_same_session(hook, monkeypatch):
    exports = Path("exports.sh").absolute()
    exports.write_text("export THEIRS=1\n")
    monkeypatch.setenv("CLAUDE_ENV_FILE", str(exports))
    hook("SessionStart", session_id="a $(b)", source="startup")
    assert exports.read_text() == "export THEIRS=1\nexport BYTHEBOOK_SESSION='a $(b)'\n"


def test_a_step_waits_for_its_background_task_and_the_turn_may_end(hook, session, run, db):
    hook("UserPromptSubmit", prompt="Go")
    assert "Build it" in hook("PostToolBatch", tool_calls=[LAUNCH])["additionalContext"]
    with refused("tasks_running"):
        session.update(1, "done", "seen")
    assert not blocks(hook, background_tasks=RUNNING)
    assert "Build it" not in hook("UserPromptSubmit", prompt=NOTICE)["additionalContext"]
    assert "ManifestSettled" in topics(db)
    assert blocks(hook, background_tasks=[])


def test_an_ending_in_the_middle_of_a_turn_is_read_from_the_transcript(hook, session, run):
    fields = {"transcript_path": str(Path("chat.jsonl").absolute())}
    hook("PostToolBatch", tool_calls=[LAUNCH], **fields)
    assert hook("PostToolBatch", tool_calls=READ, **fields) == {}
    Path("chat.jsonl").write_text(json.dumps({"type": "queue-operation", "content": NOTICE}))
    assert hook("PostToolBatch", tool_calls=READ, **fields)
    assert session.update(1, "done", "seen").status == "done"


def test_a_conversation_with_no_plan_leaves_no_record(hook, engine, db):
    engine.catalog.add(protocol())
    before = events(db)
    hook("UserPromptSubmit", prompt="Go")
    hook("PostToolBatch", tool_calls=[LAUNCH])
    hook("Stop", background_tasks=RUNNING)
    assert events(db) == before


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_a_server_may_stand_in_for_the_store(hook, engine, session, monkeypatch):
    engine.catalog.add(protocol(triggers=["ship it"]))
    with Served(engine) as server:
        monkeypatch.setenv("BYTHEBOOK_DB", server.url)
        monkeypatch.setenv("BYTHEBOOK_TOKEN", server.token())
        monkeypatch.setenv("BYTHEBOOK_USER", "my-login")  # the token says who it is
        assert "Deploy" in hook("UserPromptSubmit", prompt="Ship it")["additionalContext"]
        session.start("Deploy")
        assert hook("SessionStart", source="resume") == {"additionalContext": session.reminder()}
        assert "Deploy" in hook("SubagentStart", agent_id="a1")["additionalContext"]
        assert blocks(hook)
        hook("PostToolBatch", tool_calls=[LAUNCH])
        assert not blocks(hook, background_tasks=RUNNING)
