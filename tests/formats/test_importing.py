"""Runbooks, checklists, Agent SOPs and Agent Skills."""

import pytest

from bythebook.adapters.formats import InvalidDocument, find_documents, read, read_file, write
from bythebook.domain.documents import Parameter, Step


def titles(text, **options):
    return [step.title for step in read(text, **options).document.steps]


def doubts(text, **options):
    found = read(text, **options).warnings
    return [warning.cause for warning in found if "post-checks" not in warning.cause]


@pytest.mark.parametrize(
    "steps",
    [
        "1. Drain\n2. Patch",
        "0) Drain\n1) Patch",
        "1. Drain\n\n```\nunindented\n```\n\n1. Patch",
        "1. Drain\n<!-- why -->\n2. Patch",
        "1. Drain\n   1. nested\n   2. nested\n2. Patch",
        "1. **Drain**\n   More.\n2. [Patch](https://example.com)",
        "1. Drain\n2.\xa0Patch",
        "1.\tDrain\n2.\tPatch",
        "- [ ] Drain\n- [x] Patch\n- [ ]",
        "* [ ]  Drain\n  * [ ] nested\n+ [ ] Patch",
        "- Drain\n  - [ ] nested\n- Patch\n  - [ ] nested",
        "1. [ ] Drain\n2. [ ] Patch",
        "## Before\n- [ ] Drain\n## Release notes\n- [ ] Patch",
        "## Prerequisites\n- [ ] Drain\n## Work\n- [ ] Patch",
        "## Before\n1. Drain\n## After\n2. Patch",
        "## 1. Drain\n1. inner\n2. inner\n## 2. Patch\n## That is all",
        "### Step 1: Drain\n```\n### Step 2: Fenced\n```\n### Step 2 - Patch",
        "## **Step 1:** Drain\n## ✅ Phase 2 — Patch",
        "## 1 Drain\n## 1.1. Substep\n## 404 errors\n## 2 Patch",
        "## 步骤1\uff1aDrain\n## 步骤2\uff1aPatch",
        "**Step 1: Drain**\n\nMore.\n\n**Step 2: Patch**",
        "Step 1: Drain\nStep 2: Patch",
        "## Step 1\n### Drain\nMore.\n## Step 2\n\n### Patch",
        "## Free up resources\n1. Drain\n## Update the rules\n2. Patch",
    ],
)
def test_clearly_marked_steps_are_read_without_a_doubt(steps):
    assert titles(f"# T\n\n{steps}") == ["Drain", "Patch"]
    assert doubts(f"# T\n\n{steps}") == []


@pytest.mark.parametrize(
    ("steps", "named"),
    [
        ("1. [Work](#work)\n## Work\n1. Drain\n2. Patch\n## Notes\n1. No", '"Notes" (lines 6-7)'),
        ("## 1. Scope\nx\n## 2. Procedure\n### 2.1 Drain\n### 2.2 Patch", '"1. Scope" (lines 2-3)'),
        (
            "1. Drain\n2. Patch\n## Troubleshooting\n### 1. Slow\n### 2. Stuck",
            '"2. Stuck" (line 6)',
        ),
        ("> 1. Quoted\n\n1. Drain\n2. Patch", '"T" (line 2)'),
        ("## Leaving\n- Keys\n- Badge\n## Do\n1. Drain\n2. Patch", '"Leaving" (lines 2-4)'),
        ("1. Drain\n2. Patch\n## Reply\n1. <one fault>\n2. <another>", '"Reply" (lines 4-6)'),
    ],
)
def test_another_list_is_not_read_as_steps_and_is_named(steps, named):
    assert titles(f"# T\n{steps}") == ["Drain", "Patch"]
    assert any(named in doubt for doubt in doubts(f"# T\n{steps}"))


def test_numbered_scenarios_are_not_taken_for_steps_in_silence():
    text = "# T\n## 1. Fire\n### Recovery steps\n1. A\n## 2. Flood\n### Recovery steps\n1. B"
    (doubt,) = doubts(text)
    assert 'several procedures, with the steps in "1. Fire" (line 2), "2. Flood" (line 5)' in doubt
    assert titles(text, section="Flood") == ["B"]


@pytest.mark.parametrize(
    ("aside", "is_conditional"),
    [("if it is warm", True), ("if it is cold, skip this", True), ("if both, shop first", False)],
)
def test_an_aside_that_has_its_own_consequence_is_no_condition(aside, is_conditional):
    step = read(f"# T\n1. Bake\n2. Deliver ({aside})", structure=True).document.steps[1]
    assert (step.if_ is not None) == is_conditional


