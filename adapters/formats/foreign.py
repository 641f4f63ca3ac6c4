"""Documents that were written for other tools: Agent Skills, Agent SOPs and runbooks."""

import re
from dataclasses import dataclass, field
from pathlib import PurePath

from bythebook.adapters.formats.nodes import Node, Tree
from bythebook.adapters.formats.problems import InvalidDocument, Report
from bythebook.adapters.formats.source import Passage
from bythebook.domain.documents import Protocol, Skill

_ENTRY = re.compile(r"^([\w-]+):(?!\S)(.*(?:\n(?:[ \t].*)?$)*+)", re.MULTILINE)


@dataclass
class Header:
    """Front matter, read leniently: its authors never promised us valid YAML."""

    tree: Tree | None = None
    texts: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, front_matter: Passage | None, report: Report) -> "Header":
        if front_matter is None:
            return cls()
        try:
            tree = Tree(front_matter, report)
        except InvalidDocument as refusal:
            if refusal.code == "too_large":
                raise
            entries = _ENTRY.findall(front_matter.text)
            return cls(None, {key: " ".join(value.split()) for key, value in entries})
        pairs: list[tuple[Node, Node]] = tree.root.pairs if tree.root.shape == "mapping" else []
        return cls(tree, {key.text: value.text.strip() for key, value in pairs})


def read(
    header: Header, body: Passage, kind: str | None, section: str | None, report: Report
) -> Skill | Protocol:
    name, description = header.texts.get("name", ""), header.texts.get("description", "")
    if kind != "protocol" and name and description:
        return Skill(kind="skill", name=name, description=description, body=body.text.strip("\n"))
    from bythebook.adapters.formats import sop  # markdown-it is slow to import

    return sop.read(body, name or PurePath(report.path or "").stem, report)
