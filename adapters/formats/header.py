"""Front matter that was written for other tools, whose authors never promised valid YAML."""

import re
from pathlib import PurePath

from bythebook.adapters.formats.nodes import BOOLEANS, Node, Tree
from bythebook.adapters.formats.problems import InvalidDocument, Report
from bythebook.adapters.formats.source import Passage

_KEY = re.compile(r"""^["']?(\w[\w-]*)["']? *:(?!\S)""", re.MULTILINE)
_COMMENT = re.compile(r"(?:^| {2})#(?: .*)?$", re.MULTILINE)
_NAMES_ITS_FOLDER = ("readme", "index", "_index", "skill")


class Header:
    """A value that YAML would reject or cut short is taken as it was typed."""

    def __init__(self, front_matter: Passage | None, report: Report) -> None:
        self._report = report
        self._entries: dict[str, list[Passage]] = {}
        self.tree = self._parse(front_matter) if front_matter else None
        self._parsed = {key.text: value for key, value in self.tree.root.pairs} if self.tree else {}
        if front_matter:
            self._split(front_matter)
        self.keys = [*dict.fromkeys([*self._parsed, *self._entries])]

    @property
    def description(self) -> str:
        return self.text("description") or self.text("about")

    @property
    def disables_model_invocation(self) -> bool:
        keys = ("disable-model-invocation", "disable_model_invocation")
        return any(BOOLEANS.get(self.text(key).lower()) for key in keys)

    def name(self, heading: str = "", is_sure: bool = False) -> str:
        """The best name on offer. `is_sure` says that the heading is a title, not a chapter."""
        given = self.text("name") or (heading if is_sure else "") or self.text("title") or heading
        if given or self._report.path is None:
            return " ".join(given.split())
        path = PurePath(self._report.path)
        stem = re.sub(r"(\.(sop|html))?\.\w+$", "", path.name)
        return (path.parent.name or stem) if stem.lower() in _NAMES_ITS_FOLDER else stem

    def line(self, key: str) -> int:
        return self._entries[key][0].line if key in self._entries else 1

    def text(self, key: str) -> str:
        node, typed = self._value(key)
        if typed is None or (node is not None and node.shape == "text" and node.style):
            return node.text.strip() if node else ""
        if node is None and typed[:1] in ("'", '"') and typed.endswith(typed[0]):
            return typed[1:-1].strip()  # quoted, but with bare quotes inside
        if node is not None and node.is_plain and typed.startswith(f"{node.text} # "):
            cause = f"YAML drops the end of `{key}` as a comment"
            self._report.warn(self.line(key), cause, "If it is part of the text, put it in quotes.")
            return node.text
        return typed

    def texts(self, key: str) -> tuple[str, ...]:
        node, _ = self._value(key)
        items = [item.text for item in node.children] if node and node.shape == "list" else None
        return tuple(
            filter(None, map(str.strip, self.text(key).split(",") if items is None else items))
        )

    def _value(self, key: str) -> tuple[Node | None, str | None]:
        """What YAML makes of the key's value, and what was typed."""
        if key not in self._entries:
            return self._parsed.get(key), None
        entry, *repeats = self._entries[key]
        self._report.lines[key,] = entry.line
        for repeat in repeats[:1]:
            cause = f"Duplicate key `{key}`, first given on line {entry.line}"
            self._report.error(repeat.line, cause, "Keep one.")
        tree = self._parse(entry)
        values = tree.root.children[1:] if tree and not tree.swallowed else []
        typed = _COMMENT.sub("", entry.text.partition(":")[2])
        return (values[0] if values else None), " ".join(typed.split())

    def _split(self, front_matter: Passage) -> None:
        text, line, counted = front_matter.text, front_matter.line, 0
        keys = list(_KEY.finditer(text))
        for key, following in zip(keys, [*keys[1:], None], strict=False):
            line, counted = line + text.count("\n", counted, key.start()), key.start()
            entry = text[key.start() : following.start() if following else None]
            self._entries.setdefault(key[1], []).append(Passage(entry, line))

    def _parse(self, source: Passage) -> Tree | None:
        try:
            return Tree(source, self._report)
        except InvalidDocument as refusal:
            if refusal.code == "too_large":
                raise
            return None
