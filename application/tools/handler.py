"""What stands behind a tool: a manual, its arguments as the model meant them, and its ops."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

from bythebook.dispatch import Dispatcher, Text, Transaction, Verbatim
from bythebook.domain.text import maybe_json
from bythebook.projections.guidance import SessionState
from bythebook.sessions.planning import Planning
from bythebook.sessions.running import Running
from bythebook.sessions.turns import Turns
from bythebook.tools.tool import Tool


class Arguments(BaseModel):
    """An unknown argument is refused, so that a model cannot believe that it had an effect."""

    model_config = ConfigDict(extra="forbid", defer_build=True)


StepIndex = Annotated[int | str, Field(union_mode="left_to_right")]  # a position, or an id

# Under OpenAI's strict schemas an object with free keys can only be empty, so text is offered too.
OR_JSON_TEXT = WithJsonSchema(
    {"anyOf": [{"type": "object", "additionalProperties": True}, {"type": "string"}]}
)


class Reply(NamedTuple):
    now: SessionState  # from which the next call is worked out
    lines: list[str]
    data: dict[str, Any]
    code: str | None = None  # set if the call was carried out, and went badly


class Agent(Planning, Running, Turns):
    """The session as one tool call uses it. The reply is worded from `tx`, its latest commit."""

    tx: Transaction

    def __init__(self, here: Dispatcher, request_id: str | None) -> None:
        super().__init__(here)
        self.here, self.request_id = here, request_id

    def _commit(self, *args: Any, **how: Any) -> Transaction:
        self.tx = super()._commit(*args, **how)
        return self.tx

    def _learn_locks(self, in_force: bool = False) -> None:
        """Whoever sent the tool call does that, on the agent's machine."""


A = TypeVar("A", bound=Arguments)


@dataclass(frozen=True)
class Handler(Generic[A]):
    name: str
    manual: str
    arguments: type[A]
    operations: Mapping[str, Callable[[Agent, A], Reply]]
    for_sub_agents: bool = False

    @cached_property
    def texts(self) -> dict[str, Text | Verbatim]:
        """The arguments that may hold a secret."""
        marks = ((n, m) for n, field in self.arguments.model_fields.items() for m in field.metadata)
        return {name: mark for name, mark in marks if isinstance(mark, Text | Verbatim)}

    def tool(self) -> Tool:
        """Its schema is kept plain: every host can read it, and it is paid for on every turn."""
        schema = deepcopy(schema_of(self.arguments))
        operation = {"type": "string", "enum": list(self.operations)}
        properties = {"op": operation, **schema["properties"]}
        return Tool(self.name, self.manual, schema | {"properties": properties, "required": ["op"]})


@cache
def schema_of(arguments: type[Arguments]) -> dict[str, Any]:
    generated = arguments.model_json_schema()
    generated.pop("description", None)
    return _plain(generated, generated.pop("$defs", {}))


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


def as_object(arguments: object) -> object:
    """The arguments as a whole may be JSON text. What is not is left for the tool to refuse."""
    if not isinstance(arguments, str | bytes):
        return arguments
    return fields if isinstance(fields := maybe_json(arguments), dict) else ""


def as_meant(given: Mapping[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """Some hosts send objects and lists as JSON text, and some send null or "" for unused ones."""
    declared = schema["properties"]
    meant = {name: _as_meant(value, declared.get(name, {})) for name, value in given.items()}
    return {name: value for name, value in meant.items() if value is not None}


def _as_meant(value: object, schema: Mapping[str, Any]) -> object:
    types = {option.get("type") for option in schema.get("anyOf", [schema])}
    if not isinstance(value, str) or (types <= {"string", None} and "enum" not in schema):
        return value
    if value.strip() in ("", "null"):
        return None
    return maybe_json(value) if types & {"object", "array"} else value
