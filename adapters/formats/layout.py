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
        # A condition that opens a step's text was also found over the boxes in that text.
        inner = tuple(_asking(None, s) if s.if_ == question else s for s in steps[0].steps)
        return _asking(question, steps[0].model_copy(update={"steps": inner}))
    title = branch.title.strip() or "; ".join(step.title for step in steps)
    return _asking(question, Step(title=shorten(title), steps=steps))


def _asking(question: str | None, step: Step) -> Step:
    return step.model_copy(update={"if_": question})


def _one_of(options: list[tuple[Branch, Step]]) -> Step:
    """Every option but the last needs a question, so one that has none is asked for by name."""
    # What leads into a list may be about all the options, so a lone step goes by its own title.
    names = [step.title if b.lead_in or not b.title else b.title for b, step in options]
    steps: list[Step] = []
    for number, (name, (_, step)) in enumerate(zip(names, options, strict=True), 1):
        is_repeated = step.if_ is not None and step.if_ in (earlier.if_ for earlier in steps)
        if is_repeated or (step.if_ is None and number < len(options)):
            step = _asking(f"Take option {number}: {shorten(name)}", step)
        steps.append(step)
    title = "One of: " + " / ".join(excerpt(name, 50) for name in names)
    return Step(title=shorten(title), one_of=tuple(steps))


def _with_its_boxes(draft: Draft, report: Report, depth: int) -> Step:
    """A step's text is a small document. Its boxes, or the options that it offers, are steps."""
    text, steps = draft.text, tuple[Step, ...]()
    is_a_choice = conditions.offers_a_choice(draft.title)
    if depth < _DEEPEST_BOXES and (is_a_choice or _MAY_HOLD_A_BOX.search(text)):
        outline = Outline(Passage(text, 1), report)
        options = next((b.items for b in outline.root.blocks if is_a_choice and b.items), [])
        boxes = [
            Series("boxes", "main", section, [*items], [])
            for section in outline.root.walk()
            if (items := [i for b in section.blocks for i in b.items if i.has_box or i in options])
        ]
        branches = Brancher(outline, boxes, None).branches([outline.root], draft.title)
        cutter = Cutter(outline, report)
        if steps := nested(cutter.cut(boxes, branches, with_remarks=False), report, depth + 1):
            text = "\n".join(outline.lines[n] for n in cutter.remainder([outline.root])).strip("\n")
    description = paragraphs(draft.context, text)
    if len(steps) == 1 and steps[0].one_of and steps[0].if_ is None:
        return Step(title=draft.title, description=description, one_of=steps[0].one_of)
    return Step(title=draft.title, description=description, steps=steps)
