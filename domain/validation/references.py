"""Where a protocol uses a parameter, an output or a loop variable."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from bythebook.domain.documents import (
    PLACEHOLDER,
    CallPattern,
    CheckCondition,
    Condition,
    Protocol,
    Step,
    ValueCondition,
)
from bythebook.domain.validation.finding import KeyPath, located_steps

FALLBACK_KEYS = ("on_deviation", "on_blocked", "on_already_done")
# Bare words of Go templates, as in `docker inspect -f '{{range .Mounts}}{{.Name}}{{end}}'`.
GO_TEMPLATE_WORDS = frozenset({"end", "else", "break", "continue", "println", "nil"})

_VARIABLE = re.compile(r"(\$\{?)?\bPARAM_([A-Za-z0-9_]+)")


class Reference(NamedTuple):
    """One use of a value. `how` is one of:

    text      as a placeholder in what is shown
    rule      by its name or as a placeholder, in what the engine acts on
    variable  as $PARAM_NAME in a command
    word      as PARAM_NAME in a command, which a script may read, as in $((PARAM_DAYS * 24))
    """

    name: str
    at: KeyPath
    how: Literal["text", "rule", "variable", "word"]

    @property
    def in_command(self) -> bool:
        return self.how in ("variable", "word")

    def is_to(self, name: str) -> bool:
        return self.name == (name.upper() if self.in_command else name)


def in_protocol(protocol: Protocol) -> Iterator[Reference]:
    yield from at_start(protocol)
    for at, step in located_steps(protocol):
        yield from in_source(step, at)
        yield from in_condition(step.if_, (*at, "if"))
        yield from before_step(step, at)
        yield from in_check(step, at)
        if step.repeat:
            yield from in_condition(step.repeat.until, (*at, "repeat", "until"))


def at_start(protocol: Protocol) -> Iterator[Reference]:
    for number, text in enumerate(protocol.preconditions):
        yield from _placeholders(text, ("preconditions", number), "text")
    for key in (*FALLBACK_KEYS, "body"):
        yield from _placeholders(getattr(protocol, key), (key,), "text")
    yield from _in_patterns(protocol.forbids, ("forbids",))


def in_source(step: Step, at: KeyPath) -> Iterator[Reference]:
    for name, source in step.for_each.items():
        if isinstance(source, str) and source.isidentifier():
            yield Reference(source, (*at, "for_each", name), "rule")


def in_condition(condition: Condition | None, at: KeyPath) -> Iterator[Reference]:
    match condition:
        case ValueCondition() if condition.value.isidentifier():
            yield Reference(condition.value, (*at, "value"), "rule")
        case CheckCondition():
            yield from _in_command(condition.check, (*at, "check"))
        case str():
            yield from _placeholders(condition, at, "text")


def before_step(step: Step, at: KeyPath) -> Iterator[Reference]:
    """Those that are needed before the step has given its outputs."""
    for key in ("title", "description"):
        yield from _placeholders(getattr(step, key), (*at, key), "text")
    yield from _in_command(step.run, (*at, "run"))
    for key in ("unlocks", "done_by", "forbids"):
        yield from _in_patterns(getattr(step, key), (*at, key))
    for name, text in step.with_.items():
        yield from _placeholders(text, (*at, "with", name), "rule")
    for number, pin in enumerate(() if isinstance(step.approval, bool) else step.approval.pins):
        yield from _placeholders(pin, (*at, "approval", "pins", number), "rule")


def in_check(step: Step, at: KeyPath) -> Iterator[Reference]:
    return _in_command(step.check, (*at, "check"))


def tests_each_item(step: Step) -> bool:
    """Whether the step's `if` mentions the variable of its own `for_each`."""
    return any(each.is_to(name) for each in in_condition(step.if_, ()) for name in step.for_each)


def texts(value: object, at: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    """Every text in some plain data, with its place."""
    if isinstance(value, str):
        yield at, value
    elif isinstance(value, dict | tuple | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts(item, (*at, key))


def _in_patterns(patterns: tuple[CallPattern, ...], at: KeyPath) -> Iterator[Reference]:
    for number, pattern in enumerate(patterns):
        data = pattern if isinstance(pattern, str) else dict(pattern)
        for here, text in texts(data, (*at, number)):
            yield from _placeholders(text, here, "rule")


def _placeholders(text: str, at: KeyPath, how: Literal["text", "rule"]) -> Iterator[Reference]:
    return (Reference(name, at, how) for name in dict.fromkeys(PLACEHOLDER.findall(text)))


def _in_command(command: str | None, at: KeyPath) -> Iterator[Reference]:
    for dollar, name in dict.fromkeys(_VARIABLE.findall(command or "")):
        yield Reference(name, at, "variable" if dollar else "word")
