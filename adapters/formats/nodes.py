"""YAML as it was typed: every scalar is text, and every node knows its place in the source."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

from bythebook.adapters.formats.problems import InvalidDocument, Report, excerpt
from bythebook.adapters.formats.source import Passage
from bythebook.domain import limits

QUOTE_IT = "If it is text or a command, put it in quotes."
BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# YAML rejects most of these, takes three for line breaks and may drop U+FEFF.
INVISIBLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")

_MOST_VALUES = 60_000  # 1,000 steps that use every key have 23,000
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_COMMENT = re.compile(r"([ \t]+|\n +(?=#[0-9]))#(.*)")  # or "#42", wrapped onto the next line
_NESTED_ITEM = re.compile(r"\n[ \t]*+- ")


@dataclass(slots=True)
class Node:
    shape: Literal["text", "list", "mapping"]
    line: int
    start: int
    end: int
    style: str = ""  # a quote, | or > for text; [ for a collection in brackets or braces
    text: str = ""
    children: list["Node"] = field(default_factory=list)  # a mapping's keys and values, in turn

    @property
    def pairs(self) -> list[tuple["Node", "Node"]]:
        children = self.children if self.shape == "mapping" else []
        return list(zip(children[::2], children[1::2], strict=True))

    @property
    def is_plain(self) -> bool:
        return self.shape == "text" and not self.style

    @property
    def is_empty(self) -> bool:
        return self.is_plain and not self.text

    @property
    def is_null(self) -> bool:
        return self.is_plain and self.text.lower() in ("", "~", "null")


class Tree:
    """Parses YAML within the limits, which hold while it grows, or raises InvalidDocument."""

    def __init__(self, source: Passage, report: Report) -> None:
        self.source = source.text
        self.swallowed: list[tuple[int, str]] = []  # line and text of tags and unused anchors
        self._report = report
        self._first_line = source.line
        self._line_ends = [match.end() for match in re.finditer("\n", source.text)]
        self._events = yaml.parse(source.text, Loader=_LOADER)
        self._anchors: dict[str, Node] = {}
        self._unused_anchors: dict[str, int] = {}
        self._values = self._characters = 0
        self.root = self._parse()

    def text(self, node: Node) -> str:
        """A scalar's text. Reports what YAML drops from it, or joins to it, unasked."""
        if node.is_plain and _NESTED_ITEM.search(self.source, node.start, node.end):
            cause = "YAML joins the indented `- ` line below to this one"
            self._report.error(node.line, cause, "Line the items up, or use a `|` block.")
        if node.is_plain and (comment := _COMMENT.match(self.source, node.end)):
            gap, remark = comment.groups()
            cause = f"YAML drops `{excerpt('#' + remark)}` as a comment"
            fix = "If it is part of the text, put it in quotes. If not, write it as `  # comment`."
            splits_a_quote = any(
                node.text.count(quote) % 2 and remark.count(quote) % 2 for quote in '"`'
            ) or bool(re.search(r"(^|[\s=])'[^']*$", node.text) and "'" in remark)
            if remark[:1].strip() or splits_a_quote:
                self._report.error(node.line, cause, fix)
            elif gap == " ":
                self._report.warn(node.line, cause, fix)
        return node.text

    def is_sentence_with_colon(self, node: Node) -> bool:
        if len(node.pairs) != 1:
            return False
        key, value = node.children
        is_inline = value.style in ("'", '"', "[") or value.is_plain
        return (
            key.shape == "text"
            and self.source[node.start] != "{"
            and is_inline
            and node.start <= key.start <= value.start  # neither is an alias
            and (value.is_plain or "\n" not in self.source[node.start : value.end])
        )

    def _line(self, index: int) -> int:
        return self._first_line + bisect_right(self._line_ends, index)

    def _parse(self) -> Node:
        if found := INVISIBLE.search(self.source):
            cause = f"This holds the invisible character U+{ord(found[0]):04X}"
            raise self._report.invalid(self._line(found.start()), cause, "Remove it.")
        try:
            roots = [self._node(e, 0) for e in self._events if isinstance(e, yaml.NodeEvent)]
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except (yaml.YAMLError, ValueError, OverflowError) as error:  # such as a bad escape
            cause = f"This is not valid YAML: {error}"
            raise self._report.invalid(self._first_line, cause, QUOTE_IT) from None
        self.swallowed += [(line, f"&{anchor}") for anchor, line in self._unused_anchors.items()]
        roots = [root for root in roots if not root.is_empty]  # as after a closing `---`
        if len(roots) > 1:
            cause = "A second YAML document starts here"
            raise self._report.invalid(roots[1].line, cause, "Keep one in a file.")
        return roots[0] if roots else Node("mapping", self._first_line, 0, 0)

    def _node(self, event: Any, depth: int) -> Node:
        start, anchor = event.start_mark.index, event.anchor
        line = self._line(start)
        if isinstance(event, yaml.AliasEvent):
            if anchor not in self._anchors:
                cause = f"YAML reads `*{anchor}` as an alias, and no anchor before it has that name"
                raise self._report.invalid(line, cause, QUOTE_IT)
            self._unused_anchors.pop(anchor, None)
            return self._counted(self._anchors[anchor], depth, line)
        if event.tag is not None:
            self.swallowed.append((line, "!"))
        if anchor in self._unused_anchors:
            self.swallowed.append((self._unused_anchors[anchor], f"&{anchor}"))
        node = Node("mapping", line, start, 0, "[" if getattr(event, "flow_style", False) else "")
        if isinstance(event, yaml.ScalarEvent):
            node.shape, node.style, node.text = "text", event.style or "", event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            node.shape = "list"
        self._counted(node, depth, line)
        if node.shape != "text":
            while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
                node.children.append(self._node(event, depth + 1))
        node.end = event.end_mark.index
        if anchor is not None:
            self._anchors[anchor], self._unused_anchors[anchor] = node, line
        return node

    def _counted(self, node: Node, depth: int, line: int) -> Node:
        """What an alias repeats counts each time."""
        self._values += 1
        self._characters += len(node.text)
        if node.shape != "text" and depth >= limits.DOCUMENT_DEPTH:
            raise self._report.too_deep(line)
        if self._values > _MOST_VALUES or self._characters > limits.DOCUMENT_BYTES:
            raise self._report.too_large(
                line,
                "The YAML is too large, with any aliases expanded; the limits are 1 MiB, "
                f"{limits.PROTOCOL_STEPS:,} steps and {_MOST_VALUES:,} values",
                "Split the document, or use fewer aliases.",
            )
        for child in node.children:
            self._counted(child, depth + 1, line)
        return node

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> InvalidDocument:
        # An open quote or bracket, or a line with no colon, is noticed only further on.
        noticed_late = any(word in (error.context or "") for word in ("quoted", "flow", "simple"))
        mark = (error.context_mark if noticed_late else None) or error.problem_mark
        index = min(mark.index if mark else 0, len(self.source) - 1)
        if "nesting" in (error.problem or ""):  # libyaml's own limit, met as it looks ahead
            return self._report.too_deep(self._line(index))
        typed = self.source[self.source.rfind("\n", 0, index) + 1 : index + 1]
        fix = f"{QUOTE_IT} Otherwise check the indentation."
        if typed.lstrip(" ").startswith("\t"):
            fix = "Indent with spaces, not tabs."
        elif "escape" in (error.problem or "") or "hexdecimal" in (error.problem or ""):
            fix = "A backslash is special between double quotes: put it in quotes like 'these'."
        cause = f"This is not valid YAML ({error.problem})"
        return self._report.invalid(self._line(index), cause, fix)
