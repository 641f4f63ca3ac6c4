"""What the catalog holds: skills, which advise, and protocols, which bind.

Defaults are left out when a document is stored or hashed. So a new optional field changes no
existing hash, and the default of an existing field can never change.
"""

import hashlib
import json
import re
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

PLACEHOLDER = re.compile(r"\{\{\s*([A-Za-z_][A-Za-z0-9_]*)\s*\}\}")


class Value(BaseModel):
    """Immutable data that is stored. Validators are built on first use, to start up quickly."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Parameter(Value):
    description: str = ""
    default: str | None = None  # with none, the parameter is required
    pattern: str | None = None  # must match the whole value
    choices: tuple[str, ...] = ()
    secret: bool = False


class Step(Value):
    """A step or a post-check. Title and description may hold `{{ parameter }}` placeholders."""

    title: str
    description: str = ""
    run: str | None = None
    check: str | None = None
    approval: bool = False
    retries: int = 0
    timeout: float | None = None  # seconds
    idempotent: bool = False
    parallel: str | None = None  # neighbours with the same name form one group
    role: str | None = None
    wait_for: str | None = None  # the name of a field


class _Document(Value):
    name: str
    description: str = ""
    area: str = ""
    triggers: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    body: str = ""


class Skill(_Document):
    kind: Literal["skill"]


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


Document = Annotated[Skill | Protocol, Field(discriminator="kind")]


def step_id(number: int) -> str:
    """The stable id of a protocol's step, counted from 0."""
    return f"s{number + 1}"


def post_check_id(number: int) -> str:
    return f"p{number + 1}"


def content_hash(document: Skill | Protocol) -> str:
    """SHA-256 of what the document means, however its file was laid out or encoded."""
    fields = document.model_dump(mode="json", exclude_defaults=True)
    canonical = json.dumps(fields, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(canonical.encode()).hexdigest()
