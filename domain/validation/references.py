"""Where a protocol uses a parameter, an output or a loop variable."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from bythebook.domain import expressions
from bythebook.domain.documents import (
    PLACEHOLDER,
    Binding,
    CallPattern,
    CheckCondition,
    Condition,
    ExpressionCondition,
    Protocol,
    Step,
    ValueCondition,
)
from bythebook.domain.validation.finding import KeyPath, located_steps

FALLBACK_KEYS = ("on_deviation", "on_blocked", "on_already_done")
# Bare words of Go templates, as in `docker inspect -f '{{range .Mounts}}{{.Name}}{{end}}'`.
GO_TEMPLATE_WORDS = frozenset({"end", "else", "break", "continue", "println", "nil"})

# What an expression sees, besides the facts and a run's values.
BEFORE_A_CALL = ("args", "now", "session")
AFTER_A_CALL = (*BEFORE_A_CALL, "result")

_VARIABLE = re.compile(r"(\$\{?)?\bPARAM_([A-Za-z0-9_]+)")

Located = tuple[KeyPath, str, tuple[str, ...]]  # an expression, with what is built in at its place


class Reference(NamedTuple):
    """One use of a value. `how` is one of:

    text      as a placeholder in what is shown
    rule      by its name or as a placeholder, in what the engine acts on
    variable  as $PARAM_NAME in a command
    word      as PARAM_NAME in a command, which a script may read, as in $((PARAM_DAYS * 24))
    name      by its name in an expression, where it may as well be a fact's
    """

    name: str
    at: KeyPath
    how: Literal["text", "rule", "variable", "word", "name"]

    @property
    def in_command(self) -> bool:
        return self.how in ("variable", "word")

    def is_to(self, name: str) -> bool:
        return self.name == (name.upper() if self.in_command else name)


def in_protocol(protocol: Protocol) -> Iterator[Reference]:
    yield from at_start(protocol)
    yield from _in_expressions(_of_rules(protocol))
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
        case ExpressionCondition():
            yield from _in_expressions(_of_condition(condition, at))
        case str():
            yield from _placeholders(condition, at, "text")


def before_step(step: Step, at: KeyPath) -> Iterator[Reference]:
    """Those that are needed before the step has given its outputs."""
    for key in ("title", "description"):
        yield from _placeholders(getattr(step, key), (*at, key), "text")
    yield from _in_command(step.run, (*at, "run"))
    for key in ("unlocks", "done_by", "forbids"):
        yield from _in_patterns(getattr(step, key), (*at, key))
    yield from _in_expressions(_of_proof(step, at))
    for name, text in step.with_.items():
        yield from _placeholders(text, (*at, "with", name), "rule")
    for number, pin in enumerate(() if isinstance(step.approval, bool) else step.approval.pins):
        yield from _placeholders(pin, (*at, "approval", "pins", number), "rule")


def in_check(step: Step, at: KeyPath) -> Iterator[Reference]:
    return _in_command(step.check, (*at, "check"))


def tests_each_item(step: Step) -> bool:
    """Whether the step's `if` mentions the variable of its own `for_each`."""
    return any(each.is_to(name) for each in in_condition(step.if_, ()) for name in step.for_each)


def located_expressions(document: Binding) -> Iterator[Located]:
    if document.where is not None:
        yield ("where",), document.where, ("session",)
    yield from _of_rules(document)
    for at, step in located_steps(document) if isinstance(document, Protocol) else ():
        yield from _of_condition(step.if_, (*at, "if"))
        yield from _of_condition(step.repeat and step.repeat.until, (*at, "repeat", "until"))
        yield from _of_proof(step, at)


def names_in(expression: str) -> frozenset[str]:
    try:
        return expressions.compiled(expression).names
    except expressions.Unevaluable:
        return frozenset()


def texts(value: object, at: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    """Every text in some plain data, with its place."""
    if isinstance(value, str):
        yield at, value
    elif isinstance(value, dict | tuple | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts(item, (*at, key))


def _of_rules(document: Binding) -> Iterator[Located]:
    for name, fact in document.facts.items():
        given = {"if": fact.if_, "value": fact.value, "key": fact.key}
        yield from ((*each, AFTER_A_CALL) for each in texts(given, ("facts", name)))
    for number, rule in enumerate(document.rules):
        keys = {"if": rule.if_, "require": rule.require, "limit": dict(rule.limit or {})}
        yield from ((*each, BEFORE_A_CALL) for each in texts(keys, ("rules", number)))


def _of_condition(condition: object, at: KeyPath) -> Iterator[Located]:
    if isinstance(condition, ExpressionCondition):
        yield (*at, "expr"), condition.expr, ("now",)


def _of_proof(step: Step, at: KeyPath) -> Iterator[Located]:
    given = {
        "done_by": [{"if": getattr(pattern, "if_", None)} for pattern in step.done_by],
        "outputs": {name: {"from": spec.from_} for name, spec in step.outputs.items()},
    }
    return ((*each, AFTER_A_CALL) for each in texts(given, at))


def _in_expressions(found: Iterator[Located]) -> Iterator[Reference]:
    for at, text, given in found:
        yield from (Reference(name, at, "name") for name in sorted(names_in(text) - {*given}))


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
