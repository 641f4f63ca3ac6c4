"""What makes a document invalid, or worth a warning, whatever format it came from."""

import re
from collections.abc import Iterator
from types import MappingProxyType

from bythebook.domain.documents import Document, Policy, Protocol
from bythebook.domain.validation import commands, references, rules, size, steps, values
from bythebook.domain.validation.finding import Finding, KeyPath, identifier, located_steps
from bythebook.domain.validation.flow import Flow
from bythebook.domain.validation.references import FALLBACK_KEYS
from bythebook.domain.validation.size import LOOP_PASSES, RUN_STEPS, Used, used_by
from bythebook.domain.validation.steps import POST_CHECK_KEYS
from bythebook.domain.validation.values import PARAMETER_NAME

__all__ = [
    "FALLBACK_KEYS",
    "LOOP_PASSES",
    "PARAMETER_NAME",
    "POST_CHECK_KEYS",
    "RUN_STEPS",
    "Finding",
    "KeyPath",
    "Used",
    "findings",
    "unused_parameters",
    "used_by",
]

_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")


def findings(document: Document, used: Used = MappingProxyType({})) -> Iterator[Finding]:
    """Everything that is wrong with the document, apart from its `unused_parameters`.

    `used` has the protocols that it uses, directly or not. One that is missing is taken to fit,
    and to give whichever outputs are used after it.
    """
    yield from identifier(document.name, ("name",), "name")
    if isinstance(document, Protocol) and (unbounded := list(size.findings(document, used))):
        yield from unbounded
        return
    for at, text in references.every_text(document, ()):
        if unstorable := _UNSTORABLE.search(text):
            cause = f"The character U+{ord(unstorable[0]):04X} cannot be stored or run"
            yield Finding(at, cause, "Remove it.")
    if isinstance(document, Protocol):
        yield from _outline(document)
        yield from values.parameters(document.params)
        yield from steps.named(document.started_by, ("started_by",), "a person")
        for at, step in located_steps(document):
            yield from steps.findings(step, at)
        yield from commands.findings(document)
        yield from (flow := Flow(document, used, {})).findings
        yield from rules.findings(document, flow.visible)
    elif isinstance(document, Policy):
        yield from rules.findings(document, ())


def unused_parameters(protocol: Protocol) -> Iterator[Finding]:
    """Separate, as it fits only formats in which `{{ x }}` and $PARAM_X are how one is used."""
    uses = {(use.name, use.in_command) for use in references.in_protocol(protocol)}
    for name in protocol.params:
        if (name, False) not in uses and (name.upper(), True) not in uses:
            yield Finding(
                ("params", name),
                f"The parameter `{name}` is unused",
                f'Write {{{{ {name} }}}} in a step or "$PARAM_{name.upper()}" in a command, '
                "or remove it.",
                "warning",
            )


def _outline(protocol: Protocol) -> Iterator[Finding]:
    if not protocol.steps:
        yield Finding(("steps",), "The protocol has no steps", "List at least one under `steps`.")
    if not protocol.post_checks:
        yield Finding(
            ("post_checks",),
            "There are no post-checks, so nothing verifies the outcome",
            "List what must be true at the end under `post_checks`.",
            "warning",
        )
    has_locks = protocol.forbids or any(s.unlocks or s.forbids or s.uses for s in protocol.walk())
    if protocol.locks == "always" and not has_locks:
        cause = "`locks` has no effect, as nothing here has `unlocks` or `forbids`"
        yield Finding(("locks",), cause, "Add `unlocks`, or remove `locks`.", "warning")
    for key in FALLBACK_KEYS:
        if not getattr(protocol, key).strip():
            yield Finding((key,), f"`{key}` is blank", "Fill it in, or remove it for the default.")
    for key in ("steps", "on_failure"):
        yield from steps.parallel_groups(getattr(protocol, key), (key,))
