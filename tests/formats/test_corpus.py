import json

from bythebook.adapters.formats import read, read_file, write
from support.shared import CORPUS, needs_corpus


@needs_corpus
def test_published_sops_read_as_labelled():
    labels = json.loads((CORPUS / "labels.json").read_text())["files"]
    for path in (CORPUS / "sop").iterdir():
        label, document = labels[f"sop/{path.name}"], read_file(path).document
        assert (len(document.steps), list(document.params)) == (label["steps"], label["params"])
        assert read(write(document)).document == document
