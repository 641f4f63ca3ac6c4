"""From a file as it was saved to the text that it means, or to a way to convert the file."""

import codecs
import re
import shlex
from dataclasses import dataclass
from pathlib import PurePath

from bythebook.adapters.formats.problems import Problem, Report, listed
from bythebook.domain import limits

_NOT_TEXT = re.compile(r"[\x00\ud800-\udfff]")
_OPENING = re.compile(r"\n*---\xa0*\n")
_CLOSING = re.compile(r"^(?:---|\.\.\.)\xa0*$", re.MULTILINE)
_FIRST_KEY = re.compile(r"""(?:\n|[ ]*\#.*\n)*+[ ]*(?:\{|["']?[\w.-][\w .-]*["']?:)""")
_POLICY = re.compile(r"""(?:^|\A\s*\{\s*)["']?kind["']?:\s+["']?policy\b""", re.MULTILINE)
_NO_BREAK = "\xa0\u2007\u202f"
# Where YAML needs a real space: in an indent, or after a dash, a key or a comma between brackets.
_MISPLACED = re.compile(
    rf"""(?: *|[^'"#]*[:-]|[^'"#\[{{]*+[\[{{][^'"]*,)(?P<space>[{_NO_BREAK}])"""
)

MARKDOWN = (".md", ".markdown", ".mdx")
_INDENT_AND_MARKER = re.compile(r"(?m)^[ \xa0]*+(?:(?:[-+*]|[0-9]+[.)]|#+\.?)[ \xa0]+)?")
YAML = (".yaml", ".yml")
RESTRUCTURED_TEXT = (".rst", ".rest")

_TO_MARKDOWN = "-t gfm --wrap=none -o {new}"
_ASCIIDOC = "asciidoctor -b docbook -o - {old} | pandoc -s -f docbook " + _TO_MARKDOWN
_BY_PANDOC = (
    ".docx",
    ".odt",
    ".rtf",
    ".html",
    ".htm",
    ".org",
    ".textile",
    ".wiki",
    ".tex",
    ".ipynb",
)
# By suffix: the command that converts it.
OTHERS = {
    **dict.fromkeys((".adoc", ".asciidoc", ".asc"), _ASCIIDOC),
    **dict.fromkeys(_BY_PANDOC, "pandoc {old} " + _TO_MARKDOWN),
    ".mediawiki": "pandoc -f mediawiki {old} " + _TO_MARKDOWN,
    ".pdf": "pdftotext -layout {old} {new}",
}
_OPENS_AS = {
    ".adoc": re.compile(r"(?:(?://|:\w).*\n|\n)*+= \S"),
    ".html": re.compile(r"\s*<(?:!doctype html|html)\b", re.IGNORECASE),
}
_ONLY_IN_RST = re.compile(r"^(?:#\. |\.\. [\w-]+::)", re.MULTILINE)
_ONLY_IN_MARKDOWN = re.compile(r"^(?:```|#{1,6} )", re.MULTILINE)


@dataclass(frozen=True)
class Passage:
    text: str
    line: int  # of the file, where the text starts
    origins: tuple[int, ...] = ()  # the file's line for each of its own, if it was translated


def suffix_of(path: str | None) -> str:
    return PurePath(path or "").suffix.lower()


def guessed_suffix(path: str | None, text: str) -> str:
    """The file's own, if that names a markup, and else the one that the text calls for."""
    if (suffix := suffix_of(path)) in (*MARKDOWN, *RESTRUCTURED_TEXT, *OTHERS):
        return suffix
    if _ONLY_IN_RST.search(text) and not _ONLY_IN_MARKDOWN.search(text):
        return ".rst"
    return next((suffix for suffix, opening in _OPENS_AS.items() if opening.match(text)), ".md")


