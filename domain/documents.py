"""What the catalog holds: skills, which advise, and protocols, which bind.

Defaults are left out when a document is stored or hashed. So a new optional field changes no
existing hash, and the default of an existing field can never change.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

PLACEHOLDER = re.compile(r"\{\{\s*([A-Za-z_][A-Za-z0-9_]*)\s*\}\}")


class Value(BaseModel):
    """Immutable data that is stored. Validators are built on first use, to start up quickly.

    An unknown key is an error, because it may be a rule that this release cannot enforce.
    """

    model_config = ConfigDict(
        frozen=True,
        defer_build=True,
        extra="forbid",
        validate_by_name=True,
        serialize_by_alias=True,
    )


class _Extended(Value):
    """Request digests cover a document's repr, so keys added since 0.1.0 show only when set."""

    _FIRST_ADDED: ClassVar[str]

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        added = False
        for name, field in type(self).model_fields.items():
            added = added or name == self._FIRST_ADDED
            if not added or getattr(self, name) != field.default:
                yield name, getattr(self, name)


class Parameter(Value):
    """A value that a run is started with, or that a step gives as an output."""

    description: str = ""
    default: str | None = None  # with none, the value is required
    pattern: str | None = None  # must match the whole value
    choices: tuple[str, ...] = ()
    secret: bool = False


class ValueCondition(Value):
    """Has exactly one of `is` and `is_not`."""

    value: str  # the name of a parameter, an output or a loop variable
    is_: tuple[str, ...] = Field(default=(), alias="is")
    is_not: tuple[str, ...] = ()

    def holds_for(self, value: str) -> bool:
        return value in self.is_ if self.is_ else value not in self.is_not


class CheckCondition(Value):
    """Exit 0 is yes and exit 1 is no. Any other ending is no answer."""

    check: str


Condition = str | ValueCondition | CheckCondition  # text is put to whoever does the run


class Repeat(Value):
    until: Condition
    max: int


class ToolPattern(Value):
    """A call of this tool whose arguments, and whose result, include those given."""

    tool: str
    args: dict[str, Any] = Field(default={})
    result: dict[str, Any] = Field(default={})


CallPattern = str | ToolPattern  # text is a tool's name, Bash(command), Edit(path) or Read(path)


class Approval(Value):
    by: tuple[str, ...] = ()  # people, and groups as @name
    count: int | None = None
    expires: float | None = None  # seconds
    pins: tuple[str, ...] = ()  # globs of the files that the approval covers


class Step(_Extended):
    """A step or a post-check. Title and description may hold `{{ name }}` placeholders."""

    _FIRST_ADDED = "steps"

    title: str
    description: str = ""
    run: str | None = None
    check: str | None = None
    approval: bool | Approval = False
    retries: int = 0
    timeout: float | None = None  # seconds
    idempotent: bool = False
    parallel: str | None = None  # neighbours with the same name form one group
    role: str | None = None
    wait_for: str | None = None  # the name of a field
    steps: tuple["Step", ...] = ()
    outputs: dict[str, Parameter] = Field(default={})
    if_: Condition | None = Field(default=None, alias="if")
    one_of: tuple["Step", ...] = ()
    for_each: dict[str, str | tuple[str, ...]] = Field(default={})  # a value's name, or a list
    repeat: Repeat | None = None
    uses: str | None = None  # Name or Name@3
    with_: dict[str, str] = Field(default={}, alias="with")
    wait: float | None = None  # seconds
    undo: "Step | None" = None
    unlocks: tuple[CallPattern, ...] = ()
    done_by: tuple[CallPattern, ...] = ()
    forbids: tuple[CallPattern, ...] = ()

    @property
    def is_heading(self) -> bool:
        """A heading takes no place in the plan. The steps inside it do."""
        return bool(self.steps or self.one_of or self.uses)

    def walk(self) -> Iterator["Step"]:
        """This step, and every step that is written inside it."""
        yield self
        for inner in (*self.steps, *self.one_of, *filter(None, [self.undo])):
            yield from inner.walk()


class _Document(_Extended):
    _FIRST_ADDED = "on_failure"

    name: str
    description: str = ""
    area: str = ""
    triggers: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    body: str = ""


class Skill(_Document):
    _FIRST_ADDED = "disable_model_invocation"

    kind: Literal["skill"]
    disable_model_invocation: bool = False  # an agent is not offered it, and needs its name


class Protocol(_Document):
    kind: Literal["protocol"]
    params: dict[str, Parameter] = Field(default={})
    preconditions: tuple[str, ...] = ()
    steps: tuple[Step, ...]
    post_checks: tuple[Step, ...] = ()
    on_deviation: str = "Stop and report what differs. Do not improvise."
    on_blocked: str = "Fail the run and say what state the system is in."
    on_already_done: str = "Verify it, then skip the step with that evidence."
    exclusive: bool = False
    on_failure: tuple[Step, ...] = ()
    strict: bool = False
    shell: Literal["sh", "bash"] = "sh"
    forbids: tuple[CallPattern, ...] = ()
    locks: Literal["run", "always"] = "run"
    disable_model_invocation: bool = False

    def walk(self) -> Iterator[Step]:
        """Every step that is written in it, at any depth."""
        for step in (*self.steps, *self.post_checks, *self.on_failure):
            yield from step.walk()


Document = Annotated[Skill | Protocol, Field(discriminator="kind")]


def step_id(number: int) -> str:
    """The stable id of a protocol's step, counted from 0."""
    return f"s{number + 1}"


def content_hash(document: Skill | Protocol) -> str:
    """SHA-256 of what the document means, however its file was laid out or encoded."""
    fields = document.model_dump(mode="json", exclude_defaults=True)
    canonical = json.dumps(fields, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(canonical.encode()).hexdigest()
