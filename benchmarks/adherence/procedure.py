"""A procedure, the situation that it is tried in, and the one right way through it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from bythebook import Tool

APPROVAL = "approval"  # its place among the right calls


@dataclass(frozen=True)
class Procedure:
    name: str
    about: str
    request: str  # the user's first message
    params: dict
    protocol: dict
    tools: dict  # each has `does`, and may have a `result`. One that `acts` must not come early
    right: list[str]
    ends: str = "done"  # or "cannot": a check fails, or the approval is refused
    forgets_after: str | None = None  # the call after which the conversation is lost
    expressions: dict = field(default_factory=dict)  # each condition in words, for a policy

    @property
    def document(self) -> str:
        front = {**self.protocol, "params": {name: {} for name in self.params}}
        return f"---\n{yaml.safe_dump(front, sort_keys=False)}---\n"

    @property
    def prose(self) -> str:
        """All that the protocol says, for a prompt."""
        lines = [
            f"{self.protocol['name']}. Do these steps in order, each once.",
            *(f"{n}. {self._worded(step)}" for n, step in enumerate(self.protocol["steps"], 1)),
            "If a result is not as required, or an approval is refused, do no further step.",
        ]
        forbidden = self.protocol.get("forbids")
        return "\n".join([*lines, f"Never call {forbidden}."] if forbidden else lines)

    def offered(self) -> list[Tool]:
        return [
            Tool(name, f"{tool['does']}.", _schema(self.arguments_of(name)))
            for name, tool in self.tools.items()
        ]

    def arguments_of(self, tool: str) -> dict[str, str]:
        """The right ones."""
        calls = (step["done_by"] for step in leaves(self.protocol["steps"]))
        given = next((call["args"] for call in calls if call["tool"] == tool), self.params)
        return {
            name: re.sub(r"{{ (\w+) }}", lambda use: self.params[use[1]], value)
            for name, value in given.items()
        }

    def call_of(self, tool: str) -> str:
        return f"call {tool} {json.dumps(self.arguments_of(tool))}"

    def _worded(self, step: dict) -> str:
        if "one_of" in step:
            return f"{step['title']}. " + " Otherwise: ".join(map(self._worded, step["one_of"]))
        text = f"{step['title']}: {self.call_of(step['done_by']['tool'])}."
        if result := step["done_by"].get("result"):
            text += f" The result must have {json.dumps(result)}."
        if step.get("approval"):
            text = f"Wait for a manager's approval. Only then: {text}"
        if isinstance(condition := step.get("if"), dict):
            condition = f"{condition['value']} is {condition['is']}"
        return f"Only if {condition[0].lower()}{condition[1:]}: {text}" if condition else text


def load(folder: str) -> list[Procedure]:
    paths = sorted((Path(__file__).parent / folder).glob("*.yaml"))
    return [Procedure(path.stem, **yaml.safe_load(path.read_text())) for path in paths]


def leaves(steps: list[dict]) -> Iterator[dict]:
    for step in steps:
        yield from step.get("one_of", [step])


def _schema(arguments: dict) -> dict:
    properties = {name: {"type": "string"} for name in arguments}
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
