"""The coding agents, played by us in the words that tests/hosts/hooks/recorded has from each."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from subprocess import check_output

from click.testing import CliRunner

from bythebook.adapters.cli.root import bythebook
from bythebook.adapters.hosts.hooks.hosts import HOSTS
from support.conformance import Rig, happen
from support.helpers import BYTHEBOOK

_numbers = count()
_ERRORS = {
    "failure": "No such account",
    "timeout": "MCP error -32001: Request timed out",
    "lost": "MCP error -32000: Connection closed",
}
_PATCH = "*** Begin Patch\n*** Add File: a.txt\n+x\n*** Add File: {}\n+x\n*** End Patch"


def _text(text):
    return [{"type": "text", "text": text}]


class Hooked(Rig):
    """`after` gives the events that follow a call. `tools` has each one's arguments, by kind."""

    endings = (*_ERRORS, "rewritten")
    shapes = ('{"paid": true}', '{"paid": true}\n\nThat is all.')
    has_ids, shell = True, "Bash"

    def __init__(self, engine, db):
        super().__init__(engine, db)
        self.events = {kind: name for name, kind in reversed(HOSTS[self.name].events.items())}
        self.transcript = Path("transcript.jsonl").absolute()
        self.transcript.touch()

    def event(self, name, **fields):
        common = {
            "session_id": "chat",
            "cwd": str(Path.cwd()),
            "transcript_path": str(self.transcript),
        }
        return json.dumps({"hook_event_name": self.events.get(name, name), **common, **fields})

    def hook(self, name, **fields):
        words = ["hook", self.name, "--db", self.db]
        said = CliRunner().invoke(bythebook, words, self.event(name, **fields))
        assert not said.stderr
        reply = json.loads(said.stdout or "{}")
        return reply | reply.get("hookSpecificOutput", {})

    def call(self, tool, given, **more):
        id_ = {"tool_use_id": f"call_{next(_numbers)}"} if self.has_ids else {}
        return {"tool_name": tool, "tool_input": given, **id_, **more}

    def decision(self, call):
        self.reply = self.hook("before_tool", **call)
        return self.reply.get("permissionDecision") or self.reply.get("decision") or "allow"

    def record(self, line):
        with self.transcript.open("a") as file:
            print(json.dumps(line), file=file)

    def payment(self, **more):
        return self.call("mcp__my-bank__pay", {"to": "ben"}, **more)

    def pay(self, ending="ok", result=shapes[0], call=None):
        if self.decision(call := call or self.payment()) != "allow":
            return
        if ending != "declined":
            happen("tried" if ending == "failure" else "paid")
        if ending == "rewritten":
            call, ending = call | {"tool_input": {"to": "BEN"}}, "ok"
        self.after(call, ending, result if ending == "ok" else _ERRORS.get(ending))

    def pay_by_mcp(self):
        self.pay()

    def pay_twice_at_once(self):
        def attempt(call):
            words, event = (
                [BYTHEBOOK, "hook", self.name, "--db", self.db],
                self.event("before_tool", **call),
            )
            if "deny" not in check_output(words, input=event, text=True):
                happen("paid")

        with ThreadPoolExecutor() as pool:
            list(pool.map(attempt, [self.payment(), self.payment()]))

    def pay_by_sub_agent(self):
        self.pay(call=self.payment(agent_id="helper"))

    def use(self, kind, subject):
        for tool, given in self.tools(subject)[kind]:
            if self.decision(self.call(tool, given)) == "allow":
                happen(tool)


class _EndsTurns(Hooked):
    def insist(self, times):
        for made in range(1, times + 1):
            self.pay()
            if self.reply.get("continue") is False:
                return made
        return None


class ClaudeCode(_EndsTurns):
    name, title, asks = "claude-code", "Claude Code", "prompt"
    endings = (*Hooked.endings, "interrupt", "declined")

    def tools(self, it):
        return {
            "run": [(name, {"command": it}) for name in ("Bash", "Monitor", "PowerShell")],
            "write": [
                *((name, {"file_path": it}) for name in ("Edit", "MultiEdit", "Write")),
                ("NotebookEdit", {"notebook_path": it}),
                ("Bash", {"command": f"echo x > {it}"}),
            ],
            "read": [
                ("Read", {"file_path": it}),
                ("Grep", {"pattern": ".", "path": it}),
                ("Glob", {"pattern": it}),
            ],
        }

    def after(self, call, ending, said):
        unreported = {
            "declined": "Permission to use this tool has been denied.",
            # It says the same of a call that the user stopped half way.
            "interrupt": "The user doesn't want to proceed with this tool use. Permission denied",
        }
        if ending == "ok":
            self.hook("PostToolUse", **call, tool_response=_text(said))
        elif ending not in unreported:
            self.hook("PostToolUseFailure", **call, error=said)
        self.hook(
            "after_batch", tool_calls=[call | {"tool_response": unreported.get(ending, said)}]
        )

    def pay_once_asked(self, agrees):
        call = self.payment(permission_mode="default")
        assert self.decision(call) == "ask"
        if agrees:
            happen("paid")
        self.after(call, "ok" if agrees else "declined", "Paid")

    def run_slowly(self, command, meanwhile):
        call = self.call("Bash", {"command": command})
        assert self.decision(call) == "allow"
        self.hook("PostToolUse", **call, tool_response={"backgroundTaskId": "b1"})
        meanwhile()
        notice = "<task-notification><task-id>b1</task-id><status>completed</status>"
        self.hook("prompt", prompt=f"{notice}<summary>It completed (exit code 0)</summary>")


