"""tree-sitter's grammar of bash, and the mending of the lines that it is known to misread."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

from bythebook.domain.limits import SHELL_LINE_BYTES, SHELL_LINE_WORDS

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_MOST_MENDS = 20
# The grammar's time can grow with the square of a line: it reads the rest again for each stray
# `)`, and tries every grouping of a pipeline that is unfinished.
_MOST_PASSES, _MOST_PIPES = 200, 4_000
_MOST_NODES = 6 * SHELL_LINE_WORDS
_CHUNK = 64
_ONE_LINE = {"command", "file_redirect", "redirected_statement"}
_LINE_END = re.compile(rb"(?<!\\)\n")


class Unreadable(Exception):
    """The line has a syntax error, or is beyond the grammar."""


def parse(line: str) -> Node:
    from tree_sitter import Parser

    source = line.encode(errors="replace") + b"\n"
    allowance = iter(range(_MOST_PASSES * len(source) // _CHUNK))
    for _ in range(_MOST_MENDS):
        if len(source) > _MOST_PASSES and not _is_affordable(source, allowance):
            raise Unreadable("it is too intricate to read")
        root = Parser(_bash()).parse(source).root_node
        if not (mends := sorted(set(_mends(root, source)), reverse=True)):
            break
        for start, end, mended in mends:
            source = source[:start] + mended + source[end:]
    if root.has_error or mends:
        faults = [node for node in descendants(root) if node.is_error or node.is_missing]
        raise Unreadable(_fault(faults[0] if faults else root))
    return root


def text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def descendants(node: Node) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        waiting.extend(reversed(node.children))


@cache
def _bash() -> Language:
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _is_affordable(source: bytes, allowance: Iterator[int]) -> bool:
    """It counts the chunks that are read, and not time, so that every machine says the same."""
    from tree_sitter import Parser

    def chunk(at: int, _: object) -> bytes:
        return b"" if next(allowance, None) is None else source[at : at + _CHUNK]

    if len(source) > SHELL_LINE_BYTES + 1 or source.count(b"|") > _MOST_PIPES:
        return False
    nodes = Parser(_bash()).parse(chunk).root_node.descendant_count
    return nodes <= _MOST_NODES and next(allowance, None) is not None


def _mends(root: Node, source: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Edits that mean nothing to a shell, and make the grammar read the line as a shell does."""
    for node in descendants(root):
        if node.type == "``" and text(node) != "``":  # two substitutions, taken for an empty one
            yield node.start_byte + 1, node.end_byte - 1, b' "" '
        elif node.type == "<" and source.startswith(b"<>", node.start_byte):
            yield node.start_byte, node.start_byte + 2, b">"
        elif node.type == "heredoc_start" and text(node).endswith(";"):
            # This makes it an error, where the next command would be taken for arguments.
            yield node.end_byte - 1, node.end_byte, b" ;"
        elif node.type == "word" and source.startswith(b"\n\\", node.start_byte):
            yield node.start_byte + 1, node.start_byte + 1, b" "  # it was run into the line before
        elif node.type in _ONE_LINE:
            parts = [part for part in node.children if part.type != "comment"]
            for left, right in pairwise(parts):
                if source[left.end_byte : right.start_byte] == b"\\\n":  # inside one word
                    yield left.end_byte, right.start_byte, b""
                elif _LINE_END.search(source, left.end_byte, right.start_byte + 1):
                    yield left.end_byte, left.end_byte, b";"  # the command was run into the next


def _fault(node: Node) -> str:
    if node.is_missing:
        return f"{'a word' if node.is_named else f'`{node.type}`'} is missing"
    return f"`{text(node).strip().partition(chr(10))[0][:40]}` is unfinished or out of place"
