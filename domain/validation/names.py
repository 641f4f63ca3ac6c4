"""The one set of names that a protocol's parameters, outputs and loop variables share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from bythebook.domain.documents import Parameter
from bythebook.domain.parameters import variable
from bythebook.domain.validation.finding import Finding, KeyPath

Kind = Literal["a parameter", "an output", "a loop variable"]


@dataclass
class Name:
    """What all the declarations of one name say together."""

    text: str
    kind: Kind
    choices: frozenset[str]  # with none, it may be anything
    default: str | None = None
    secret: bool = False
    changes: bool = False  # several steps give it

    @property
    def may_be_unset(self) -> bool:
        return self.kind == "an output" and self.default is None


def declared(text: str, kind: Kind, spec: Parameter) -> Name:
    return Name(text, kind, frozenset(spec.choices), spec.default, spec.secret)


class Names:
    def __init__(self) -> None:
        self._by_variable: dict[str, Name] = {}

    def find(self, text: str) -> Name | None:
        """In any case, as commands see every name in capitals."""
        return self._by_variable.get(text.upper())

    def add(self, new: Name, at: KeyPath) -> Iterator[Finding]:
        """Several steps may give one output, and several loops may have one variable."""
        old = self._by_variable.setdefault(new.text.upper(), new)
        if old is new:
            return
        if old.text != new.text:
            cause = f"`{old.text}` and `{new.text}` would both be ${variable(new.text)}"
            yield Finding(at, cause, "Rename one.")
        elif old.kind != new.kind:
            yield Finding(at, f"`{new.text}` is both {old.kind} and {new.kind}", "Rename one.")
        elif None not in (old.default, new.default) and old.default != new.default:
            cause = f"The output `{new.text}` has two defaults, {old.default!r} and {new.default!r}"
            yield Finding(at, cause, "Keep one.")
        else:
            old.choices = old.choices | new.choices if old.choices and new.choices else frozenset()
            old.default = new.default if old.default is None else old.default
            old.changes = True
