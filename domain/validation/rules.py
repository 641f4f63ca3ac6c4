"""What a policy or a protocol says of tool calls: its patterns, facts, rules and expressions."""

import json
import re
from collections.abc import Collection, Iterator

from bythebook.domain import expressions, limits
from bythebook.domain.calls.patterns import covers, is_wider, problem
from bythebook.domain.documents import (
    Approval,
    Binding,
    CallPattern,
    Example,
    Fact,
    Policy,
    Protocol,
    Rule,
    Step,
)
from bythebook.domain.validation import references, steps, values
from bythebook.domain.validation.finding import Finding, KeyPath, located_steps

RULES = 1_000

_MOST_PAIRS = 1_000  # of patterns that are compared for a warning
_WORDS_OF_CEL = ("true", "false", "null", "in")
_NOT_OF_A_SESSION = re.compile(r"""(?<![\w./'"])session\.(?!(?:id|user|folder|repo)\b)(\w+)""")
_CALL = re.compile(r"(?s)[^\s()]+(\(.*\))?")


def findings(document: Policy | Protocol, names: Collection[str] | None) -> Iterator[Finding]:
    """`names` are those of a run's values, or None if a used protocol may give any."""
    if len(document.rules) > RULES:
        cause = f"There are {len(document.rules):,} rules; the limit is {RULES:,}"
        yield Finding(("rules",), cause, "Split the document into several.", "too_large")
        return
    if not document.rules and document.kind == "policy":
        yield Finding(("rules",), "The policy has no rules", "List at least one under `rules`.")
    for at, pattern in located_patterns(document):
        yield from _pattern(pattern, at)
    for name, fact in document.facts.items():
        yield from _fact(name, fact, names or ())
    for number, rule in enumerate(document.rules):
        yield from _rule(rule, ("rules", number))
    for number, example in enumerate(document.examples):
        yield from _example(example, document, ("examples", number))
    yield from _expressions(document, names)
    if isinstance(document, Protocol):
        for at, step in located_steps(document):
            yield from _locks(step, at, document.forbids + step.forbids)
        yield from _never_opened(document)


def located_patterns(document: Binding) -> Iterator[tuple[KeyPath, CallPattern]]:
    lists: list[tuple[KeyPath, tuple[CallPattern, ...]]]
    lists = [(("rules", number, "tool"), rule.tool) for number, rule in enumerate(document.rules)]
    for name, fact in document.facts.items():
        lists += [(("facts", name, "from"), fact.from_), (("facts", name, "until"), fact.until)]
    if isinstance(document, Protocol):
        lists.append((("forbids",), document.forbids))
        for at, step in located_steps(document):
            lists += [((*at, key), getattr(step, key)) for key in ("unlocks", "done_by", "forbids")]
    return (((*at, n), pattern) for at, patterns in lists for n, pattern in enumerate(patterns))


def _expressions(document: Binding, names: Collection[str] | None) -> Iterator[Finding]:
    for at, text, _, given in (t for t in references.texts_of(document) if t.kind == "expression"):
        used = references.names_in(text)
        own = set() if at == ("where",) else {*document.facts, *(used if names is None else names)}
        if said := expressions.problem(text, own.union(given)):
            yield _finding(at, said)
        for key in _NOT_OF_A_SESSION.findall(text) if "session" in used.intersection(given) else ():
            yield Finding(at, f"A session has no `{key}`", "It has id, user, folder and repo.")
        for name in sorted(used.intersection(given, own, names or ())):
            yield Finding(at, f"`{name}` is built in, and hides your own `{name}`", "Rename yours.")


def _pattern(pattern: CallPattern, at: KeyPath) -> Iterator[Finding]:
    if said := problem(pattern):
        yield _finding(at, said)
    given = {"tool": pattern} if isinstance(pattern, str) else pattern.model_dump()
    for key in (key for key in ("result", "if") if given.get(key) and at[-2] != "done_by"):
        cause = f"A pattern in `{at[-2]}` cannot have `{key}`"
        yield Finding((*at, key), cause, "Remove it. Only `done_by` takes one.")
    for here, text in references.every_text(given, at) if at[0] in ("rules", "facts") else ():
        yield from steps.never_filled(text, here, "Write `*`, and test the value with `if`.")


