"""Whatever comes in is read or refused, within the limits, and what is written reads back."""

import tracemalloc

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from bythebook.adapters.formats import InvalidDocument, read, read_file, scaffold, write
from bythebook.domain import limits, validation
from bythebook.domain.documents import Parameter, Protocol, Skill, Step, content_hash

seeded = settings(derandomize=True, database=None, deadline=None)

OWN = "---\nname: P\nsteps:\n"
BOMB = "a0: &a0 [x, x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)
)
PAST_A_LIMIT = {
    "bytes": ("é" * (limits.DOCUMENT_BYTES // 2 + 1), "1 MiB"),
    "steps": (OWN + "- a\n" * 1001 + "---", "1,000"),
    "list items": ("1. a\n" * 1001, "1,000"),
    "a megabyte of list items": ("- [ ] Do the next thing\n" * 43_000, "1,000"),
    "lines": ("-\n" * 500_000, "1,000"),
    "aliases": (f"{OWN}- a\n{BOMB}---", "1 MiB"),
    "aliases in a skill": (f"---\nname: s\ndescription: D\n{BOMB}---", "1 MiB"),
    "aliases of long text": (
        OWN + "- &a " + "x" * 500_000 + "\n" + "- *a\n" * 900 + "---",
        "1 MiB",
    ),
    "YAML blocks": (OWN + "- " * 32 + "a\n---", "32"),
    "YAML brackets": (OWN + " " + "[" * 500_000 + "\n---", "32"),
    "Markdown lists": ("1. " * 33 + "a", "32"),
    "Markdown quotes": (">" * 500_000, "32"),
    "table rows": ("| Step | Action |\n|-|-|\n" + "| 1 | a |\n" * 1001, "1,000"),
    "very many table rows": ("| Step | Action |\n|-|-|\n" + "| 1 | a |\n" * 9_000, "1,000"),
    "step elements": ("<step>a</step>\n" * 1001, "1,000"),
    "very many step elements": ("<step>a</step>\n" * 6_000, "1,000"),
    "a fenced checklist": ("```\n" + "- [ ] a\n" * 1001 + "```", "1,000"),
    "a condition on every step": ("If " + "x" * 500_000 + ":\n\n" + "1. a\n" * 900, "1 MiB"),
    "reStructuredText items": ("#. a\n" * 1001, "1,000"),
    "a megabyte of reStructuredText items": ("#. Do the next thing\n" * 49_000, "1,000"),
    "reStructuredText lists": ("#. " * 34 + "a", "32"),
    "very many reStructuredText lists": ("#. " * 5_000 + "a", "32"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_in_little_memory(name):
    source, limit = PAST_A_LIMIT[name]
    tracemalloc.start()
    try:
        with pytest.raises(InvalidDocument, match=limit) as caught:
            read(source)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert caught.value.code == "too_large"
    assert peak < 100 * 1024 * 1024


@pytest.mark.parametrize(
    ("source", "steps"),
    [
        (OWN + "- a\n" * 1000 + "---", 1000),
        ("1. a\n" * 1000, 1000),
        ("1. " * 32 + "a", 1),
        ((OWN + "- a\n---\n").ljust(limits.DOCUMENT_BYTES, "x"), 1),
    ],
    ids=["steps", "list items", "depth", "bytes"],
)
def test_input_at_a_limit_is_read(source, steps):
    assert len(read(source).document.steps) == steps


def test_a_huge_file_is_not_loaded(tmp_path):
    with (tmp_path / "huge.md").open("wb") as file:
        file.truncate(2**36)
    with pytest.raises(InvalidDocument, match="1 MiB"):
        read_file(tmp_path / "huge.md")


SAMPLES = [
    scaffold("P"),
    "---\nname: s\ndescription: >\n  D\ntags: [a]\n---\n# S\n## Workflow\n1. A\n2. B\n",
    '# S\n## Parameters\n- **a** (optional, default: "x"): T\n## Steps\n### 1. A\nx\n### 2. B\n',
    "# R\n## A\n- [ ] [a][r]\n  ```\n  x\n  ```\n- [ ] **b**\n## Rollback\n1. c\n\n[r]: /u\n",
    "Step 1: a\n\n- b\n\n**2. c**\n",
    "## Steps\n| # | Action | Who |\n|---|---|---|\n| 1 | A | x |\n| 2 | B \\| C |\n",
    '<step n="1" goal="A" if="x">\nx\n</step>\n<step>B</step>\n## Done when\n- [ ] c\n',
    "Paste:\n```md\n- [ ] A\n  - [ ] If yes, a\n  - [ ] If no, b\n\nOr:\n- [ ] B\n```\n",
    "R\n=\n\nIf a:\n\n#. A::\n\n     x\n\n#. `B <u>`_\n\n.. note:: N\n\n+-+\n|a|\n+-+\n",
]
PIECES = st.sampled_from(
    [
        *"\n\t\r\0\x0b\x1b\x85\xa0\u2028\ufeff\ud800😀²:#!&*[]{}|>'\"\\%@`?,-_=<",
        *("\n\n", "\n- ", "\n  ", "\n    ", "\n1. ", "\n## ", "\n---\n", "\n> ", "```", "[ ] "),
        *(": ", " #", "&a ", "*a", "{{ a }}", '"\\ud800"', '"\\0"', "<!--", "-->", "**", "9" * 30),
        *("\nsteps:", "\nkind: skill", "\nname:", "\n    timeout: ", "pattern: ", "\nStep 1"),
        *("\n#. ", "\n.. ", "::", "<step>", "</step>", "\n\nIf a:\n", "\n\nor\n\n", "\n- [ ] "),
    ]
)


@st.composite
def damaged_documents(draw):
    text = draw(st.sampled_from(SAMPLES))
    for _ in range(draw(st.integers(1, 5))):
        start = draw(st.integers(0, len(text)))
        end = start + draw(st.sampled_from([0, 0, 1, 4, 30]))
        text = text[:start] + "".join(draw(st.lists(PIECES, max_size=3))) + text[end:]
    return text


@settings(seeded, max_examples=1_000)
@given(
    source=st.one_of(damaged_documents(), st.lists(PIECES).map("".join), st.binary()),
    path=st.sampled_from([None, "s/SKILL.md", "a.sop.md", "a.rst"]),
    choice=st.sampled_from([{}, {}, {"kind": "protocol"}, {"kind": "skill"}, {"section": "a"}]),
    structure=st.booleans(),
)
def test_no_input_crashes_a_reader(source, path, choice, structure):
    try:
        document = read(source, path=path, structure=structure, **choice).document
    except InvalidDocument as refusal:
        problems = refusal.problems
    else:
        assert content_hash(read(write(document)).document) == content_hash(document)
        return
    assert problems
    assert all(
        problem.line > 0 and problem.fix and str(problem).isprintable() for problem in problems
    )


texts = st.lists(
    st.one_of(
        PIECES.filter(lambda piece: piece not in "\0\ud800"),
        st.sampled_from(["no", "1.0", "a", " "]),
    ),
    max_size=5,
).map("".join)
lines = texts.map(lambda text: " ".join(filter(str.isprintable, text.split())) or "a")
commands = st.none() | texts.filter(lambda text: text.strip() and "{{" not in text)
steps = st.builds(
    Step,
    title=lines,
    description=texts,
    run=commands,
    check=commands,
    approval=st.booleans(),
    retries=st.integers(0, 9),
    timeout=st.none() | st.integers(1, 10**8).map(lambda milliseconds: milliseconds / 1000),
    role=st.none() | lines,
)
common = {"name": lines, "description": texts, "tags": st.lists(lines, max_size=2), "body": lines}
documents = st.builds(Skill, **common) | st.builds(
    Protocol,
    **common,
    steps=st.lists(steps, min_size=1, max_size=3),
    preconditions=st.lists(lines, max_size=2),
    exclusive=st.booleans(),
    params=st.dictionaries(
        st.sampled_from(["a", "no", "_1"]),
        st.builds(Parameter, default=texts) | st.builds(Parameter, choices=st.lists(texts)),
    ),
)


@settings(seeded, max_examples=200)
@given(documents)
def test_what_is_written_reads_back_the_same(document):
    assume(all(finding.severity == "warning" for finding in validation.findings(document)))
    assert read(write(document)).document == document
