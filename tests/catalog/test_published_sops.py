"""Published Agent SOPs, run from start to finish as an agent would."""

import json

import pytest

from support.shared import CORPUS, needs_corpus

pytestmark = needs_corpus


@pytest.mark.parametrize("path", sorted(CORPUS.glob("sop/*")), ids=lambda path: path.name)
def test_a_published_sop_is_added_and_run_to_done(path, cli, session, engine):
    label = json.loads((CORPUS / "labels.json").read_text())["files"][f"sop/{path.name}"]
    (added,) = cli("add", path, "--json")
    assert added["params"] == label["params"]

    def call(tool, **arguments):
        result = session.call(tool, arguments)
        assert result.ok, result.text
        return result.data

    found = call("skills", op="search", query=label["name"])["results"][0]
    params = {name: f"the {name}" for name in label["params"]}
    started = call("protocol", op="start", id=found["id"], params=params)
    for index in started["step_indexes"]:
        call("todo", op="update", index=index, status="done", validation="Seen")
    call("protocol", op="finish", report="Every step was done.")

    run = engine.run(started["run_id"])
    assert (run.status, run.params, run.content_hash) == ("done", params, added["content_hash"])
    assert [step.status for step in run.steps] == ["done"] * label["steps"]
    assert label["first"] in run.steps[0].text
    assert label["last"] in run.steps[-1].text
