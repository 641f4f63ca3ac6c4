"""Published documents, against their model-labelled readings."""

import json
import re

import pytest

from bythebook.adapters.formats import find_documents, read, read_file, write
from support.shared import CORPUS, needs_corpus

pytestmark = needs_corpus
LABELS = json.loads((CORPUS / "labels.json").read_text())["files"] if CORPUS.is_dir() else {}


@pytest.mark.parametrize("with_path", [True, False])
@pytest.mark.parametrize("name", LABELS)
def test_a_published_document_reads_as_labelled(name, with_path):
    label = LABELS[name]
    reading = read_file(CORPUS / name) if with_path else read((CORPUS / name).read_bytes())
    document = reading.document

    assert document.kind == label["kind"]
    assert label["name"] in (document.name, None)
    if document.kind == "protocol":
        assert len(document.steps) == label["steps"]
        assert label["first"] in document.steps[0].title
        assert label["last"] in document.steps[-1].title
        assert list(document.params) == label["params"]
    interrupted_steps = [warning for warning in reading.warnings if "--section" in warning.fix]
    assert bool(interrupted_steps) == label["ambiguous"]
    assert all(re.search(r"line \d+", doubt.cause) for doubt in interrupted_steps)


@pytest.mark.parametrize("name", LABELS)
def test_converting_a_published_document_loses_no_word(name):
    document = read_file(CORPUS / name).document
    converted = write(document)
    markdown = re.sub(r"(?s)\A---\n.*?\n---\n|<!--.*?-->", "", (CORPUS / name).read_text())

    assert read(converted).document == document
    lost = set(re.findall(r"[A-Za-z]{3,}", markdown)) - set(re.findall("[A-Za-z]+", converted))
    assert lost <= {"Step", "Steps"}


@pytest.mark.parametrize("name", LABELS)
def test_a_published_document_reads_the_same_as_windows_saves_it(name):
    text = (CORPUS / name).read_text()
    resaved = ("\n" + text.rstrip("\n")).replace("\n", "  \r\n").encode("utf-16")
    assert read(resaved).document == read(text).document


def test_every_published_document_is_found():
    found = {path.relative_to(CORPUS).as_posix() for path in find_documents(CORPUS)}
    assert found - {"SOURCES.md"} == set(LABELS)
