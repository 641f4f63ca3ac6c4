import json
from pathlib import Path

import pytest

from bythebook import Engine, verify_bundle
from bythebook.domain.attachments import attachment_id
from support import independent
from support.helpers import protocol, refused
from support.tampering import delete, forge, found

CONTENT = b"abc" * 400_000


@pytest.fixture
def run(engine, session):
    engine.catalog.add(protocol())
    session.start("Deploy")
    session.update(1, "done", "seen", attach=[("proof.txt", CONTENT)])
    return session.cancel("enough")


@pytest.fixture
def stream(run):
    return attachment_id(run.id, run.steps[0].attachments[0].sha256)


def saved(bundle):
    Path("run.json").write_text(json.dumps(bundle))
    return "run.json"


def test_a_bundle_holds_the_file_and_cannot_leave_it_out(engine, run):
    engine.audit.checkpoint("signed")
    text = engine.audit.export(run.id)
    independent.verify(independent.streams_in_bundle(text))
    bundle = json.loads(text)
    assert verify_bundle(saved(bundle), checkpoint="signed").status == "intact"
    (file,) = bundle.pop("attachments")
    assert found(verify_bundle(saved(bundle))) == [(file["id"], 1)]


def test_other_bytes_with_new_hashes_are_found_by_the_runs_own_digest(engine, db, run, stream):
    forge(db, "free_text", b"YWJj", b"eHl6", stream, 2)
    bundle = saved(json.loads(engine.audit.export(run.id)))
    for verdict in (engine.audit.verify(), engine.audit.verify(run.id), verify_bundle(bundle)):
        assert found(verdict) == [(stream, 1)]


def test_a_file_that_is_gone_is_found_and_its_run_can_still_be_erased(engine, db, run, stream):
    delete(db, stream, 1)
    assert found(engine.audit.verify()) == found(engine.audit.verify(run.id)) == [(stream, 1)]
    assert engine.audit.erase(run.id, "asked to").runs == [run.id]


def test_a_copy_has_the_file_until_it_is_erased(engine, run):
    engine.audit.copy("copy.db")
    with Engine("copy.db") as there:
        assert there.audit.attachment(run.id, "proof.txt").content == CONTENT
    engine.audit.erase_session("chat", "asked to")
    assert engine.audit.copy("copy.db").verdict.ok
    with Engine("copy.db") as there, refused("erased"):
        there.audit.attachment(run.id, "[erased]")


def test_a_file_goes_in_and_out_at_a_terminal_and_replaces_nothing(cli, engine):
    engine.catalog.add(protocol())
    Path("proof.txt").write_bytes(CONTENT)
    run_id = cli("start", "Deploy", "--json")["id"]
    cli("done", 1, "-m", "seen", "--attach", "proof.txt")
    cli("attachment", run_id[:8], "proof.txt", "--out", "saved")
    assert Path("saved").read_bytes() == CONTENT
    assert "File exists" in cli("attachment", run_id, "proof.txt", "--out", "saved", exits=1)
