"""What differs between two documents, step by step."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Literal

from bythebook.domain.documents import Protocol, Skill, Value
from bythebook.projections import keys, outline
from bythebook.projections.views import View

Change = Literal["added", "removed", "changed", "moved"]


@dataclass
class Edit(View):
    """One key's value, such as that of `run` or `approval.by`. It is None where it is not set."""

    key: str
    before: str | None
    after: str | None
    is_command: bool


@dataclass
class Difference(View):
    part: Literal["document", "parameter", "step", "option", "undo", "post-check", "failure step"]
    change: Change
    title: str
    edits: list[Edit]
    before: int | None = None  # a step's position among its neighbours in each document, from 1
    after: int | None = None
    number: str = ""  # in the outline, as in 4.2; that of a removed step is from the older document
    within: list[str] = field(default_factory=list)  # the titles of the steps around it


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
    for trunks in zip(outline.trunks(old), outline.trunks(new), strict=True):
        found += _steps(*trunks, within=[])
    return found


def _steps(old: outline.Branch, new: outline.Branch, within: list[str]) -> Iterator[Difference]:
    for i, j, moved in _pairs([s.title for s in old.steps], [s.title for s in new.steps]):
        was, now = None if i is None else old.steps[i], None if j is None else new.steps[j]
        step = now or was
        assert step
        before, after = (None if n is None else n + 1 for n in (i, j))
        old_number, new_number = old.number(before or 0), new.number(after or 0)
        edits = [e for e in _edits(was, now) if e.key != "title" or (was and now)]
        if edits or moved or not (was and now):
            number = new_number if now else old_number
            change: Change = "moved" if moved else _change(was, now)
            yield Difference(new.part, change, step.title, edits, before, after, number, within)
        for branches in zip(
            outline.branches(was, old_number, old.part),
            outline.branches(now, new_number, new.part),
            strict=True,
        ):
            if any(branch.steps for branch in branches):
                yield from _steps(*branches, within=[*within, step.title])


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


def _change(was: Value | None, now: Value | None) -> Change:
    return "added" if was is None else "removed" if now is None else "changed"


def _edits(was: Value | None, now: Value | None) -> list[Edit]:
    old, new = (keys.of(each) if each else {} for each in (was, now))
    return [
        Edit(name, _text(old.get(name)), _text(new.get(name)), key.is_command)
        for name, key in (old | new).items()
        if old.get(name) != new.get(name)
    ]


def _text(key: keys.Key | None) -> str | None:
    if key is None:
        return None
    if isinstance(key.value, str):
        return key.value
    return "\n".join("- " + item.replace("\n", "\n  ") for item in key.value)
