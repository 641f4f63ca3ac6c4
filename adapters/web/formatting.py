"""Values and the engine's words, as a page shows them. Users' text stays text."""

import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from markdown_it import MarkdownIt
from markupsafe import Markup

from bythebook.domain.documents import PLACEHOLDER
from bythebook.domain.errors import Refused
from bythebook.domain.text import counted, one_line, printable
from bythebook.projections.diff import Edit
from bythebook.projections.keys import Key
from bythebook.projections.views import worded

_BACKTICKS = re.compile(r"`([^`\n]+)`")
_PROSE = ("title", "name", "kind", "description", "body", "area", "tags", "triggers")
_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))

# An image would be a request to another host, so it is left as a link.
_markdown = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")


def visible(value: object) -> object:
    """Every value passes here, so that no control character can hide or reorder a command."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def url(path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given)}" if given else path


def markdown(text: str) -> Markup:
    tokens = _markdown.parse(printable(text))
    for token in tokens:
        if token.type.startswith("heading_"):  # below the page's own headings
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
        token.attrs.pop("style", None)  # a column's alignment, which the CSP would refuse
        for link in (child for child in token.children or () if child.type == "link_open"):
            link.attrSet("rel", "nofollow noreferrer")
    return Markup(_markdown.renderer.render(tokens, _markdown.options, {}))


def with_placeholders(title: str) -> Markup:
    return _marked(PLACEHOLDER, title, "var")


def title_markup(title: str) -> Markup:
    """A title as it is written: with its emphasis, code and placeholders, and links as text."""
    (line,) = _markdown.parseInline(printable(title))
    tokens = [token for token in line.children or () if not token.type.startswith("link_")]
    html = _markdown.renderer.render(tokens, _markdown.options, {})
    return Markup(PLACEHOLDER.sub(r"<var>\1</var>", html))


def with_code(message: str) -> Markup:
    """The engine's messages put keys and commands in backticks."""
    return _marked(_BACKTICKS, message, "code")


def _marked(pattern: re.Pattern[str], text: str, tag: str) -> Markup:
    """The pattern has one group, so every second part is what it caught."""
    parts = enumerate(pattern.split(printable(text)))
    wrap = Markup(f"<{tag}>{{}}</{tag}>").format
    return Markup().join(wrap(part) if n % 2 else part for n, part in parts)


def when(moment: datetime, style: str = "minute") -> Markup:
    """In UTC. The page's script puts it in the reader's own zone."""
    utc = moment.astimezone(UTC)
    text = f"{utc:%Y-%m-%d %H:%M:%S} UTC" if style == "second" else f"{utc:%Y-%m-%d %H:%M} UTC"
    stamp = utc.isoformat(timespec="seconds")
    return Markup('<time datetime="{}" data-style="{}">{}</time>').format(stamp, style, text)


def duration(seconds: float | None) -> str:
    """In its two largest units."""
    if seconds is None:
        return "\N{EN DASH}"
    left, parts = round(max(seconds, 0)), list[str]()
    for unit, size in _UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count} {unit}" if count else "")
    return " ".join(filter(None, parts[:2])) or "under 1 s"


def as_json(value: object, indent: int | None = 2) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def words(name: str) -> str:
    return name.replace("_", " ").replace(".", " ").capitalize()


def by_key(flat: dict[str, Key]) -> dict[str, dict[str, Key]]:
    """Gathers `approval.by` and `approval.count` under `approval`, as `by` and `count`."""
    gathered: dict[str, dict[str, Key]] = {}
    for name, key in flat.items():
        head, _, rest = name.partition(".")
        gathered.setdefault(head, {})[rest] = key
    return gathered


def caution(edit: Edit) -> str | None:
    """What kind of change it is, if it is one that a reviewer must not miss: any but prose."""
    if edit.is_command:
        return "command"
    return None if edit.key in _PROSE or edit.key.endswith(".description") else "safeguard"


_BY_CODE = {
    "held": "This waits for a person. Answer the hold below, then do it again.",
    "stale_proposal": (
        "The entry got a new version while you were reading, so nothing was accepted. The changes "
        "below are now against that version: read them again."
    ),
    "stale_version": (
        "The entry got a new version while you were writing. Read what yours would undo, and "
        "confirm it under the text."
    ),
}
_SENTENCE_END = re.compile(r"(?<=\.) +(?=[A-Z`])")
_FOR_A_TERMINAL = re.compile(r"`bythebook |(?<![\w-])--[a-z]")
_SUGGESTED_COMMAND = re.compile(r"(?<=`)bythebook [^`\n]+(?=`)")


def in_quotes(text: str) -> str:
    return f"“{one_line(text, 150)}”"


def for_a_person(refusal: Refused) -> str:
    return _BY_CODE.get(refusal.code, refusal.message)


def with_store(message: str, db_option: str) -> str:
    """Without it, a command that a message suggests would open another store."""
    return _SUGGESTED_COMMAND.sub(lambda command: f"{command[0]} {db_option}", message)


def fix_in_the_editor(fix: str) -> str:
    """The editor's Convert stands in for the commands and flags that `lint` suggests."""
    sentences = _SENTENCE_END.split(fix)
    kept = [each for each in sentences if not _FOR_A_TERMINAL.search(each)]
    return fix if kept == sentences else " ".join([*kept, "Convert it, below, to correct it here."])


FILTERS: dict[str, Callable[..., Any]] = {
    each.__name__: each
    for each in (
        *(markdown, with_placeholders, with_code, when, duration, counted, words),
        *(title_markup, worded, by_key, caution, as_json),
        *(for_a_person, with_store, fix_in_the_editor),
    )
}
