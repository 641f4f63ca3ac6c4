"""Which markup a file is in. One that cannot be read is refused, with a way to convert it."""

import re
import shlex
from pathlib import PurePath

from bythebook.adapters.formats.problems import Report

MARKDOWN = (".md", ".markdown", ".mdx")
RESTRUCTURED_TEXT = (".rst", ".rest")

_TO_MARKDOWN = "-t gfm --wrap=none -o {new}"
_ASCIIDOC = (
    "AsciiDoc",
    "asciidoctor -b docbook -o - {old} | pandoc -s -f docbook " + _TO_MARKDOWN,
)
_BY_PANDOC = {
    ".docx": ("a Word document", "docx"),
    ".odt": ("an OpenDocument text", "odt"),
    ".rtf": ("Rich Text", "rtf"),
    ".html": ("HTML", "html"),
    ".htm": ("HTML", "html"),
    ".org": ("Org", "org"),
    ".textile": ("Textile", "textile"),
    ".mediawiki": ("MediaWiki markup", "mediawiki"),
    ".wiki": ("MediaWiki markup", "mediawiki"),
    ".tex": ("LaTeX", "latex"),
    ".ipynb": ("a Jupyter notebook", "ipynb"),
}
# By suffix: the name of the format, and the command that converts it.
OTHERS = {
    **dict.fromkeys((".adoc", ".asciidoc", ".asc"), _ASCIIDOC),
    ".pdf": ("PDF", "pdftotext -layout {old} {new}"),
    **{
        suffix: (name, f"pandoc -f {reader} {{old}} {_TO_MARKDOWN}")
        for suffix, (name, reader) in _BY_PANDOC.items()
    },
}

_OPENS_AS = {
    ".adoc": re.compile(r"(?:(?://|:\w).*\n|\n)*+= \S"),
    ".html": re.compile(r"\s*<(?:!doctype html|html)\b", re.IGNORECASE),
}
_ONLY_IN_RST = re.compile(r"^(?:#\. |\.\. [\w-]+::)", re.MULTILINE)
_ONLY_IN_MARKDOWN = re.compile(r"^(?:```|#{1,6} )", re.MULTILINE)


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
        name, command = OTHERS[suffix]
        old = PurePath(report.path or f"FILE{suffix}")
        paths = {"old": shlex.quote(str(old)), "new": shlex.quote(str(old.with_suffix(".md")))}
        cause = f"This is {name}, and only Markdown and reStructuredText are read"
        raise report.invalid(1, cause, f"Convert it: {command.format(**paths)}")
