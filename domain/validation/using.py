"""Whether a step and the protocol that it `uses` fit each other."""

from collections.abc import Iterator

from bythebook.domain import parameters
from bythebook.domain.documents import PLACEHOLDER, Protocol, Skill, Step
from bythebook.domain.errors import Refused
from bythebook.domain.validation.finding import Finding, KeyPath


def findings(step: Step, used: Protocol | Skill, at: KeyPath) -> Iterator[Finding]:
    here = (*at, "uses")
    if isinstance(used, Skill):
        cause = f'"{step.uses}" is a skill, which has no steps'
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
