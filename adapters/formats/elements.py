"""Steps written as `<step>` elements, as prompts for agents often have them."""

import re
from dataclasses import dataclass

from markdown_it.token import Token

_OPENING = re.compile(r"""[ \t]*<step(?P<attributes>\s(?:"[^"]*"|'[^']*'|[^"'>])*+)?>""", re.I)
_CLOSING = re.compile(r"</step>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""\s([\w-]{1,40})=(?:"([^"]*)"|'([^']*)')""")
_TAG = re.compile(r"</?[a-z][^<>]*>")
_TITLE_KEYS = ("goal", "title", "name", "description")
_CONDITION_KEYS = ("if", "when", "condition")


@dataclass(frozen=True)
class Element:
    start: int
    heading: str  # as Markdown would have it: "Step 2: Patch"
    lines: list[str]  # without the element's own tags

    @property
    def end(self) -> int:
        return self.start + len(self.lines)


def step_elements(lines: list[str], tokens: list[Token]) -> list[Element]:
    """Those outside code fences. Each ends at its closing tag, or where the next one opens."""
    fenced = {n for token in tokens if token.type == "fence" for n in range(*token.map or (0, 0))}
    tags = {n: tag for n, line in enumerate(lines) if (tag := _OPENING.match(line))}
    starts = [n for n in tags if n not in fenced]
    elements: list[Element] = []
    for start, limit in zip(starts, [*starts[1:], len(lines)], strict=False):
        end = next((n + 1 for n in range(start, limit) if _CLOSING.search(lines[n])), None)
        if end is not None or len(starts) > 1:  # a lone <step> is a blank to fill in
            elements.append(
                _element(tags[start], start, lines[start : end or limit], len(elements))
            )
    return elements


def _element(tag: re.Match[str], start: int, lines: list[str], before: int) -> Element:
    pairs = _ATTRIBUTE.findall(tag["attributes"] or "")
    attributes = {key.lower(): double or single for key, double, single in pairs}
    lines = [_CLOSING.sub("", line) for line in (lines[0][tag.end() :], *lines[1:])]
    texts = [*map(attributes.get, _TITLE_KEYS), *(_TAG.sub("", line).strip() for line in lines)]
    heading = f"Step {before + 1}: {next(filter(None, texts), '')}"
    if condition := next(filter(None, map(attributes.get, _CONDITION_KEYS)), None):
        heading += f" (if {condition})"
    elif attributes.get("optional") == "true":
        heading += " (optional)"
    return Element(start, heading, lines)
