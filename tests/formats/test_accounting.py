"""Each list item and numbered heading ends in a step, in a step's text, or in a warning."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bythebook.adapters.formats import InvalidDocument, read, rst, text_of
from bythebook.adapters.formats.problems import Report
from bythebook.adapters.formats.source import split
from support.shared import SHARED, needs_corpus

NUMBERED = re.compile(r"(?i)\W*(?:(?:step|phase|stage|part|task) )?[0-9]{1,3}(\.[0-9]+)?[.:)]? ")
DOCUMENTS = sorted(
    path.relative_to(SHARED).as_posix()
    for kind in ("md", "rst")
    for path in SHARED.glob(f"**/*.{kind}")
)


def words(markdown):
    """Without link targets, tags and boxes, which a title drops."""
    return "".join(
        re.findall(r"[^\W\d_]", re.sub(r"\]\([^)]*\)|<[^>\n]*>|\[[ xX]\]", "", markdown))
    )


def pieces(text, path):
    """The words of each item and numbered heading, its line, and the lines that name its place."""
    _, body = split(text, Report(None))
    body = rst.to_markdown(body, Report(None)) if path.endswith(".rst") else body
    tokens = MarkdownIt().parse(body.text)
    headings, neighbours, numbered = {}, set(), set()
    for index, token in enumerate(tokens):
        if token.type not in ("heading_open", "list_item_open"):
            continue
        line = body.origins[token.map[0]] if body.origins else body.line + token.map[0]
        content = next((t.content for t in tokens[index + 1 : index + 3] if t.type == "inline"), "")
        is_item = token.type == "list_item_open"
        if is_item:
            neighbours.add(line)
        elif token.level == 0:
            # A run of numbered headings is named by its first, as a list is.
            headings = {
                at: tag for at, tag in headings.items() if tag < token.tag or at in numbered
            }
            headings = {at: tag for at, tag in headings.items() if tag <= token.tag}
            headings[line], neighbours = token.tag, set()
            numbered |= {line} if NUMBERED.match(content) else set()
        if is_item or NUMBERED.match(content):
            content = content if is_item else NUMBERED.sub("", content, count=1)
            yield words(content.partition("\n")[0])[:40], line, {*headings, *neighbours}


def unaccounted(text, path="a.md", **options):
    try:
        reading = read(text, path=path, kind="protocol", **options)
    except InvalidDocument:
        return []  # nothing is imported, so nothing is lost unseen
    protocol = reading.document
    texts = [protocol.name, *protocol.preconditions]
    texts += [f"{name} {spec.description}" for name, spec in protocol.params.items()]
    texts += [text for step in protocol.walk() for text in (step.title, step.description)]
    carried = "\n".join(map(words, texts))
    causes = " ".join(each.cause for each in reading.warnings if " no step" in each.cause)
    causes += " ".join(each.cause for each in reading.warnings if "not read as" in each.cause)
    spans = re.findall(r"lines? (\d+)(?:-(\d+))?", causes)
    covered = {n for first, last in spans for n in range(int(first), int(last or first) + 1)}
    covered |= {reading.lines["params", name] for name in protocol.params}
    named = {int(first) for first, last in spans if not last}
    return [
        (line, said)
        for said, line, places in pieces(text, path)
        if said not in carried and line not in covered and not places & named
    ]


@needs_corpus
@pytest.mark.parametrize("name", DOCUMENTS)
def test_every_list_of_a_document_at_hand_is_accounted_for(name):
    text = text_of(str(SHARED / name))
    assert unaccounted(text, name) == unaccounted(text, name, structure=True) == []


LINES = [
    *("## Steps", "## Notes", "## Rollback", "## Prerequisites", "## Done when", "## Parameters"),
    *(
        "## Troubleshooting",
        "## Mandatory checks",
        "## Verification",
        "## Issue 1",
        "Or:",
        "If so:",
    ),
    *("## @", "### @", "## 1. @", "## 2. @", "### 1. @", "### Step 2: @", "@.", "```\n@\n```"),
    *("- @", "- @\n  - @", "1. @\n2. @", "3. @", "- [ ] @", "> - @", "- [@](#a)", "**Rollback**"),
]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(lines=st.lists(st.sampled_from(LINES), max_size=12), structure=st.booleans())
def test_every_list_of_any_layout_is_accounted_for(lines, structure):
    names = (f"Word{a}{b}" for a in "abcdef" for b in "abcdef")
    text = re.sub("@", lambda _: next(names), "\n\n".join(["# Title", *lines]))
    assert unaccounted(text, structure=structure) == []
