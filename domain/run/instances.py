"""A step's definition is what the protocol says. An instance is one occasion of doing it."""

from enum import StrEnum
from typing import Any, NamedTuple

from bythebook.domain.documents import Protocol, Step, post_check_id, step_id

Path = tuple[str | int, ...]  # to a definition in its protocol, such as ("steps", 2)


class InstanceKind(StrEnum):
    STEP = "step"
    POST_CHECK = "post-check"


class Instance(NamedTuple):
    """Its id is for people to read and type. Nothing is worked out from it."""

    id: str
    kind: InstanceKind
    path: Path


def definition_at(protocol: Protocol, path: Path) -> Step:
    found: Any = protocol
    for key in path:
        found = found[key] if isinstance(key, int) else getattr(found, key)
    step: Step = found
    return step


def steps_of(protocol: Protocol) -> list[Instance]:
    numbers = range(len(protocol.steps))
    return [Instance(step_id(n), InstanceKind.STEP, ("steps", n)) for n in numbers]


def post_checks_of(protocol: Protocol) -> list[Instance]:
    numbers = range(len(protocol.post_checks))
    return [
        Instance(post_check_id(n), InstanceKind.POST_CHECK, ("post_checks", n)) for n in numbers
    ]
