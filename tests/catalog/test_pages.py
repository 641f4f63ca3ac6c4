"""Long text is cut at a section, says what is left out, and can all be read."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bythebook.domain.errors import Refused
from bythebook.domain.text import quoted
from bythebook.projections import paging

PARAGRAPH = "Drain the node and wait for its pods to move. " * 6
RUNBOOK = f"""\
Read this first.

## Prepare
{PARAGRAPH}

```sh
# not a heading

make ready
```

## Deploy
{PARAGRAPH}

### Canary
{PARAGRAPH}

Rollback
--------
Restore the snapshot.
"""


def test_short_text_is_whole():
    assert paging.excerpt(RUNBOOK, 5000, "Ask.") == quoted(RUNBOOK).splitlines()
    assert paging.excerpt("", 10, "Ask.") == []


def test_long_text_ends_before_a_section_and_names_the_others():
    *shown, note = paging.excerpt(RUNBOOK, 800, "Ask.")
    assert shown == quoted(RUNBOOK.partition("## Deploy")[0]).splitlines()
    assert note == 'Left out: "Deploy", "Canary", "Rollback". Ask.'


def test_a_section_that_is_longer_than_a_page_ends_at_a_paragraph():
    first = paging.page(
        paging.markdown("# Deploy\n" + f"{PARAGRAPH}\nMore.\n\n" * 5 + "# Undo"), 1, 700
    )
    assert first.lines[-2:] == ["  | More.", "  | "]
    assert first.left_out() == 'Left out: the rest of "Deploy", "Undo" (page 3).'


def test_of_many_sections_the_outermost_are_named():
    text = "# Steps\n" + "".join(f"## Step {n}\n{PARAGRAPH}\n" for n in range(200)) + "# Rollback"
    note = paging.excerpt(text, 1000, "Ask.")[-1]
    assert note.endswith('"Rollback", 182 more sections. Ask.')
    assert len(note) < 300


@pytest.mark.parametrize("name", ["Deploy", " deploy", "plo"])
def test_a_section_has_those_inside_it(name):
    found = "\n".join(line.text for line in paging.section(paging.markdown(RUNBOOK), name))
    assert found == quoted(RUNBOOK[RUNBOOK.index("## Deploy") : RUNBOOK.index("Rollback")])


def test_what_is_not_there_is_refused_with_what_is():
    lines = paging.markdown(RUNBOOK)
    with pytest.raises(Refused, match='include "Prepare", "Deploy", "Canary", "Rollback"'):
        paging.section(lines, "not a heading")
    with pytest.raises(Refused, match="The last is page 1"):
        paging.page(lines, 2)


@settings(max_examples=60)
@given(st.lists(st.sampled_from(["# A\n", "## B\n", "```\n", "\n", "\u2028", "- ", PARAGRAPH])))
def test_the_pages_hold_every_word_whole_and_quoted(parts):
    lines = paging.markdown(text := "".join(parts))
    every = [paging.page(lines, n + 1, 120).lines for n in range(paging.page(lines, 1, 120).count)]
    assert all(len("\n".join(page)) <= 120 for page in every)
    assert all(line.startswith("  | ") for page in every for line in page)
    assert [word for page in every for line in page for word in line[4:].split()] == text.split()


def test_text_with_no_spaces_is_paged_too():
    lines = paging.markdown("排" * 1000)
    every = [paging.page(lines, n + 1, 300) for n in range(paging.page(lines, 1, 300).count)]
    assert "".join(line for page in every for line in page.lines).count("排") == 1000
    assert all(line.startswith("  | ") for page in every for line in page.lines)
