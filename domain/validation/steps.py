"""Which keys a step may have together, and what each may hold."""

import re
from collections.abc import Iterator, Sequence

from bythebook.domain import parameters
from bythebook.domain.documents import (
    PLACEHOLDER,
    Approval,
    Condition,
    Document,
    Protocol,
    Step,
    ValueCondition,
)
from bythebook.domain.errors import Refused
from bythebook.domain.validation import values
from bythebook.domain.validation.finding import Finding, KeyPath, identifier, is_rollback

POST_CHECK_KEYS = ("title", "description", "check", "timeout")
HEADING_KEYS = ("title", "description", "if", "for_each", "repeat", "unlocks", "forbids", "undo")

_INSIDES = ("steps", "one_of", "uses")
_EXPRESSION = re.compile(r"(?i)^(true|false|\{\{ *\w+ *\}\})$|\$\{\{|[=!]=|&&|\|\|")


def findings(step: Step, at: KeyPath) -> Iterator[Finding]:
    given = _keys(step)
    if not step.title.strip():
        yield Finding((*at, "title"), "The step has no title", "Say in a line what to do.")
    elif len(step.title.splitlines()) > 1:
        fix = "Keep one line, and move the rest to `description`."
        yield Finding((*at, "title"), "The title has several lines", fix)
    if at[0] == "post_checks":
        for key in (key for key in given if key not in POST_CHECK_KEYS):
            fix = f"It takes {', '.join(POST_CHECK_KEYS)}. Make it a step to use `{key}`."
            yield Finding((*at, key), f"A post-check cannot have `{key}`", fix)
    else:
        yield from _heading(given, at) if step.is_heading else _plain(step, at)
        yield from _combinations(step, at)
        yield from _loops(step, at)
        yield from _condition(step.if_, (*at, "if"))
        yield from parallel_groups(step.steps, (*at, "steps"))
    if step.uses is not None:
        yield from identifier(step.uses, (*at, "uses"), "value of `uses`")
        yield from never_filled(step.uses, (*at, "uses"), "Choose a protocol with `one_of`.")
    if "timeout" in given and not step.is_heading and step.run is None and step.check is None:
        cause = "`timeout` has no effect without `run` or `check`"
        yield Finding((*at, "timeout"), cause, "Add a command, or remove `timeout`.", "warning")


def parallel_groups(steps: Sequence[Step], at: KeyPath) -> Iterator[Finding]:
    last_member: dict[str, int] = {}
    for number, step in enumerate(steps):
        if step.parallel is None:
            continue
        if last_member.get(step.parallel, number - 1) != number - 1:
            yield Finding(
                (*at, number, "parallel"),
                f"Other steps split the parallel group `{step.parallel}`",
                "Put its steps next to each other, or give this one another group.",
            )
        last_member[step.parallel] = number


def _keys(step: Step) -> list[str]:
    fields = Step.model_fields.items()
    return [field.alias or key for key, field in fields if getattr(step, key) != field.default]


def _heading(given: list[str], at: KeyPath) -> Iterator[Finding]:
    first, *others = (key for key in _INSIDES if key in given)
    for key in others:
        cause = f"A step cannot have both `{first}` and `{key}`"
        yield Finding((*at, key), cause, f"Put `{key}` on a step of its own.")
    for key in (key for key in given if key not in (*HEADING_KEYS, *_INSIDES, "with")):
        cause = f"A step with `{first}` is a heading, so it cannot have `{key}`"
        yield Finding((*at, key), cause, f"Put `{key}` on a step inside it, or next to it.")


def _plain(step: Step, at: KeyPath) -> Iterator[Finding]:
    for key in ("parallel", "role", "wait_for"):
        if (text := getattr(step, key)) is not None:
            yield from identifier(text, (*at, key), f"value of `{key}`")
    for key in ("retries", "idempotent"):
        if getattr(step, key) and step.run is None:
            cause = f"`{key}` has no effect on a step without `run`"
            yield Finding((*at, key), cause, f"Add `run`, or remove `{key}`.", "warning")
    yield from values.outputs(step.outputs, (*at, "outputs"))
    yield from _duration(step.wait, (*at, "wait"))
    if isinstance(step.approval, Approval):
        yield from approval(step.approval, (*at, "approval"))
    if step.parallel is not None and (step.for_each or step.repeat or at[-2] == "one_of"):
        what = "A loop" if step.for_each or step.repeat else "An option of `one_of`"
        fix = "Remove `parallel`, or put it on steps inside this one."
        yield Finding((*at, "parallel"), f"{what} cannot be in a parallel group", fix)


def _combinations(step: Step, at: KeyPath) -> Iterator[Finding]:
    if step.with_ and step.uses is None:
        yield Finding((*at, "with"), "`with` has no effect without `uses`", "Add `uses: NAME`.")
    if step.undo and is_rollback(at):
        cause = "A rollback is never undone, so its steps cannot have `undo`"
        yield Finding((*at, "undo"), cause, "Remove it.")
    if step.for_each and step.repeat:
        cause = "A step cannot have both `for_each` and `repeat`"
        yield Finding((*at, "repeat"), cause, "Put one of them on a step inside the other.")


