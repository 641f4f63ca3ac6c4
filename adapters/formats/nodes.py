"""YAML as it was typed: every scalar is text, and every node knows its place in the source.

The tree is built from the parser's events, without recursion, so the limits hold while it grows.
"""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

from bythebook.adapters.formats.problems import InvalidDocument, Report
from bythebook.adapters.formats.source import Passage
from bythebook.domain import limits

QUOTE_IT = "If it is text or a command, put it in quotes."
# Text that is copied from a web page has them, and they look like any other space.
NO_BREAK_SPACE = re.compile(r"(?m)(?:^ *|[:-])\xa0")
RETYPE_IT = "YAML does not take the no-break space (U+00A0) here for a space. Type a plain one."

_MOST_VALUES = 60_000  # 1,000 steps that use every key have 23,000
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# YAML rejects most of these, takes three for line breaks and may drop U+FEFF.
INVISIBLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


@dataclass(slots=True)
class Node:
    shape: Literal["text", "list", "mapping"]
    line: int
    start: int
    end: int
    style: str = ""  # a quote, | or > for text; [ for a collection in brackets or braces
    text: str = ""
    children: list["Node"] = field(default_factory=list)  # a mapping's keys and values, in turn
    # With aliases expanded:
    values: int = 1
    characters: int = 0
    height: int = 0

    @property
    def pairs(self) -> list[tuple["Node", "Node"]]:
        return list(zip(self.children[::2], self.children[1::2], strict=True))

    @property
    def is_plain(self) -> bool:
        return self.shape == "text" and not self.style

    @property
    def is_empty(self) -> bool:
        return self.is_plain and not self.text


class Tree:
    """Parses front matter, or raises InvalidDocument."""

    def __init__(self, source: Passage, report: Report) -> None:
        self.source = source.text
        self.swallowed: list[tuple[int, str]] = []  # line and text of tags and unused anchors
        self._report = report
        self._first_line = source.line
        self._line_ends = [match.end() for match in re.finditer("\n", source.text)]
        self._open = [Node("list", source.line, 0, 0)]
        self._open_anchors: list[str | None] = []
        self._anchors: dict[str, Node] = {}
        self._unused_anchors: dict[str, int] = {}
        self._values = self._characters = 0
        self.root = self._parse()

    def _line(self, index: int) -> int:
        return self._first_line + bisect_right(self._line_ends, index)

    def _parse(self) -> Node:
        if found := INVISIBLE.search(self.source):
            cause = f"The front matter holds the invisible character U+{ord(found[0]):04X}"
            raise self._report.invalid(self._line(found.start()), cause, "Remove it.")
        try:
            for event in yaml.parse(self.source, Loader=_LOADER):
                self._take(event)
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except (yaml.YAMLError, ValueError, OverflowError) as error:  # such as a bad escape
            cause = f"The front matter is not valid YAML: {error}"
            raise self._report.invalid(self._first_line, cause, QUOTE_IT) from None
        for anchor, line in self._unused_anchors.items():
            self.swallowed.append((line, f"&{anchor}"))
        top = self._open[0]
        if len(top.children) > 1:
            cause = "A second YAML document starts here"
            raise self._report.invalid(top.children[1].line, cause, "Put `---` on its own line.")
        return top.children[0] if top.children else Node("mapping", top.line, 0, 0)

    def _take(self, event: Any) -> None:
        if isinstance(event, yaml.CollectionEndEvent):
            node = self._open.pop()
            node.end = event.end_mark.index  # type: ignore[union-attr]
            node.height += 1
            self._attach(node, self._open_anchors.pop())
        elif isinstance(event, yaml.NodeEvent):
            self._begin(event)

    def _begin(self, event: Any) -> None:
        start, end = event.start_mark.index, event.end_mark.index
        line = self._line(start)
        if isinstance(event, yaml.AliasEvent):
            node = self._alias(str(event.anchor), line)
            self._count(node, line)
            self._attach(node, None)
            return
        if event.tag is not None:
            self.swallowed.append((line, "!"))
        if event.anchor is not None:
            self._redefine(event.anchor, line)
        if isinstance(event, yaml.ScalarEvent):
            node = Node("text", line, start, end, event.style or "", event.value)
            node.characters = len(node.text)
            self._count(node, line)
            self._attach(node, event.anchor)
            return
        is_list = isinstance(event, yaml.SequenceStartEvent)
        node = Node(
            "list" if is_list else "mapping", line, start, end, "[" * bool(event.flow_style)
        )
        self._open.append(node)
        self._open_anchors.append(event.anchor)
        self._count(node, line)

    def _redefine(self, anchor: str, line: int) -> None:
        if anchor in self._unused_anchors:
            self.swallowed.append((self._unused_anchors[anchor], f"&{anchor}"))
        self._unused_anchors[anchor] = line

    def _alias(self, anchor: str, line: int) -> Node:
        if anchor not in self._anchors:
            cause = f"YAML reads `*{anchor}` as an alias, and no anchor before it has that name"
            raise self._report.invalid(line, cause, QUOTE_IT)
        self._unused_anchors.pop(anchor, None)
        return self._anchors[anchor]

    def _count(self, node: Node, line: int) -> None:
        self._values += node.values
        self._characters += node.characters
        if len(self._open) - 1 + node.height > limits.DOCUMENT_DEPTH:
            raise self._report.too_deep(line)
        if self._values > _MOST_VALUES or self._characters > limits.DOCUMENT_BYTES:
            raise self._report.too_large(
                line,
                "The front matter is too large, with any aliases expanded; the limits are 1 MiB, "
                f"{limits.PROTOCOL_STEPS:,} steps and {_MOST_VALUES:,} values",
                "Split the document, or use fewer aliases.",
            )

    def _attach(self, node: Node, anchor: str | None) -> None:
        parent = self._open[-1]
        parent.children.append(node)
        parent.values += node.values
        parent.characters += node.characters
        parent.height = max(parent.height, node.height)
        if anchor is not None:
            self._anchors[anchor] = node

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> InvalidDocument:
        # An open quote or bracket, or a line with no colon, is noticed only further on.
        noticed_late = any(word in (error.context or "") for word in ("quoted", "flow", "simple"))
        mark = (error.context_mark if noticed_late else None) or error.problem_mark
        index = min(mark.index if mark else 0, len(self.source) - 1)
        if "nesting" in (error.problem or ""):  # libyaml's own limit, met as it looks ahead
            return self._report.too_deep(self._line(index))
        start = self.source.rfind("\n", 0, index) + 1
        typed = self.source[start : index + 1]
        line_before = self.source.rfind("\n", 0, max(start - 1, 0)) + 1
        fix = f"{QUOTE_IT} Otherwise check the indentation."
        if typed.lstrip(" ").startswith("\t"):
            fix = "Indent with spaces, not tabs."
        elif found := NO_BREAK_SPACE.search(self.source, line_before, index + 80):
            index, fix = found.start(), RETYPE_IT
        elif "escape" in (error.problem or "") or "hexdecimal" in (error.problem or ""):
            fix = "A backslash is special between double quotes: put it in quotes like 'these'."
        cause = f"This is not valid YAML ({error.problem})"
        return self._report.invalid(self._line(index), cause, fix)
