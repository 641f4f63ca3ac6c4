"""What the catalog holds: skills advise, protocols order steps, and policies judge calls.

Defaults are left out when a document is stored or hashed. So a new optional field changes no
existing hash, and the default of an existing field can never change.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from bythebook.domain.lazy import cached_property

PLACEHOLDER = re.compile(r"\{\{\s*([A-Za-z_][A-Za-z0-9_]*)\s*\}\}")

Shell = Literal["sh", "bash"]  # bash is run with -e -o pipefail
USUAL_SHELL: Shell = "bash"


class Value(BaseModel):
    """Immutable data that is stored. Validators are built on first use, to start up quickly.

    An unknown key is an error, because it may be a rule that this release cannot enforce.
    """

    model_config = ConfigDict(
        ignored_types=(cached_property,),
        frozen=True,
        defer_build=True,
        extra="forbid",
        validate_by_name=True,
        serialize_by_alias=True,
    )


class Parameter(Value):
    """A value that a run is started with, or that a step gives as an output."""

    description: str = ""
    default: str | None = None  # with none, the value is required
    pattern: str | None = None  # must match the whole value
    choices: tuple[str, ...] = ()
    secret: bool = False
    from_: str | None = Field(default=None, alias="from")  # an output's, of its `done_by` call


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


class ExpressionCondition(Value):
    """It sees the run's values, as text, and the protocol's facts."""

    expr: str


# Text is put to whoever does the run.
Condition = str | ValueCondition | CheckCondition | ExpressionCondition


class Repeat(Value):
    until: Condition
    max: int


class ToolPattern(Value):
    """A call of this tool whose arguments, and whose result, include those given."""

    tool: str
    args: dict[str, Any] = Field(default={})
    result: dict[str, Any] = Field(default={})
    if_: str | None = Field(default=None, alias="if")  # this and `result` are for `done_by`


CallPattern = str | ToolPattern  # text is a tool's name, Bash(command), Edit(path) or Read(path)


class Approval(Value):
    by: tuple[str, ...] = ()  # people, and groups as @name
    count: int | None = None
    expires: float | None = None  # seconds
    pins: tuple[str, ...] = ()  # globs of the files that the approval covers


class Fact(Value):
    """What a session remembers of its calls, for rules to read."""

    from_: tuple[CallPattern, ...] = Field(alias="from")
    if_: str | None = Field(default=None, alias="if")
    value: str = "result"
    key: str | None = None  # makes it a map, with an entry for each key
    initial: Any = None
    until: tuple[CallPattern, ...] = ()


class Limit(Value):
    """At most `max` calls, or that sum of `of`, for each value of `per`."""

    max: int | float
    per: str | None = None
    of: str | None = None
    within: float | None = None  # seconds


class Rule(Value):
    """What must be true of the calls that `tool` and `if` name."""

    tool: tuple[CallPattern, ...]
    if_: str | None = Field(default=None, alias="if")
    require: str | None = None
    else_: str = Field(default="", alias="else")  # what the model is told when it is refused
    limit: Limit | None = None
    approval: bool | Literal["user"] | Approval = False


class ExampleCall(Value):
    tool: str  # a name, or a whole call such as Bash(git push)
    args: dict[str, Any] = Field(default={})
    result: Any = None
    ok: bool | None = True


class Example(Value):
    """Calls in a new session, and what must become of the last."""

    calls: tuple[str | ExampleCall, ...]
    expect: Literal["allowed", "refused", "asked"]
    step: int | None = None  # a protocol's run is at this step; with none, no run is open
    params: dict[str, str] = Field(default={})


class Step(Value):
    """A step or a post-check. Title and description may hold `{{ name }}` placeholders."""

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

    @property
    def is_behind_approval(self) -> bool:
        inner = self.steps + self.one_of
        return bool(self.approval or (inner and all(each.is_behind_approval for each in inner)))

    def walk(self) -> Iterator["Step"]:
        """This step, and every step that is written inside it."""
        yield self
        for inner in (*self.steps, *self.one_of, *filter(None, [self.undo])):
            yield from inner.walk()


class _Document(Value):
    name: str
    description: str = ""
    area: str = ""
    triggers: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    body: str = ""
    disable_model_invocation: bool = False  # an agent is not offered it, and needs its name


class Skill(_Document):
    kind: Literal["skill"]


class Binding(_Document):
    """A document that has a say in the agent's tool calls."""

    where: str | None = None  # it binds only the sessions of which this is true
    mode: Literal["enforce", "observe"] = "enforce"
    facts: dict[str, Fact] = Field(default={})
    rules: tuple[Rule, ...] = ()
    examples: tuple[Example, ...] = ()


class Policy(Binding):
    kind: Literal["policy"]


class Protocol(Binding):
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
    shell: Shell | None = None  # with none, that which was usual when the run began
    forbids: tuple[CallPattern, ...] = ()
    # With none, what an approval unlocks is locked always, and the rest only during a run.
    locks: Literal["run", "always"] | None = None
    started_by: tuple[str, ...] = ()  # people and @groups; with none, anybody

    @property
    def has_standing_locks(self) -> bool:
        """Whether it may lock a call while no run of it is open."""
        if self.locks is None:
            return any(step.unlocks and step.is_behind_approval for step in self.walk())
        return self.locks == "always"

    def walk(self) -> Iterator[Step]:
        """Every step that is written in it, at any depth."""
        for step in (*self.steps, *self.post_checks, *self.on_failure):
            yield from step.walk()


Document = Annotated[Skill | Protocol | Policy, Field(discriminator="kind")]


def step_id(number: int) -> str:
    """The stable id of a protocol's step, counted from 0."""
    return f"s{number + 1}"


def content_hash(document: Document) -> str:
    """SHA-256 of what the document means, however its file was laid out or encoded."""
    fields = document.model_dump(mode="json", exclude_defaults=True)
    canonical = json.dumps(fields, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(canonical.encode()).hexdigest()
