"""Drafts as the steps of a protocol: one after another, or nested by their branches and boxes."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from bythebook.adapters.formats import conditions
from bythebook.adapters.formats.branches import Branch, Brancher
from bythebook.adapters.formats.drafts import Cutter, Draft, paragraphs, shorten
from bythebook.adapters.formats.outline import Outline
from bythebook.adapters.formats.problems import Report, excerpt
from bythebook.adapters.formats.series import Series
from bythebook.adapters.formats.source import Passage
from bythebook.domain.documents import Step

_MAY_HOLD_A_BOX = re.compile(r"\[[ xX]?\]|[☐☑☒]")
_DEEPEST_BOXES = 4  # which leaves room for their conditions, within the limit on levels of steps


def flat(drafts: list[Draft]) -> tuple[Step, ...]:
    """Each step says in its text what a nested one would have as keys."""
    return tuple(
        Step(title=d.title, description=paragraphs(d.context, *_as_an_option(d), d.text))
        for d in drafts
    )


def _as_an_option(draft: Draft) -> Iterator[str]:
    if any(branch.choice is not None for branch in draft.branches):
        yield "This belongs to one of several alternatives. Skip it if you take another."


def nested(drafts: list[Draft], report: Report, depth: int = 0) -> tuple[Step, ...]:
    """A condition over every step says when to use the protocol, so it stays as text."""
    inside = []
    for draft in drafts:
        forks = [b for b in draft.branches if b.condition or b.choice is not None]
        if not depth:
            forks = [
                b for b in forks if not (b.holds(drafts[0].start) and b.holds(drafts[-1].start))
            ]
        inside.append(replace(draft, branches=tuple(forks)))
    return tuple(_nest(inside, report, depth))


def _nest(drafts: list[Draft], report: Report, depth: int) -> Iterator[Step]:
    for fork, group in groupby(drafts, _outermost_fork):
        if fork is None:
            yield from (_with_its_boxes(draft, report, depth) for draft in group)
            continue
        options = []
        for branch, members in groupby(group, lambda draft: draft.branches[0]):
            inside = [replace(draft, branches=draft.branches[1:]) for draft in members]
            options.append((branch, _under(branch, tuple(_nest(inside, report, depth)))))
        yield _one_of(options) if len(options) > 1 else options[0][1]


def _outermost_fork(draft: Draft) -> Branch | int | None:
    """The options of one choice have the same."""
    if not draft.branches:
        return None
    branch = draft.branches[0]
    return branch if branch.choice is None else branch.choice


def _under(branch: Branch, steps: tuple[Step, ...]) -> Step:
    question = conditions.question(branch.condition) if branch.condition else None
    if len(steps) == 1 and steps[0].if_ is None:
        return steps[0].model_copy(update={"if_": question})
    title = branch.title.strip() or "; ".join(step.title for step in steps)
    return Step(title=shorten(title), steps=steps, if_=question)


def _one_of(options: list[tuple[Branch, Step]]) -> Step:
    """Every option but the last needs a question, so one that has none is asked for by name."""
    names = [branch.title or step.title for branch, step in options]
    steps: list[Step] = []
    for number, (name, (_, step)) in enumerate(zip(names, options, strict=True), 1):
        is_repeated = step.if_ is not None and step.if_ in (earlier.if_ for earlier in steps)
        if is_repeated or (step.if_ is None and number < len(options)):
            step = step.model_copy(update={"if_": f"Take option {number}: {shorten(name)}"})
        steps.append(step)
    title = "One of: " + " / ".join(excerpt(name, 50) for name in names)
    return Step(title=shorten(title), one_of=tuple(steps))


def _with_its_boxes(draft: Draft, report: Report, depth: int) -> Step:
    """A step's text is a small document, and the boxes in it are read as any others are."""
    text, steps = draft.text, tuple[Step, ...]()
    if depth < _DEEPEST_BOXES and _MAY_HOLD_A_BOX.search(text):
        outline = Outline(Passage(text, 1), report)
        boxes = [
            Series("boxes", "main", section, [*items], [])
            for section in outline.root.walk()
            if (items := [item for b in section.blocks for item in b.items if item.has_box])
        ]
        branches = Brancher(outline, boxes, None).branches([outline.root], draft.title)
        cutter = Cutter(outline, report)
        if steps := nested(cutter.cut(boxes, branches, with_remarks=False), report, depth + 1):
            text = "\n".join(outline.lines[n] for n in cutter.remainder([outline.root])).strip("\n")
    description = paragraphs(draft.context, text)
    if len(steps) == 1 and steps[0].one_of and steps[0].if_ is None:
        return Step(title=draft.title, description=description, one_of=steps[0].one_of)
    return Step(title=draft.title, description=description, steps=steps)
