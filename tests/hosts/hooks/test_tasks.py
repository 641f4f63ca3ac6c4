"""Reading Claude Code's tasks.

Messages are checked against the SDK's types, and the layout of transcripts against its reader.
"""

import json
from typing import get_args, get_type_hints

import claude_agent_sdk as sdk
import pytest
from claude_agent_sdk import types
from claude_agent_sdk._internal.message_parser import parse_message

from bythebook import TaskReport, claude_tasks
from bythebook.claude_tasks import HOST, read_message, read_transcript
from bythebook.domain.tasks.reports import FINAL
from support.helpers import events, protocol, refused

SESSION = "0b9f6c1e-5d0a-4c55-9d53-0d2b6f1f7a10"
RAW = "RAW RESULT"


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


def system(subtype, **fields):
    base = {"type": "system", "uuid": "u", "session_id": SESSION, "task_id": "t1"}
    return base | {"subtype": subtype} | fields


def notice(ref, status="completed", result=RAW):
    status = f"<status>{status}</status>" if status else ""
    return (
        f"<task-notification>\n<task-id>{ref}</task-id>\n{status}\n"
        f"<summary>{ref} ended</summary>\n<result>{result}</result>\n</task-notification>"
    )


def user(content, **fields):
    return {"type": "user", "message": {"role": "user", "content": content}} | fields


def agent(*blocks, stop="tool_use"):
    message = {"role": "assistant", "content": list(blocks), "stop_reason": stop}
    return {"type": "assistant", "message": message}


def call(id_, name, result, content="ok", **arguments):
    return [
        agent({"type": "tool_use", "id": id_, "name": name, "input": arguments}),
        user(
            [{"type": "tool_result", "tool_use_id": id_, "content": content}], toolUseResult=result
        ),
    ]


def launch(ref):
    return call(f"call-{ref}", "Bash", {"backgroundTaskId": ref}, description=f"Job {ref}")


LAST_WORD = agent({"type": "text", "text": "Found it."}, stop="end_turn")


@pytest.fixture
def transcript(tmp_path, monkeypatch):
    """Writes a session's transcript, or with `ref` a sub-agent's. Returns the session's path."""
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    main = tmp_path / "projects" / "app" / f"{SESSION}.jsonl"

    def write(*lines, ref=None, folder="", **about):
        path = main.with_suffix("") / "subagents" / folder / f"agent-{ref}.jsonl" if ref else main
        path.parent.mkdir(parents=True, exist_ok=True)
        chained = (
            {"uuid": f"{ref}-{n}", "parentUuid": f"{ref}-{n - 1}" if n else None} | line
            for n, line in enumerate(lines)
        )
        path.write_text("".join(json.dumps(line) + "\n" for line in chained))
        if about:
            path.with_suffix(".meta.json").write_text(json.dumps(about))
        return main

    return write


@pytest.mark.parametrize(
    ("line", "kind", "report"),
    [
        (
            system("task_started", description="Build", tool_use_id="c1"),
            sdk.TaskStartedMessage,
            TaskReport("start", "t1", description="Build"),
        ),
        (
            system("task_progress", description="Linking", usage={}),
            sdk.TaskProgressMessage,
            TaskReport("update", "t1", description="Linking"),
        ),
        (
            system("task_updated", patch={"status": "killed", "result": RAW}),
            sdk.TaskUpdatedMessage,
            TaskReport("update", "t1", "killed"),
        ),
        (
            system("task_updated", patch={"end_time": 1}),
            sdk.TaskUpdatedMessage,
            TaskReport("update", "t1"),
        ),
        (
            system("task_notification", status="failed", summary="Exit 2", output_file="f"),
            sdk.TaskNotificationMessage,
            TaskReport("notice", "t1", "failed", summary="Exit 2"),
        ),
    ],
)
def test_both_encodings_give_the_same_report(line, kind, report):
    parsed = parse_message(line)
    assert type(parsed) is kind
    assert read_message(line) == read_message(parsed) == [report]


def test_an_sdk_object_with_no_raw_data_is_read():
    started = sdk.TaskStartedMessage("task_started", {}, "t1", "Build", "u", SESSION)
    assert read_message(started) == [TaskReport("start", "t1", description="Build")]


def test_we_end_a_task_on_the_statuses_that_the_sdk_does():
    assert FINAL == types.TERMINAL_TASK_STATUSES
    assert set(get_args(types.TaskUpdatedStatus)) - FINAL == {"pending", "running", "paused"}


def test_a_notice_with_no_status_is_refused():
    with refused("status_required"):
        read_message(system("task_notification", summary="?"))


