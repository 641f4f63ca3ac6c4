"""Tables, elements, fences and other markups, and what is said of the parts that are left out."""

import pytest

from bythebook.adapters.formats import InvalidDocument, read, read_file


def titles(text, **options):
    return [step.title for step in read(text, **options).document.steps]


def warnings(text, **options):
    return "\n".join(map(str, read(text, **options).warnings))


@pytest.mark.parametrize(
    "text",
    [
        "| No. | Task | Owner |\n|-|-|-|\n| 1 | Drain | ops |\n| 2 | Patch | |",
        "## Steps\n\nStep | Why\n:-|:-\nDrain | a \\| b\nPatch | c\n\n## Notes\n- Be quick",
        '<flow>\n<step n="1" goal="Drain">\n1. inner\n</step>\n<step>Patch</step>\n</flow>',
        "Paste this:\n\n````markdown\n- [ ] Drain\n  ```\n  x\n  ```\n- [ ] Patch\n````",
        "## 1. Overview\nx\n## 2. Procedure\n1. Drain\n2. Patch\n## 3. References\n- a",
        "Title\n=====\n\n#. Drain\n\n   * inner\n\n#. Patch",
        "#. Drain\n#.\xa0Patch",
    ],
)
def test_steps_are_found_in_each_form(text):
    assert titles(text) == ["Drain", "Patch"]


def test_headings_are_preferred_to_boxes_that_list_targets():
    assert titles("# T\n## Drain\n- [ ] east\n- [ ] west\n## Update\nx") == ["Drain", "Update"]


@pytest.mark.parametrize(
    "other",
    [
        "| Symptom | Action |\n|-|-|\n| Slow | Restart it |",
        "```xml\n<step>a</step>\n<step>b</step>\n```",
        "```\n- [ ] An example\n- [ ] Another\n```",
    ],
)
def test_an_example_or_a_table_to_look_up_does_not_replace_the_steps(other):
    assert titles(f"# T\n\n{other}\n\n1. Drain\n2. Patch") == ["Drain", "Patch"]


def test_a_row_keeps_its_other_cells():
    (step,) = read("| # | Action | Owner |\n|-|-|-|\n| 1 | Drain | ops |").document.steps
    assert step.description == "- Owner: ops"


@pytest.mark.parametrize(
    ("left", "said"),
    [
        ("## Afterwards\n- Update the wiki\n- Tell the team", '"Afterwards" (line 5)'),
        ("## Mandatory checks\nThe disk has room.", '"Mandatory checks" (lines 5-6)'),
        ("## Cache\nStop it.\n\nDelete its files.", '"Cache" (lines 5-8)'),
        ("## Tag it\nAs v1.\n## Announce it\nIn chat.", '"Announce it" (lines 7-8)'),
        ("```\nnever closed\n\n## More", "lines 5-8"),
    ],
)
def test_what_is_in_no_step_is_named_with_its_lines(left, said):
    assert said in warnings(f"# T\n## Steps\n1. Drain\n2. Patch\n{left}")


def test_sections_may_be_picked_together():
    text = "# T\n## Stop\n1. a\n## Other\n1. b\n## Start\n1. c"
    reading = read(text, section=["Start", "Stop"])
    assert [step.title for step in reading.document.steps] == ["a", "c"]
    assert reading.document.name == "T: Stop + Start"
    assert not any("--section" in warning.fix for warning in reading.warnings)


RST = """\
Move the wiki
=============

#. Run ``freeze``, as `the guide <https://example.com>`_ says::

     freeze --all

#. Copy

Clean up
--------

.. note:: This section is only for the old host.

#. Wipe
"""


def test_restructured_text_keeps_its_code_conditions_and_lines():
    reading = read(RST, path="move.rst")
    freeze, copy, wipe = reading.document.steps
    assert (reading.document.name, freeze.title) == (
        "Move the wiki",
        "Run `freeze`, as the guide says",
    )
    assert "```\nfreeze --all\n```" in freeze.description
    assert "https://example.com" in freeze.description
    assert ["old host" in step.description for step in (copy, wipe)] == [False, True]
    assert [reading.lines["steps", n] for n in range(3)] == [4, 8, 15]


@pytest.mark.parametrize(
    "directive",
    [
        ".. include:: {path}",
        ".. literalinclude:: {path}",
        ".. raw:: html\n   :file: {path}",
        ".. raw:: html\n   :url: file://{path}",
        ".. csv-table::\n   :file: {path}",
        ".. csv-table::\n   :url: file://{path}",
    ],
)
def test_a_directive_reads_no_file_and_no_url(directive, tmp_path):
    (path := tmp_path / "other.txt").write_text("Words of another file")
    reading = read(f"#. Go\n\n{directive.format(path=path)}\n", path=str(tmp_path / "a.rst"))
    assert "Words of" not in repr(reading)
    assert [each.line for each in reading.warnings if "not followed" in each.cause] == [3]


@pytest.mark.parametrize(
    ("path", "source", "said"),
    [
        ("my notes.adoc", ". a", "adoc file.*asciidoctor -b docbook -o - 'my notes.adoc'"),
        (None, "= Title\n\n. a\n", "asciidoctor"),
        ("a.docx", b"PK\x03\x04\0", "docx file.*pandoc a.docx .* -o a.md"),
        ("a.PDF", b"%PDF\xff", "pdf file.*pdftotext"),
        ("a.md", "<ol><li>Drain</li></ol>", "<ol> is HTML"),
    ],
)
def test_another_format_is_refused_by_name(path, source, said):
    with pytest.raises(InvalidDocument, match=said):
        read(source, path=path)


def test_a_skills_bundled_files_are_named(tmp_path):
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts/go.py").touch()
    (tmp_path / "LICENSE.txt").touch()
    (tmp_path / "SKILL.md").write_text("---\nname: s\ndescription: D\n---\nSee [it](forms.md).")
    assert read_file(tmp_path / "SKILL.md").warnings[0].cause.endswith("forms.md, scripts/go.py")


@pytest.mark.parametrize(
    ("front_matter", "line"),
    [
        ("name: P\nsteps:\n\xa0\xa0- a", 4),
        ("name: P\nsteps:\n  -\xa0a", 4),
        ("name:\xa0P\nsteps: [a]", 2),
    ],
)
def test_a_no_break_space_in_front_matter_is_named_first(front_matter, line):
    with pytest.raises(InvalidDocument) as caught:
        read(f"---\n{front_matter}\n---\n")
    first = caught.value.problems[0]
    assert (first.line, "no-break space" in first.cause) == (line, True)
