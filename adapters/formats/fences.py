"""Code fences that hold more than code."""

import re
from dataclasses import replace

from bythebook.adapters.formats.outline import Block, Outline
from bythebook.adapters.formats.source import Passage

_OPENING = re.compile(r" *(?P<fence>`{3,}|~{3,}) *(?P<language>\S*)")
_BOX = re.compile(r" *(?:[-+*]|[0-9]+[.)]) +\[[ xX]\] ")
_MARKDOWN = ("", "md", "markdown", "gfm", "text", "txt", "plain", "plaintext")
_SHELLS = ("", "sh", "bash", "zsh", "shell", "console", "shell-session", "powershell", "sql")


def is_command(outline: Outline, block: Block) -> bool:
    opening = _opening(outline, block)
    return opening is not None and opening["language"].lower() in _SHELLS


def is_checklist(outline: Outline, block: Block) -> bool:
    """One that is fenced so that it can be pasted into a ticket."""
    opening = _opening(outline, block)
    if opening is None or opening["language"].lower() not in _MARKDOWN:
        return False
    return sum(bool(_BOX.match(line)) for line in outline.lines[block.start : block.end]) > 1


def is_unclosed(outline: Outline, block: Block) -> bool:
    opening = _opening(outline, block)
    if opening is None:
        return False
    last = outline.lines[block.end - 1].strip()
    is_closing = last.startswith(opening["fence"]) and not last.strip("`~")
    return block.end - block.start == 1 or not is_closing


def opened(outline: Outline, source: Passage, fences: list[Block]) -> Passage:
    """The document without these fences, so that what they held is read as Markdown."""
    lines = outline.lines.copy()
    for block in fences:
        lines[block.start] = ""
        if not is_unclosed(outline, block):
            lines[block.end - 1] = ""
    return replace(source, text="\n".join(lines))


def _opening(outline: Outline, block: Block) -> re.Match[str] | None:
    return _OPENING.match(outline.lines[block.start]) if block.type == "fence" else None
