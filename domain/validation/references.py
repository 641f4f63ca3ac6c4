"""What each text of a document is, and so where it uses a parameter, an output or a variable."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from bythebook.domain import expressions
from bythebook.domain.documents import PLACEHOLDER, Binding, Condition, Protocol, Step, Value
from bythebook.domain.validation.finding import KeyPath, located_steps

FALLBACK_KEYS = ("on_deviation", "on_blocked", "on_already_done")
# Bare words of Go templates, as in `docker inspect -f '{{range .Mounts}}{{.Name}}{{end}}'`.
GO_TEMPLATE_WORDS = frozenset({"end", "else", "break", "continue", "println", "nil"})

# What an expression sees, besides the facts and a run's values.
BEFORE_A_CALL = ("args", "now", "session")
AFTER_A_CALL = (*BEFORE_A_CALL, "result")

_VARIABLE = re.compile(r"(\$\{?)?\bPARAM_([A-Za-z0-9_]+)")

_AT_START = ("preconditions", *FALLBACK_KEYS, "body", "forbids")
_PATTERNS = ("unlocks", "done_by", "forbids")
_BEFORE_STEP = ("title", "description", "run", *_PATTERNS, "outputs", "with", "approval")


class Text(NamedTuple):
    """One in which a value may be used. A `rule` is filled in, and the engine then acts on it."""

    at: KeyPath
    text: str
    kind: Literal["text", "rule", "name", "command", "expression"]
    built_in: tuple[str, ...] = ()  # an expression's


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


def texts_of(document: Binding) -> Iterator[Text]:
    yield from _under(document, (), "where", "facts", "rules", *_AT_START)
    for at, step in located_steps(document) if isinstance(document, Protocol) else ():
        yield from _under(step, at, "for_each", *_BEFORE_STEP, "check", "if", "repeat")


def in_protocol(protocol: Protocol) -> Iterator[Reference]:
    return _uses(texts_of(protocol))


def at_start(protocol: Protocol) -> Iterator[Reference]:
    return _uses(_under(protocol, (), *_AT_START))


def in_source(step: Step, at: KeyPath) -> Iterator[Reference]:
    return _uses(_under(step, at, "for_each"))


def in_condition(condition: Condition | None, at: KeyPath) -> Iterator[Reference]:
    found = every_text(condition, ())
    return _uses(each for rest, text in found for each in _as(("if", *rest), (*at, *rest), text))


def before_step(step: Step, at: KeyPath) -> Iterator[Reference]:
    """Those that are needed before the step has given its outputs."""
    return _uses(_under(step, at, *_BEFORE_STEP))


def in_check(step: Step, at: KeyPath) -> Iterator[Reference]:
    return _uses(_under(step, at, "check"))


def tests_each_item(step: Step) -> bool:
    """Whether the step's `if` mentions the variable of its own `for_each`."""
    return any(each.is_to(name) for name in step.for_each for each in in_condition(step.if_, ()))


def names_in(expression: str) -> frozenset[str]:
    try:
        return expressions.compiled(expression).names
    except expressions.Unevaluable:
        return frozenset()


def every_text(value: object, at: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    """At any depth, each with its place."""
    if isinstance(value, str):
        yield at, value
    elif isinstance(value, (dict, tuple, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from every_text(item, (*at, key))
    elif isinstance(value, Value):
        for name, item in vars(value).items():
            if item or item == "":  # most keys of most steps are not given
                yield from every_text(item, (*at, name.removesuffix("_")))


def _under(part: Value, at: KeyPath, *keys: str) -> Iterator[Text]:
    fields = vars(part)
    for key in keys:
        if (value := fields.get(key, fields.get(f"{key}_"))) or value == "":
            for path, text in every_text(value, (key,)):
                yield from _as(path, (*at, *path), text)


def _as(path: KeyPath, at: KeyPath, text: str) -> Iterator[Text]:
    """`path` leads to the text from its step, or from the document."""
    match path:
        case ["repeat", "until", *rest]:
            yield from _as(("if", *rest), at, text)
        case ["run" | "check"] | ["if", "check"]:
            yield Text(at, text, "command")
        case ["for_each", _] | ["if", "value"]:
            yield Text(at, text, "name")
        case ["where"]:
            yield Text(at, text, "expression", ("session",))
        case ["if", "expr"]:
            yield Text(at, text, "expression", ("now",))
        case ["rules", _, "if" | "require"] | ["rules", _, "limit", _]:
            yield Text(at, text, "expression", BEFORE_A_CALL)
        case ["facts", _, "if" | "value" | "key"] | ["done_by", _, "if"] | ["outputs", _, "from"]:
            yield Text(at, text, "expression", AFTER_A_CALL)
        case [_] | ["preconditions", _]:
            yield Text(at, text, "text")
    if path[0] in (*_PATTERNS, "with") or path[:2] == ("approval", "pins"):
        yield Text(at, text, "rule")


def _uses(texts: Iterable[Text]) -> Iterator[Reference]:
    for at, text, kind, built_in in texts:
        if kind == "command":
            for dollar, name in dict.fromkeys(_VARIABLE.findall(text)):
                yield Reference(name, at, "variable" if dollar else "word")
        elif kind == "expression":
            yield from (Reference(n, at, "name") for n in sorted(names_in(text) - {*built_in}))
        elif kind == "name":
            yield from [Reference(text, at, "rule")] if text.isidentifier() else []
        elif "{{" in text:
            yield from (Reference(n, at, kind) for n in dict.fromkeys(PLACEHOLDER.findall(text)))
