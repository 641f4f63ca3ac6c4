"""Agent SOPs."""

import re

from markdown_it import MarkdownIt

from bythebook.adapters.formats.problems import Report
from bythebook.adapters.formats.source import Passage
from bythebook.domain.documents import Parameter, Protocol, Step

_PARAMETER = re.compile(
    r"^- \*\*(\w+)\*\* \((required|optional)(?:, default: (.*?))?\): (.*)", re.M
)


def read(body: Passage, name: str, report: Report) -> Protocol:
    lines = body.text.split("\n")
    tokens = MarkdownIt().disable("inline").parse(body.text)
    headings = [
        (int(token.tag[1]), tokens[index + 1].content, token.map[0])
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.map and token.level == 0
    ]
    bounds = [h for h in headings if h[0] <= 3 and not re.match(r"\d+\.\d", h[1])]
    ends = [start for _, _, start in bounds[1:]] + [len(lines)]
    steps = tuple(
        Step(title=numbered[1], description="\n".join(lines[start + 1 : end]).strip("\n"))
        for (level, title, start), end in zip(bounds, ends, strict=False)
        if level == 3 and (numbered := re.fullmatch(r"\d+\.? (.*)", title))
    )
    params = {
        key: Parameter(description=text, default=None if need == "required" else value.strip('"'))
        for key, need, value, text in _PARAMETER.findall(body.text)
    }
    name = next((title for level, title, _ in headings if level == 1), name)
    return Protocol(kind="protocol", name=name, params=params, steps=steps)
