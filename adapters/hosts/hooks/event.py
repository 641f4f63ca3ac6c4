"""What a host writes to a hook, and what the hook writes back."""

from bythebook.adapters.hosts.hooks.hosts import Host
from bythebook.adapters.hosts.payloads import OUR_TOOLS, fields, items, words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

Reply = dict[str, object]

# Some hosts submit the gate's text as the next prompt. By this mark it begins no new turn.
_GATE = "[bythebook] "
# Hosts submit these as prompts too, and no field tells them from a person's.
_HOST_TEXT = (
    _GATE,
    "<task-notification",
    "<agent-message",
    "<cross-session-message",
    "<teammate-message",
    "<subagent_notification",
    "<system_notification",
    "Another Claude session sent a message",
    "Stop hook feedback",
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

    @property
    def is_our_tool(self) -> bool:
        return is_ours(self.tool)

    @property
    def script(self) -> str:
        """The command line, if this is a call of the host's shell."""
        is_shell = self.tool in self.host.shell_tools
        return str(fields(self.arguments).get("command", "")) if is_shell else ""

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

    def deny(self, reason: str | None) -> Reply:
        """With no reason it says nothing, so that the host's own permissions decide."""
        if not reason:
            return {}
        if self.host.nests_denial:
            return self._nested(permissionDecision="deny", permissionDecisionReason=_fitted(reason))
        return {"decision": "deny", "reason": _fitted(reason)}

    def block(self, reason: str) -> Reply:
        return {"decision": "block", "reason": _fitted(_GATE + reason)}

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
