"""A step's definition is what the protocol says. An instance is one occasion of doing it."""

from enum import StrEnum
from typing import Any, NamedTuple

from bythebook.domain.documents import Protocol, Value

Path = tuple[str | int, ...]  # to a definition in its protocol, such as ("steps", 2)


class UsedProtocol(Value):
    """A protocol that a run `uses`, as it was when the run started."""

    protocol_id: str
    version: int
    content_hash: str
    protocol: Protocol


class InstanceKind(StrEnum):
    STEP = "step"  # the only kind that has a place in the plan
    POST_CHECK = "post-check"
    HEADING = "heading"
    LOOP = "loop"  # its passes are the steps or headings inside it


class Instance(NamedTuple):
    """Its id is for people to read and type. Nothing is worked out from it."""

    id: str
    kind: InstanceKind
    path: Path
    name: str  # its id, unless it repeats the instance that had this one
    parent: str | None = None  # of an undo, this is what it undoes
    frame: str = ""  # the instance whose `uses` brought it in
    source: str = ""  # the text of that `uses`
    in_rollback: bool = False
    pass_number: int = 0  # counted from 1, if it is a pass of a loop
    item: str | None = None

    @property
    def is_option(self) -> bool:
        return self.path[-2] == "one_of" and not self.pass_number

    @property
    def is_undo(self) -> bool:
        return self.path[-1] == "undo" and not self.pass_number

    @property
    def begins_rollback(self) -> bool:
        return self.is_undo or (self.path[-2] == "on_failure" and not self.pass_number)

    @property
    def only_verifies(self) -> bool:
        """It is a post-check, of the run's own protocol or of one that the run uses."""
        return self.path[0] == "post_checks"


class PointKind(StrEnum):
    DO = "do"
    IF = "if"
    NO_OPTION = "no_option"  # reached only if no option of a `one_of` was taken
    LIST = "list"  # the items of a `for_each`
    UNTIL = "until"
    NO_PASS = "no_pass"  # reached only if a `repeat` has had all its passes
    ENTER = "enter"  # a protocol that is used


class Point(NamedTuple):
    """One thing on a run's agenda: a step to do, or something to decide about an instance."""

    kind: PointKind
    id: str


def definition_at(protocol: Protocol, path: Path) -> Any:
    """A step, or a list of steps."""
    found: Any = protocol
    for key in path:
        found = found[key] if isinstance(key, int) else getattr(found, key)
    return found
