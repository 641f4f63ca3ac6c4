"""Documents as text in our own format."""

import json
import re
from collections.abc import Iterator
from typing import Any

from bythebook.adapters.formats.nodes import INVISIBLE
from bythebook.domain import limits
from bythebook.domain.documents import Protocol, Skill, Step, Value
from bythebook.projections.keys import duration

# Plain in YAML, and text to any YAML reader: not a number, a date, a boolean or null.
_PLAIN = re.compile(r"(?!(?i:true|false|yes|no|on|off|null|y|n)$)([^\W\d]|[$/(]|\.+/).*")
_ENDS_PLAIN = re.compile(r": | #|[: ]$")
_NEEDS_ESCAPE = re.compile(rf"[\n\t]|{INVISIBLE.pattern}")
_ONE_OR_MORE = ("is", "is_not", "unlocks", "done_by", "forbids")
# Whether a step is taken comes before what it does, and the steps inside it come last.
_PLACES = {"title": -3, "description": -2, "if": -1, "for_each": -1, "repeat": -1}
_PLACES |= {"steps": 1, "one_of": 1, "undo": 2}


class _Json(dict[str, Any]):
    """A tool's arguments or result, whose numbers are not lengths of time."""


def write(document: Skill | Protocol) -> str:
    """Reading the result gives the same document. Defaults are left out."""
    fields = {"kind": document.kind, **_given(document)}
    body = fields.pop("body", "")
    front_matter = "\n".join(_mapping(fields, ""))
    return f"---\n{front_matter}\n---\n" + (f"\n{body}\n" if body else "")


def scaffold(name: str) -> str:
    """A small protocol that runs as it is, for its author to rewrite."""
    return f"""\
---
kind: protocol
name: {_inline(limits.name(name, "name").strip())}
description: Say what this achieves, and when to use it.
params:
  file: {{description: The file to write, default: hello.txt}}
steps:
  - Tell the people who use {{{{ file }}}}  # text alone is a step
  - title: Write {{{{ file }}}}
    description: Longer Markdown, shown when the step is reached.
    run: echo hello >> "$PARAM_FILE"  # what the executor runs
    check: test -s "$PARAM_FILE"  # what proves it, whoever did it
    approval: true  # a person agrees first
post_checks:
  - title: The file holds the greeting
    check: grep -q hello "$PARAM_FILE"
---

Background for whoever runs this, in Markdown.
"""


def _given(model: Value) -> dict[str, Any]:
    given = {
        field.alias or key: getattr(model, key)
        for key, field in type(model).model_fields.items()
        if getattr(model, key) != field.default
    }
    for key, value in given.items():
        if key in _ONE_OR_MORE and len(value) == 1:
            given[key] = value[0]
        elif key in ("args", "result"):
            given[key] = _Json(value)
    if isinstance(model, Step):
        return dict(sorted(given.items(), key=lambda item: _PLACES.get(item[0], 0)))
    return given


def _mapping(fields: dict[str, Any], indent: str) -> Iterator[str]:
    for key, value in fields.items():
        yield from _entry(f"{indent}{_inline(key)}:", value, indent + "  ")


def _entry(head: str, value: Any, indent: str) -> Iterator[str]:
    """The lines of a value that follows `key:` or `-`."""
    match value:
        case Step() if set(_given(value)) == {"title"}:
            yield from _entry(head, value.title, indent)
        case Value() if head.endswith("-"):
            first, *rest = _mapping(_given(value), indent)
            yield from (f"{head} {first.lstrip()}", *rest)
        case Value():
            yield from _entry(head, _given(value), indent)
        case _Json():
            yield f"{head} {_flow(value)}"
        case dict():
            yield from (head, *_mapping(value, indent)) if value else [f"{head} {{}}"]
        case tuple():
            yield head
            for item in value:
                yield from _entry(f"{indent}-", item, indent + "  ")
        case str() if _fits_a_block(value):
            yield f"{head} |-"
            yield from ((indent + line).rstrip(" ") for line in value.split("\n"))
        case _:
            yield f"{head} {_inline(value)}"


def _flow(value: Any) -> str:
    match value:
        case dict():
            pairs = (f"{_flow(key)}: {_flow(item)}" for key, item in value.items())
            return "{" + ", ".join(pairs) + "}"
        case list() | tuple():
            return "[" + ", ".join(map(_flow, value)) + "]"
        case str():
            return _inline(value) if value.isidentifier() else _quoted(value)
    return json.dumps(value)


def _fits_a_block(text: str) -> bool:
    has_trailing_space = re.search(r"[ \t]\n", text) or text != text.strip()
    return "\n" in text and not has_trailing_space and not INVISIBLE.search(text)


def _inline(value: str | bool | int | float) -> str:
    if isinstance(value, float):
        return duration(value)
    if not isinstance(value, str):
        return str(value).lower()
    is_plain = _PLAIN.fullmatch(value) and not _ENDS_PLAIN.search(value)
    return value if is_plain and not _NEEDS_ESCAPE.search(value) else _quoted(value)


def _quoted(text: str) -> str:
    if not _NEEDS_ESCAPE.search(text):
        return "'" + text.replace("'", "''") + "'"
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + _NEEDS_ESCAPE.sub(lambda found: ascii(found[0])[1:-1], escaped) + '"'
