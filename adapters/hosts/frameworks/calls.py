"""A call of one of the agent's own tools, which the session hears of before and after."""

from dataclasses import dataclass
from typing import Any

from pydantic_core import to_jsonable_python

from bythebook.domain.text import maybe_json
from bythebook.sessions.session import Session


@dataclass(frozen=True)
class Call:
    """One that is cancelled or timed out is never ended, since it may have had its effect."""

    session: Session
    tool: str
    arguments: object  # a mapping, or JSON text
    id: str | None = None

    def begin(self) -> str | None:
        """Gives the refusal, if the tool must not be entered."""
        return self.session.before_tool(self.tool, self._arguments(), call_id=self.id)

    def end(self, ok: bool | None, result: object = None) -> str | None:
        """Gives the news, if the call closed a step."""
        arguments, result = self._arguments(), _data(result)
        return self.session.after_tool(self.tool, arguments, ok, result, call_id=self.id)

    def _arguments(self) -> dict[str, Any]:
        arguments = _data(self.arguments)
        return arguments if isinstance(arguments, dict) else {}


def _data(value: object) -> object:
    """Patterns match JSON data, and a tool may give a model, a dataclass or JSON text."""
    if isinstance(value, str):
        return maybe_json(value)
    try:
        return to_jsonable_python(value, serialize_unknown=True, bytes_mode="base64")
    except (ValueError, RecursionError):
        return str(value)
