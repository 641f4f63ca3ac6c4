"""The declarations of parameters, outputs and loop variables, which share one set of names."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from bythebook.domain import patterns
from bythebook.domain.documents import Parameter
from bythebook.domain.parameters import variable
from bythebook.domain.validation.finding import Finding, KeyPath

PARAMETER_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

Kind = Literal["a parameter", "an output", "a loop variable"]


def parameters(params: dict[str, Parameter]) -> Iterator[Finding]:
    for name, spec in params.items():
        at = ("params", name)
        yield from valid_name(name, at, "a parameter")
        if spec.from_ is not None:
            yield Finding((*at, "from"), "Only an output has `from`", "Remove it.")
        if spec.secret and spec.default is not None:
            yield Finding(
                (*at, "default"),
                "A secret cannot have a default, which would be stored",
                f"Remove it, and set ${variable(name)} where the engine runs.",
            )
        else:
            yield from _allowed_values(spec, at)


def outputs(specs: dict[str, Parameter], at: KeyPath) -> Iterator[Finding]:
    for name, spec in specs.items():
        yield from valid_name(name, (*at, name), "an output")
        yield from _allowed_values(spec, (*at, name))
        if spec.secret:
            yield Finding(
                (*at, name, "secret"),
                "An output cannot be secret, as it is stored with the run",
                "Write the secret to a file or a vault, and give where it is as the output.",
            )


def valid_name(name: str, at: KeyPath, what: str) -> Iterator[Finding]:
    if not PARAMETER_NAME.fullmatch(name):
        fix = "Use letters, digits and `_`, and do not start with a digit."
        yield Finding(at, f"`{name}` cannot name {what}", fix)


def _allowed_values(parameter: Parameter, at: KeyPath) -> Iterator[Finding]:
    default = parameter.default
    if default is not None and parameter.choices and default not in parameter.choices:
        cause = f"The default {default!r} is not one of the `choices`"
        yield Finding((*at, "default"), cause, "Add it to them, or change it.")
    if parameter.pattern is not None:
        values = [("choices", choice) for choice in parameter.choices]
        values = values if default is None else [("default", default), *values]
        yield from _pattern(parameter.pattern, values, at)


def _pattern(pattern: str, values: list[tuple[str, str]], at: KeyPath) -> Iterator[Finding]:
    here = (*at, "pattern")
    if posix_class := re.search(r"\[:[a-z]+:\]", pattern):
        cause = f"Python's `re` reads {posix_class[0]} as a set of those few characters"
        yield Finding(here, cause, "Write a range such as [A-Za-z0-9].")
        return
    if patterns.is_too_large(pattern):
        cause = f"With its repeats written out, the pattern has over {patterns.LARGEST:,} parts"
        yield Finding(here, cause, "Use smaller counts.", "too_large")
        return
    try:
        with warnings.catch_warnings(action="ignore"):  # `re` warns of syntax it may give a meaning
            re.compile(pattern)
        patterns.matches(pattern, "")
        misfits = [(key, value) for key, value in values if not patterns.matches(pattern, value)]
    except TimeoutError:
        cause = f"The pattern takes over {patterns.SECONDS} s to test a value"
        yield Finding(here, cause, "Leave it only one way to match a text.", "too_large")
    except Exception as error:  # each of the two compilers has several kinds
        cause = f"The pattern is not a regular expression: {error}"
        yield Finding(here, cause, "Use the syntax of Python's `re` module.")
    else:
        for key, value in misfits:
            cause = f"{value!r} in `{key}` does not match the pattern"
            yield Finding((*at, key), cause, "The pattern must match the whole value; change one.")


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

    def __iter__(self) -> Iterator[Name]:
        return iter(self._by_variable.values())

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