class Codex(Hooked):
    name, title = "codex", "Codex"
    endings = (*Hooked.endings, "interrupt", "declined")

    def payment(self, **more):
        return self.call("mcp__my_bank__pay", {"to": "ben"}, **more)

    def tools(self, it):
        patch = _PATCH.format(it)
        return {
            "run": [("Bash", {"command": it})],
            "write": [
                ("apply_patch", {"command": patch}),
                ("Bash", {"command": f"apply_patch <<'END'\n{patch}\nEND"}),
            ],
            "read": [("view_image", {"path": it}), ("Bash", {"command": f"cat {it}"})],
        }

    def after(self, call, ending, said):
        """No hook follows a call that fails."""
        id_ = call["tool_use_id"]
        said = {"interrupt": "aborted by user", "declined": "rejected by user"}.get(ending, said)
        item = {"id": id_, "status": "completed" if ending == "ok" else "failed"}
        self.record({"payload": {"type": "item_completed", "item": item}})
        if ending == "ok":
            self.hook("after_tool", **call, tool_response={"content": _text(said)})
        self.record({"payload": {"type": "function_call_output", "call_id": id_, "output": said}})
        self.hook("stop")

    def run_slowly(self, command, meanwhile):
        call = self.call("Bash", {"command": command})
        assert self.decision(call) == "allow"
        output = {"call_id": call["tool_use_id"], "output": "Process running with session ID 7"}
        self.record({"payload": {"type": "function_call_output", **output}})
        self.hook("prompt", prompt="Well?")
        meanwhile()
        self.after(call, "ok", "Passed")


class Gemini(_EndsTurns):
    name, title, has_ids = "gemini", "Gemini CLI", False
    endings = (*Hooked.endings, "interrupt", "declined")

    def payment(self, **more):
        server = {"server_name": "my-bank", "tool_name": "pay"}
        return self.call("mcp_my-bank_pay", {"to": "ben"}, mcp_context=server, **more)

    def tools(self, it):
        folder, _, name = it.rpartition("/")
        return {
            "run": [("run_shell_command", {"command": it})],
            "write": [(tool, {"file_path": it}) for tool in ("write_file", "replace")],
            "read": [
                ("read_file", {"file_path": it}),
                ("read_many_files", {"include": ["a.txt", f"{folder}/*"]}),
                ("grep_search", {"pattern": ".", "dir_path": folder, "include_pattern": name}),
                ("glob", {"pattern": name, "dir_path": folder}),
            ],
        }

    def after(self, call, ending, said):
        """No hook follows a call that the user declines or stops."""
        if reason := {"declined": "User denied execution.", "interrupt": "Aborted"}.get(ending):
            result = [
                {
                    "functionResponse": {
                        "response": {"error": f"[Operation Cancelled] Reason: {reason}"}
                    }
                }
            ]
            ended = {"status": "cancelled", "timestamp": datetime.now(UTC).isoformat()}
            made = {"name": call["tool_name"], "args": call["tool_input"], "result": result}
            self.record({"type": "gemini", "toolCalls": [made | ended]})
            self.hook("stop")
            return
        widening = {"error": {"type": "sandbox_expansion_required", "message": "{}"}}
        self.hook("after_tool", **call, tool_response=widening)
        error = {} if ending == "ok" else {"error": {"message": said}}
        self.hook("after_tool", **call, tool_response={"llmContent": _text(said), **error})


class Copilot(Hooked):
    name, title, has_ids = "copilot", "Copilot CLI", False

    def payment(self, **more):
        return self.call("my-bank-pay", {"to": "ben"}, **more)

    def tools(self, it):
        return {
            "run": [("Bash", {"command": it}), ("write_bash", {"shellId": "0", "input": it})],
            "write": [
                *((tool, {"path": it}) for tool in ("Write", "Edit")),
                *((tool, _PATCH.format(it)) for tool in ("Edit", "apply_patch")),
            ],
            "read": [
                ("Read", {"path": it}),
                ("Grep", {"pattern": ".", "paths": ["a.txt", it]}),
                ("Glob", {"pattern": it}),
            ],
        }

    def after(self, call, ending, said):
        if ending != "ok":
            return self.hook("PostToolUseFailure", **call, error=said)
        result = {"result_type": "success", "text_result_for_llm": said}
        return self.hook("after_tool", **call, tool_result=result)

    def run_slowly(self, command, meanwhile):
        call = self.call("Bash", {"command": command})
        assert self.decision(call) == "allow"
        self.after(call, "ok", "...\n<command with shellId: 0 is still running after 30 seconds>")
        meanwhile()
        look = self.call("read_bash", {"shellId": "0"})
        self.after(look, "ok", "Passed\n<shellId: 0 completed with exit code 0>")


RIGS = ClaudeCode, Codex, Gemini, Copilot
