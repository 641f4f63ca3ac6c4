"""How a step is known again in another run, whose protocol may have been edited."""

from itertools import combinations

from bythebook.domain.events import derived_id
from bythebook.domain.run.instances import Instance, Point
from bythebook.domain.run.state import ProtocolRun, StepRef
from bythebook.domain.validation import references

_OTHERS = ""  # in place of the items of further loops. No item is empty


def likely(run: ProtocolRun, step: str, items: list[str] | None = None) -> list[str]:
    """Its title, its command or its calls, with the items of its loops. One is cause to ask."""
    spec = run.spec(step)
    items = items_around(run, step) if items is None else items
    side = "rollback" * run.instances[step].in_rollback
    signs = filter(None, (_unspaced(spec.title), _unspaced(spec.run or ""), spec.unlocks))
    return [derived_id(side + ascii([sign, sorted(items)])) for sign in signs]


def left(run: ProtocolRun, step: str, items: list[str] | None = None) -> list[str]:
    """The marks that its effect leaves, also for a version that has it in fewer loops."""
    items = items_around(run, step) if items is None else items
    places = (items, *([*some, _OTHERS] for some in _fewer(items)))
    found = [mark for each in places for mark in likely(run, step, each)]
    return found + _as_shown(run, step) + _with_values(run, step)


def sought(run: ProtocolRun, step: str) -> list[str]:
    """The marks that it would have left in a version that had it in as many loops, or not."""
    items = items_around(run, step)
    places = (items, [*items, _OTHERS], *_fewer(items))
    return [mark for each in places for mark in likely(run, step, each)] + _as_shown(run, step)


def items_around(run: ProtocolRun, step: str) -> list[str]:
    return [each.item for each in run.lineage(step) if each.item is not None]


def certain(run: ProtocolRun, step: str) -> list[str]:
    """The titles that lead to it, or else its place and its command. Namesakes are told apart."""
    instance, lineage = run.instances[step], list(run.lineage(step))
    given = sorted(run.arguments_of(instance.frame).items()) if instance.frame else []
    by_titles = [instance.in_rollback, *(_among_its_like(run, each) for each in lineage)]
    by_place = [instance.name, run.spec(step).run, *(each.item for each in lineage)]
    return [derived_id(ascii([each, given])) for each in (by_titles, by_place)]


def are_one(run: ProtocolRun, step: str, other: str) -> bool:
    """Whether two instances in a run are of one step, and do the same work."""
    if run.instances[step].path != run.instances[other].path:
        return False
    return (
        _named(run, step) == _named(run, other) and certain(run, step)[0] == certain(run, other)[0]
    )


def of_key(run: ProtocolRun, step: str) -> list[str]:
    """A command that has neither its title nor its place any more is still known by its text."""
    by_titles, by_place = certain(run, step)
    lineage = list(run.lineage(step))
    passes = [_among_its_like(run, each) for each in lineage if each.pass_number]
    frames = [each for each in lineage if each.id in run.arguments]
    texts = [_among_its_text(run, each) for each in (lineage[0], *frames)]
    given = [sorted(run.arguments[each.id].items()) for each in frames]
    return [by_titles, derived_id(ascii([texts, passes, given])), by_place]


def key_kept(run: ProtocolRun, step: str) -> str:
    """The idempotency key that an earlier run left for it, unless that was for other values."""
    kept = run.execution_ids
    key = next((kept[mark] for mark in of_key(run, step) if mark in kept), "")
    is_same = all(kept.get(mark, now) == now for mark, now in keyed_values(run, step, key).items())
    return key if is_same else ""


def keyed_values(run: ProtocolRun, step: str, key: str) -> dict[str, str]:
    """Digests of the values that the step names, to be kept beside its key."""
    return {derived_id(key, name): derived_id(value) for name, value in _named(run, step)}


def of_answer(run: ProtocolRun, point: Point, holds: bool) -> list[str]:
    """A condition is known as its step is, and each of its answers has marks of its own."""
    return [derived_id(ascii([each, point.kind.value, holds])) for each in certain(run, point.id)]


def origin(run: ProtocolRun, step: str) -> StepRef | None:
    """Where another run left an effect that this step would repeat."""
    return next(filter(None, map(run.effects.get, sought(run, step))), None)


def done_before(run: ProtocolRun, step: str) -> str:
    if not (first := origin(run, step)):
        return ""
    is_same = run.effects.keys() >= {*_with_values(run, step)}
    doubt = "" if is_same else " That may have been for other values, so read its log first."
    return f" It was done in run {first.run_id[:8]}, or may have been, and not undone there.{doubt}"


def _unspaced(text: str) -> str:
    return "".join(text.split())


def _as_shown(run: ProtocolRun, step: str) -> list[str]:
    """Its title with the values in it, if that tells its loops' items apart."""
    title, side = run.title(step), run.instances[step].in_rollback
    is_its_own = all(item in title for item in items_around(run, step))
    return [derived_id(ascii(["shown", side, _unspaced(title)]))] * is_its_own


def _with_values(run: ProtocolRun, step: str) -> list[str]:
    """A step that is known again may yet be other work, by its arguments, values or command."""
    frame = run.instances[step].frame
    given = sorted(run.arguments_of(frame).items()) if frame else []
    return [derived_id(ascii([given, _named(run, step), _unspaced(run.spec(step).run or "")]))]


def _named(run: ProtocolRun, step: str) -> list[tuple[str, str]]:
    """The values that its text or its command names. What a script reads cannot be seen."""
    uses = list(references.before_step(run.spec(step), ()))
    return sorted(it for it in run.values(step).items() if any(use.is_to(it[0]) for use in uses))


def _fewer(items: list[str]) -> list[list[str]]:
    return [list(some) for count in range(len(items)) for some in combinations(items, count)]


def _among_its_like(run: ProtocolRun, each: Instance) -> tuple[str, int]:
    if each.item is not None and each.parent:
        items = run.items_of(run.instances[each.parent])
        return each.item, items[: each.pass_number].count(each.item)
    if each.pass_number or each.is_undo:
        return "", each.pass_number
    title, before = run.definition_of(each).title, run.siblings_of(each)[: int(each.path[-1])]
    return title, sum(sibling.title == title for sibling in before)


def _among_its_text(run: ProtocolRun, each: Instance) -> tuple[str | None, list[bool]]:
    """Its command or the protocol that it uses, and which it is of the steps that have the same."""
    spec = run.definition_of(each)
    text = spec.run or spec.uses
    steps = run.protocol_of(each).walk() if text in run.declared.written_twice else [spec]
    return text, [it is spec for it in steps if (it.run or it.uses) == text]
