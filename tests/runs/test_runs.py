"""Starting, stepping through and ending a run."""

import json
from datetime import datetime

import pytest

from bythebook.domain.documents import Protocol
from support.helpers import events, protocol, refused, statuses, topics


@pytest.fixture
def run(engine, session):
    engine.catalog.add(protocol(post_checks=["It serves traffic"]))
    return session.start("Deploy")


def close_all(session):
    for step in session.status().steps:
        session.update(step.index, "done", "seen")


def test_a_run_goes_from_running_to_done(engine, session, run):
    assert (run.status, run.version, run.ended_at) == ("running", 1, None)
    close_all(session)
    session.finish("It serves traffic.")
    ended = engine.run(run.id[:8])
    assert (ended.status, ended.report, ended.reason) == ("done", "It serves traffic.", None)
    assert ended.ended_at > ended.started_at
    assert [(s.status, s.evidence) for s in ended.post_checks] == [("done", "claimed")]


def test_start_takes_an_id_or_a_whole_name_in_any_case(engine):
    entry = engine.catalog.add(protocol(name="Rotate Straße"))
    assert engine.session("a").start(entry.id).protocol_id == entry.id
    assert engine.session("b").start(" rotate STRASSE").protocol_id == entry.id
    with refused("not_found"):
        engine.session("c").start("Rotate")
    assert engine.session("c").call("protocol", {"op": "start"}).code == "invalid_argument"


def test_a_skill_cannot_be_started(engine, session):
    engine.catalog.add("---\nkind: skill\nname: Advice\ndescription: Be careful.\n---\nText.")
    with refused("not_a_protocol"):
        session.start("Advice")


def test_a_protocol_with_no_steps_never_opens_a_run(engine, session, monkeypatch):
    with refused("invalid_document"):
        engine.catalog.add("---\nkind: protocol\nname: Empty\nsteps: []\n---\n")
    monkeypatch.setattr("bythebook.domain.validation.findings", lambda _: ())  # a laxer release
    engine.catalog.add(Protocol(kind="protocol", name="Empty", steps=()))
    monkeypatch.undo()
    with refused("invalid_document"):
        session.start("Empty")
    assert session.runs() == []


def test_a_later_edit_does_not_reach_the_run(engine, reopen, run):
    assert engine.catalog.add(protocol("Something else")).version == 2
    frozen = reopen().run(run.id)
    assert (frozen.version, frozen.content_hash) == (1, run.content_hash)
    assert [step.text for step in frozen.steps] == ["One", "Two", "Three"]
    assert (frozen.session, frozen.user) == ("chat", "ana")


def test_a_warm_engine_starts_the_version_that_another_one_added(engine, reopen, run):
    reopen().catalog.add(protocol("Something else"))
    assert engine.session("other").start("Deploy").version == 2


def test_unchanged_content_makes_no_new_version(engine, db):
    assert [engine.catalog.add(protocol()).version for _ in range(2)] == [1, 1]
    assert topics(db) == ["Published"]


def test_a_session_has_one_running_run(session, run):
    with refused("run_active", run.id):
        session.start("Deploy")
    assert len(session.todo()) == 3


def test_steps_go_in_order(db, session, run):
    for status in ("in_progress", "done", "skipped", "failed"):
        with refused("out_of_order", 'close step 1 "One" before step 2 "Two"'):
            session.update(2, status, "trust me")
    assert statuses(session.todo()) == ["pending"] * 3
    assert topics(db, run.id).count("AttemptRefused") == 4


def test_identical_refusals_are_logged_only_a_few_times(db, session, run):
    for _ in range(20):
        with refused("out_of_order"):
            session.update(3, "done", "trust me")
    assert topics(db, run.id).count("AttemptRefused") == 3


def test_a_parallel_group_is_one_place_in_the_order(engine, session):
    group = [{"title": title, "parallel": "both"} for title in "AB"]
    engine.catalog.add(protocol(*group, "After"))
    session.start("Deploy")
    session.update(2, "done", "seen")
    with refused("out_of_order"):
        session.update(3, "done", "seen")
    session.update(1, "done", "seen")
    assert session.update(3, "done", "seen").status == "done"


@pytest.mark.parametrize("status", ["done", "skipped"])
def test_closing_needs_evidence(session, run, status):
    with refused("validation_required"):
        session.update(1, status, " \n")
    step = session.update(1, status, "it is there")
    assert (step.status, step.validation, step.evidence) == (status, "it is there", "claimed")
    assert step.skip_cause == ("unexplained" if status == "skipped" else None)


@pytest.mark.parametrize("closed", ["done", "skipped", "failed"])
def test_a_closed_step_stays_closed(session, run, closed):
    session.update(1, closed, "first word")
    for status in ("pending", "in_progress", "done", "skipped", "failed"):
        with refused("step_closed"):
            session.update(1, status, "second word")
    assert session.todo()[0].validation == "first word"


