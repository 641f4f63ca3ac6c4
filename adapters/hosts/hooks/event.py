"""What a host writes to a hook, and what the hook writes back."""

import re

from bythebook.adapters.hosts.hooks.hosts import Host
from bythebook.adapters.hosts.payloads import OUR_TOOLS, fields, items, words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

Reply = dict[str, object]

# Some hosts submit the gate's text as the next prompt. By this mark it begins no new turn.
MARK = "[bythebook] "
# Hosts submit these as prompts too, and no field tells them from a person's.
_HOST_TEXT = (
    MARK,
    "<task-notification",
    "<agent-message",
    "<cross-session-message",
    "<teammate-message",
    "<subagent_notification",
    "<system_notification",
    "Another Claude session sent a message",
    "Stop hook feedback",
)

# A call that has none of these words reaches neither our program nor a host's settings.
_NEAR_US = re.compile(
    r"bythebook|(settings|hooks|mcp|config|requirements)[\w.*-]*\.(json|toml)|\.claude\.json|"
    r"\b(rm|mv) .*\.(claude|codex|gemini|copilot|github)(/hooks)?/?(?![\w/-])"
)

# At about 10,000, Claude Code and Codex show only a preview, and Copilot CLI cuts the text.
MOST_BYTES = 9000
_ENDING_BYTES = 1500
_CUT = (
    '(Some lines are left out here. protocol {"op": "status"} and todo {"op": "read"} have them.)'
)


class Event:
    def __init__(self, host: Host, sent: object) -> None:
        self.host = host
        self.fields = fields(sent)
        self.name = self.text("hook_event_name")
        self.kind = host.events.get(self.name, "")
        self.session = self.text("session_id")
        self.agent = self.text("agent_id")  # only inside a sub-agent
        self.tool = self.text("tool_name")
        self.arguments = self.fields.get("tool_input")
        self.call_id = self.text("tool_use_id")  # Gemini CLI and Copilot CLI have none
        if not self.name or not self.session.strip():
            raise ValueError("stdin is not a hook's input: it has no hook_event_name or session_id")

    def text(self, field: str) -> str:
        """Half of a surrogate pair, as is left when JavaScript cuts a string, becomes a `?`."""
        return words(self.fields.get(field)).encode(errors="replace").decode()

    def each(self, field: str) -> "list[dict[str, Any]]":
        return items(self.fields.get(field))

    def of_call(self, call: "dict[str, Any]") -> "Event":
        """As if it were about another call of its conversation."""
        return Event(self.host, {"hook_event_name": self.name, "session_id": self.session, **call})

    @property
    def is_our_tool(self) -> bool:
        return is_ours(self.tool)

    @property
    def script(self) -> str:
        """The command line, if this is a call of the host's shell."""
        is_shell = self.host.tools.get(self.tool) == "Bash"
        return str(fields(self.arguments).get("command", "")) if is_shell else ""

    @property
    def may_reach_us(self) -> bool:
        given = fields(self.arguments)
        paths = [given.get(key) for key in ("file_path", "path") if key in given]
        is_asked = self.kind == "before_tool" and self.tool not in ("Read", "read_file")
        return is_asked and bool(_NEAR_US.search(str(paths or self.arguments)))

    @property
    def is_host_text(self) -> bool:
        return self.text("prompt").lstrip().startswith(_HOST_TEXT)

    @property
    def reminds(self) -> bool:
        """Whether the model is asked next. After a tool, a host with batches has more to come."""
        if self.kind == "after_tool":
            return not self.agent and "after_batch" not in self.host.events.values()
        return self.kind in ("start", "prompt", "after_batch") and not self.agent

    @property
    def may_launch_tasks(self) -> bool:
        """A shell's result says so too when it was the user, or a timeout, that sent it there."""
        calls = str(self.fields.get("tool_calls"))
        return "background" in calls or "async_launched" in calls

    @property
    def awaits_a_call(self) -> bool:
        """Claude Code moves a long MCP call to the background, and wakes the agent at its end."""
        tasks = [(task.get("type"), task.get("status")) for task in self.each("background_tasks")]
        return ("MCP task", "running") in tasks and not self.agent

    def context(self, *texts: str | None) -> Reply:
        if not (text := _fitted("\n\n".join(filter(None, texts)))):
            return {}
        if self.host.nests_context:
            return self._nested(additionalContext=text)
        return {"additionalContext": text}

    def deny(self, reason: str | None, ends_turn: bool = False) -> Reply:
        """With no reason it says nothing, so that the host's own permissions decide."""
        if not (reason := _fitted(reason or "")):
            return {}
        ending = {"continue": False, "stopReason": reason}
        reply: Reply = ending if ends_turn and self.host.can_end_turn else {}
        if self.host.nests_denial:
            return reply | self._nested(permissionDecision="deny", permissionDecisionReason=reason)
        return reply | {"decision": "deny", "reason": reason}

    def ask(self, question: str) -> Reply:
        return self._nested(permissionDecision="ask", permissionDecisionReason=MARK + question)

    def block(self, reason: str) -> Reply:
        return {"decision": "block", "reason": _fitted(MARK + reason)}

    def _nested(self, **output: str) -> Reply:
        return {"hookSpecificOutput": {"hookEventName": self.name, **output}}


def is_ours(tool: str) -> bool:
    return "bythebook" in tool and tool.endswith(OUR_TOOLS)


def _fitted(text: str) -> str:
    """Lines go from the middle, since a text ends with the call to make next."""
    whole = text.encode()
    if len(whole) <= MOST_BYTES:
        return text
    opening = whole[: MOST_BYTES - _ENDING_BYTES - len(_CUT) - 2].decode(errors="ignore")
    ending = whole[-_ENDING_BYTES:].decode(errors="ignore")
    return "\n".join([opening.rsplit("\n", 1)[0], _CUT, ending.split("\n", 1)[-1]])
