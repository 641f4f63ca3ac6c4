"""Locks and the record of calls, where a hook differs from a host in one process."""

import asyncio
import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from bythebook.adapters.hosts import memos
from bythebook.adapters.hosts.hooks.hosts import HOSTS
from support.helpers import BYTHEBOOK, protocol, statuses
from support.programs import bank
from support.server import Served
from support.stdio import connect

PAY = {"title": "Pay", "unlocks": "Bash(pay *)", "done_by": "Bash(pay *)"}


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture
def begin(engine):
    def start(*steps, **fields):
        engine.catalog.add(protocol(*steps, **fields))
        return engine.session("chat", watched=True).start("Deploy")

    return start


def shell(command, **more):
    return {"tool_name": "Bash", "tool_input": {"command": command}, **more}


def is_denied(reply):
    return "deny" in reply.values()


def outcomes(engine, run):
    return [(each.summary, each.outcome) for each in engine.audit.calls(run.id)]


def patch(*paths):
    files = "".join(f"*** Update File: {path}\n@@\n-a\n+b\n" for path in paths)
    return f"*** Begin Patch\n{files}*** End Patch"


@pytest.mark.parametrize(
    ("host", "tool", "arguments"),
    [
        ("claude-code", "Monitor", {"command": "pay 7"}),
        ("claude-code", "NotebookEdit", {"notebook_path": "policies/a.ipynb"}),
        ("codex", "apply_patch", {"command": patch("a.py", "policies/a.md")}),
        ("codex", "apply_patch", {"command": "*** Update File: a\n*** Move to: policies/a\n"}),
        ("gemini", "replace", {"file_path": "policies/a.md"}),
        ("gemini", "read_many_files", {"include": ["a.py", ".env"]}),
        ("copilot", "Edit", {"path": "policies/a.md"}),
        ("copilot", "Edit", patch("policies/a.md")),
        ("copilot", "Read", {"path": ".env"}),
        ("copilot", "my-shop-give-back", {}),
        ("copilot", "github-mcp-server-merge_it", {}),
    ],
)
def test_a_pattern_means_each_hosts_tools_of_its_kind(hook, begin, host, tool, arguments):
    Path(".mcp.json").write_text(json.dumps({"mcpServers": {"my": {}, "my-shop": {}}}))
    begin(forbids=["Bash(pay *)", "Edit(policies/**)", "Read(.env)", "give-back", "merge_it"])
    name = next(name for name, kind in HOSTS[host].events.items() if kind == "before_tool")
    assert is_denied(hook(name, host=host, tool_name=tool, tool_input=arguments))
    assert hook(name, host=host, tool_name=tool, tool_input={"path": "a"}, session_id="b") == {}


def test_a_path_begins_at_the_project_wherever_the_shell_is(hook, begin):
    begin(forbids="Edit(policies/**)")
    edit = {"tool_name": "Edit", "cwd": str(Path("src").absolute())}
    assert is_denied(hook("PreToolUse", tool_input={"file_path": "../policies/a"}, **edit))
    assert hook("PreToolUse", tool_input={"file_path": "policies/a"}, **edit) == {}


def test_or_at_the_work_tree_that_the_agent_has_moved_to(hook, begin):
    begin(forbids="Edit(policies/**)")
    (tree := Path(".claude/worktrees/fix").absolute()).mkdir(parents=True)
    (tree / ".git").write_text("gitdir: ../../../.git/worktrees/fix")
    for path, denied in ("policies/a", True), ("../../../policies/a", True), ("src/a", False):
        given = {"file_path": str((tree / path).resolve())}
        reply = hook("PreToolUse", tool_name="Edit", tool_input=given, cwd=str(tree))
        assert is_denied(reply) is denied


@pytest.mark.parametrize("mode", ["bypassPermissions", "dontAsk", "auto"])
def test_where_claude_codes_prompt_may_reach_nobody_a_hold_opens(hook, engine, mode):
    engine.catalog.add("kind: policy\nname: P\nrules: [{tool: Bash(pay *), approval: user}]")
    assert is_denied(hook("PreToolUse", **shell("pay 7", permission_mode=mode)))
    assert len(engine.holds()) == 1


def test_a_guard_does_not_judge_again_what_the_hook_has(hook, begin, place):
    begin({"title": "Pay", "unlocks": "pay", "done_by": "pay"})
    assert hook("PreToolUse", tool_name="mcp__bank__pay", tool_input={}, tool_use_id="t1") == {}

    async def pay_twice():
        async with connect("--db", place, "--guard", "--", sys.executable, bank.__file__) as client:
            for _ in range(2):
                await client.call_tool("pay", meta={"claudecode/toolUseId": "t1"})

    asyncio.run(pay_twice())
    assert bank.journal() == ["pay"]


def test_the_list_of_runs_and_each_export_say_whether_a_run_was_watched(begin, engine, cli):
    run, unwatched = begin("Look", PAY), engine.session("plain").start("Deploy")
    assert {it["id"]: it["watched"] for it in cli("runs", "--json")} == {
        run.id: True,
        unwatched.id: False,
    }
    assert [line.split()[-3] for line in cli("runs").splitlines()[1:]] == ["no", "yes"]
    rows = csv.DictReader(cli("runs", "--csv").splitlines())
    assert [row["watched"].lower() for row in rows] == ["false", "true"]
    assert json.loads(engine.audit.export(run.id))["summary"]["watched"] is True


