"""An auditor's token proves a server's record, with the hashing done on the auditor's machine."""

import pytest

from bythebook import StoreUnavailable
from bythebook.adapters.remote.connection import Connection
from bythebook.adapters.store import archive
from bythebook.audit.audit import Audit
from support import tampering
from support.helpers import protocol
from support.stories import release


@pytest.fixture(autouse=True)
def _small_pages(monkeypatch):
    monkeypatch.setattr(archive, "PAGE", 7)


@pytest.fixture
def run(engine, tmp_path):
    return release(engine, tmp_path)


@pytest.fixture
def audit(server, run, monkeypatch):
    """The auditor's, who has signed a checkpoint. The server is never asked for its verdict."""
    audit = server.remote("cy", "auditor").audit
    audit.checkpoint("checkpoint.jsonl")
    monkeypatch.setattr(Audit, "_verify", None)
    return audit


def test_an_untouched_record_is_intact_and_later_events_are_unsigned(audit, engine, run):
    assert audit.verify(checkpoint="checkpoint.jsonl").status == "intact"
    assert audit.verify(run.id[:8], checkpoint="checkpoint.jsonl").status == "intact"
    engine.note(run.id, "Looked at")
    assert audit.verify(checkpoint="checkpoint.jsonl").status == "unsigned_tail"


@pytest.mark.parametrize(
    "tamper",
    [
        lambda db, id_: tampering.edit(db, "free_text", b"told", b"sold", id_, 3),
        lambda db, id_: tampering.forge(db, "free_text", b"told", b"sold", id_, 3),
        lambda db, id_: tampering.delete(db, id_, 9),
        lambda db, id_: tampering.delete(db, id_, 1),
    ],
    ids=["edited", "rehashed", "cut short", "dropped"],
)
def test_a_rewritten_record_is_found_out(audit, db, run, tamper):
    tamper(db, run.id)
    for run_id in (None, run.id):
        verdict = audit.verify(run_id, checkpoint="checkpoint.jsonl")
        assert {stream for stream, _ in tampering.found(verdict)} == {run.id}


def test_a_server_that_repeats_a_page_is_not_believed(audit, monkeypatch):
    first = archive.SqlArchive.scan_after

    def always_the_first(self, stream_id, version, onward):
        return first(self, "00000000-0000-0000-0000-000000000000", 0, onward=onward)

    monkeypatch.setattr(archive.SqlArchive, "scan_after", always_the_first)
    with pytest.raises(StoreUnavailable, match="other events"):
        audit.verify(checkpoint="checkpoint.jsonl")


def test_a_sheet_of_runs_takes_one_request_however_many_they_are(server, engine, cli, monkeypatch):
    engine.catalog.add(protocol(params={"tag": {}}))
    for number in range(12):
        engine.session(f"chat-{number}").start("Deploy", {"tag": f"v{number}"})
    here = cli("runs", "--csv")
    monkeypatch.setenv("BYTHEBOOK_TOKEN", server.token("cy", "auditor"))
    sent, send = [], Connection._exchange
    monkeypatch.setattr(Connection, "_exchange", lambda *a: sent.append(a) or send(*a))
    monkeypatch.delenv("BYTHEBOOK_USER", raising=False)
    assert cli("runs", "--csv", "--db", server.url) == here
    assert (len(here.splitlines()), "tag=v11" in here, len(sent)) == (13, True, 1)
