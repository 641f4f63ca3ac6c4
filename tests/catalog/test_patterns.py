"""No pattern or value can hang a start or a read."""

import pytest

from bythebook.adapters.formats import read
from support.helpers import protocol, refused

BACKTRACKS = "(a|aa)+"
NEARLY = "a" * 200 + "!"


def with_parameter(**keys):
    return protocol("Use {{ x }}", params={"x": keys})


def test_a_value_that_makes_a_pattern_backtrack_is_refused(catalog, session):
    catalog.add(with_parameter(pattern=BACKTRACKS))
    with refused("invalid_parameter", "given up on"):
        session.start("Deploy", {"x": NEARLY})
    assert session.start("Deploy", {"x": "a" * 200}).status == "running"


@pytest.mark.parametrize(
    "keys",
    [
        {"pattern": BACKTRACKS, "default": NEARLY},
        {"pattern": BACKTRACKS, "choices": ["a", NEARLY]},
        {"pattern": "a{999999999}"},
        {"pattern": "((a{999}){999}){999}"},
        {"pattern": "(" * 40 + "a" + ")+" * 40},
    ],
)
def test_a_document_with_a_pattern_that_would_hang_is_refused(keys):
    with refused("too_large", r"line \d+: .* pattern"):
        read(with_parameter(**keys))


@pytest.mark.parametrize(
    ("pattern", "value"),
    [
        (r"(?!-)[\w-]{1,60000}", "größe-2"),
        (r"(\w)\1[({]{2}", "aa({"),
        (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "12345678-1234-1234-1234-123456789012"),
    ],
)
def test_pythons_syntax_is_kept(pattern, value):
    assert read(with_parameter(pattern=pattern, default=value)).document.params["x"].default
    with refused("invalid_document", "does not match"):
        read(with_parameter(pattern=pattern, default=value + "\n."))
