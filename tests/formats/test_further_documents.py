"""Documents that 0.1.0 misread, against their model-labelled readings."""

import json

import pytest

from bythebook.adapters.formats import InvalidDocument, read, read_file, write
from support.shared import IMPORTS, needs_imports

pytestmark = needs_imports


def labels(path):
    found = json.loads((IMPORTS / path).read_text())["files"] if IMPORTS.is_dir() else {}
    return {name: label for name, label in found.items() if not name.endswith(".adoc")}


REAL, SMALL = labels("real/labels.json"), labels("small/expected.json")
TRUE_CAUSES = {
    "real/rook-rbd-failover.md": "several procedures",
    "real/gitlab-pg-minor-upgrade.md": "fence is never closed",
    "real/pagerduty-during-incident.md": "several procedures",
    "real/pagerduty-after-incident.md": "several procedures",
    "real/cloudgov-offboard.md": "step 27 and steps 28-31 are alternatives",
    "real/kubernetes-cut-release.md": '"NoMock Run" has no box',
    "real/speckit-implement.md": '"Mandatory Post-Execution Hooks"',
    "real/bmad-correct-course/SKILL.md": '"Document Discovery',
    "real/pytest-releasing.rst": "are alternatives",
    "real/kolla-password-rotation.rst": "several procedures",
    "small/required-sections.md": '"Pre-Execution Checks" (lines 3-6)',
    "small/prose-steps.md": "in prose",
    "small/notes-with-nested-boxes.md": '"Special Notes"',
}


def doubts(path):
    return " ".join(each.cause for each in read_file(IMPORTS / path, kind="protocol").warnings)


@pytest.mark.parametrize("name", REAL)
def test_a_published_document_reads_as_labelled_or_is_doubted(name):
    label, path = REAL[name], IMPORTS / "real" / name
    document = read_file(path).document
    assert document.kind == label["kind"]
    assert label["name"] in (document.name, None)
    if label["ambiguous"]:
        assert TRUE_CAUSES[f"real/{name}"] in doubts(path)
        return
    label, steps = label.get("as_protocol", label), read_file(path, kind="protocol").document.steps
    assert len(steps) == label["steps"]
    assert label["first"] in steps[0].title
    assert label["last"] in steps[-1].title


@pytest.mark.parametrize("name", SMALL)
def test_a_small_document_reads_as_labelled_or_is_doubted(name):
    label, path = SMALL[name], IMPORTS / "small" / name
    document = read_file(path, kind="protocol").document
    if label.get("ambiguous"):
        assert TRUE_CAUSES[f"small/{name}"] in doubts(path)
        document = read_file(path, structure=True).document
    assert [step.title for step in document.steps] == label["steps"]
    assert document.name == label.get("name", document.name)
    assert label.get("should_warn", "") in doubts(path)
    for number, text in label.get("details_must_have", {}).items():
        assert text in document.steps[int(number) - 1].description
    for number, text in label.get("details_must_not_have", {}).items():
        assert text not in document.steps[int(number) - 1].description


@pytest.mark.parametrize("name", REAL)
def test_the_structure_of_a_published_document_can_be_written_and_read_back(name):
    document = read_file(IMPORTS / "real" / name, kind="protocol", structure=True).document
    assert read(write(document)).document == document


def test_destroying_a_cluster_is_never_shown_without_its_condition():
    steps = read_file(IMPORTS / "real/2i2c-decommission-hub.md").document.steps
    conditional = ["single hub clusters" in step.description for step in steps]
    assert conditional == [False] * 11 + [True] * 10


def test_published_asciidoc_is_refused_by_name():
    with pytest.raises(InvalidDocument, match="asciidoctor"):
        read_file(IMPORTS / "real/spring-release.adoc")