@pytest.mark.parametrize(
    "message",
    [None, 7, [], {"subtype": []}, system("task_teleported"), sdk.UserMessage("Hi"), LAST_WORD],
)
def test_other_messages_say_nothing(message):
    assert read_message(message) == []


@pytest.mark.parametrize(
    "delivery",
    [
        user(notice("b1")),
        user([{"type": "text", "text": notice("b1")}], origin={"kind": "task-notification"}),
        {"type": "queue-operation", "content": notice("b1")},
        {"type": "attachment", "attachment": {"type": "queued_command", "prompt": notice("b1")}},
    ],
)
def test_an_ending_that_was_missed_is_recovered_without_its_result(
    db, reopen, transcript, delivery
):
    tasks = reopen().session("chat").tasks
    tasks.record(HOST, [TaskReport("start", "b1")])
    tasks.end_turn(HOST, transcript=transcript(*launch("b1")))
    assert reopen().settle_tasks() == []
    transcript(*launch("b1"), delivery)
    ((task,),) = [manifest.tasks for manifest in reopen().settle_tasks()]
    assert (task.status, task.summary, task.source) == ("completed", "b1 ended", "transcript")
    assert RAW not in json.dumps(events(db))


def test_a_manifest_settles_though_its_transcript_is_gone(engine, session, tmp_path):
    session.tasks.record(HOST, [TaskReport("start", "b1")])
    session.tasks.end_turn(HOST, transcript=tmp_path / "gone" / "x.jsonl")
    session.tasks.record(HOST, [TaskReport("notice", "b1", "completed")])
    assert len(engine.settle_tasks()) == 1


def test_a_quoted_notice_or_launch_is_not_one(transcript):
    path = transcript(
        user(f"Why did I get {notice('a')}?"),
        *call("c1", "Read", None, content=notice("b")),
        *call("c2", "Bash", {"stdout": ""}, content="Command running in background with ID: c"),
        agent({"type": "text", "text": notice("d")}),
        user(
            notice("e", result=notice("f") + notice("g")) + notice("h", status=None) + notice("i")
        ),
    )
    assert [report.ref for report in read_transcript(path)] == ["e", "i"]


def test_a_transcript_is_read_as_far_as_it_goes(transcript):
    odd = [
        {"type": "hologram", "message": 3},
        user([None, {"type": "tool_result", "tool_use_id": []}], toolUseResult="Error"),
        user([{"type": "tool_result"}], toolUseResult={"backgroundTaskId": {}}),
        system("task_notification"),
    ]
    path = transcript(user("Go"), *launch("b1"), *odd, user(notice("b1")), user(notice("b2")))
    whole = b"[]\n\xff\xfe\n" + b"[" * 100_000 + b"\n" + path.read_bytes()
    path.write_bytes(whole[:-40])
    assert [(r.kind, r.ref) for r in read_transcript(path)] == [("start", "b1"), ("notice", "b1")]
    assert [entry.text for entry in claude_tasks.newest_turn(path, "Go")][:1] == ["Go"]


def test_nested_children_form_a_tree(session, transcript):
    launched = {"status": "async_launched", "agentId": "a1"}
    path = transcript(*call("c1", "Agent", launched, description="Survey"))
    transcript(user("Survey"), *launch("b1"), ref="a1")
    transcript(
        user("Dig"), LAST_WORD, ref="a0", folder="w/1", parentAgentId="a1", description="Dig"
    )
    assert sorted(sdk.list_subagents(SESSION)) == ["a0", "a1"]
    assert sdk.get_subagent_messages(SESSION, "a0")[0].parent_agent_id == "a1"
    session.tasks.record(HOST, read_transcript(path), recovered=True)
    top, *below = session.tasks.tree()
    assert (top.description, top.parent_id, top.live) == ("Survey", None, True)
    assert sorted((t.description, t.parent_id, t.ending, t.status) for t in below) == [
        ("Dig", top.id, "end_turn", None),
        ("Job b1", top.id, None, None),
    ]


def test_a_childs_calls_are_replayed_unchanged_with_stable_ids(transcript):
    used, answered = call("c9", "Grep", None, content="3 hits", pattern="é")
    path = transcript(user("Look"), used, answered, user(notice("b1")), ref="a1")
    first = claude_tasks.child_history(path, "a1")
    assert [(e.kind, e.call_id, e.name, e.state) for e in first[1:]] == [
        ("call", "c9", "Grep", None),
        ("result", "c9", "Grep", "ok"),
    ]
    assert [[e.original] for e in first[1:]] == [m["message"]["content"] for m in (used, answered)]
    transcript(user("Look"), used, answered, user(notice("b1")), LAST_WORD, ref="a1")
    second = claude_tasks.child_history(path, "a1")
    assert second[:-1] == first
    assert len({entry.id for entry in second}) == 4
    assert RAW not in repr(second)
    assert claude_tasks.child_history(path, "../a1") == []


