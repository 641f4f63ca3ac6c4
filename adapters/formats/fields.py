"""Typed values from YAML nodes. Each is read as it was typed, or reported with its line.

A method that reports an error returns a stand-in, so that reading goes on to the next problem.
"""

import re
from collections.abc import Callable, Collection, Mapping
from difflib import get_close_matches
from typing import Any

from bythebook.adapters.formats.nodes import NO_BREAK_SPACE, QUOTE_IT, RETYPE_IT, Node, Tree
from bythebook.adapters.formats.problems import Report, excerpt
from bythebook.domain.validation import KeyPath

FieldReader = Callable[[Node, KeyPath], Any]

SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1, "ms": 0.001}
_DURATION_PART = r"([0-9]{1,9}(?:\.[0-9]{1,20})?) ?(ms|[dhms])"
DURATION = rf"(?:{_DURATION_PART} ?)+"

BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_COMMENT = re.compile(r"([ \t]+|\n +(?=#[0-9]))#(.*)")  # or "#42", wrapped onto the next line
_NESTED_ITEM = re.compile(r"\n[ \t]*+- ")
# What other tools call our keys.
_SYNONYMS = {
    "cmd": "run",
    "command": "run",
    "script": "run",
    "verify": "check",
    "name": "title",
    "title": "name",
    "inputs": "params",
    "enum": "choices",
    "options": "choices",
    "regex": "pattern",
    "when": "if",
    "condition": "if",
    "loop": "for_each",
    "rollback": "undo",
    "sleep": "wait",
    "delay": "wait",
    "equals": "is",
}


def resembles(word: str, keys: Collection[str]) -> bool:
    """Whether the word is one of the keys, or a slip of the hand away from one."""
    word = word.lower()[:100]
    shuffled = any(sorted(word) == sorted(key) and word[0] == key[0] for key in keys)
    return shuffled or bool(get_close_matches(word, keys, n=1, cutoff=0.8))


def nearest(word: str, keys: Collection[str]) -> str:
    word = word.lower()[:100]
    if _SYNONYMS.get(word) in keys:
        return _SYNONYMS[word]
    return get_close_matches(word, keys, n=1, cutoff=0)[0]