def _locks(step: Step, at: KeyPath, forbidden: tuple[CallPattern, ...]) -> Iterator[Finding]:
    for key in ("unlocks", "done_by"):
        for number in (n for n, pattern in enumerate(getattr(step, key)) if pattern in forbidden):
            cause = f"`forbids` has this call too, so it is refused in spite of `{key}`"
            fix = "Remove it from `forbids`. `unlocks` alone refuses it outside its step."
            yield Finding((*at, key, number), cause, fix)
    for number, lock in enumerate(step.unlocks):
        if any(is_wider(lock, proof) for proof in step.done_by) and lock not in step.done_by:
            cause = (
                "`unlocks` is wider than `done_by`, so it permits calls that do not close the step"
            )
            yield Finding((*at, "unlocks", number), cause, "Give both the same pattern.", "warning")
    for name in (name for name, spec in step.outputs.items() if spec.from_ and not step.done_by):
        cause = "`from` reads the result of the step's `done_by` call, and it has none"
        yield Finding((*at, "outputs", name, "from"), cause, "Add `done_by`, or remove `from`.")


def _never_opened(protocol: Protocol) -> Iterator[Finding]:
    steps = [each for each in located_steps(protocol) if each[1].unlocks]
    approved = [lock for _, step in steps if step.is_behind_approval for lock in step.unlocks]
    others = [(at, step) for at, step in steps if not step.is_behind_approval and not step.steps]
    for at, step in others if len(others) * len(approved) <= _MOST_PAIRS else ():
        for number, key in enumerate(step.unlocks):
            if any(covers(lock, key) for lock in approved):
                cause = "A step with `approval` locks this call too, so it is refused here"
                fix = "Give this step an approval, or narrow the other's `unlocks`."
                yield Finding((*at, "unlocks", number), cause, fix, "warning")


def _fact(name: str, fact: Fact, names: Collection[str]) -> Iterator[Finding]:
    at = ("facts", name)
    yield from values.valid_name(name, at, "a fact")
    if name in (*references.AFTER_A_CALL, *_WORDS_OF_CEL, *names):
        yield Finding(
            at, f"`{name}` already means something, which the fact would hide", "Rename it."
        )
    if not fact.from_:
        yield Finding((*at, "from"), "No call sets the fact", "Name a tool in `from`.")
    if fact.key is not None and fact.initial is not None:
        yield Finding((*at, "initial"), "A fact with a `key` begins empty", "Remove `initial`.")
    if len(json.dumps(fact.initial, default=str)) > limits.NOTE_BYTES:
        yield Finding((*at, "initial"), "A fact holds at most 64 KiB", "Shorten it.", "too_large")


def _rule(rule: Rule, at: KeyPath) -> Iterator[Finding]:
    if not rule.tool or rule.if_ == "false":
        yield Finding(at, "The rule is about no call", "Name a tool in `tool`, and check its `if`.")
    if rule.require in (None, "true") and not rule.limit and not rule.approval:
        fix = "Give it a `require`, a `limit` or an `approval`. `require: false` forbids the call."
        yield Finding(at, "The rule has no effect", fix)
    if isinstance(rule.approval, Approval):
        yield from steps.approval(rule.approval, (*at, "approval"))
    if rule.limit and not rule.limit.of and rule.limit.max % 1:
        cause = "With no `of`, `max` counts calls"
        yield Finding((*at, "limit", "max"), cause, "Write a whole number, or say what to sum.")


def _example(example: Example, document: Policy | Protocol, at: KeyPath) -> Iterator[Finding]:
    if not example.calls:
        yield Finding((*at, "calls"), "The example has no call", "List at least one.")
    for number, call in enumerate(example.calls):
        if not _CALL.fullmatch(text := call if isinstance(call, str) else call.tool):
            fix = "Write a tool's name, Bash(command), or {tool: NAME, args: {...}}."
            yield Finding((*at, "calls", number), f"{text!r:.80} is not a call", fix)
    if example.step is not None and (document.kind == "policy" or example.step < 1):
        cause = f"The {document.kind} has no step {example.step}"
        yield Finding((*at, "step"), cause, "A protocol's steps count from 1. Change or remove it.")
    for name in sorted(example.params.keys() - getattr(document, "params", {}).keys()):
        yield Finding((*at, "params", name), f"There is no parameter `{name}`", "Remove it.")


def _finding(at: KeyPath, said: str) -> Finding:
    """The last sentence is the fix."""
    cause, _, fix = said.rpartition(". ")
    return Finding(at, cause, fix) if cause else Finding(at, said.rstrip("."), "Correct it.")