@pytest.mark.parametrize(
    ("steps", "expected", "said"),
    [
        ("- A\n- B", "AB", "Plain bullets"),
        (
            "## Impact\n- X\n## Diagnosis\n- Check\n\nCauses:\n- Y",
            ["Check"],
            '"Diagnosis" (line 8)',
        ),
        ("## Linux\n1. A\n## Mac\n1. B", "AB", '"Linux" (line 2), "Mac" (line 4)'),
        ("## Major release\n- [ ] A\n## Patch release\n- [ ] B", "AB", "several procedures"),
        ("## X\n- [ ] A\n- [ ] B\n## Y\n- [ ] A\n- [ ] B", "ABAB", "several procedures"),
        ("- [ ] A\n## Rollback\n- [ ] B", "A", 'not read as steps: "Rollback" (line 3)'),
        ("## Steps\n1. A\n## Later\n1. B", "A", 'not read as steps: "Later" (line 4)'),
        ("1. A\n## Afterwards\n- Announce it", "A", 'not read as steps: "Afterwards"'),
        ("## 1. A\n## 3. B", "AB", "jump from 1 to 3"),
        ("## Steps\n### A\n### B", "AB", "Unnumbered headings"),
        ("## Meaning\n## Diagnosis\n## Mitigation", ["Diagnosis", "Mitigation"], "Unnumbered"),
    ],
)
def test_a_guess_is_never_silent(steps, expected, said):
    assert titles(f"# T\n{steps}") == list(expected)
    assert any(said in doubt for doubt in doubts(f"# T\n{steps}"))


@pytest.mark.parametrize(
    "text",
    [
        "# T\nOnly prose.",
        "# Tool\n## Features\n- Fast\n## Team\n- Ana",
        "# Changelog\n## 1.2.0\n- Add a flag\n## [1.1.0] - 2026-01-02\n- Fix a crash",
    ],
)
def test_a_page_that_is_no_procedure_is_refused(text):
    with pytest.raises(InvalidDocument, match="No steps were found"):
        read(text)


def test_a_runbook_for_rolling_back_keeps_its_rollback():
    assert titles("# Roll back\n## Prepare\n1. A\n## Rollback\n2. B") == ["A", "B"]


def test_joiners_stay_in_a_title_and_are_written_as_they_are():
    title = "Ask \U0001f469\u200d\U0001f4bb \u0645\u06cc\u200c\u0631\u0648\u062f"
    assert f"  - {title}\n" in write(read(f"# T\n1. {title}").document)


RUNBOOK = """\
# Patch a node

Takes [ten](https://example.com) minutes.

## Prerequisites

- Cluster access

## Steps

1. Drain it with
care:

    ```sh
    kubectl drain <node>
    ```

    - Wait.
2. Follow the [guide][g] on <node>

```
reboot
```

## Notes

Be calm.

[g]: https://example.com/guide
"""


def test_a_step_keeps_its_text_and_code_and_nothing_becomes_a_command():
    document = read(RUNBOOK).document
    assert document.steps == (
        Step(
            title="Drain it with care:", description="```sh\nkubectl drain <node>\n```\n\n- Wait."
        ),
        Step(
            title="Follow the guide on <node>",
            description="Follow the [guide][g] on <node>\n\n```\nreboot\n```\n\n"
            "[g]: https://example.com/guide",
        ),
    )
    assert document.description == "Takes ten minutes."
    assert document.preconditions == ("Cluster access",)
    assert "Be calm." in document.body
    assert "Drain" not in document.body


def test_a_step_knows_its_section_and_what_led_up_to_it():
    steps = read("# T\n## EU\nOnly at night.\n- [ ] Stop\n## US\n- [ ] Go").document.steps
    assert [step.description for step in steps] == ["Section: EU\n\nOnly at night.", "Section: US"]


def test_a_long_step_is_titled_by_its_first_sentence():
    text = "Stop the workers, e.g. The mailer. " + "They hold locks. " * 20
    step = read(f"# T\n1. {text}").document.steps[0]
    assert (step.title, step.description) == ("Stop the workers, e.g. The mailer.", text.strip())


SEVERAL = "# Release\n## Full build\n1. A\n## Quick build\n1. B\n2. B\n\nOr:\n1. C\n2. D\n"


@pytest.mark.parametrize(
    ("section", "expected"),
    [("Full build", "A"), ("## full BUILD", "A"), ("full", "A"), ("2", "A"), ("9", "CD")],
)
def test_a_section_is_picked_by_heading_or_line(section, expected):
    assert titles(SEVERAL, section=section) == list(expected)
    assert doubts(SEVERAL, section=section) == []


def test_each_section_gets_its_own_name():
    assert read(SEVERAL, section="full").document.name == "Release: Full build"


@pytest.mark.parametrize("section", ["build", "missing", ""])
def test_an_unclear_section_is_refused_with_the_choices(section):
    with pytest.raises(InvalidDocument, match=r'"Full build" \(line 2\), "Quick build" \(line 4\)'):
        read(SEVERAL, section=section)


