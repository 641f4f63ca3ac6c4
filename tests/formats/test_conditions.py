"""Which steps a condition reaches, and what `structure=True` makes of a document."""

import pytest

from bythebook.adapters.formats import read


def shape(steps):
    """Each step as its title, followed by any condition, sub-steps and options."""

    def one(step):
        options = {"one_of": shape(step.one_of)} if step.one_of else None
        more = [part for part in (step.if_, shape(step.steps), options) if part]
        return (step.title, *more) if more else step.title

    return [one(step) for step in steps]


def structured(text):
    return read(f"# T\n{text}", structure=True).document


@pytest.mark.parametrize(
    "layout",
    [
        "- [ ] A\n\n{}:\n\n- [ ] B\n- [ ] C\n\nIn every case:\n\n- [ ] D",
        "1. A\n\n**{}**:\n\n2. B\n\n```\ncode\n```\n\n3. C\n\nLastly:\n\n4. D",
        "## One\n- [ ] A\n## Two\n> **Note:** {}:\n\n- [ ] B\n- [ ] C\n## End\n- [ ] D",
        "- [ ] A\n<details>\n<summary>{}:</summary>\n\n- [ ] B\n- [ ] C\n\n</details>\n\n- [ ] D",
    ],
)
@pytest.mark.parametrize(
    "condition",
    [
        "If the cluster is shared",
        "For production only",
        "Skip these steps on staging",
        "When the customer has paid",
        "Do not do this when others use it",
        "On Windows",
        "如果是生产环境",
    ],
)
def test_a_condition_reaches_the_steps_that_it_governs_and_no_other(layout, condition):
    text = layout.format(condition)
    steps = read(f"# T\n{text}").document.steps
    assert [step.title for step in steps if condition in step.description] == ["B", "C"]
    first, governed, last = structured(text).steps
    assert (first.if_, shape(governed.steps), last.if_) == (None, ["B", "C"], None)
    assert governed.if_


def test_a_condition_that_opens_a_section_reaches_its_subsections():
    text = "## A\nOnly if it is unused.\n- [ ] A\n### B\n- [ ] B\n## C\n- [ ] C"
    assert shape(structured(text).steps) == [("A", "It is unused", ["A", "B"]), "C"]


@pytest.mark.parametrize(
    "heading", ["Cluster (single hubs only)", "For contractors", "Optional: tidy", "If it is down"]
)
def test_a_heading_may_be_the_condition(heading):
    steps = structured(f"## One\n- [ ] A\n## {heading}\n- [ ] B\n## End\n- [ ] C").steps
    assert [bool(step.if_) for step in steps] == [False, True, False]


@pytest.mark.parametrize(
    "remark",
    [
        "On the read-only replicas:",
        "When done:",
        "For each node:",
        "For this reason we go on:",
        "There are only a few left:",
        "If it is slow, tell the team.",
    ],
)
def test_a_remark_is_no_condition(remark):
    assert shape(structured(f"- [ ] A\n\n{remark}\n\n- [ ] B").steps) == ["A", "B"]


def test_a_second_try_is_no_alternative():
    titles = ["See whether it is up", "If not, restart it"]
    assert shape(structured("".join(f"1. {title}\n" for title in titles)).steps) == titles


@pytest.mark.parametrize(
    "options",
    [
        "- [ ] A\n\n-- or --\n\n- [ ] B",
        "## Option 1: A\n1. A\n## Option 2: B\n1. B",
        "Choose one of the following ways.\n## A\n1. A\n## B\n1. B",
        "Do one of these:\n- [ ] A\n- [ ] B",
    ],
)
def test_alternatives_are_warned_of_or_become_a_choice(options):
    flat = read(f"# T\n{options}")
    assert any("step 1 and step 2 are alternatives" in each.cause for each in flat.warnings)
    assert "alternatives" in flat.structure
    (choice,) = structured(options).steps
    assert [(step.title, bool(step.if_)) for step in choice.one_of] == [("A", True), ("B", False)]


def test_lists_for_several_platforms_are_doubted():
    warnings = read("# T\n## Linux\n- [ ] apt\n## macOS\n- [ ] brew").warnings
    assert any("several procedures" in each.cause for each in warnings)


@pytest.mark.parametrize(
    "names", [("Scenario 1: Logs", "Scenario 2: Data"), ("Case A: Logs", "Case B: Data")]
)
def test_the_last_situation_is_asked_about_like_the_others(names):
    text = "".join(f"## {name}\n1. Look at {name}\n2. Delete\n" for name in names)
    (choice,) = structured(text).steps
    assert [option.if_.partition(": ")[2] for option in choice.one_of] == list(names)


def test_nested_boxes_and_options_become_steps():
    text = (
        "1. Stop\n   - [ ] API\n   - [ ] If it runs, stop the mailer\n"
        "2. Do one of the following:\n   - Restore\n   - Rebuild\n"
    )
    assert shape(structured(text).steps) == [
        ("Stop", ["API", ("If it runs, stop the mailer", "It runs")]),
        (
            "Do one of the following:",
            {"one_of": [("Restore", "Take option 1: Restore"), "Rebuild"]},
        ),
    ]
    flat = read(text)
    assert shape(flat.document.steps) == ["Stop", "Do one of the following:"]
    assert flat.structure == ("sub-steps", "conditions", "alternatives")


@pytest.mark.parametrize(
    "label", ["## Rollback", "## Backout plan", "**Rollback:**", "If anything fails, do this:"]
)
def test_a_rollback_is_kept_for_a_failure(label):
    text = f"1. Stop\n2. Start\n\n{label}\n\n1. Restore\n2. Page"
    flat, nested = read(f"# T\n{text}").document, structured(text)
    assert shape(flat.steps) == shape(nested.steps) == ["Stop", "Start"]
    assert "1. Restore\n2. Page" in flat.on_blocked
    assert (flat.on_failure, shape(nested.on_failure)) == ((), ["Restore", "Page"])


def test_an_sops_reference_becomes_its_parameter_unless_that_may_be_empty():
    text = (
        "## Parameters\n- **repo** (required): R\n- **root** (optional): D\n"
        "## Steps\n### 1. Clone {repo}\nInto {root}, as {other} or ${repo}.\n### 2. Build"
    )
    step = structured(text).steps[0]
    assert (step.title, step.description) == (
        "Clone {{ repo }}",
        "Into {root}, as {other} or ${repo}.",
    )
    assert read(text).document.steps[0].title == "Clone {repo}"
