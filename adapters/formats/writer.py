"""Documents as text in our own format."""

import re
from collections.abc import Iterator
from typing import Any

from bythebook.adapters.formats.fields import SECONDS
from bythebook.adapters.formats.nodes import INVISIBLE
from bythebook.domain import limits
from bythebook.domain.documents import Parameter, Protocol, Skill, Step, Value

# Plain in YAML, and text to any YAML reader: not a number, a date, a boolean or null.
_PLAIN = re.compile(r"(?!(?i:true|false|yes|no|on|off|null|y|n)$)([^\W\d]|[$/(]|\.+/).*")
_ENDS_PLAIN = re.compile(r": | #|[: ]$")
_NEEDS_ESCAPE = re.compile(rf"[\n\t]|{INVISIBLE.pattern}")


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
    fields = type(model).model_fields
    return {
        key: getattr(model, key) for key in fields if getattr(model, key) != fields[key].default
    }


def _mapping(fields: dict[str, Any], indent: str) -> Iterator[str]:
    for key, value in fields.items():
        yield from _entry(f"{indent}{_inline(key)}:", value, indent + "  ")


def _entry(head: str, value: Any, indent: str) -> Iterator[str]:
    """The lines of a value that follows `key:` or `-`."""
    match value:
        case Step() if set(_given(value)) == {"title"}:
            yield from _entry(head, value.title, indent)
        case Step():
            first, *rest = _mapping(_given(value), indent)
            yield from (f"{head} {first.lstrip()}", *rest)
        case Parameter():
            yield from _entry(head, _given(value), indent)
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


def _fits_a_block(text: str) -> bool:
    has_trailing_space = re.search(r"[ \t]\n", text) or text != text.strip()
    return "\n" in text and not has_trailing_space and not INVISIBLE.search(text)


def _inline(value: str | bool | int | float) -> str:
    if isinstance(value, float):
        unit = next((unit for unit in "hm" if value % SECONDS[unit] == 0), "s")
        return f"{value / SECONDS[unit]:.3f}".rstrip("0").removesuffix(".") + unit
    if not isinstance(value, str):
        return str(value).lower()
    if _NEEDS_ESCAPE.search(value):
        quoted = value.replace("\\", "\\\\").replace('"', '\\"')
        return '"' + _NEEDS_ESCAPE.sub(lambda found: ascii(found[0])[1:-1], quoted) + '"'
    if _PLAIN.fullmatch(value) and not _ENDS_PLAIN.search(value):
        return value
    return "'" + value.replace("'", "''") + "'"