def test_erasing_reaches_the_memo_of_a_command_in_the_background(hook, begin, engine):
    def kept():
        return [path for path in Path(memos.folder()).iterdir() if "Zelda" in path.read_text()]

    run = begin("Look")
    hook("PostToolUse", **shell("find Zelda"), tool_response={"backgroundTaskId": "b1"})
    assert kept()
    engine.cancel(run.id, "Not now")
    engine.audit.erase(run.id, "She asked")
    assert not kept()


def test_a_later_command_in_copilots_shell_proves_nothing_of_a_slow_one(hook, begin, session):
    def after(said, **call):
        result = {"result_type": "success", "text_result_for_llm": said}
        hook("PostToolUse", host="copilot", tool_result=result, **call)

    begin({"title": "Test", "done_by": "Bash(pytest)"})
    hook("PreToolUse", host="copilot", **shell("pytest"))
    after("<command with shellId: 0 is still running after 30 seconds>", **shell("pytest"))
    for call in shell("ls"), {"tool_name": "read_bash", "tool_input": {"shellId": "0"}}:
        after("<shellId: 0 completed with exit code 0>", **call)
    assert statuses(session.todo()) != ["done"]


def test_a_refused_patch_leaves_no_part_of_it_open(hook, begin, engine):
    run = begin({"title": "Edit", "unlocks": "Edit(a)", "done_by": "Edit(a)"}, forbids="Edit(b)")
    fields = {"host": "codex", "tool_name": "apply_patch", "tool_use_id": "t1"}
    assert is_denied(hook("PreToolUse", tool_input={"command": patch("a", "b")}, **fields))
    assert outcomes(engine, run) == [("a b", "refused")]
    assert hook("PreToolUse", tool_input={"command": patch("a")}, **fields) == {}


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("PostToolUse", {"tool_response": {"backgroundTaskId": "b1"}}),
        ("PostToolUse", {"tool_response": {"interrupted": True}}),
        ("PostToolUseFailure", {"error": "Command timed out after 2m"}),
        ("PostToolUse", {"host": "codex", "tool_response": "Paid"}),
        ("PostToolUse", {"host": "copilot", "tool_result": {"text_result_for_llm": "<running>"}}),
    ],
)
def test_a_call_whose_end_is_unclear_proves_nothing_and_is_not_repeated(
    hook, begin, engine, name, fields
):
    run, pay = begin(PAY), shell("pay 7", host=fields.get("host", "claude-code"))
    assert hook("PreToolUse", **pay) == {}
    hook(name, **pay | fields)
    assert is_denied(hook("PreToolUse", **pay))
    assert outcomes(engine, run) == [("pay 7", "unknown"), ("pay 7", "refused")]
    assert statuses(engine.run(run.id).steps) != ["done"]


def test_a_call_whose_host_died_holds_the_run_and_is_not_made_again(hook, begin, engine, db):
    begin(PAY)
    event = json.dumps({"hook_event_name": "PreToolUse", "session_id": "chat", **shell("pay 7")})
    host = "import subprocess, sys; subprocess.run(sys.argv[1:])"
    command = [sys.executable, "-c", host, BYTHEBOOK, "hook", "claude-code", "--db", db]
    assert subprocess.check_output(command, input=event, text=True) == ""
    assert [hold.kind for hold in engine.holds()] == ["interrupted"]
    assert is_denied(hook("PreToolUse", **shell("pay 7")))


@pytest.mark.parametrize("away", [os.remove, lambda db: Path(db).write_text("Damaged " * 999)])
def test_known_locks_hold_while_the_store_is_away(hook, begin, engine, db, away):
    engine.catalog.add(
        protocol({"title": "Ship", "unlocks": "Bash(ship)"}, name="S", locks="always")
    )
    begin("Look", PAY)
    hook("SessionStart")
    engine.close()
    away(db)
    for session, denied in ("chat", [True, True, False]), ("new", [False, True, False]):
        replies = [
            hook("PreToolUse", session_id=session, **shell(c)) for c in ("pay 7", "ship", "ls")
        ]
        assert list(map(is_denied, replies)) == denied


def test_and_while_the_server_is_but_not_once_the_run_is_over(hook, begin, engine, monkeypatch):
    run = begin("Look", PAY)
    engine.session("other", watched=True).start("Deploy")
    monkeypatch.setenv("BYTHEBOOK_TOKEN", engine.tokens.create("ana", "agent")[0])
    with Served(engine) as server:
        for session in ("chat", "other"):
            hook("UserPromptSubmit", "--db", server.url, session_id=session, prompt="Go")
        engine.cancel(run.id, "Not now")
        hook("UserPromptSubmit", "--db", server.url, prompt="Go")
    monkeypatch.setattr("bythebook.adapters.hosts.hooks.answers._STORE_SECONDS", 0.05)
    assert hook("PreToolUse", "--db", server.url, **shell("pay 7")) == {}
    assert is_denied(hook("PreToolUse", "--db", server.url, session_id="other", **shell("pay 7")))


@pytest.mark.parametrize(
    ("line", "before", "after", "status"),
    [("cd .. && pay", "api", ".", "done"), ("pay && cd -", "..", ".", "pending")],
)
def test_a_line_is_read_from_the_folder_in_which_it_began(
    hook, begin, engine, line, before, after, status
):
    run = begin({"title": "Pay", "done_by": "Bash(pay *)"}, "Tell")
    for name, folder in (("PreToolUse", before), ("PostToolUse", after)):
        hook(name, **shell(line, tool_use_id="t1", cwd=str(Path(folder).resolve())))
    assert engine.run(run.id).steps[0].status == status