def test_finish_is_refused_in_a_fixed_order(engine, session):
    with refused("no_run"):
        session.finish("")
    engine.catalog.add(protocol())
    session.start("Deploy")
    session.update(1, "in_progress")
    with refused("report_required"):
        session.finish(" ")
    with refused("steps_open", 'step 1 "One" is in_progress\n- step 2 "Two" is pending'):
        session.finish("All good")
    session.update(1, "failed")
    with refused("report_required"):
        session.finish("")
    with refused("step_failed", 'step 1 "One" failed. End it with fail'):
        session.finish("All good")


def test_after_a_failed_step_only_fail_is_left(session, run):
    session.update(1, "failed", "disk full")
    with refused("step_failed"):
        session.update(2, "in_progress")
    with refused("step_failed", "fail"):
        session.cancel("never mind")
    assert statuses(session.fail("disk full").steps) == ["failed", "skipped", "skipped"]


@pytest.mark.parametrize(("op", "status"), [("cancel", "cancelled"), ("fail", "failed")])
def test_cancel_and_fail_skip_only_the_runs_open_steps(engine, session, op, status):
    assert session.call("protocol", {"op": op, "reason": "why"}).code == "no_run"
    engine.catalog.add(protocol())
    session.set_plan(["Mine", "Mine too"])
    session.update(1, "done", "seen")
    run = session.start("Deploy")
    session.update(2, "done", "seen")
    session.update(3, "in_progress")
    assert session.call("protocol", {"op": op, "reason": " "}).code == "reason_required"

    assert session.call("protocol", {"op": op, "reason": "why"}).data["skipped_indexes"] == [3, 4]

    steps = session.todo()
    assert statuses(steps) == ["done", "done", "skipped", "skipped", "pending"]
    assert (steps[2].validation, steps[2].skip_cause) == (f"Run {status}: why", "abandoned")
    assert (engine.run(run.id).status, engine.run(run.id).reason) == (status, "why")


def test_with_no_step_open_cancel_changes_none(session, run):
    close_all(session)
    before = session.todo()
    assert session.call("protocol", {"op": "cancel", "reason": "why"}).data["skipped_indexes"] == []
    assert session.todo() == before


def test_closing_again_never_alters_the_record(db, engine, session, run):
    session.cancel("first")
    record = events(db, run.id)
    for close in (session.finish, session.cancel, session.fail):
        with refused("no_run"):
            close("second")
    with refused("run_closed"):
        session.update(1, "done", "late")
    with refused("run_closed"):
        engine.waive(run.id, 1, "late")
    assert events(db, run.id) == record


def test_status_shows_the_run_or_says_that_there_is_none(engine, session, run):
    session.update(1, "done", "seen")
    text = session.call("protocol", {"op": "status"}).text
    for part in ('"Deploy" version 1', run.id, "2030-01-01T", "1. [done] One", "2. [pending] Two"):
        assert part in text
    idle = engine.session("idle").call("protocol", {"op": "status"})
    assert idle.ok
    assert "No protocol is running" in idle.text


def test_a_sessions_runs_list_newest_first(engine, session):
    engine.catalog.add(protocol("Only"))
    ids = []
    for _ in range(201):
        ids.insert(0, session.start("Deploy").id)
        session.cancel("next")
    engine.session("other").start("Deploy")
    assert [run.id for run in session.runs()] == ids[:20]
    assert [len(session.runs(limit)) for limit in (-5, 0, 3, 1000)] == [1, 1, 3, 200]


def test_a_run_exports_as_json(engine, reopen, session):
    engine.catalog.add(protocol("Prüfen 確認 🚀", name="Déploiement"))
    run = session.start("déploiement")
    session.update(1, "done", 'gesehen ✓ \x00 {"_type_": 1}')
    exported = json.loads(json.dumps(reopen().run(run.id).to_dict()))
    assert exported["ended_at"] is None
    assert datetime.fromisoformat(exported["started_at"]) == run.started_at
    assert exported["steps"][0]["text"] == "Prüfen 確認 🚀"
    assert exported["steps"][0]["validation"] == 'gesehen ✓ \x00 {"_type_": 1}'


def test_limits_are_quoted(engine, session, run):
    with refused("too_large", "65,537 bytes; the limit is 65,536"):
        session.update(1, "done", "x" * 65537)
    with refused("too_large", "201 characters; the limit is 200"):
        engine.session("s" * 201)
    with refused("invalid_argument", "not valid Unicode"):
        session.update(1, "done", "\ud800")
    assert session.update(1, "done", "x" * 65536).status == "done"


def test_an_unknown_or_ambiguous_run_id_is_refused(engine):
    engine.catalog.add(protocol())
    firsts = [engine.session(str(n)).start("Deploy").id[0] for n in range(17)]
    with refused("ambiguous_id"):
        engine.run(max(firsts, key=firsts.count))
    for unknown in ("", "not an id", "0" * 36, "%"):
        with refused("no_such_run"):
            engine.run(unknown)