class Fields:
    def __init__(self, tree: Tree, report: Report) -> None:
        self.tree = tree
        self.report = report

    def mapping(self, node: Node, at: KeyPath, keys: Mapping[str, FieldReader]) -> dict[str, Any]:
        values = {}
        for key, value in self.pairs(node, at):
            if key.text in keys:
                values[key.text] = keys[key.text](value, (*at, key.text))
                continue
            fix = f"Did you mean `{nearest(key.text, keys)}`? The keys are {', '.join(keys)}."
            if NO_BREAK_SPACE.search(key.text):
                fix = RETYPE_IT
            elif node.style and value.is_empty:
                fix = f"Between braces a comma ends the text: put it in quotes. {fix}"
            self.report.error(key.line, f"Unknown key `{excerpt(key.text)}`", fix)
        return values

    def pairs(self, node: Node, at: KeyPath) -> list[tuple[Node, Node]]:
        if node.shape != "mapping":
            if not node.is_empty:
                self._expected("`key: value` pairs", node, at, "Write one pair on each line.")
            return []
        pairs: dict[str, tuple[Node, Node]] = {}
        for key, value in node.pairs:
            if key.shape != "text":
                self.report.error(key.line, "YAML reads the brackets or braces as a key", QUOTE_IT)
            elif key.text in pairs:
                first = pairs[key.text][0].line
                cause = f"Duplicate key `{excerpt(key.text)}`, first given on line {first}"
                self.report.error(key.line, cause, "Keep one. A new step starts with `- `.")
            else:
                pairs[key.text] = key, value
                self.report.lines[*at, key.text] = key.line
        return list(pairs.values())

    def items(self, node: Node, at: KeyPath, read: FieldReader) -> tuple[Any, ...]:
        if node.shape != "list":
            if not node.is_empty:
                self._expected("a list", node, at, "Start each item with `- `, on its own line.")
            return ()
        self.report.lines.update({(*at, n): item.line for n, item in enumerate(node.children)})
        return tuple(read(item, (*at, n)) for n, item in enumerate(node.children))

    def named(self, node: Node, at: KeyPath, read: FieldReader) -> dict[str, Any]:
        """A mapping whose keys are the author's own."""
        return {key.text: read(value, (*at, key.text)) for key, value in self.pairs(node, at)}

    def one_or_more(self, node: Node, at: KeyPath, read: FieldReader) -> tuple[Any, ...]:
        return self.items(node, at, read) if node.shape == "list" else (read(node, at),)

    def exact(self, node: Node, at: KeyPath) -> str:
        """Text in which spaces at either end count."""
        if node.shape != "text":
            self._expected("text", node, at, QUOTE_IT)
            return "?"
        if node.is_plain:
            self._check_comment(node)
            if node.text.startswith("\xa0"):
                self.report.warn(node.line, "This begins with a space of its own", RETYPE_IT)
            if _NESTED_ITEM.search(self.tree.source, node.start, node.end):
                self.report.error(
                    node.line,
                    "YAML joins the indented `- ` line below to this one",
                    "Line the items up, or put the text in a `|` block.",
                )
        return node.text

    def text(self, node: Node, at: KeyPath) -> str:
        return self.exact(node, at).strip()

    def prose(self, node: Node, at: KeyPath) -> str:
        """Markdown or a script, in which indentation counts."""
        text = self.exact(node, at)
        return text.strip("\n") if node.style in ("|", ">") else text

    def command(self, node: Node, at: KeyPath) -> str:
        is_inline = node.shape == "text" and node.style not in ("|", ">")
        if is_inline and "\n" in self.tree.source[node.start : node.end]:
            self.report.warn(
                node.line,
                "YAML joins the lines of this command into one",
                f"Write `{at[-1]}: |` to keep the lines, or `{at[-1]}: >` to join them.",
            )
        return self.prose(node, at)

    def sentence(self, node: Node, at: KeyPath) -> str:
        """An item of a list, which may hold a colon, as in `Deploy: staging first`."""
        if not self.is_sentence_with_colon(node):
            return self.text(node, at)
        value = node.children[1]
        if not value.is_plain:
            return self.tree.source[node.start : value.end]
        return (self.tree.source[node.start : value.start] + self.text(value, at)).strip()

    def is_sentence_with_colon(self, node: Node) -> bool:
        if node.shape != "mapping" or len(node.children) != 2:
            return False
        key, value = node.children
        is_inline = value.style in ("'", '"', "[") or value.is_plain
        return (
            key.shape == "text"
            and self.tree.source[node.start] != "{"
            and is_inline
            and node.start <= key.start <= value.start  # neither is an alias
            and (value.is_plain or "\n" not in self.tree.source[node.start : value.end])
        )

    def texts(self, node: Node, at: KeyPath) -> tuple[str, ...]:
        """A list of texts, or just one."""
        if node.shape == "text":
            return tuple(filter(None, [self.text(node, at)]))
        return tuple(filter(None, self.items(node, at, self.sentence)))

    def boolean(self, node: Node, at: KeyPath) -> bool:
        if node.text.lower() not in BOOLEANS:
            self._expected("true or false", node, at, "Write `true` or `false`.")
        return BOOLEANS.get(node.text.lower(), False)

    def choice(self, node: Node, at: KeyPath, choices: tuple[str, ...]) -> str:
        if node.text in choices:
            return node.text
        self._expected(" or ".join(choices), node, at, f"Write `{nearest(node.text, choices)}`.")
        return choices[0]

    def count(self, node: Node, at: KeyPath) -> int:
        if re.fullmatch("[0-9]{1,9}", node.text):
            return int(node.text)
        self._expected("a whole number", node, at, "Write a number such as 3.")
        return 0

    def duration(self, node: Node, at: KeyPath) -> float | None:
        text = node.text + "s" if re.fullmatch("[0-9.]+", node.text) else node.text
        if len(text) < 100 and re.fullmatch(DURATION, text):
            parts = re.findall(_DURATION_PART, text)
            seconds = round(sum(float(number) * SECONDS[unit] for number, unit in parts), 3)
            if 0 < seconds < 1e9:
                return seconds
        self._expected("a length of time", node, at, "Write it as in 90s, 5m or 1h30m.")
        return None

    def _check_comment(self, node: Node) -> None:
        comment = _COMMENT.match(self.tree.source, node.end)
        if not comment:
            return
        gap, remark = comment.groups()
        cause = f"YAML drops `{excerpt('#' + remark)}` as a comment"
        fix = "If it is part of the text, put it in quotes. If not, write it as `  # comment`."
        splits_a_quote = any(
            node.text.count(quote) % 2 and remark.count(quote) % 2 for quote in '"`'
        ) or bool(re.search(r"(^|[\s=])'[^']*$", node.text) and "'" in remark)
        if remark[:1].strip() or splits_a_quote:
            self.report.error(node.line, cause, fix)
        elif gap == " ":
            self.report.warn(node.line, cause, fix)

    def _expected(self, what: str, node: Node, at: KeyPath, fix: str) -> None:
        key = next((part for part in reversed(at) if isinstance(part, str)), None)
        subject = "The front matter" if key is None else f"`{excerpt(key)}`"
        if at and isinstance(at[-1], int):
            subject = f"An item of {subject}"
        found = f"YAML reads it as a {node.shape}"
        if node.shape == "text":
            found = f"it is `{excerpt(node.text)}`" if node.text else "it is empty"
        fix = RETYPE_IT if NO_BREAK_SPACE.search(node.text) else fix
        self.report.error(node.line, f"{subject} must be {what}, but {found}", fix)
