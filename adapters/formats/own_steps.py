"""The steps of our own format, with their values, conditions and call patterns."""

import json
import math
import re
from functools import partial
from typing import Any

from bythebook.adapters.formats.fields import BOOLEANS, DURATION, FieldReader, Fields, resembles
from bythebook.adapters.formats.nodes import Node, Tree
from bythebook.adapters.formats.problems import Report, excerpt
from bythebook.domain import limits, validation
from bythebook.domain.documents import (
    Approval,
    CallPattern,
    CheckCondition,
    Condition,
    Parameter,
    Repeat,
    Step,
    ToolPattern,
    ValueCondition,
)
from bythebook.domain.validation import KeyPath

# `- Check: the disk` is a step that lacks its title, and `- Wait: until it drains` is text. No key
# can join these, as a document that has it in a sentence would stop being read.
_NEVER_TEXT = (
    *("title", "description", "run", "check", "approval", "idempotent"),
    *("retries", "timeout", "parallel", "role", "wait_for"),
)
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_JSON_WORDS = {"true": True, "false": False, "null": None, "~": None}
_CONDITIONS = "Write {value: NAME, is: VALUE}, {check: COMMAND}, or a sentence."


class StepFields(Fields):
    def __init__(self, tree: Tree, report: Report) -> None:
        super().__init__(tree, report)
        self._plain_steps = 0
        self.step_keys: dict[str, FieldReader] = {
            "title": self.text,
            "description": self.prose,
            **dict.fromkeys(("run", "check"), self.command),
            "approval": self._approval,
            "idempotent": self.boolean,
            "retries": self.count,
            **dict.fromkeys(("timeout", "wait"), self.duration),
            **dict.fromkeys(("parallel", "role", "wait_for", "uses"), self.text),
            **dict.fromkeys(("steps", "one_of"), self._inner_steps),
            "outputs": self._outputs,
            "if": self._condition,
            "for_each": self._for_each,
            "repeat": self._repeat,
            "with": partial(self.named, read=self._given),
            "undo": self._undo,
            **dict.fromkeys(("unlocks", "done_by", "forbids"), self.call_patterns),
        }
        self.parameter_keys: dict[str, FieldReader] = {
            "description": self.prose,
            **dict.fromkeys(("default", "pattern"), self._given),
            "choices": partial(self.items, read=self.exact),
            "secret": self.boolean,
        }

    def parameters(self, node: Node, at: KeyPath) -> dict[str, Parameter]:
        return self.named(node, at, self._parameter)

    def steps(self, node: Node, at: KeyPath) -> tuple[Step, ...]:
        if node.shape == "list" and len(node.children) > limits.PROTOCOL_STEPS:
            self.report.add(validation.too_many_steps(len(node.children), at))
        return self.items(node, at, self.step)

    def step(self, node: Node, at: KeyPath) -> Step:
        has_keys = node.shape == "mapping" and not self._is_text(node)
        step = self._step_with_keys(node, at) if has_keys else self._text_step(node, at)
        self._plain_steps += not step.is_heading
        if self._plain_steps > validation.RUN_STEPS:  # aliases can make many more
            self.report.add(validation.too_many_in_a_run(at))
        return step

    def call_patterns(self, node: Node, at: KeyPath) -> tuple[CallPattern, ...]:
        return self.one_or_more(node, at, self._call_pattern)

    def _text_step(self, node: Node, at: KeyPath) -> Step:
        text = self.sentence(node, at)
        if re.fullmatch(f"wait: {DURATION}", text[:100]):
            cause = f"`{excerpt(text)}` is a step's text, and delays nothing"
            self.report.warn(node.line, cause, "Give the step a `title` beside `wait`.")
        title, _, description = text.partition("\n")
        return Step(title=title.strip(), description=description.strip("\n"))

    def _is_text(self, node: Node) -> bool:
        is_sentence = self.is_sentence_with_colon(node)
        return is_sentence and not resembles(node.children[0].text, _NEVER_TEXT)

    def _step_with_keys(self, node: Node, at: KeyPath) -> Step:
        keys = [key.text for key in node.children[::2]]
        values = self.mapping(node, at, self.step_keys)
        if "title" not in values and any(keys):
            self.report.error(
                node.line,
                f"The step has no `title`: YAML reads `{excerpt(keys[0])}:` as a key",
                "Add `title: ...`. If the line is the step's text, put it in quotes.",
            )
        return Step(**{"title": "", **values})

    def _inner_steps(self, node: Node, at: KeyPath) -> tuple[Step, ...]:
        self._require_some(node, at, "List the steps under it, or remove the key.")
        return self.steps(node, at)

    def _undo(self, node: Node, at: KeyPath) -> Step:
        return (self._step_with_keys if node.shape == "mapping" else self.step)(node, at)

    def _parameter(self, node: Node, at: KeyPath) -> Parameter:
        return Parameter(**self.mapping(node, at, self.parameter_keys))

    def _outputs(self, node: Node, at: KeyPath) -> dict[str, Parameter]:
        if node.shape == "mapping":
            return self.named(node, at, self._output)
        return dict.fromkeys(self.one_or_more(node, at, self.text), Parameter())

    def _output(self, node: Node, at: KeyPath) -> Parameter:
        return Parameter() if _is_null(node) else self._parameter(node, at)

    def _given(self, node: Node, at: KeyPath) -> str:
        if _is_null(node):
            cause = f"`{at[-1]}` could mean that there is none, or the text {node.text!r}"
            self.report.error(node.line, cause, "Remove the key, or put it in quotes.")
        return self.exact(node, at)

    def _approval(self, node: Node, at: KeyPath) -> bool | Approval:
        if node.shape != "mapping":
            return self.boolean(node, at)
        keys: dict[str, FieldReader] = {
            **dict.fromkeys(("by", "pins"), self._names),
            "count": self.count,
            "expires": self.duration,
        }
        approval = Approval(**self.mapping(node, at, keys))
        return True if approval == Approval() else approval

    def _names(self, node: Node, at: KeyPath) -> tuple[str, ...]:
        self._require_some(node, at, "Name at least one, or remove the key.")
        return self.one_or_more(node, at, self.text)

    def _condition(self, node: Node, at: KeyPath) -> Condition:
        if node.shape != "mapping":
            return self.text(node, at)
        compared = partial(self.one_or_more, read=self._compared)
        keys: dict[str, FieldReader] = {"value": self.text, "is": compared, "is_not": compared}
        given = self.mapping(node, at, keys | {"check": self.command})
        if set(given) == {"check"}:
            return CheckCondition(**given)
        if "value" in given and "check" not in given:
            return ValueCondition(**given)
        if len(given) == len(node.pairs):  # or else an unknown key has been reported
            self.report.error(node.line, f"`{at[-1]}` is not a condition", _CONDITIONS)
        return "?"

    def _compared(self, node: Node, at: KeyPath) -> str:
        if node.is_empty:
            self.report.error(node.line, "A value is missing", "Give one; '' is the empty text.")
        return self.exact(node, at)

    def _for_each(self, node: Node, at: KeyPath) -> dict[str, str | tuple[str, ...]]:
        if node.shape == "mapping" and node.children:
            return self.named(node, at, self._loop_items)
        fix = "Write {VARIABLE: NAME} for the items of a value, or {VARIABLE: [a, b]}."
        self.report.error(node.line, "`for_each` names no variable", fix)
        return {}

    def _loop_items(self, node: Node, at: KeyPath) -> str | tuple[str, ...]:
        if node.shape != "list":
            return self.text(node, at)
        if len(node.children) > validation.LOOP_PASSES:
            self.report.add(validation.too_many_items(len(node.children), at))
        return self.items(node, at, self.exact)

    def _repeat(self, node: Node, at: KeyPath) -> Repeat | None:
        given = self.mapping(node, at, {"until": self._condition, "max": self.count})
        line = self.report.lines[at]
        if "max" not in given:
            fix = "Add `max: 5`, or however many passes it may take."
            self.report.error(line, "`repeat` has no `max`, so the loop has no bound", fix)
        if "until" not in given:
            self.report.error(line, "`repeat` has no `until`", f"Say when to stop. {_CONDITIONS}")
        return Repeat(**given) if len(given) == 2 else None

    def _call_pattern(self, node: Node, at: KeyPath) -> CallPattern:
        if node.shape != "mapping":
            return self.text(node, at)
        data = partial(self.named, read=self._json)
        given = self.mapping(node, at, {"tool": self.text, "args": data, "result": data})
        if "tool" not in given:
            self.report.error(node.line, "The pattern has no `tool`", "Add `tool: NAME`.")
        return ToolPattern(**{"tool": "?", **given})

    def _json(self, node: Node, at: KeyPath) -> Any:
        """A tool's arguments and result are JSON, in which 3 and "3" differ."""
        if node.shape == "mapping":
            return self.named(node, at, self._json)
        if node.shape == "list":
            return list(self.items(node, at, self._json))
        text = self.exact(node, at)
        if not node.is_plain:
            return text
        if text.lower() in _JSON_WORDS:
            return _JSON_WORDS[text.lower()]
        if text.lower() in BOOLEANS or node.is_empty:
            meant = json.dumps(BOOLEANS.get(text.lower()))
            cause = f"This could mean {meant}, or the text {text!r}"
            self.report.error(node.line, cause, f"Write {meant}, or put it in quotes.")
        is_number = _JSON_NUMBER.fullmatch(text) and math.isfinite(float(text))
        return json.loads(text) if is_number else text

    def _require_some(self, node: Node, at: KeyPath, fix: str) -> None:
        if node.is_empty or (node.shape == "list" and not node.children):
            self.report.error(node.line, f"`{at[-1]}` is empty", fix)


def _is_null(node: Node) -> bool:
    return node.is_plain and node.text.lower() in ("", "~", "null")
