"""What differs between two documents, step by step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any, Literal

from bythebook.domain.documents import Protocol, Skill, Step, Value
from bythebook.projections.views import View

_COMMANDS = ("run", "check")
_COMPARED_BY_ITEM = ("params", "steps", "post_checks")


@dataclass
class Edit(View):
    """One key's value. It is None where the key is not set."""

    key: str
    before: str | None
    after: str | None
    is_command: bool


@dataclass
class Difference(View):
    part: Literal["document", "parameter", "step", "post-check"]
    change: Literal["added", "removed", "changed", "moved"]
    title: str
    edits: list[Edit]
    before: int | None = None  # a step's position in each document, from 1
    after: int | None = None


def compare(before: Protocol | Skill | None, after: Protocol | Skill) -> list[Difference]:
    """With nothing before, all of the document is added."""
    found = []
    if edits := _edits(before, after):
        found.append(Difference("document", "changed" if before else "added", after.name, edits))
    old, new = (each if isinstance(each, Protocol) else None for each in (before, after))
    old_params, new_params = old.params if old else {}, new.params if new else {}
    for name in old_params | new_params:
        was, now = old_params.get(name), new_params.get(name)
        if was != now:
            found.append(Difference("parameter", _change(was, now), name, _edits(was, now)))
    found += _steps("step", old.steps if old else (), new.steps if new else ())
    found += _steps("post-check", old.post_checks if old else (), new.post_checks if new else ())
    return found


def _steps(
    part: Literal["step", "post-check"], old: Sequence[Step], new: Sequence[Step]
) -> Iterator[Difference]:
    for i, j, moved in _pairs([step.title for step in old], [step.title for step in new]):
        was, now = None if i is None else old[i], None if j is None else new[j]
        if was != now or moved:
            edits = [e for e in _edits(was, now) if e.key != "title" or (was and now)]
            step = now or was
            assert step
            before, after = (None if n is None else n + 1 for n in (i, j))
            change: Any = "moved" if moved else _change(was, now)
            yield Difference(part, change, step.title, edits, before, after)


def _pairs(old: list[str], new: list[str]) -> Iterator[tuple[int | None, int | None, bool]]:
    """Each step's old and new position, and whether it moved. Steps are known by their titles."""
    blocks = SequenceMatcher(None, old, new).get_opcodes()
    unplaced: dict[str, list[int]] = {}
    for tag, i1, i2, _, _ in blocks:
        for i in () if tag == "equal" else range(i1, i2):
            unplaced.setdefault(old[i], []).append(i)
    moved_from = {
        j: unplaced[new[j]].pop(0)
        for tag, _, _, j1, j2 in blocks
        for j in (() if tag == "equal" else range(j1, j2))
        if unplaced.get(new[j])
    }
    moved = set(moved_from.values())
    for _, i1, i2, j1, j2 in blocks:
        gone = [i for i in range(i1, i2) if i not in moved]
        # As many new titles as old ones, in the same place: the steps were reworded.
        if len(gone) != sum(j not in moved_from for j in range(j1, j2)):
            yield from ((i, None, False) for i in gone)
            gone = []
        for j in range(j1, j2):
            if j in moved_from:
                yield moved_from[j], j, True
            else:
                yield gone.pop(0) if gone else None, j, False


def _change(was: Value | None, now: Value | None) -> Literal["added", "removed", "changed"]:
    return "added" if was is None else "removed" if now is None else "changed"


def _edits(was: Value | None, now: Value | None) -> list[Edit]:
    old, new = (
        each.model_dump(exclude_defaults=True, exclude=set(_COMPARED_BY_ITEM)) if each else {}
        for each in (was, now)
    )
    return [
        Edit(key, _text(old.get(key)), _text(new.get(key)), key in _COMMANDS)
        for key in old | new
        if old.get(key) != new.get(key)
    ]


def _text(value: object) -> str | None:
    match value:
        case None | str():
            return value
        case tuple():
            return "\n".join("- " + item.replace("\n", "\n  ") for item in value)
        case float():
            return f"{value:.15g}s"
    return str(value).lower()
