"""What a release stored opens, verifies, reads the same and carries on in every later one."""

import json
import re
from contextlib import nullcontext

import pytest

from bythebook import Engine, StoreUnavailable, verify_bundle
from bythebook.domain.events import Event
from bythebook.domain.kinds import KINDS
from bythebook.domain.run.events import Finished
from golden import HOME, dumps, story, views
from support.helpers import events, refused, sql, statuses

RELEASES = sorted(path for path in HOME.iterdir() if path.is_dir())


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def golden(request, db, clock):
    """The folder of a release, whose store is now at `db`."""
    dumps.load(request.param, db)
    clock.advance(86400)
    return request.param


@pytest.fixture
def empty_db(db, request, tmp_path):
    is_postgres = db.startswith("postgresql://")
    return request.getfixturevalue("postgres").new_store() if is_postgres else f"{tmp_path}/new.db"


def signed(folder):
    return {"checkpoint": folder / "checkpoint.jsonl", "public_key": folder / "checkpoint.pub"}


def changed_views(folder, engine):
    lines = (folder / "views.jsonl").read_text("utf-8").splitlines()
    found = views.differences(dict(map(json.loads, lines)), views.of(engine))
    # A document that leaves `locks` out no longer means `run`, nor one with no `shell` `sh`. What
    # is stored has not changed.
    unstated = ("/locks: 'run' became None", "/shell: 'sh' became None")
    return [each for each in found if not each.endswith(unstated)]


@pytest.mark.parametrize("dump", ["sqlite.sql", "postgres.sql"])
def test_every_type_of_event_is_in_a_golden_store(dump):
    text = "".join((folder / dump).read_text("utf-8") for folder in RELEASES)
    stored = set(re.findall(rf"'((?:Stream|{'|'.join(KINDS)})\.\w+)'", text))
    ours = {t for t, kind in Event.BY_TOPIC.items() if kind.__module__.startswith("bythebook.")}
    assert stored == ours, "add the new events to tests/golden/story.py, and run `make golden`"


@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
def test_it_holds_no_secret_no_erased_text_and_no_real_path(folder):
    for path in folder.iterdir():
        found = re.findall(r"btb_|PRIVATE KEY|Mr Private|/(?:tmp|home|root)/", path.read_text())
        assert not found, path.name


@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
def test_its_bundle_verifies_against_its_checkpoint(folder):
    verdict = verify_bundle(folder / "bundle.json", **signed(folder))
    assert (verdict.status, verdict.streams) == ("intact", 2)


def test_it_verifies_and_shows_what_it_showed(golden, db, engine):
    verdict = engine.audit.verify(**signed(golden))
    assert (verdict.status, verdict.findings, verdict.erased_streams) == ("intact", [], 1)
    assert verdict.events == len(events(db))
    assert sql(db, "SELECT count(*) FROM bythebook_snapshots") == [(1,)]
    assert changed_views(golden, engine) == []


def test_once_opened_it_has_the_tables_of_a_new_store(golden, db, engine, empty_db):
    """If not, a table was changed with no migration, or with one that does something else."""
    with Engine(empty_db) as new:
        assert engine.runs() != new.runs()
    assert dumps.structure(db) == dumps.structure(empty_db)


def test_its_open_work_can_be_finished(golden, db, reopen):
    engine = reopen(runner=story.succeed)
    cursor, before = engine.audit.feed_end(), len(events(db))
    approval, permission, interrupted = engine.holds()

    engine.answer(approval.id, "approve")
    late = engine.session("late", "bo")
    late.update(3, "done", "shipped")
    assert statuses(late.finish("Live").steps) == ["skipped", "skipped", "done"]

    with refused("exclusive"):
        engine.session("another").start("Migrate")
    for hold, choice in [(permission, "approve"), (interrupted, "retry")]:
        engine.answer(hold.id, choice)
        assert engine.executor.resume(hold.run_id).status == "done"

    notes = engine.session("notes")
    assert notes.scratchpad.append(", three") == "One, two, three"
    assert notes.offers.repaired(story.HISTORY, story.SETUP) == story.HISTORY[:1]
    notes.tasks.end_turn("host", running=[])
    assert len(notes.tasks.settle()) == 1
    assert notes.update(2, "done", "written").status == "done"

    engine.catalog.accept(engine.catalog.proposals()[0].id)
    assert not engine.catalog.add(story.RELEASE).changed
    assert [entry.name for entry in engine.catalog.search("patrol")] == ["Patrol"]
    assert engine.tokens.revoke(engine.tokens.list()[0].id).revoked_at
    engine.audit.erase(approval.run_id, "A year has passed")

    verdict, added = engine.audit.verify(**signed(golden)), len(events(db)) - before
    assert (verdict.status, verdict.unsigned_events) == ("unsigned_tail", added)
    assert len(engine.audit.feed(cursor).items) == added


def test_a_request_that_it_answered_is_not_carried_out_again(golden, db, engine):
    before = events(db)
    # Before format 3 a request was digested differently, so its repeat cannot be recognised.
    with refused("request_reused") if golden.name in ("0.1.0", "0.2.0") else nullcontext():
        engine.session("chat").start("Release", {"who": "Zoë"}, request_id="start-1")
    assert events(db) == before


def test_an_old_event_is_upcast_and_a_newer_one_refused(golden, db, reopen, monkeypatch):
    now = Finished.SCHEMA_VERSION

    def upcast(fields, version):
        return fields | {"report": f"{fields['report']} {version}"}

    with monkeypatch.context() as later:
        later.setattr(Finished, "SCHEMA_VERSION", now + 2)
        later.setattr(Finished, "upcast", upcast)
        engine = reopen()
        assert engine.session("chat").runs()[0].report == f"It is live. {now} {now + 1}"
        engine.answer(engine.holds()[0].id, "skip")
        run = engine.session("late", "bo").finish("As written")
        assert reopen().run(run.id).report == "As written"
        assert engine.audit.verify(**signed(golden)).ok
    with pytest.raises(StoreUnavailable, match=r"ProtocolRun\.Finished.*Upgrade bythebook"):
        reopen().run(run.id)


def test_an_event_of_an_unknown_type_is_refused(golden, engine, monkeypatch):
    monkeypatch.delitem(Event.BY_TOPIC, Finished.TOPIC)
    with pytest.raises(StoreUnavailable, match=r"ProtocolRun\.Finished.*Upgrade bythebook"):
        engine.session("chat").runs()
