"""What Claude Code writes to a hook, and what the hook writes back."""

import json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

Reply = dict[str, object]

# Claude Code submits these as prompts too, and no field tells them from a person's.
_HOST_TEXT = (
    "<task-notification",
    "<agent-message",
    "<cross-session-message",
    "<teammate-message",
    "Another Claude session sent a message",
    "Stop hook feedback",
)


class Event:
    def __init__(self, raw: bytes) -> None:
        fields = json.loads(raw.decode("utf-8-sig", "replace"))
        self.fields: dict[str, Any] = fields if isinstance(fields, dict) else {}
        self.name = self.text("hook_event_name")
        self.session = self.text("session_id")
        self.agent = self.text("agent_id")  # only inside a sub-agent
        if not self.name or not self.session.strip():
            raise ValueError("stdin is not a hook's input: it has no hook_event_name or session_id")

    def text(self, field: str) -> str:
        """Half of a surrogate pair, as is left when JavaScript cuts a string, becomes a `?`."""
        value = self.fields.get(field)
        return value.encode(errors="replace").decode() if isinstance(value, str) else ""

    def each(self, field: str) -> "list[dict[str, Any]]":
        return objects(self.fields.get(field))

    @property
    def is_host_text(self) -> bool:
        return self.text("prompt").lstrip().startswith(_HOST_TEXT)

    @property
    def may_launch_tasks(self) -> bool:
        """A shell's result says so too when it was the user, or a timeout, that sent it there."""
        calls = str(self.fields.get("tool_calls"))
        return "background" in calls or "async_launched" in calls

    def reply(self, **output: str) -> Reply:
        return {"hookSpecificOutput": {"hookEventName": self.name, **output}}

    def context(self, *texts: str | None) -> Reply:
        text = "\n\n".join(filter(None, texts))
        return self.reply(additionalContext=text) if text else {}


def objects(items: object) -> "list[dict[str, Any]]":
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
