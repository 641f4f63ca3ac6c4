"""What differs between two documents, step by step and rule by rule."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from typing import Literal

from bythebook.domain.catalog.weakening import weakens
from bythebook.domain.documents import Document, Protocol, Step, Value
from bythebook.projections import keys, outline
from bythebook.projections.views import View

Change = Literal["added", "removed", "changed", "moved"]

_CONTEXT_LINES = 3
Part = Literal["document", "parameter", "fact", "rule", "example"] | outline.Part

_NAMED: dict[Part, str] = {"parameter": "params", "fact": "facts"}
_NUMBERED: dict[Part, str] = {"rule": "rules", "example": "examples"}


@dataclass
class Edit(View):
    """One key's value, such as that of `run` or `approval.by`. It is None where it is not set."""

    key: str
    before: str | None
    after: str | None
    is_command: bool

    def lines(self) -> Iterator[tuple[str, str]]:
        """Each line, as added, removed, same or a gap. No part of a command is left out."""
        old, new = ([] if text is None else text.split("\n") for text in (self.before, self.after))
        for tag, i1, i2, j1, j2 in SequenceMatcher(None, old, new).get_opcodes():
            if tag != "equal":
                yield from (("removed", line) for line in old[i1:i2])
                yield from (("added", line) for line in new[j1:j2])
                continue
            same = [("same", line) for line in old[i1:i2]]
            if not self.is_command and (hidden := len(same) - 2 * _CONTEXT_LINES) > 1:
                same[_CONTEXT_LINES:-_CONTEXT_LINES] = [("gap", f"{hidden} lines are the same")]
            yield from same


@dataclass
class Difference(View):
    part: Part
    change: Change
    title: str
    edits: list[Edit]
    before: int | None = None  # a step's position among its neighbours in each document, from 1
    after: int | None = None
    number: str = ""  # in the outline, as in 4.2; that of a removed step is from the older document
    within: list[str] = field(default_factory=list)  # the titles of the steps around it
    weakened: bool = False  # a call that was refused or held may now pass


def compare(before: Document | None, after: Document) -> list[Difference]:
    """With nothing before, all of the document is added."""
    found = list(_differences(before, after))
    # With nothing before there was no guard, so nothing is weaker.
    return found if before else [replace(each, weakened=False) for each in found]


def _differences(before: Document | None, after: Document) -> Iterator[Difference]:
    if _edits(before, after):
        yield _difference("document", after.name, before, after)
    for part, key in _NAMED.items():
        old, new = getattr(before, key, {}), getattr(after, key, {})
        for name in (name for name in old | new if old.get(name) != new.get(name)):
            yield _difference(part, name, old.get(name), new.get(name))
    for part, key in _NUMBERED.items():
        yield from _numbered(part, getattr(before, key, ()), getattr(after, key, ()))
    protocols = (each if isinstance(each, Protocol) else None for each in (before, after))
    for was, now in zip(*map(outline.trunks, protocols), strict=True):
        yield from _steps(was, now, within=[])


def _difference(part: Part, title: str, was: Value | None, now: Value | None) -> Difference:
    change: Change = "added" if was is None else "removed" if now is None else "changed"
    return Difference(part, change, title, _edits(was, now), weakened=weakens(was, now))


def _numbered(part: Part, old: Sequence[Value], new: Sequence[Value]) -> Iterator[Difference]:
    """These have no titles, so each is known by all that it says, and named by its first key."""
    for i, j, moved in _pairs([*map(repr, old)], [*map(repr, new)]):
        was, now = None if i is None else old[i], None if j is None else new[j]
        if (either := now or was) and (moved or repr(was) != repr(now)):
            found = _difference(part, next(iter(keys.of(either).values())).inline, was, now)
            before, after = (None if n is None else n + 1 for n in (i, j))
            change, number = "moved" if moved else found.change, str(after or before)
            yield replace(found, change=change, before=before, after=after, number=number)


def _steps(old: outline.Branch, new: outline.Branch, within: list[str]) -> Iterator[Difference]:
    for i, j, moved in _pairs(_names(old.steps, new.steps), [s.title for s in new.steps]):
        was, now = None if i is None else old.steps[i], None if j is None else new.steps[j]
        step = now or was
        assert step
        before, after = (None if n is None else n + 1 for n in (i, j))
        old_number, new_number = old.number(before or 0), new.number(after or 0)
        found = _difference(new.part, step.title, was, now)
        edits = [e for e in found.edits if e.key != "title" or (was and now)]
        if edits or moved or not (was and now):
            number, change = new_number if now else old_number, "moved" if moved else found.change
            yield Difference(
                new.part, change, step.title, edits, before, after, number, within, found.weakened
            )
        for branches in zip(
            outline.branches(was, old_number, old.part),
            outline.branches(now, new_number, new.part),
            strict=True,
        ):
            if any(branch.steps for branch in branches):
                yield from _steps(*branches, within=[*within, step.title])


def _names(old: Sequence[Step], new: Sequence[Step]) -> list[str]:
    """The old titles. A step that was renamed is known by its command or the steps inside it."""

    def marks(step: Step) -> set[str | None]:
        return {step.run, *(inner.title for inner in (*step.steps, *step.one_of))} - {None}

    before, after = ({step.title for step in steps} for steps in (old, new))
    fresh = {mark: s.title for s in new if s.title not in before for mark in marks(s)}
    likely = (Counter(fresh[mark] for mark in marks(s) if mark in fresh) for s in old)
    return [
        max(sorted(found), key=found.__getitem__) if found and s.title not in after else s.title
        for s, found in zip(old, likely, strict=True)
    ]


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
