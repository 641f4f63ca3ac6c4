"""reStructuredText as Markdown, with the line of the file that each line came from.

docutils finds the blocks. No directive reads a file or a URL, and no substitution is expanded.
"""

import re
from collections.abc import Iterable, Iterator

from docutils import frontend, nodes, utils
from docutils.parsers.rst import Parser, states

from bythebook.adapters.formats.problems import InvalidDocument, Report, excerpt
from bythebook.adapters.formats.source import Passage, with_plain_indents
from bythebook.domain import limits

# These bound the time and memory that parsing takes.
_MOST_LINES = 20_000
_MOST_LINE_VISITS = 60_000
_MOST_CELLS = 20_000

_SETTINGS = {
    "file_insertion_enabled": False,
    "raw_enabled": False,
    "syntax_highlight": "none",
    "report_level": 5,  # it prints nothing,
    "halt_level": 5,  # and goes on after any mistake
    "line_length_limit": limits.DOCUMENT_BYTES,
}
_INLINE = re.compile(
    r"``(?P<code>[^`]+)``"
    r"|(?P<role>:[\w:+.-]{1,40}:)?`(?P<text>[^`<]*)(?:<(?P<target>[^`<>]+)>)?`(?P<link>__?)?"
)
_OPENS_A_BLOCK = re.compile(r"^(?=#{1,6}(?: |$)|>|```|~~~|<!--)")
_READS_A_FILE = re.compile(r"\.\. +(?:literal)?include::|\.\. [^\n]*\n(?: .*\n)*? +:(?:file|url):")
_TABLE_BORDER = re.compile(r"^ *(?:\+[-=+]+\+|=+(?: +=+)+)$", re.MULTILINE)
_UNSEEN = (nodes.comment, nodes.substitution_definition, nodes.pending, nodes.transition)

Line = tuple[str, int | None]  # with its line in the file, where docutils knows it


def to_markdown(source: Passage, report: Report) -> Passage:
    lines, origins = [], []
    origin = 1
    for text, known in _Writer(source, report).blocks(_parse(source, report).children, 0, 0):
        origin = max(origin, known or 0)
        lines.append(text)
        origins.append(source.line + origin - 1)
    return Passage("\n".join(lines) + "\n", source.line, tuple(origins))


def _plain_inliner() -> states.Inliner:
    """Leaves inline markup as text, because docutils takes quadratic time on some."""
    inliner = states.Inliner()  # which cannot be subclassed: it builds patterns from its own class
    vars(inliner)["parse"] = lambda text, *_: ([nodes.Text(text)], [])
    return inliner


def _parse(source: Passage, report: Report) -> nodes.document:
    def too_much(line: int) -> InvalidDocument:
        cause = (
            f"The reStructuredText has over {_MOST_LINES:,} lines or thousands of blocks, too much "
            f"for the limit of {limits.PROTOCOL_STEPS:,} steps"
        )
        return report.too_large(source.line + line, cause, "Split the document.")

    cells = sum(len(re.findall(r"[-=]+", border)) for border in _TABLE_BORDER.findall(source.text))
    if source.text.count("\n") > _MOST_LINES or cells > _MOST_CELLS:
        raise too_much(0)
    settings = frontend.get_default_settings(Parser)
    vars(settings).update(_SETTINGS)
    document = utils.new_document("", settings)
    visits, note_source = iter(range(_MOST_LINE_VISITS)), document.note_source

    def count_a_visit(name: str, offset: int) -> None:
        if next(visits, None) is None:
            raise too_much(offset or 0)
        note_source(name, offset)

    vars(document)["note_source"] = count_a_visit  # docutils calls it for each line that it reads
    try:
        Parser(inliner=_plain_inliner()).parse(with_plain_indents(source.text), document)
    except RecursionError:
        raise report.too_deep(source.line + (document.current_line or 1) - 1) from None
    except InvalidDocument:
        raise
    except Exception as error:  # on malformed input, docutils raises errors of many kinds
        line = source.line + (document.current_line or 1) - 1
        cause = (
            f"This is not valid reStructuredText ({excerpt(str(error)) or type(error).__name__})"
        )
        raise report.invalid(line, cause, "Check the table or directive here.") from None
    return document


