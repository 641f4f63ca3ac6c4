"""Markdown as nested sections of blocks, each of which knows its lines (counted from 0)."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.common.utils import normalizeReference
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from bythebook.adapters.formats.elements import step_elements
from bythebook.adapters.formats.problems import InvalidDocument, Report, excerpt
from bythebook.adapters.formats.source import Passage, with_plain_indents
from bythebook.adapters.formats.vocabulary import (
    CALL_TO_ACT,
    STEP_LABEL,
    labels_a_rollback,
    topic,
)
from bythebook.domain import limits

# These bound the time and memory that parsing takes.
_MOST_TOKENS = 70_000  # about 14,000 list items
_MOST_LINES = 100_000
_MOST_LINE_VISITS = 200_000  # nested blocks go over the same line once each
_MOST_ITEMS = 5 * limits.PROTOCOL_STEPS  # and headings, at the top level: not all are steps
_LABEL_LEVEL = 7  # a "Step 1:" paragraph acts as a heading below all real ones
_CONTAINERS = ("list_item", "blockquote")

_MARKER = re.compile(r" *(?:[-+*]|\d+[.)])(?: {1,4}(?! )|[ \t]|$)")
_BOX = re.compile(r"(?:\[[ xX]?\](?![(\[:])|[☐☑☒])[ \t]*")
_COMMENT = re.compile(r"\s*<!--(?:(?!-->).)*+-->\s*", re.DOTALL)
_MARKUP = re.compile(r"[\[<*&\\]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_LINK_LABEL = re.compile(r"\[([^\[\]]{1,200})\]")
_HTML_MARKUP = re.compile(r"<!--|</?(?:a|b|br|em|i|img|kbd|span|strong|sup|u)[\s/>]")
_BOXED_ITEM = re.compile(r" *(?:[-+*]|[0-9]+[.)]) +\[[ xX]\] ")
_MARKDOWN = ("", "md", "markdown", "gfm", "text", "txt", "plain", "plaintext")
_INLINE = MarkdownIt("commonmark", {"maxNesting": 4})  # enough for a badge; more can be slow


@dataclass
class Item:
    start: int
    end: int
    number: int | None
    is_box: bool = False
    has_box: bool = False  # itself, or on an item inside it
    lead_end: int | None = None  # where its opening paragraph ends, if it opens with one
    cells: tuple[str, str] | None = None  # of a table's row: what to do, and the others


@dataclass
class Block:
    type: str  # paragraph, bullet_list, ordered_list, fence and so on
    start: int
    end: int
    items: list[Item] = field(default_factory=list)
    language: str | None = None  # a fence's
    is_unclosed: bool = False
    has_list: bool = False  # it is one, or quotes one


@dataclass(eq=False)
class Section:
    level: int  # 0 for the whole document
    heading: str
    start: int
    content_start: int
    end: int = 0  # subsections included
    blocks: list[Block] = field(default_factory=list)  # up to the first subsection
    children: list["Section"] = field(default_factory=list)

    def walk(self) -> Iterator["Section"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def is_element(self) -> bool:
        """A `<step>` has no line for its heading."""
        return self.level > 0 and self.start == self.content_start

    @property
    def calls_to_act(self) -> bool:
        return CALL_TO_ACT.search(topic(self.heading)) is not None

    def is_about(self, topics: re.Pattern[str]) -> bool:
        return topics.fullmatch(topic(self.heading)) is not None

    def holds(self, line: int) -> bool:
        return self.start <= line < self.end


class Outline:
    def __init__(self, source: Passage, report: Report) -> None:
        text = with_plain_indents(source.text)
        self.lines = [line.rstrip(" ") for line in text.split("\n")]
        self.root = Section(0, "", 0, 0, len(self.lines))
        self._source = source
        self._report = report
        self._env: dict[str, Any] = {}
        self._open = [self.root]
        tokens = self._parse(text)
        self._elements = step_elements(self.lines, tokens)[::-1]  # the next one is last
        if self._elements:
            tokens = self._parse(self._without_elements())
            self._count_items(len(self._elements), self._elements[0].start)
        self._build(tokens)

    def line(self, index: int) -> int:
        """The line number in the file."""
        origins = self._source.origins
        return origins[min(index, len(origins) - 1)] if origins else self._source.line + index

    def span(self, start: int, end: int) -> str:
        """Names lines of the file, without the blank ones at the end."""
        end = next((n for n in range(end - 1, start, -1) if self.lines[n]), start)
        first, last = self.line(start), self.line(end)
        return f"line {first}" if last <= first else f"lines {first}-{last}"

    def place(self, section: Section, start: int | None = None, end: int = 0) -> str:
        """Names a section, or some of its lines, so that a message's reader can find them."""
        lines = self.span(section.start if start is None else start, end)
        return f'"{excerpt(self.plain(section.heading), 50)}" ({lines})' if section.level else lines

    def is_checklist(self, block: Block) -> bool:
        """One that is fenced so that it can be pasted into a ticket."""
        lines = self.lines[block.start : block.end] if block.language in _MARKDOWN else ()
        return sum(bool(_BOXED_ITEM.match(line)) for line in lines) > 1

    def without(self, fences: list[Block]) -> "Outline":
        """What these fences held is then read as Markdown."""
        marks = {b.start for b in fences} | {b.end - 1 for b in fences if not b.is_unclosed}
        text = "\n".join("" if n in marks else line for n, line in enumerate(self.lines))
        return Outline(replace(self._source, text=text), self._report)

    def text(self, start: int, end: int) -> str:
        return "\n".join(self.lines[start:end]).strip("\n")

    def item_text(self, item: Item) -> tuple[str, str]:
        """An item's opening paragraph and the rest of it, without marker, box or indentation."""
        if item.cells:
            return item.cells
        first, *others = self.lines[item.start : item.end]
        marker = _MARKER.match(first)
        indent = marker.end() if marker else 0
        lines = [first[indent:], *(_unindent(line, indent) for line in others)]
        split = 0 if item.lead_end is None else item.lead_end - item.start
        lead = "\n".join(line.strip() for line in lines[:split]).strip()
        box = _BOX.match(lead)
        rest = "\n".join(lines[split:]).strip("\n")
        is_code = rest[:4].isspace()
        return lead[box.end() if box else 0 :], rest if is_code else textwrap.dedent(rest)

    def plain(self, markdown: str) -> str:
        """The start of inline Markdown on one line, without link targets, bold or comments."""
        markdown = markdown[:1_000]
        if 0 < len(_MARKUP.findall(markdown)) < 60:  # more is not prose, and is slow to parse
            tokens = _INLINE.parseInline(markdown, self._env)[0].children or []
            markdown = "".join(map(_plain, tokens))
        return " ".join(_CONTROL.sub(" ", markdown).split())

    def link_definitions(self, text: str) -> str:
        """The `[label]: url` lines that the text needs once it is cut out of the document."""
        known = self._env.get("references", {})
        labels = dict.fromkeys(map(normalizeReference, _LINK_LABEL.findall(text) if known else ()))
        definitions = (
            self.text(*known[label]["map"]).strip() for label in labels if label in known
        )
        return "\n".join(line for line in definitions if line not in text)

    def _parse(self, text: str) -> list[Token]:
        if len(self.lines) > _MOST_LINES:
            raise self._too_many(f"has over {_MOST_LINES:,} lines", _MOST_LINES)
        self._items = self._counted_tokens = self._line_visits = 0
        parser = MarkdownIt("commonmark", {"maxNesting": 4 * limits.DOCUMENT_DEPTH})
        parser.disable(["inline", "text_join"])
        inside = ["list", "blockquote", "paragraph", "reference"]
        parser.block.ruler.before("code", "limits", self._check_limits, {"alt": inside})
        return parser.parse(text, self._env)

    def _without_elements(self) -> str:
        """A step's element is one section whatever it holds, so the parser sees a rule instead."""
        lines = self.lines.copy()
        for element in self._elements:
            lines[element.start : element.end] = ["___", *[""] * (len(element.lines) - 1)]
            self.lines[element.start : element.end] = element.lines
        return "\n".join(lines)

    def _check_limits(self, state: StateBlock, line: int, _end: int, _silent: bool) -> bool:
        """A parser rule that matches nothing, so that a huge document is refused early."""
        if state.level > 2 * limits.DOCUMENT_DEPTH:  # a list and its item are two levels
            raise self._report.too_deep(self.line(line))
        for token in state.tokens[self._counted_tokens :]:
            if token.level <= 1 and token.type in ("list_item_open", "heading_open"):
                self._count_items(1, line)
        self._counted_tokens = len(state.tokens)
        self._line_visits += 1
        if len(state.tokens) > _MOST_TOKENS or self._line_visits > _MOST_LINE_VISITS:
            raise self._too_many("has tens of thousands of blocks", line)
        return False

    def _count_items(self, count: int, line: int) -> None:
        self._items += count
        if self._items > _MOST_ITEMS:
            raise self._too_many(f"has over {_MOST_ITEMS:,} headings and list items", line)

    def _too_many(self, what: str, line: int) -> InvalidDocument:
        cause = f"The Markdown {what}, too much for the limit of {limits.PROTOCOL_STEPS:,} steps"
        return self._report.too_large(self.line(line), cause, "Split the document.")

    def _build(self, tokens: list[Token]) -> None:
        depth = 0
        for index, token in enumerate(tokens):
            depth += token.nesting * token.type.startswith(_CONTAINERS)
            if token.map is None or token.type == "inline":
                continue
            start, end = token.map
            if depth > limits.DOCUMENT_DEPTH:
                raise self._report.too_deep(self.line(start))
            self._add_elements(start)
            if token.level > 0:
                self._note_inside_list(tokens, index)
            elif token.type == "heading_open":
                self._open_section(int(token.tag[1]), tokens[index + 1].content, start, end)
            elif token.type == "paragraph_open":
                self._add_paragraph(start, end)
            elif token.type != "hr" and not _COMMENT.fullmatch(token.content):
                self._open[-1].blocks.append(_block(token, start, end))
        self._add_elements(len(self.lines))
        for section in self._open:
            section.end = len(self.lines)
        for section in list(self.root.walk()):
            self._split_off_a_rollback(section)

    def _split_off_a_rollback(self, section: Section) -> None:
        """A label such as "Rollback:" acts as a heading for a last list that starts afresh."""
        lists = [n for n, block in enumerate(section.blocks) if block.items]
        if len(lists) < 2 or (section.blocks[lists[-1]].items[0].number or 0) > 1:
            return
        label, *blocks = section.blocks[lists[-1] - 1 :]
        text = self.text(label.start, label.end)
        if label.type == "paragraph" and labels_a_rollback(text):
            end = section.children[0].start if section.children else section.end
            section.children.insert(
                0, Section(_LABEL_LEVEL, text, label.start, label.end, end, blocks)
            )
            del section.blocks[lists[-1] - 1 :]

    def _add_elements(self, up_to: int) -> None:
        while self._elements and self._elements[-1].start <= up_to:
            element = self._elements.pop()
            self._open_section(_LABEL_LEVEL, element.heading, element.start, element.start)
            self._open.pop().end = element.end

    def _note_inside_list(self, tokens: list[Token], index: int) -> None:
        token, block = tokens[index], self._open[-1].blocks[-1:]
        if token.type != "list_item_open" or not token.map:
            return
        block[0].has_list = True
        if not block[0].type.endswith("list"):
            return
        items, inner = block[0].items, tokens[index + 1]
        if token.level == 1:
            items.append(Item(token.map[0], token.map[1], int(token.info) if token.info else None))
        if inner.type in ("paragraph_open", "heading_open") and inner.map:
            is_box = _BOX.match(tokens[index + 2].content) is not None
            items[-1].has_box |= is_box
            if token.level == 1:
                items[-1].is_box, items[-1].lead_end = is_box, inner.map[1]

    def _add_paragraph(self, start: int, end: int) -> None:
        if not STEP_LABEL.match(self.lines[start]):
            self._open[-1].blocks.append(Block("paragraph", start, end))
            return
        labels = [index for index in range(start, end) if STEP_LABEL.match(self.lines[index])]
        self._count_items(len(labels), start)
        for first, last in zip(labels, [*labels[1:], end], strict=True):
            self._open_section(_LABEL_LEVEL, self.text(first, last).strip(), first, last)

    def _open_section(self, level: int, heading: str, start: int, end: int) -> None:
        while self._open[-1].level >= level:
            self._open.pop().end = start
        section = Section(level, heading, start, end)
        self._open[-1].children.append(section)
        self._open.append(section)


def _block(token: Token, start: int, end: int) -> Block:
    block = Block(token.type.removesuffix("_open"), start, end)
    if token.type == "fence":
        block.language = token.info.strip().partition(" ")[0].lower()
        block.is_unclosed = token.content.count("\n") == end - start - 1
    return block


def _unindent(line: str, columns: int) -> str:
    width = 0
    for index, character in enumerate(line):
        if width >= columns or character not in " \t":
            return " " * max(0, width - columns) + line[index:]
        width += 1 if character == " " else 4 - width % 4
    return ""


def _plain(token: Token) -> str:
    if token.type == "code_inline":
        return f"{token.markup}{token.content}{token.markup}"
    if token.type.endswith("break"):
        return " "
    if token.type == "html_inline":  # any other tag is a blank to fill in, such as <namespace>
        return "" if _HTML_MARKUP.match(token.content) else token.content
    if token.type.startswith(("em_", "strong_")):  # as likely a glob or __init__ as emphasis
        return "" if token.markup == "**" else token.markup
    return token.content
