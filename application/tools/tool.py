"""A tool as a host offers it to a model, and what a call of it gives back. Both are public."""

from dataclasses import dataclass, field
from typing import Any

from bythebook.projections.views import View

TRY_AGAIN = "Next: try the same call again. If it keeps failing, tell the user."


@dataclass
class ToolResult(View):
    ok: bool
    text: str  # for the model. It ends by naming the next valid call
    data: dict[str, Any] = field(default_factory=dict)
    code: str | None = None  # why not, when not ok


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: dict[str, Any] = field(repr=False, hash=False)  # JSON Schema, of its arguments

    def to_anthropic(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "input_schema": self.schema}

    def to_openai(self) -> dict[str, Any]:
        """For Chat Completions."""
        return {"type": "function", "function": self._function()}

    def to_openai_responses(self) -> dict[str, Any]:
        """Not strict, which would make the model fill in every operation's arguments."""
        return {"type": "function", **self._function(), "strict": False}

    def _function(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "parameters": self.schema}