class _Writer:
    def __init__(self, source: Passage, report: Report) -> None:
        self._source = source
        self._report = report

    def blocks(self, children: Iterable[nodes.Node], level: int, depth: int) -> Iterator[Line]:
        """`level` counts the sections around them, and `depth` the other blocks."""
        for child in children:
            if depth > limits.DOCUMENT_DEPTH:
                raise self._report.too_deep(self._line(child))
            lines = list(self._block(child, level, depth))
            yield from lines
            if lines and lines[-1][0]:
                yield "", None

    def _line(self, node: nodes.Node) -> int:
        return self._source.line + (node.line or 1) - 1

    def _block(self, node: nodes.Node, level: int, depth: int) -> Iterator[Line]:
        match node:
            case nodes.section():
                underline = node.children[0].line or 2
                yield f"{'#' * min(level + 1, 6)} {_inline(node.children[0])}", underline - 1
                yield "", None
                yield from self.blocks(node.children[1:], level + 1, depth)
            case nodes.bullet_list() | nodes.enumerated_list():
                yield from self._list(node, level, depth)
            case nodes.literal_block() | nodes.doctest_block() | nodes.math_block():
                yield from _fence(node)
            case nodes.system_message():
                yield from self._not_understood(node)
            case nodes.table():
                yield from _table(node)
            case nodes.target():
                yield from (
                    (f"[{n}]: {node['refuri']}", None) for n in node["names"] if "refuri" in node
                )
            case nodes.Admonition() if isinstance(node, nodes.Element):
                yield f"> **{node.tagname.capitalize()}:**", node.line
                inner = self.blocks(node.children, level, depth + 1)
                yield from ((f"> {text}".rstrip(), line) for text, line in inner)
            case nodes.TextElement() if not isinstance(node, _UNSEEN):
                yield _OPENS_A_BLOCK.sub(r"\\", _inline(node)), node.line
            case nodes.Element() if not isinstance(node, _UNSEEN):
                # To docutils an indented list is a quotation or a definition, so those are opened.
                yield from self.blocks(node.children, level, depth + 1)

    def _list(self, node: nodes.Element, level: int, depth: int) -> Iterator[Line]:
        items = (child for child in node.children if isinstance(child, nodes.list_item))
        for number, item in enumerate(items, node.get("start", 1)):
            marker = f"{number}. " if isinstance(node, nodes.enumerated_list) else "- "
            lines = iter(list(self.blocks(item.children, level, depth + 1))[:-1])
            first, line = next(lines, ("", item.line))
            if (
                len(item) > 1
                and isinstance(item[1], nodes.literal_block)
                and not item[1]["classes"]
            ):
                first = first.removesuffix(":")  # what is left of the `::` that opens the block
            yield marker + first, line
            yield from ((text and " " * len(marker) + text, line) for text, line in lines)

    def _not_understood(self, message: nodes.system_message) -> Iterator[Line]:
        """Keeps its source as text. So it goes for Sphinx's directives, and those switched off."""
        for block in message.findall(nodes.literal_block):
            block.line = message.get("line")
            line, text = self._line(block), block.astext()
            if _READS_A_FILE.match(text):
                cause = f"`{excerpt(text)}` was not followed: a document never reads another file"
                self._report.warn(line, cause, "Paste in what the steps need.")
            elif re.search(r"^ +(?:#|[0-9]+)\. ", text, re.MULTILINE):
                cause = f"The list inside `{excerpt(text.splitlines()[0])}` was not read as steps"
                self._report.warn(line, cause, "If it holds steps, move it out.")
            yield from _fence(block)


def _fence(node: nodes.Element) -> Iterator[Line]:
    text = node.astext()
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    classes = node["classes"]
    yield fence + (classes[1] if classes[:1] == ["code"] and classes[1:] else ""), node.line
    yield from ((line, None) for line in text.split("\n"))
    yield fence, None


def _table(node: nodes.table) -> Iterator[Line]:
    for number, row in enumerate(node.findall(nodes.row)):
        cells = [_inline(cell).replace("|", r"\|") for cell in row.children]
        yield f"| {' | '.join(cells)} |", next((p.line for p in row.findall(nodes.paragraph)), None)
        if number == 0:
            yield "|" + "---|" * len(cells), None


def _inline(node: nodes.Node) -> str:
    return _INLINE.sub(_as_markdown, " ".join(node.astext().split()))


def _as_markdown(found: re.Match[str]) -> str:
    if found["code"]:
        return f"`{found['code']}`"
    text = found["text"].strip() or found["target"] or ""
    if found["link"]:
        return f"[{text}]({found['target']})" if found["target"] else f"[{text}]"
    return text if found["role"] and found["target"] else f"`{found[0].split('`')[1]}`"
