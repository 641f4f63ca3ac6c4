"""A protocol's steps as an outline: 4.2 is the second step inside the fourth."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from bythebook.domain.documents import Protocol, Step

Part = Literal["step", "option", "undo", "post-check", "failure step"]


class Branch(NamedTuple):
    """Steps that stand side by side. Each one's number begins with `prefix`."""

    part: Part
    prefix: str
    steps: Sequence[Step]

    def number(self, position: int) -> str:
        return f"{self.prefix}{'undo' if self.part == 'undo' else position}"


class Item(NamedTuple):
    part: Part
    number: str
    step: Step

    @property
    def depth(self) -> int:
        return self.number.count(".")


def trunks(protocol: Protocol | None) -> list[Branch]:
    return [
        Branch("step", "", protocol.steps if protocol else ()),
        Branch("post-check", "", protocol.post_checks if protocol else ()),
        Branch("failure step", "", protocol.on_failure if protocol else ()),
    ]


def branches(step: Step | None, number: str, part: Part) -> list[Branch]:
    """What is written inside a step of that number and part."""
    return [
        Branch(
            part if part == "failure step" else "step", f"{number}.", step.steps if step else ()
        ),
        Branch("option", f"{number}.", step.one_of if step else ()),
        Branch("undo", f"{number}.", [step.undo] if step and step.undo else []),
    ]


def items(branch: Branch) -> Iterator[Item]:
    """Its steps and all inside them, in the order in which they are written."""
    for position, step in enumerate(branch.steps, 1):
        yield (item := Item(branch.part, branch.number(position), step))
        for inner in branches(step, item.number, item.part):
            yield from items(inner)
