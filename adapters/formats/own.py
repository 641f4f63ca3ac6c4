"""Our own format. The models say which keys there are, and what each of them holds.

A value is read as it was typed, guided by its field's type, or is reported with its line. So a
new key in a model needs nothing here, unless it has a short form of its own.
"""

import json
import math
import re
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import ValidationError

from bythebook.adapters.formats.header import Header
from bythebook.adapters.formats.nodes import BOOLEANS, QUOTE_IT, Node, Tree
from bythebook.adapters.formats.problems import Report, excerpt, nearest, resembles
from bythebook.domain.documents import (
    Approval,
    Document,
    Parameter,
    Policy,
    Protocol,
    Skill,
    Step,
    Value,
)
from bythebook.domain.validation import FALLBACK_KEYS, KeyPath

KINDS: dict[str, type[Document]] = {"protocol": Protocol, "skill": Skill, "policy": Policy}
_PROTOCOL_ONLY = ("steps", "post_checks", *FALLBACK_KEYS)

_COMMANDS = ("run", "check")
_INDENTED = ("description", *_COMMANDS)  # any other text loses the spaces at its ends,
_NULLABLE = ("default", "pattern", "with")
_EXACT = (*_NULLABLE, "choices", "is", "is_not", "for_each")  # apart from a value's
_TRUTHS = ("require", "value", "if")  # expressions, in which `False` and `no` are CEL's false
_ALWAYS_LISTS = ("steps", "one_of", "post_checks", "choices")  # elsewhere, one item may stand alone
_NEVER_EMPTY = ("steps", "one_of", "for_each", "by", "pins")
# `- Check: the disk` is a step that lacks its title, and `- Wait: until it drains` is text. No key
# can join these, as a document that has it in a sentence would stop being read.
_NEVER_TEXT = (
    *("title", "description", "run", "check", "approval", "idempotent"),
    *("retries", "timeout", "parallel", "role", "wait_for"),
)

_SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1, "ms": 0.001}
_DURATION_PART = r"([0-9]{1,9}(?:\.[0-9]{1,20})?) ?(ms|[dhms])"
DURATION = rf"(?:{_DURATION_PART} ?)+"
_AMOUNT = re.compile(r"[0-9]{1,15}(\.[0-9]+)?")
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_JSON_WORDS = {"true": True, "false": False, "null": None, "~": None}
# By type: what a value must be, and how to write one.
_EXPECTED: dict[object, tuple[str, str]] = {
    str: ("text", QUOTE_IT),
    bool: ("true or false", "Write `true` or `false`."),
    int: ("a whole number", "Write a number such as 3."),
    float: ("a length of time", "Write it as in 90s, 5m or 1h30m."),
    tuple: ("a list", "Start each item with `- `, on its own line."),
    dict: ("`key: value` pairs", "Write one pair on each line."),
}
_CONDITIONS = "Write {value: NAME, is: VALUE}, {check: COMMAND}, {expr: CEL} or a sentence."
_LOOPS = "Write {VARIABLE: NAME} for the items of a value, or {VARIABLE: [a, b]}."


def claims(header: Header) -> bool:
    """Even with a mistyped key, so that a protocol is never taken for advice."""
    if header.tree is None and not header.keys:
        return True  # nothing in it can be read, so let its syntax error be the answer
    if "steps" in header.keys or any(resembles(key, _PROTOCOL_ONLY) for key in header.keys[:100]):
        return True
    kind = header.text("kind") or "?"
    # A skill binds nobody, so one with broken YAML is left to the lenient reader.
    return resembles(kind, KINDS) and not (kind == "skill" and header.tree is None)


def read(tree: Tree, body: str, report: Report) -> Document:
    for line, text in tree.swallowed:
        report.error(line, f"YAML drops the `{excerpt(text)}` that starts this", QUOTE_IT)
    kind = _kind(tree.root, report)
    fields = {"kind": kind, "body": body.strip("\n")}
    document = _Reader(tree, report).model(KINDS[kind], tree.root, (), **fields)
    report.raise_errors()
    assert isinstance(document, KINDS[kind])
    return document


