"""A protocol's paths as a Mermaid flowchart."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count, groupby
from typing import NamedTuple

from bythebook.domain.documents import Condition, Protocol, Step
from bythebook.domain.text import one_line
from bythebook.domain.validation.references import tests_each_item
from bythebook.projections import keys
from bythebook.projections.views import worded

_BOX, _END, _TEST, _LOOP, _USES = "[%s]", "([%s])", "{%s}", "{{%s}}", "[[%s]]"
_NOTED = ("uses", "wait", "wait_for", "role", "outputs", "unlocks", "done_by", "forbids")
# Even in quotes Mermaid acts on Markdown, HTML, icons, formulas, directives and `direction TB`.
_ACTIVE = re.compile(r"(?<=direction) |(?!(?<=[a-z])[-_.][a-z])(?:_|[^\w ,{}'/?=])")


class _Exit(NamedTuple):
    """An arrow that has a start, and ends at whatever comes next."""

    node: str
    arrow: str = "-->"


def mermaid(protocol: Protocol) -> str:
    chart = _Chart()
    start = chart.node(_END, [], protocol.name, *_notes(protocol))
    exits = chart.sequence(protocol.steps, [_Exit(start)])
    if protocol.post_checks:
        with chart.group("Post-checks"):
            exits = chart.sequence(protocol.post_checks, exits)
    chart.node(_END, exits, "Done")
    if protocol.on_failure:
        failure = chart.node(_END, [], "If the run fails, after any undos")
        chart.node(_END, chart.sequence(protocol.on_failure, [_Exit(failure)]), "Failed")
    return "\n".join(["flowchart TD", *chart.nodes, *chart.arrows])


class _Chart:
    """Each part is given the arrows that lead to it, and returns those that lead on."""

    def __init__(self) -> None:
        self.nodes: list[str] = []
        self.arrows: list[str] = []
        self._ids = (f"n{number}" for number in count())
        self._indent = "  "

    def node(self, shape: str, exits: list[_Exit], *texts: str) -> str:
        node = next(self._ids)
        self.nodes.append(f"{self._indent}{node}{shape % _label(texts)}")
        self._join(exits, node)
        return node

    @contextmanager
    def group(self, title: str) -> Iterator[str]:
        node, outer = next(self._ids), self._indent
        self.nodes.append(f"{outer}subgraph {node} [{_label([title])}]")
        self._indent += "  "
        yield node
        self._indent = outer
        self.nodes.append(f"{outer}end")

    def sequence(self, steps: Sequence[Step], exits: list[_Exit]) -> list[_Exit]:
        for _, group in groupby(enumerate(steps), lambda each: each[1].parallel or each[0]):
            exits = [out for _, step in group for out in self._step(step, exits)]
        return exits

    def _step(self, step: Step, exits: list[_Exit]) -> list[_Exit]:
        if step.if_ is None or tests_each_item(step):
            return self._passes(step, exits, step.if_)
        yes, no = self._test(step.if_, exits)
        return [*self._passes(step, [yes]), no]

    def _passes(self, step: Step, exits: list[_Exit], each: Condition | None = None) -> list[_Exit]:
        if step.repeat:
            loop = self.node(_LOOP, exits, f"At most {step.repeat.max} times")
            yes, no = self._test(step.repeat.until, self._body(step, [_Exit(loop)]))
            self._join([no], loop)
            return [yes]
        for name, items in step.for_each.items():
            source = items if isinstance(items, str) else ", ".join(items)
            loop = self.node(_LOOP, exits, f"For each {name} in {source}")
            taken, *passed_over = [_Exit(loop)] if each is None else self._test(each, [_Exit(loop)])
            self._join(self._body(step, [taken]) + passed_over, loop)
            return [_Exit(loop, "-->|no more|")]
        return self._body(step, exits)

    def _body(self, step: Step, exits: list[_Exit]) -> list[_Exit]:
        if step.steps or step.one_of:
            with self.group(", ".join([step.title, *_notes(step)])) as node:
                draw = self.sequence if step.steps else self._one_of
                exits = draw(step.steps or step.one_of, exits)
        else:
            node = self.node(_USES if step.uses else _BOX, exits, step.title, *_notes(step))
            exits = [_Exit(node)]
        if step.undo:
            self._step(step.undo, [_Exit(node, "-.->|undo|")])
        return exits

    def _one_of(self, options: Sequence[Step], exits: list[_Exit]) -> list[_Exit]:
        taken: list[_Exit] = []
        for option in options:
            if option.if_ is None:
                return taken + self._passes(option, exits)
            yes, no = self._test(option.if_, exits)
            taken += self._passes(option, [yes])
            exits = [no]
        self.node(_END, exits, "Held")
        return taken

    def _test(self, condition: Condition, exits: list[_Exit]) -> list[_Exit]:
        node = self.node(_TEST, exits, worded(condition).replace("`", ""))
        return [_Exit(node, "-->|yes|"), _Exit(node, "-->|no|")]

    def _join(self, exits: list[_Exit], node: str) -> None:
        self.arrows += [f"  {start} {arrow} {node}" for start, arrow in exits]


def _notes(model: Protocol | Step) -> Iterator[str]:
    given = keys.of(model)
    if "approval" in given:
        yield "needs approval" + (f" by {by.inline}" if (by := given.get("approval.by")) else "")
    yield from (
        f"{name.replace('_', ' ')} {given[name].inline}" for name in _NOTED if name in given
    )


def _label(texts: Sequence[str]) -> str:
    lines = (_ACTIVE.sub(lambda found: f"#{ord(found[0])};", one_line(text)) for text in texts)
    return '"' + "<br>".join(lines) + '"'