@pytest.mark.parametrize(
    ("top", "path", "name"),
    [
        ("Title\n=====", None, "Title"),
        ("---\ntitle: Page\n---\n# Title", None, "Title"),
        ("---\ntitle: Page\ndescription: D\n---", None, "Page"),
        ("---\nname: Template\nabout: D\ntitle: v1\n---", None, "Template"),
        ("+++\ntitle = 'Page'\n+++\n# Title", None, "Title"),
        ("", "docs/failover.md", "failover"),
        ("## Steps", "docs/failover.md", "failover"),
        ("", "failover/README.md", "failover"),
        ("", None, "Drain"),
    ],
)
def test_a_runbook_is_named(top, path, name):
    document = read(f"{top}\n\n1. Drain", path=path).document
    assert (document.kind, document.name) == ("protocol", name)


def test_a_key_that_would_bind_does_not_vanish_from_a_runbook():
    assert "`approval` is ignored" in doubts("---\napproval: true\n---\n# T\n1. A")[0]


def test_an_sop_has_parameters():
    document = read(
        """\
# S
## Parameters
- **a** (required): Text
- **b** (optional, default: "x (y)"): Mode
  - "x": one
- **c** (optional, default: true): Flag
- **d** (optional, default: current directory): Root
- `e-f` (Optional) - More
- **g** (required if a is set): Sometimes

**Constraints for parameter acquisition:**
- You MUST ask (once)
## Steps
### 1. Go
"""
    ).document
    assert document.params == {
        "a": Parameter(description="Text"),
        "b": Parameter(description='Mode\n- "x": one', default="x (y)"),
        "c": Parameter(description="Flag", default="true"),
        "d": Parameter(description="(optional, default: current directory) Root", default=""),
        "e_f": Parameter(description="More", default=""),
        "g": Parameter(description="(required if a is set) Sometimes", default=""),
    }
    assert "You MUST ask" in document.body


def test_an_unreadable_sop_parameter_gets_a_warning():
    assert "not read as a parameter" in doubts("# S\n## Parameters\n- **a**: x\n## Steps\n1. Go")[1]


@pytest.mark.parametrize(
    ("typed", "description"),
    [
        ("Deploy: staging first", "Deploy: staging first"),
        ("Deploy: staging\n  first", "Deploy: staging first"),
        ("Close #42 now", "Close #42 now"),
        ("Close it  # a comment", "Close it"),
        ("[beta] Deploy", "[beta] Deploy"),
        ("! Careful", "! Careful"),
        ('"Say "hi" first"', 'Say "hi" first'),
        (">-\n  Two\n  lines\nargument-hint: [a] [b]", "Two lines"),
        ("'It''s'\nmetadata: {version: 2}\nallowed-tools: Bash(gh pr:*)", "It's"),
    ],
)
@pytest.mark.parametrize("path", [None, "s/SKILL.md"])
def test_a_skill_keeps_its_description(typed, description, path):
    reading = read(f"---\nname: s\ndescription: {typed}\n---\n1. Advice", path=path)
    assert (reading.document.kind, reading.document.description) == ("skill", description)
    assert reading.warnings == ()


def test_a_skill_that_states_its_kind_may_have_a_colon_too():
    assert read("---\nkind: skill\nname: s\ndescription: A: b\n---").document.description == "A: b"


@pytest.mark.parametrize(
    ("front_matter", "said"),
    [("name: s", "no description"), ("name: s\ndescription: a\ndescription: b", "Duplicate key")],
)
def test_a_broken_skill_is_refused(front_matter, said):
    with pytest.raises(InvalidDocument, match=said):
        read(f"---\n{front_matter}\n---\n1. Advice", path="s/SKILL.md")


@pytest.mark.parametrize(
    ("name", "said"), [("name: t", "its folder"), ("name: My Skill", "reject"), ("", "named 's'")]
)
def test_an_odd_skill_name_gets_a_warning(name, said):
    assert said in doubts(f"---\n{name}\ndescription: D\n---\n", path="s/SKILL.md")[0]


def test_a_skill_with_steps_can_become_a_protocol_and_a_page_a_skill():
    skill = "---\nname: s\ndescription: D\n---\n## Rules\n1. X\n## Workflow\n1. A\n2. B"
    protocol = read(skill, kind="protocol").document
    assert (protocol.name, protocol.description, len(protocol.steps)) == ("s", "D", 2)
    advice = read(RUNBOOK, kind="skill").document
    assert (advice.kind, advice.name, advice.body) == ("skill", "Patch a node", RUNBOOK.strip())


def test_a_folder_gives_its_documents(tmp_path):
    wanted = [".github/t.md", "a.md", "b/C.MD", "s/SKILL.md"]
    others = ["a.txt", "._a.md", ".git/x.md", "node_modules/x.md", "s/x.md", "s/references/x.md"]
    for name in wanted + others:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b/loop").symlink_to(tmp_path)
    assert find_documents(tmp_path) == [tmp_path / name for name in wanted]
    assert find_documents(tmp_path / "a.txt") == [tmp_path / "a.txt"]


@pytest.mark.parametrize("name", ["missing.md", ".", "nul\0.md"])
def test_a_file_that_cannot_be_read_says_why(tmp_path, name):
    with pytest.raises(InvalidDocument, match="cannot be read"):
        read_file(tmp_path / name)