def refuse_others(suffix: str, report: Report) -> None:
    if suffix in OTHERS:
        old = PurePath(report.path or f"FILE{suffix}")
        paths = {"old": shlex.quote(str(old)), "new": shlex.quote(str(old.with_suffix(".md")))}
        cause = f"Only Markdown and reStructuredText are read, not {suffix} files"
        raise report.invalid(1, cause, f"Convert it: {OTHERS[suffix].format(**paths)}")


def decode(source: str | bytes, report: Report) -> str:
    """The text with LF line ends, no byte order mark and no trailing spaces."""
    data = source.encode(errors="replace") if isinstance(source, str) else source
    if len(data) > limits.DOCUMENT_BYTES:
        cause = f"The document is too large; the limit is 1 MiB ({limits.DOCUMENT_BYTES:,} bytes)"
        raise report.too_large(1, cause, "Split it, or link to the long parts.")
    text = source if isinstance(source, str) else _decode_bytes(source, report)
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if found := _NOT_TEXT.search(text):
        raise report.invalid(
            text.count("\n", 0, found.start()) + 1,
            f"This is not text: it holds the character U+{ord(found[0]):04X}",
            "Save it as Markdown in UTF-8.",
        )
    if not text.strip():
        raise report.invalid(1, "The document is empty", "`bythebook new NAME` starts one.")
    return "\n".join(line.rstrip(" \t") for line in text.split("\n")).rstrip("\n") + "\n"


def split(text: str, report: Report) -> tuple[Passage | None, Passage]:
    """The front matter, if there is any, and the Markdown. Plain YAML is all front matter."""
    opening = _OPENING.match(text)
    keys = text[opening.end() :] if opening else text
    if suffix_of(report.path) in YAML or (_is_a_policy(keys) and _is_all_yaml(keys)):
        return Passage(text, 1), Passage("", 1)
    if not opening:
        return None, Passage(text, 1)
    start = opening.end()
    line = text.count("\n", 0, start) + 1
    closing = _CLOSING.search(text, start)
    has_keys = _FIRST_KEY.match(text, start) is not None
    if not closing and has_keys:
        raise report.invalid(line - 1, "The front matter never ends", "End it with a `---` line.")
    if not closing:
        return None, Passage(text, 1)
    front = text[start : closing.start()]
    if not has_keys and front.strip() and not re.search(r"^\w+:", front, re.MULTILINE):
        return None, Passage(text, 1)  # Markdown between two rules
    return Passage(front, line), Passage(text[closing.end() + 1 :], line + front.count("\n") + 1)


def _is_a_policy(text: str) -> bool:
    return bool(_FIRST_KEY.match(text) and _POLICY.search(_CLOSING.split(text, maxsplit=1)[0]))


def _is_all_yaml(keys: str) -> bool:
    """A second policy in a file must not be taken for the Markdown of the first."""
    _, *rest = _CLOSING.split(keys, maxsplit=1)
    return not rest or _is_a_policy(rest[0])


def no_break_spaces(front_matter: Passage, report: Report) -> list[Problem]:
    """Pasted from a web page they look like spaces, and YAML misreads the lines that have them."""
    lines = enumerate(front_matter.text.split("\n"), front_matter.line)
    found = {n: space for n, line in lines if (space := _MISPLACED.match(line))}
    if not found:
        return []
    first = min(found)
    cause = f"The front matter has a no-break space (U+{ord(found[first]['space']):04X})"
    fix = f"Type a plain space in its place, on line {listed(list(map(str, found)))}."
    return [Problem(report.path, first, f"{cause} where YAML needs a plain one", fix)]


def with_plain_indents(markup: str) -> str:
    """Pasted from a web page, a no-break space would hide a list item or a heading."""
    return _INDENT_AND_MARKER.sub(lambda found: found[0].replace("\xa0", " "), markup)


def _decode_bytes(data: bytes, report: Report) -> str:
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, errors="replace").count("\n") + 1
        cause = f"The file is not valid {encoding.upper()}"
        raise report.invalid(line, cause, "Save it as UTF-8.") from None
