"""The tests and the behaviour specification name the same rules."""

import ast
import re
from pathlib import Path

import pytest

from support.shared import SHARED

SPECIFICATION = SHARED / "behaviour.md"


def cited():
    """A module's docstring does not count, since it does not say which test holds the rule."""
    for path in Path(__file__).parents[1].rglob("test_*.py"):
        for node in ast.parse(path.read_text("utf-8")).body:
            if getattr(node, "name", "").startswith("test_"):
                yield from re.findall(r"\b[A-I]\d+\b", ast.get_docstring(node) or "")


@pytest.mark.skipif(not SPECIFICATION.is_file(), reason="../shared/behaviour.md is absent")
def test_every_rule_is_cited_by_a_test_and_every_citation_is_of_a_rule():
    rules = re.findall(r"^- ([A-Z]\d+) ", SPECIFICATION.read_text("utf-8"), re.MULTILINE)
    assert set(cited()) == set(rules)
