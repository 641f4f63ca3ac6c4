"""A protocol's shell commands, and its patterns of tool calls."""

from collections.abc import Iterator

from bythebook.domain.documents import PLACEHOLDER, CallPattern, CheckCondition, Protocol, Step
from bythebook.domain.validation.finding import Finding, KeyPath, located_steps
from bythebook.domain.validation.references import GO_TEMPLATE_WORDS


def findings(protocol: Protocol) -> Iterator[Finding]:
    names = {*protocol.params, *(n for s in protocol.walk() for n in (*s.outputs, *s.for_each))}
    yield from _patterns(protocol.forbids, ("forbids",))
    for at, step in located_steps(protocol):
        for here, command in _commands(step, at):
            yield from _command(command, here, names)
        for key in ("unlocks", "done_by", "forbids"):
            yield from _patterns(getattr(step, key), (*at, key))
    if protocol.locks == "always" and not any(s.unlocks for s in protocol.walk()):
        cause = "`locks` has no effect, as no step here has `unlocks`"
        yield Finding(("locks",), cause, "Add `unlocks`, or remove `locks`.", "warning")


def _commands(step: Step, at: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    for key, command in (("run", step.run), ("check", step.check)):
        if command is not None:
            yield (*at, key), command
    if isinstance(step.if_, CheckCondition):
        yield (*at, "if", "check"), step.if_.check
    if step.repeat and isinstance(step.repeat.until, CheckCondition):
        yield (*at, "repeat", "until", "check"), step.repeat.until.check


def _command(command: str, at: KeyPath, names: set[str]) -> Iterator[Finding]:
    if not command.strip():
        yield Finding(at, f"`{at[-1]}` is blank", "Give a command, or remove the key.")
    for name in dict.fromkeys(PLACEHOLDER.findall(command)):
        if name in names or name not in GO_TEMPLATE_WORDS:
            cause = f"{{{{ {name} }}}} is never filled in inside a command"
            yield Finding(at, cause, f'Write "$PARAM_{name.upper()}" instead.')


def _patterns(patterns: tuple[CallPattern, ...], at: KeyPath) -> Iterator[Finding]:
    for number, pattern in enumerate(patterns):
        if not (pattern if isinstance(pattern, str) else pattern.tool).strip():
            yield Finding((*at, number), "The pattern is blank", "Name a tool.")
        if not isinstance(pattern, str) and pattern.result and at[-1] != "done_by":
            cause = f"`{at[-1]}` acts before a call, which has no `result` yet"
            yield Finding((*at, number, "result"), cause, "Remove it. Only `done_by` takes one.")
