"""What makes a document invalid, or worth a warning, whatever format it came from."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from bythebook.domain import limits, patterns
from bythebook.domain.documents import PLACEHOLDER, Parameter, Protocol, Skill, Step
from bythebook.domain.errors import Refused

LOOP_PASSES = 1_000
PARAMETER_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
POST_CHECK_KEYS = ("title", "description", "check", "timeout")
FALLBACK_KEYS = ("on_deviation", "on_blocked", "on_already_done")

_VARIABLE = re.compile(r"\bPARAM_([A-Za-z0-9_]+)")
_EXPANDED_VARIABLE = re.compile(r"\$\{?PARAM_([A-Za-z0-9_]+)")
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")
# Bare words of Go templates, as in `docker inspect -f '{{range .Mounts}}{{.Name}}{{end}}'`.
_GO_TEMPLATE_WORDS = frozenset({"end", "else", "break", "continue", "println", "nil"})

KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class Finding:
    at: KeyPath  # such as ("steps", 2, "check"); a reader knows the line
    cause: str
    fix: str
    severity: Literal["invalid_document", "too_large", "warning"] = "invalid_document"


def findings(document: Skill | Protocol) -> Iterator[Finding]:
    """Everything that is wrong with the document, apart from its `unused_parameters`."""
    yield from _identifier(document.name, ("name",), "name")
    for at, text in _texts(document.model_dump(exclude_defaults=True), ()):
        if unstorable := _UNSTORABLE.search(text):
            cause = f"The character U+{ord(unstorable[0]):04X} cannot be stored or run"
            yield Finding(at, cause, "Remove it.")
    if isinstance(document, Protocol):
        yield from _outline(document)
        yield from _parameters(document.params)
        for at, step in _steps(document):
            yield from _step(step, at)
            yield from _commands(step, at, document.params)
        yield from _parallel_groups(document.steps)
        yield from _undeclared_placeholders(document)


def unused_parameters(protocol: Protocol) -> Iterator[Finding]:
    """Separate, as it fits only formats in which `{{ x }}` and $PARAM_X are how one is used."""
    shown = {name for _, text in _templates(protocol) for name in PLACEHOLDER.findall(text)}
    commands = (f"{step.run} {step.check}" for _, step in _steps(protocol))
    passed = {name for command in commands for name in _VARIABLE.findall(command)}
    for name in protocol.params:
        if name not in shown and name.upper() not in passed:
            yield Finding(
                ("params", name),
                f"The parameter `{name}` is unused",
                f'Write {{{{ {name} }}}} in a step or "$PARAM_{name.upper()}" in a command, '
                "or remove it.",
                "warning",
            )


def too_many_steps(count: int, at: KeyPath = ("steps",)) -> Finding:
    cause = f"There are {count:,} steps; the limit is {limits.PROTOCOL_STEPS:,}"
    return Finding(at, cause, "Split the protocol into several.", "too_large")


def too_many_items(count: int, at: KeyPath) -> Finding:
    cause = f"There are {count:,} items; the limit is {LOOP_PASSES:,}"
    return Finding(at, cause, "Do them in several runs.", "too_large")


def _outline(protocol: Protocol) -> Iterator[Finding]:
    if not protocol.steps:
        yield Finding(("steps",), "The protocol has no steps", "List at least one under `steps`.")
    for key, steps in (("steps", protocol.steps), ("post_checks", protocol.post_checks)):
        if len(steps) > limits.PROTOCOL_STEPS:
            yield too_many_steps(len(steps), (key,))
    if not protocol.post_checks:
        yield Finding(
            ("post_checks",),
            "There are no post-checks, so nothing verifies the outcome",
            "List what must be true at the end under `post_checks`.",
            "warning",
        )
    for key in FALLBACK_KEYS:
        if not getattr(protocol, key).strip():
            yield Finding((key,), f"`{key}` is blank", "Fill it in, or remove it for the default.")


def _parameters(params: dict[str, Parameter]) -> Iterator[Finding]:
    by_variable: dict[str, str] = {}
    for name, parameter in params.items():
        at = ("params", name)
        if not PARAMETER_NAME.fullmatch(name):
            fix = "Use letters, digits and `_`, and do not start with a digit."
            yield Finding(at, f"`{name}` cannot name a parameter", fix)
        elif (first := by_variable.setdefault(name.upper(), name)) != name:
            cause = f"`{first}` and `{name}` would both be $PARAM_{name.upper()}"
            yield Finding(at, cause, "Rename one.")
        if parameter.secret and parameter.default is not None:
            yield Finding(
                (*at, "default"),
                "A secret cannot have a default, which would be stored",
                f"Remove it, and set $PARAM_{name.upper()} where the engine runs.",
            )
        else:
            yield from _allowed_values(parameter, at)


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


def _step(step: Step, at: KeyPath) -> Iterator[Finding]:
    given = step.model_dump(exclude_defaults=True)
    if not step.title.strip():
        yield Finding((*at, "title"), "The step has no title", "Say in a line what to do.")
    elif len(step.title.splitlines()) > 1:
        fix = "Keep one line, and move the rest to `description`."
        yield Finding((*at, "title"), "The title has several lines", fix)
    if at[0] == "post_checks":
        for key in (key for key in given if key not in POST_CHECK_KEYS):
            fix = f"It takes {', '.join(POST_CHECK_KEYS)}. Make it a step to use `{key}`."
            yield Finding((*at, key), f"A post-check cannot have `{key}`", fix)
        return
    for key in ("parallel", "role", "wait_for"):
        if key in given:
            yield from _identifier(given[key], (*at, key), f"value of `{key}`")
    for key in ("retries", "idempotent"):
        if key in given and step.run is None:
            cause = f"`{key}` has no effect on a step without `run`"
            yield Finding((*at, key), cause, f"Add `run`, or remove `{key}`.", "warning")


def _commands(step: Step, at: KeyPath, params: dict[str, Parameter]) -> Iterator[Finding]:
    if step.timeout is not None and step.run is None and step.check is None:
        cause = "`timeout` has no effect without `run` or `check`"
        yield Finding((*at, "timeout"), cause, "Add a command, or remove `timeout`.", "warning")
    for key, command in (("run", step.run), ("check", step.check)):
        if command is None:
            continue
        if not command.strip():
            yield Finding((*at, key), f"`{key}` is blank", "Give a command, or remove the key.")
        for name in dict.fromkeys(PLACEHOLDER.findall(command)):
            if name in params or name not in _GO_TEMPLATE_WORDS:
                cause = f"{{{{ {name} }}}} is never filled in inside a command"
                yield Finding((*at, key), cause, f'Write "$PARAM_{name.upper()}" instead.')
        used = dict.fromkeys(_EXPANDED_VARIABLE.findall(command))
        declared = {name.upper() for name in params} if used else set()
        for name in (name for name in used if name not in declared):
            fix = f"Declare `{name.lower()}` under `params`."
            if name.upper() in declared:
                fix = f"Write $PARAM_{name.upper()}."
            yield Finding((*at, key), f"$PARAM_{name} is undeclared", fix, "warning")


def _parallel_groups(steps: tuple[Step, ...]) -> Iterator[Finding]:
    last_member: dict[str, int] = {}
    for number, step in enumerate(steps):
        if step.parallel is None:
            continue
        if last_member.get(step.parallel, number - 1) != number - 1:
            yield Finding(
                ("steps", number, "parallel"),
                f"Other steps split the parallel group `{step.parallel}`",
                "Put its steps next to each other, or give this one another group.",
            )
        last_member[step.parallel] = number


def _undeclared_placeholders(protocol: Protocol) -> Iterator[Finding]:
    known = {*protocol.params, *_GO_TEMPLATE_WORDS}
    for at, text in _templates(protocol):
        for name in PLACEHOLDER.findall(text):
            if name not in known:
                known.add(name)
                cause = f"The parameter `{name}` is undeclared, so {{{{ {name} }}}} stays as it is"
                yield Finding(at, cause, "Declare it under `params`.", "warning")


def _identifier(text: str, at: KeyPath, what: str) -> Iterator[Finding]:
    try:
        limits.name(text, what)
    except Refused as refusal:
        yield Finding(
            at,
            refusal.message.partition(". ")[0].removesuffix("."),
            "Give it a few words on one line.",
            "too_large" if refusal.code == "too_large" else "invalid_document",
        )


def _steps(protocol: Protocol) -> Iterator[tuple[KeyPath, Step]]:
    for key, steps in (("steps", protocol.steps), ("post_checks", protocol.post_checks)):
        yield from (((key, number), step) for number, step in enumerate(steps))


def _templates(protocol: Protocol) -> Iterator[tuple[KeyPath, str]]:
    """The texts in which placeholders are filled in."""
    for number, text in enumerate(protocol.preconditions):
        yield ("preconditions", number), text
    for at, step in _steps(protocol):
        yield (*at, "title"), step.title
        yield (*at, "description"), step.description
    for key in (*FALLBACK_KEYS, "body"):
        yield (key,), getattr(protocol, key)


def _texts(value: object, at: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(value, str):
        yield at, value
    elif isinstance(value, dict | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(item, (*at, key))