def _loops(step: Step, at: KeyPath) -> Iterator[Finding]:
    if len(step.for_each) > 1:
        fix = "Put the other loop on a step inside this one."
        yield Finding((*at, "for_each"), "`for_each` takes one variable", fix)
    for name, source in step.for_each.items():
        here = (*at, "for_each", name)
        yield from values.valid_name(name, here, "a loop variable")
        if isinstance(source, str):
            yield from _value_name(source, here, ", or a list such as [a, b]")
        elif not source:
            yield Finding(here, "The list is empty, so this is never done", "List its items.")
        else:
            fix = f"Put the items in one value, and write `{name}: NAME`."
            for number, item in enumerate(source):
                yield from never_filled(item, (*here, number), fix)
                if not item.strip():
                    yield Finding((*here, number), "An item is blank", "Fill it in, or remove it.")
    if step.repeat:
        yield from _condition(step.repeat.until, (*at, "repeat", "until"))
        if step.repeat.max < 1:
            fix = "Give the most passes that it may take, from 1."
            yield Finding((*at, "repeat", "max"), "`max` allows no pass", fix)


def _condition(condition: Condition | None, at: KeyPath) -> Iterator[Finding]:
    match condition:
        case str() if not condition.strip():
            yield Finding(at, f"`{at[-1]}` is blank", "Give a condition.")
        case str() if _EXPRESSION.search(condition):
            cause = "This is not evaluated: text is a question for whoever does the run"
            fix = "For the engine to decide, write {value: NAME, is: VALUE} or {check: COMMAND}."
            yield Finding(at, cause, fix, "warning")
        case ValueCondition():
            yield from _value_name(condition.value, (*at, "value"))
            if bool(condition.is_) == bool(condition.is_not):
                cause = "A condition on a value needs either `is` or `is_not`"
                yield Finding(at, cause, "Give one of them, with a value or a list.")
            for text in (*condition.is_, *condition.is_not):
                yield from never_filled(text, at, "To compare two values, use {check: COMMAND}.")


def named(people: tuple[str, ...], at: KeyPath, what: str) -> Iterator[Finding]:
    for number, name in enumerate(people):
        here = (*at, number)
        yield from identifier(name.removeprefix("@"), here, f"name of {what}")
        yield from never_filled(name, here, "Name the person, or a group as '@name'.")
        if "," in name:
            yield Finding(here, f"{name!r} would be one person", "Write a list such as [a, b].")


def approval(wanted: Approval, at: KeyPath) -> Iterator[Finding]:
    yield from named(wanted.by, (*at, "by"), "an approver")
    people = set(wanted.by)
    if wanted.count is not None and wanted.count < 1:
        yield Finding((*at, "count"), "`count` needs nobody", "Write 1 or more.")
    elif 0 < len(people) < (wanted.count or 1) and not any(n.startswith("@") for n in people):
        cause = f"`count` needs {wanted.count} people, and `by` names {len(people)}"
        yield Finding((*at, "count"), cause, "Name more people or a group, or lower `count`.")
    yield from _duration(wanted.expires, (*at, "expires"))
    for number, pin in enumerate(wanted.pins):
        yield from identifier(pin, (*at, "pins", number), "pattern of a pin")


def _duration(seconds: float | None, at: KeyPath) -> Iterator[Finding]:
    if seconds is not None and not 0 < seconds < 1e9:
        yield Finding(at, f"`{at[-1]}` is not a length of time", "Write it as in 90s or 1h30m.")


def _value_name(text: str, at: KeyPath, alternative: str = "") -> Iterator[Finding]:
    if not values.PARAMETER_NAME.fullmatch(text):
        fix = f"Write the name alone, with no braces or $PARAM_{alternative}."
        yield Finding(at, f"{text!r:.80} is not the name of a value", fix)


def never_filled(text: str, at: KeyPath, fix: str) -> Iterator[Finding]:
    if found := PLACEHOLDER.search(text):
        yield Finding(at, f"{found[0]} is never filled in here", fix)


def misfits(step: Step, used: Document, at: KeyPath) -> Iterator[Finding]:
    """Whether a step and the protocol that it `uses` fit each other."""
    here = (*at, "uses")
    if not isinstance(used, Protocol):
        cause = f'"{step.uses}" is a {used.kind}, which has no steps'
        yield Finding(here, cause, "Name it in the step's description instead.")
        return
    if used.exclusive:
        cause = f'"{step.uses}" is exclusive, which holds only for a run of its own'
        yield Finding(here, cause, "Move its steps to a protocol that both use.")
    for name, spec in used.params.items():
        if spec.default is None and not spec.secret and name not in step.with_:
            yield Finding(here, f'"{step.uses}" needs `{name}`', f"Add `with: {{{name}: ...}}`.")
    for name, value in step.with_.items():
        yield from _argument(name, value, used, (*at, "with", name))


def _argument(name: str, value: str, used: Protocol, at: KeyPath) -> Iterator[Finding]:
    spec = used.params.get(name)
    if spec is None:
        fix = f"Its parameters are: {', '.join(used.params) or 'none'}."
        yield Finding(at, f'"{used.name}" has no parameter `{name}`', fix)
    elif spec.secret:
        fix = f"Remove it, and set ${parameters.variable(name)} where the engine runs."
        yield Finding(at, f"`{name}` is secret, so it cannot be passed in", fix)
    elif not PLACEHOLDER.search(value):
        try:
            parameters.checked(name, spec, value)
        except Refused as refusal:
            yield Finding(at, f'"{used.name}" does not take this value', refusal.message)