def alternatives(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def is_duration(annotation: Any) -> bool:
    """A float is seconds, unless it may as well be an int, as an amount may."""
    return float in alternatives(annotation) and int not in alternatives(annotation)


def _kind(root: Node, report: Report) -> str:
    given = {key.text: value for key, value in root.pairs}
    kind = given["kind"].text.strip() if "kind" in given else "protocol"
    if kind not in KINDS:
        cause = f"`kind` is one of {', '.join(KINDS)}, and not `{excerpt(kind)}`"
        meant = "protocol" if "steps" in given else nearest(kind, KINDS)
        raise report.invalid(given["kind"].line, cause, f"Did you mean `{meant}`?")
    if kind != "protocol" and "steps" in given:
        cause = f"A {kind} has no `steps`"
        raise report.invalid(given["kind"].line, cause, "Write `kind: protocol`.")
    if "rules" in given and not {"kind", "steps"} & given.keys():
        cause = "This has `rules`, but no `kind` and no `steps`"
        raise report.invalid(root.line, cause, "Add `kind: policy`.")
    return kind


class _Reader:
    """What is reported is read as None, so that reading goes on to the next problem."""

    def __init__(self, tree: Tree, report: Report) -> None:
        self._tree = tree
        self._report = report

    def model(self, model: type[Value], node: Node, at: KeyPath, **values: Any) -> Value | None:
        types, given, faulty = _types(model), self._pairs(node, at), set()
        for key, value in given.items():
            errors, line = len(self._report.errors), self._report.lines[*at, key]
            if key in types:
                values[key] = self._value(types[key], value, (*at, key), key)
            else:
                fix = f"Did you mean `{nearest(key, types)}`? The keys are {', '.join(types)}."
                if node.style and value.is_empty:
                    fix = f"Between braces a comma ends the text: put it in quotes. {fix}"
                self._report.error(line, f"Unknown key `{excerpt(key)}`", fix)
            if len(self._report.errors) > errors:
                faulty.add(key if key in types else nearest(key, types))
            elif key in _NEVER_EMPTY and not values[key]:
                self._report.error(line, f"`{key}` is empty", "List at least one.")
        try:
            return model.model_validate(values)
        except ValidationError as error:
            wrong = {str(each["loc"][0]) for each in error.errors()} - faulty
        for key in sorted(wrong & given.keys()):
            self._expected(types[key], given[key], (*at, key))
        for key in sorted(wrong - given.keys()) if node.shape == "mapping" or node.is_empty else ():
            name = re.findall("[A-Z][a-z]+", model.__name__)[-1].lower()
            fix = f"Add `{key}: ...`." + (f" {QUOTE_IT}" if model is Step else "")
            fix = _CONDITIONS if name == "condition" else fix
            self._report.error(node.line, f"The {name} has no `{key}`", fix)
        return None

    def _value(self, annotation: Any, node: Node, at: KeyPath, key: str) -> Any:
        """`key` is that of the nearest model, as those of a mapping are the author's own."""
        kind = _fitting(annotation, node)
        if get_origin(kind) is tuple:
            return self._items(get_args(kind)[0], node, at, key)
        if get_origin(kind) is dict and key == "outputs" and node.shape != "mapping":
            return dict.fromkeys(self._items(str, node, at, key), Parameter())
        if get_origin(kind) is dict:
            pairs = self._pairs(node, at).items()
            return {name: self._value(get_args(kind)[1], v, (*at, name), key) for name, v in pairs}
        if kind is Step and not self._has_keys(node, at):
            return self._text_step(node, at)
        if _is_model(kind):
            model = (
                Parameter() if kind is Parameter and node.is_null else self.model(kind, node, at)
            )
            return True if model == Approval() else model
        if kind is Any:
            return self._json(node, at)
        return self._scalar(annotation, node, at, key)

    def _scalar(self, annotation: Any, node: Node, at: KeyPath, key: str) -> Any:
        """Pydantic makes a boolean, a number or a choice of the text."""
        kind = alternatives(annotation)[0]
        if node.shape != "text" or (kind is int and not _AMOUNT.fullmatch(node.text)):
            return self._expected(annotation, node, at)
        if is_duration(annotation):
            return _seconds(node.text) or self._expected(float, node, at)
        if kind is bool and NoneType in alternatives(annotation) and node.is_null:
            return None
        if key in _TRUTHS and at[0] in ("facts", "rules") and node.text.lower() in BOOLEANS:
            return json.dumps(BOOLEANS[node.text.lower()])
        return self._text(node, key) if kind is str else node.text

    def _pairs(self, node: Node, at: KeyPath) -> dict[str, Node]:
        if node.shape != "mapping" and not node.is_empty:
            self._expected(dict, node, at)
        pairs: dict[str, Node] = {}
        for key, value in node.pairs:
            if key.shape != "text":
                self._report.error(key.line, "YAML reads the brackets or braces as a key", QUOTE_IT)
            elif key.text in pairs:
                first = self._report.lines[*at, key.text]
                cause = f"Duplicate key `{excerpt(key.text)}`, first given on line {first}"
                self._report.error(key.line, cause, "Keep one. A new step starts with `- `.")
            else:
                pairs[key.text] = value
                self._report.lines[*at, key.text] = key.line
        return pairs

    def _items(self, kind: Any, node: Node, at: KeyPath, key: str) -> Any:
        if node.shape == "list":
            places = {(*at, number): item for number, item in enumerate(node.children)}
            self._report.lines |= {place: item.line for place, item in places.items()}
        elif node.is_empty and (kind is Step or key in _ALWAYS_LISTS):
            return ()
        elif key in _ALWAYS_LISTS:
            return self._expected(tuple, node, at)
        else:
            places = {at: node}
        if kind is str and key not in _EXACT:
            return tuple(filter(None, (self._sentence(item, at) for at, item in places.items())))
        return tuple(self._value(kind, item, at, key) for at, item in places.items())

    def _has_keys(self, step: Node, at: KeyPath) -> bool:
        if isinstance(at[-1], int) and self._tree.is_sentence_with_colon(step):
            return resembles(step.children[0].text, _NEVER_TEXT)
        return step.shape == "mapping"

    def _text_step(self, node: Node, at: KeyPath) -> Step:
        text = self._sentence(node, at)
        if re.fullmatch(f"wait: {DURATION}", text[:100]):
            cause = f"`{excerpt(text)}` is a step's text, and delays nothing"
            self._report.warn(node.line, cause, "Give the step a `title` beside `wait`.")
        title, _, description = text.partition("\n")
        return Step(title=title.strip(), description=description.strip("\n"))

    def _sentence(self, node: Node, at: KeyPath) -> str:
        """An item of a list may hold a colon, as in `Deploy: staging first`."""
        if not (isinstance(at[-1], int) and self._tree.is_sentence_with_colon(node)):
            return self._value(str, node, at, "") or ""
        value, source = node.children[1], self._tree.source
        if not value.is_plain:
            return source[node.start : value.end]
        return (source[node.start : value.start] + self._text(value, "")).strip()

    def _text(self, node: Node, key: str) -> str:
        text, is_block = self._tree.text(node), node.style in ("|", ">")
        if (key in _EXACT and node.is_empty) or (key in _NULLABLE and node.is_null):
            cause = f"`{key}` could mean that there is none, or the text {text!r}"
            self._report.error(node.line, cause, "Remove it, or put it in quotes.")
        if key in _COMMANDS and not is_block and "\n" in self._tree.source[node.start : node.end]:
            fix = f"Write `{key}: |` to keep the lines, or `{key}: >` to join them."
            self._report.warn(node.line, "YAML joins the lines of this command into one", fix)
        if key in _INDENTED:
            return text.strip("\n") if is_block else text
        return text if key in _EXACT else text.strip()

    def _json(self, node: Node, at: KeyPath) -> Any:
        """A tool's arguments and result are JSON, in which 3 and "3" differ."""
        if node.shape == "mapping":
            return self._value(dict[str, Any], node, at, "")
        if node.shape == "list":
            return list(self._items(Any, node, at, ""))
        text = self._tree.text(node)
        if not node.is_plain:
            return text
        if text.lower() in _JSON_WORDS:
            return _JSON_WORDS[text.lower()]
        if text.lower() in BOOLEANS or node.is_empty:
            meant = json.dumps(BOOLEANS.get(text.lower()))
            cause = f"This could mean {meant}, or the text {text!r}"
            self._report.error(node.line, cause, f"Write {meant}, or put it in quotes.")
        is_number = _JSON_NUMBER.fullmatch(text) and math.isfinite(float(text))
        return json.loads(text) if is_number else text

    def _expected(self, annotation: Any, node: Node, at: KeyPath) -> Any:
        kinds = alternatives(annotation)
        words = [word for kind in kinds if get_origin(kind) is Literal for word in get_args(kind)]
        what, fix = _EXPECTED.get(kinds[0], ("", ""))
        what = " or ".join(filter(None, ["a number" if kinds == (int, float) else what, *words]))
        key = next((part for part in reversed(at) if isinstance(part, str)), None)
        subject = "The front matter" if key is None else f"`{excerpt(key)}`"
        if at and isinstance(at[-1], int):
            subject = f"An item of {subject}"
        found = f"YAML reads it as a {node.shape}"
        if node.shape == "text":
            found = f"it is `{excerpt(node.text)}`" if node.text else "it is empty"
        fix = _LOOPS if key == "for_each" else fix or f"Write `{nearest(node.text, words)}`."
        self._report.error(node.line, f"{subject} must be {what}, but {found}", fix)


def _types(model: type[Value]) -> dict[str, Any]:
    """By key. A document's body is no key, but the Markdown that follows them."""
    fields = model.model_fields.items()
    return {field.alias or name: field.annotation for name, field in fields if name != "body"}


def _is_model(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Value)


def _fitting(annotation: Any, node: Node) -> Any:
    """The alternative that has the node's shape, and most of its keys. Text comes first."""
    kinds = alternatives(annotation)
    if node.shape == "mapping" and (models := list(filter(_is_model, kinds))):
        keys = {key.text for key, _ in node.pairs}
        return max(models, key=lambda model: len(keys & _types(model).keys()))
    return next((k for k in kinds if node.shape == "list" and get_origin(k) is tuple), kinds[0])


def _seconds(text: str) -> float | None:
    text = text + "s" if re.fullmatch("[0-9.]+", text) else text
    if len(text) >= 100 or not re.fullmatch(DURATION, text):
        return None
    parts = re.findall(_DURATION_PART, text)
    seconds = round(sum(float(number) * _SECONDS[unit] for number, unit in parts), 3)
    return seconds if seconds < 1e9 else None
