"""Long text, a page or a section at a time.

A page ends before a section if it can, then before a paragraph, then at the end of a line.
It says which sections come after it, so that none is lost on the reader.
"""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from bythebook.domain.errors import Refused
from bythebook.domain.text import one_line, printable, quoted

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

SIZE = 7_000  # characters; with the lines around it, under the 10,000 that a host lets through

_PARAGRAPH, _LINE = 100, 101
_NAMED = 16
_QUOTE = quoted("\n")


class Line(NamedTuple):
    """One line as it is shown. The lower its level, the better a place to begin a page."""

    text: str
    level: int = _LINE
    title: str = ""  # of the section that it opens, which lasts until one that is no deeper


@dataclass(frozen=True)
class Page:
    lines: list[str]
    number: int
    count: int
    unfinished: str  # the section that goes on overleaf, if one does
    later: list[tuple[str, int]]  # the sections on later pages, each with its page
    unnamed: int  # how many further, deeper ones there are

    def left_out(self, *, with_pages: bool = True) -> str:
        """A sentence on what follows this page."""
        parts = [f"the rest of {_named(self.unfinished)}"] if self.unfinished else []
        parts += [_named(title) + f" (page {n})" * with_pages for title, n in self.later]
        parts += [f"{self.unnamed} more sections"] if self.unnamed else []
        return f"Left out: {', '.join(parts) or 'the rest'}."


def excerpt(text: str, size: int, how: str) -> list[str]:
    """At most `size` characters of users' Markdown, quoted, and `how` to read any more."""
    if len(whole := quoted(text)) <= size:
        return whole.splitlines()
    first = page(markdown(text), size=size)
    return first.lines + [f"{first.left_out(with_pages=False)} {how}"] * (first.count > 1)


def markdown(text: str, under: int = 0) -> list[Line]:
    """Users' Markdown, quoted. Its headings open sections inside one of the level `under`."""
    typed = printable(text).splitlines()
    lines = [Line(_QUOTE + line) for line in typed]
    tokens = _parser().parse("\n".join(typed))
    for n, token in enumerate(tokens):
        if token.map is None or (token.level and token.type != "list_item_open"):
            continue
        line = lines[token.map[0]]
        if token.type == "heading_open" and (title := tokens[n + 1].content):
            lines[token.map[0]] = Line(line.text, under + int(token.tag[1]), title)
        elif n and tokens[n - 1].type != "heading_close":  # a heading stays with what it heads
            lines[token.map[0]] = Line(line.text, _PARAGRAPH)
    return lines


def section(lines: Sequence[Line], name: str) -> list[Line]:
    """Every section of that title or, failing that, whose title begins with it or holds it."""
    wanted = _folded(name).removesuffix("…")
    titles = {n: _folded(line.title) for n, line in enumerate(lines) if line.title}
    starts = (
        {n for n, title in titles.items() if title == wanted}
        or {n for n, title in titles.items() if title.startswith((f"{wanted} ", f"{wanted}. "))}
        or {n for n, title in titles.items() if wanted in title}
    )
    if not starts:
        known = ", ".join(_named(lines[n].title) for n in _outermost(lines, list(titles)))
        fix = f"The sections include {known}." if known else "It has none, so read it by page."
        raise Refused("not_found", f"There is no section {_named(name)}. {fix}")
    found, inside = [], None
    for n, line in enumerate(lines):
        if inside is None or line.level <= inside:
            inside = line.level if n in starts else None
        if inside is not None:
            found.append(line)
    return found


def page(lines: Sequence[Line], number: int = 1, size: int = SIZE) -> Page:
    if sum(len(line.text) + 1 for line in lines) > size + 1:
        lines = [part for line in lines for part in _wrapped(line, size * 2 // 3)]
    cuts = [0, *_cuts(lines, size), len(lines)]
    count = len(cuts) - 1
    if not 1 <= number <= count:
        raise Refused("invalid_argument", f"There is no page {number}. The last is page {count}.")
    start, end = cuts[number - 1 : number + 1]
    page_of = {
        n: later
        for later in range(number + 1, count + 1)
        for n in range(cuts[later - 1], cuts[later])
        if lines[n].title
    }
    named = _outermost(lines, list(page_of))
    around = (e.title for e in reversed(lines[:end]) if e.title and e.level < lines[end].level)
    return Page(
        [line.text for line in lines[start:end]],
        number,
        count,
        unfinished=next(around, "") if number < count else "",
        later=[(lines[n].title, page_of[n]) for n in named],
        unnamed=len(page_of) - len(named),
    )


def _cuts(lines: Sequence[Line], size: int) -> Iterator[int]:
    """Where each page but the first begins. None ends before it is a third full."""
    start = 0
    while True:
        filled, best = 0, None
        for n in range(start, len(lines)):
            if filled > size // 3 and (best is None or lines[n].level <= lines[best].level):
                best = n
            filled += len(lines[n].text) + 1
            if filled > size + 1 and n > start:
                start = best or n
                break
        else:
            return
        yield start


def _wrapped(line: Line, width: int) -> list[Line]:
    """Only a word that is wider than a line is broken, as in a script with no spaces."""
    if len(line.text) <= width:
        return [line]
    first, *rest = textwrap.wrap(
        line.text, width, subsequent_indent=_QUOTE, break_on_hyphens=False, replace_whitespace=False
    )
    return [line._replace(text=first), *map(Line, rest)]


def _outermost(lines: Sequence[Line], starts: list[int]) -> list[int]:
    return sorted(sorted(starts, key=lambda n: lines[n].level)[:_NAMED])


def _folded(title: str) -> str:
    return " ".join(title.casefold().split())


def _named(title: str) -> str:
    return f'"{one_line(title, 60)}"'


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # slow to import, and most text is short

    return MarkdownIt().disable("inline")
