"""What is wrong with a document, and where in it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from bythebook.domain import limits
from bythebook.domain.documents import Protocol, Step
from bythebook.domain.errors import Refused

KeyPath = tuple[str | int, ...]

STEP_LISTS = ("steps", "post_checks", "on_failure")


@dataclass(frozen=True)
class Finding:
    at: KeyPath  # such as ("steps", 2, "check"); a reader knows the line
    cause: str
    fix: str
    severity: Literal["invalid_document", "too_large", "warning"] = "invalid_document"


def located_steps(protocol: Protocol) -> Iterator[tuple[KeyPath, Step]]:
    """Every step that is written in the protocol, at any depth, with its place."""
    for key in STEP_LISTS:
        for number, step in enumerate(getattr(protocol, key)):
            yield from _located(step, (key, number))


def _located(step: Step, at: KeyPath) -> Iterator[tuple[KeyPath, Step]]:
    yield at, step
    for key in ("steps", "one_of"):
        for number, inner in enumerate(getattr(step, key)):
            yield from _located(inner, (*at, key, number))
    if step.undo:
        yield from _located(step.undo, (*at, "undo"))


def is_rollback(at: KeyPath) -> bool:
    """Whether the step at this place is done only when the run fails."""
    return at[0] == "on_failure" or "undo" in at


def identifier(text: str, at: KeyPath, what: str) -> Iterator[Finding]:
    try:
        limits.name(text, what)
    except Refused as refusal:
        yield Finding(
            at,
            refusal.message.partition(". ")[0].removesuffix("."),
            "Give it a few words on one line.",
            "too_large" if refusal.code == "too_large" else "invalid_document",
        )