def test_the_newest_turn_starts_at_the_last_human_entry_with_its_prompt(transcript):
    path = transcript(
        user("Go"),
        agent({"type": "text", "text": "Old"}),
        user([{"type": "text", "text": "Go"}]),
        agent({"type": "thinking", "thinking": "Hm"}),
        user("Go", isSidechain=True),
        user("Go", origin={"kind": "task-notification"}),
        user("Go", isMeta=True),
        user(notice("b1")),
        LAST_WORD,
    )
    assert [(entry.kind, entry.text) for entry in claude_tasks.newest_turn(path, "Go")] == [
        ("human", "Go"),
        ("reasoning", "Hm"),
        ("host", "Go"),
        ("agent", "Found it."),
    ]
    for prompt in ("Stop", "", notice("b1")):
        assert claude_tasks.newest_turn(path, prompt) == []
    assert claude_tasks.newest_turn(transcript(), "Go") == []


@pytest.mark.parametrize(
    ("tool", "text", "live"),
    [
        ("Bash", "Command running in background with ID: t1. Output is in a file.", ["t0", "t1"]),
        ("Bash", "Command was manually backgrounded by user with ID: t1.", ["t0", "t1"]),
        (
            "Bash",
            "Command did not complete and was moved to the background (ID: t1).",
            ["t0", "t1"],
        ),
        ("Agent", "Async agent launched successfully. (Internal.)\nagentId: t1 (x)", ["t0", "t1"]),
        ("Workflow", "Workflow launched in background. Task ID: t1\nScript file: x", ["t0", "t1"]),
        ("Bash", "ok\nCommand running in background with ID: t1.", ["t0"]),
        ("TaskStop", '{"message":"Successfully stopped task: t0 (make)","task_id":"t0"}', []),
        ("TaskStop", "No task found with ID: t0", ["t0"]),
    ],
)
def test_a_batch_gives_only_the_text_of_each_result(session, tool, text, live):
    session.tasks.record(HOST, [TaskReport("start", "t0")])
    made = {"tool_name": tool, "tool_input": {}, "tool_response": [{"type": "text", "text": text}]}
    claude_tasks.feed(session, {"hook_event_name": "PostToolBatch", "tool_calls": [made]})
    assert [task.ref for task in session.tasks.tree() if task.live] == live


def test_hooks_keep_a_step_waiting_until_its_tasks_end(engine, session, transcript):
    engine.catalog.add(protocol())
    session.start("Deploy")
    path = transcript()

    def hook(name, **fields):
        if kind := getattr(types, f"{name}HookInput", None):
            assert fields.keys() <= get_type_hints(kind).keys()
        claude_tasks.feed(session, {"hook_event_name": name, "transcript_path": str(path)} | fields)
        return [wait.ref for wait in session.todo()[0].waits]

    shell = {"tool_name": "Bash", "tool_input": {"command": "make"}}
    assert hook("PostToolUse", **shell, tool_response={"backgroundTaskId": "b1"}) == ["b1"]
    texts = [f"Command running in background with ID: {ref}. More." for ref in ("b2", "b3", "b4")]
    batch = [shell | {"tool_response": text} for text in texts]
    assert hook("PostToolBatch", tool_calls=batch) == ["b1", "b2", "b3", "b4"]
    listed = [
        types.BackgroundTaskSummary(id=ref, type="shell", status="running", description="make")
        for ref in ("b1", "b2", "b3", "older")
    ]
    assert hook("Stop", background_tasks=listed) == ["b1", "b2", "b3"]
    assert session.stop_nudge() is None
    assert hook("UserPromptSubmit", prompt=notice("b1")) == ["b2", "b3"]
    stop = {"tool_name": "TaskStop", "tool_input": {}, "tool_response": {"task_id": "b2"}}
    assert hook("PostToolUse", **stop) == ["b3"]
    transcript({"type": "queue-operation", "content": notice("b3")})
    assert hook("PreToolUse", **shell) == []
    assert session.stop_nudge()
    assert hook("Stop", background_tasks=[]) == []
    assert len(engine.settle_tasks()) == 1


def test_a_child_that_is_about_to_meet_the_gate_is_not_taken_to_have_ended(session, transcript):
    session.tasks.record(HOST, [TaskReport("start", "a1")])
    path = transcript(user("Dig"), LAST_WORD, ref="a1")
    hook = {"hook_event_name": "SubagentStop", "agent_id": "a1", "transcript_path": str(path)}
    claude_tasks.feed(session, hook)
    assert session.tasks.tree()[0].live
