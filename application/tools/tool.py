"""What a tool is: a manual, a model of its arguments, and one function for each operation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict

from bythebook.projections.guidance import Situation
from bythebook.projections.views import View
from bythebook.sessions.desk import Desk


@dataclass
class ToolResult(View):
    ok: bool
    text: str  # for the model. It ends by naming the next valid call
    data: dict[str, Any] = field(default_factory=dict)
    code: str | None = None  # why not, when not ok


class Arguments(BaseModel):
    """An unknown argument is refused, so that a model cannot believe that it had an effect."""

    model_config = ConfigDict(extra="forbid", defer_build=True)


class Reply(NamedTuple):
    now: Situation  # from which the next call is worked out
    lines: list[str]
    data: dict[str, Any]
    code: str | None = None  # set if the call was carried out, and went badly


A = TypeVar("A", bound=Arguments)


@dataclass(frozen=True)
class Tool(Generic[A]):
    name: str
    description: str
    arguments: type[A] = field(repr=False)
    operations: Mapping[str, Callable[[Desk, A, str | None], Reply]] = field(repr=False)
    for_sub_agents: bool = False

    @property
    def schema(self) -> dict[str, Any]:
        """JSON Schema, kept plain: every host can read it, and it is paid for on every turn."""
        generated = self.arguments.model_json_schema()
        schema: dict[str, Any] = _plain(generated, generated.pop("$defs", {}))
        schema.pop("description", None)
        operation = {"type": "string", "enum": list(self.operations)}
        return schema | {
            "properties": {"op": operation, **schema["properties"]},
            "required": ["op"],
        }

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


def _plain(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Without references, titles, defaults or nulls."""
    plain = {k: v for k, v in schema.items() if k not in ("$ref", "anyOf", "title", "default")}
    if "$ref" in schema:
        defined = _plain(definitions[schema["$ref"].rpartition("/")[2]], definitions)
        defined.pop("description", None)
        plain = defined | plain
    options = [_plain(o, definitions) for o in schema.get("anyOf", []) if o != {"type": "null"}]
    if options:
        plain = (options[0] if len(options) == 1 else {"anyOf": options}) | plain
    if "items" in schema:
        plain["items"] = _plain(schema["items"], definitions)
    if "properties" in schema:
        plain["properties"] = {k: _plain(v, definitions) for k, v in schema["properties"].items()}
    return plain
