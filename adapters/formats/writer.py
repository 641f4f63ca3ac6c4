"""Documents as text in our own format."""

import math
import re
from typing import Any

import yaml

from bythebook.adapters.formats.nodes import BOOLEANS, INVISIBLE
from bythebook.adapters.formats.own import is_duration
from bythebook.domain import limits
from bythebook.domain.documents import Document, Step, Value
from bythebook.projections.keys import duration

# Some YAML reader, if not the emitter's own, takes these for a number, a boolean or null.
_NOT_PLAIN = re.compile(rf"(?i)[-+.]?[0-9][0-9.e+-]*|{'|'.join(BOOLEANS)}|null|y|n|\s.*|.*\s")
_ONE_OR_MORE = ("is", "is_not", "unlocks", "done_by", "forbids", "tool", "from", "until")
# Whether a step is taken comes before what it does, and the steps inside it come last.
_PLACES = {
    "kind": -5,
    "name": -4,
    "title": -3,
    "description": -2,
    "facts": 1,
    "rules": 2,
    "examples": 3,
}
_STEP_PLACES = {"if": -1, "for_each": -1, "repeat": -1, "steps": 1, "one_of": 1, "undo": 2}

_PROTOCOL = """\
description: Say what this achieves, and when to use it.
params:
  file: {description: The file to write, default: hello.txt}
steps:
  - Tell the people who use {{ file }}  # text alone is a step
  - title: Write {{ file }}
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
_POLICY = """\
description: Say what this guards against.
mode: observe  # the log says what would be refused; remove this line to enforce
facts:  # what a session remembers of its calls
  tested: {from: Bash(pytest *), value: true, initial: false, until: Edit(**)}
rules:
  - tool: Bash(git push *)
    require: tested
    else: Run the tests after your last edit.
examples:  # what becomes of the last call
  - {calls: [Bash(git push)], expect: refused}
  - {calls: [Bash(pytest -q), Bash(git push)], expect: allowed}
"""


def write(document: Document) -> str:
    """Reading the result gives the same document. Defaults are left out."""
    return f"---\n{_yaml(document)}---\n" + (f"\n{document.body}\n" if document.body else "")


def scaffold(name: str, kind: str = "protocol") -> str:
    """A small document that works as it is, for its author to rewrite."""
    keys = _yaml({"kind": kind, "name": limits.name(name, "name").strip()})
    return keys + _POLICY if kind == "policy" else f"---\n{keys}{_PROTOCOL}"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, _data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow)  # so that a list is indented under its key

    def represent_text(self, text: str) -> yaml.Node:
        style = "'" if _NOT_PLAIN.fullmatch(text) else None
        if "\n" in text or INVISIBLE.search(text):
            style = "|" if text == text.strip() and not INVISIBLE.search(text) else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def represent_model(self, model: Value) -> yaml.Node:
        given = {}
        for name, field in type(model).model_fields.items():
            key, value = field.alias or name, getattr(model, name)
            if value != field.default and key != "body":
                is_one = key in _ONE_OR_MORE and isinstance(value, tuple) and len(value) == 1
                value = value[0] if is_one else value
                given[key] = duration(value) if is_duration(field.annotation) else value
        if isinstance(model, Step) and len(given) == 1:
            return self.represent_text(model.title)
        places = _PLACES | (_STEP_PLACES if isinstance(model, Step) else {})
        return self.represent_dict(dict(sorted(given.items(), key=lambda p: places.get(p[0], 0))))


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_multi_representer(Value, _Dumper.represent_model)


def _yaml(data: object) -> str:
    return yaml.dump(data, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=math.inf)
