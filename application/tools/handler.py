"""What stands behind a tool: a manual, its arguments as the model meant them, and its ops."""

from collections.abc import Mapping
from functools import cache
from inspect import isfunction
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

from bythebook.dispatch import Dispatcher, Text, Transaction, Verbatim
from bythebook.domain.text import maybe_json
from bythebook.projections.guidance import SessionState
from bythebook.sessions.planning import Planning
from bythebook.sessions.running import Running
from bythebook.sessions.turns import Turns


class Arguments(BaseModel):
    """An unknown argument is refused, so that a model cannot believe that it had an effect."""

    model_config = ConfigDict(extra="forbid", defer_build=True)


StepIndex = Annotated[int | str, Field(union_mode="left_to_right")]  # a position, or an id

# Under OpenAI's strict schemas an object with free keys can only be empty, so text is offered too.
OR_JSON_TEXT = WithJsonSchema(
    {"anyOf": [{"type": "object", "additionalProperties": True}, {"type": "string"}]}
)


class Reply(NamedTuple):
    lines: list[str]
    data: dict[str, Any]
    now: SessionState | None = None  # from which the next call is worked out, if not `agent.now`
    code: str | None = None  # set if the call was carried out, and went badly


class Agent(Planning, Running, Turns):
    """The session as one tool call uses it. The reply is worded from `tx`, its latest commit."""

    tx: Transaction

    def __init__(self, here: Dispatcher, request_id: str | None) -> None:
        super().__init__(here)
        self.here, self.request_id = here, request_id

    @property
    def now(self) -> SessionState:
        return self.tx.state if hasattr(self, "tx") else self.here.look()

    def _commit(self, *args: Any, **how: Any) -> Transaction:
        self.tx = super()._commit(*args, **how)
        return self.tx

    def _learn_locks(self, in_force: bool = False) -> None:
        """Whoever sent the tool call does that, on the agent's machine."""


class Handler(Arguments):
    """A tool. Its fields are its arguments, and each public method is an op that takes an agent."""

    NAME: ClassVar[str]
    MANUAL: ClassVar[str]


@cache
def ops_of(handler: type[Handler]) -> list[str]:
    return [name for name, it in vars(handler).items() if isfunction(it) and name[0] != "_"]


@cache
def texts_of(handler: type[Handler]) -> dict[str, Text | Verbatim]:
    """The arguments that may hold a secret."""
    marks = ((name, m) for name, field in handler.model_fields.items() for m in field.metadata)
    return {name: mark for name, mark in marks if isinstance(mark, Text | Verbatim)}


@cache
def schema_of(handler: type[Handler]) -> dict[str, Any]:
    """It is kept plain: every host can read it, and it is paid for on every turn."""
    generated = handler.model_json_schema()
    schema = _plain(generated, generated.pop("$defs", {}))
    op = {"type": "string", "enum": ops_of(handler)}
    return schema | {"properties": {"op": op, **schema["properties"]}, "required": ["op"]}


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
