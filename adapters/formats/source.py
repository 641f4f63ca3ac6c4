"""From a file as it was saved to the text that it means."""

import codecs
import re
from dataclasses import dataclass

from bythebook.adapters.formats.problems import InvalidDocument, Problem, Report, listed
from bythebook.domain import limits

_NOT_TEXT = re.compile(r"[\x00\ud800-\udfff]")
_OPENING = re.compile(r"\n*---\n")
_CLOSING = re.compile(r"^(?:---|\.\.\.)$", re.MULTILINE)
_FIRST_KEY = re.compile(r"""(?:\n|[ ]*\#.*\n)*+[ ]*(?:\{|["']?[\w.-][\w .-]*["']?:)""")
_NO_BREAK = "\xa0\u2007\u202f"
_FRONT_MATTER = re.compile(rf"\n*---[{_NO_BREAK} ]*\n(?:(?!---|\.\.\.).*\n)*+(?:---|\.\.\.).*")
# Where YAML needs a real space: in an indent, or after a dash, a key or a comma between brackets.
_MISPLACED = re.compile(
    rf"""(?: *|[^'"#]*[:-]|[^'"#\[{{]*+[\[{{][^'"]*,)(?P<space>[{_NO_BREAK}])"""
)


@dataclass(frozen=True)
class Passage:
    text: str
    line: int  # of the file, where the text starts
    origins: tuple[int, ...] = ()  # the file's line for each of its own, if it was translated


def decode(source: str | bytes, report: Report) -> str:
    """The text with LF line ends, no byte order mark and no trailing spaces."""
    if len(source) > limits.DOCUMENT_BYTES:
        raise _too_large(report)
    text = source if isinstance(source, str) else _decode_bytes(source, report)
    if isinstance(source, str) and len(text.encode(errors="replace")) > limits.DOCUMENT_BYTES:
        raise _too_large(report)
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
    """The front matter, if there is any, and the Markdown."""
    opening = _OPENING.match(text)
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


def no_break_spaces(text: str, report: Report) -> list[Problem]:
    """Pasted from a web page they look like spaces, and YAML misreads the lines that have them."""
    front_matter = _FRONT_MATTER.match(text)
    lines = front_matter[0].split("\n") if front_matter else []
    found = {n: space for n, line in enumerate(lines, 1) if (space := _MISPLACED.match(line))}
    if not found:
        return []
    first = min(found)
    cause = f"The front matter has a no-break space (U+{ord(found[first]['space']):04X})"
    fix = f"Type a plain space in its place, on line {listed(list(map(str, found)))}."
    return [Problem(report.path, first, f"{cause} where YAML needs a plain one", fix)]


def _decode_bytes(data: bytes, report: Report) -> str:
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, errors="replace").count("\n") + 1
        cause = f"The file is not valid {encoding.upper()}"
        raise report.invalid(line, cause, "Save it as UTF-8.") from None


def _too_large(report: Report) -> InvalidDocument:
    cause = f"The document is too large; the limit is 1 MiB ({limits.DOCUMENT_BYTES:,} bytes)"
    return report.too_large(1, cause, "Split it, or link to the long parts.")
