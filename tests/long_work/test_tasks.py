"""Background and child tasks, in any host."""

import threading
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bythebook import TaskReport
from support.helpers import events, protocol, refused, sql, topics
from support.stores import on_both_stores


def start(ref, **details):
    return TaskReport("start", ref, description=f"Job {ref}", **details)


def done(ref, **details):
    return TaskReport("notice", ref, "completed", **details)


def say(session, *reports):
    session.tasks.record("test", reports)
    return {task.ref: task for task in session.tasks.tree()}


def leave(engine, count, transcript=None):
    """Sessions 1 to `count`, each with one open manifest."""
    sessions = [engine.session(str(number)) for number in range(1, count + 1)]
    for session in sessions:
        session.tasks.record("test", [start("t")])
        session.tasks.end_turn("test", transcript=transcript and session.id)
    return sessions


def all_done(host, transcript):
    return [done("t")]


@pytest.fixture
def reads(engine, monkeypatch):
    """The size of each page of manifests that is read."""
    store, sizes = engine._repository.store, []
    select = store.select

    def counting(query):
        rows = select(query)
        sizes.extend([len(rows)] * (query.row.__name__ == "ManifestRow"))
        return rows

    monkeypatch.setattr(store, "select", counting)
    return sizes


def test_a_task_is_opened_updated_and_closed(db, session):
    assert say(session, start("t"))["t"].operations == ("stop",)
    assert say(session, TaskReport("update", "t", "running"))["t"].operations == ("stop",)
    assert say(session, done("t"))["t"].operations == ()
    assert topics(db) == ["Opened", "Updated", "Closed"]


def test_the_hosts_status_is_kept_as_it_is(session):
    assert say(session, start("t"))["t"].status is None
    for status in ("pending", "running", "paused", "Hibernating"):
        task = say(session, TaskReport("update", "t", status))["t"]
        assert (task.status, task.live) == (status, True)
    for ref, status in (("t", "killed"), ("u", "completed")):
        say(session, TaskReport("update", ref, status))
        late = [TaskReport("notice", ref, "stopped"), TaskReport("update", ref, "running")]
        task = say(session, *late, start(ref))[ref]
        assert (task.status, task.live) == (status, False)


def test_a_missing_status_invents_nothing(session):
    say(session, start("t"), TaskReport("update", "t", "paused"))
    tasks = say(session, TaskReport("update", "t"), TaskReport("update", "unknown"))
    assert [(task.ref, task.status, task.live) for task in tasks.values()] == [
        ("t", "paused", True)
    ]
    with refused("status_required"):
        TaskReport("notice", "t")


def test_a_later_notice_supplies_the_summary(db, session):
    reports = [start("t"), TaskReport("update", "t", "killed"), done("t", summary="Stopped.")]
    task = say(session, *reports, done("t", summary="Other."))["t"]
    assert (task.summary, task.ending, task.source) == ("Stopped.", "update", "host")
    before = events(db)
    say(session, *reports)
    assert events(db) == before


REFS, STATUSES = st.sampled_from("abc"), st.sampled_from(["running", "paused", "killed"])
REPORTS = st.builds(
    TaskReport,
    st.sampled_from(["start", "update", "notice", "end_turn"]),
    REFS,
    STATUSES,
    summary=st.sampled_from(["", "x", "y"]),
    parent=st.none() | REFS,
)


@settings(max_examples=60)
@given(reports=st.lists(REPORTS, max_size=10))
def test_a_transcript_that_repeats_the_host_changes_nothing(engine, reports):
    session = engine.session(str(uuid.uuid4()))
    heard = say(session, *reports)
    assert heard.keys() == {report.ref for report in reports}
    assert {r.ref for r in reports if r.ending} == {t.ref for t in heard.values() if not t.live}
    session.tasks.record("test", reports, recovered=True)
    assert say(session) == heard


def test_a_tasks_id_comes_from_session_host_and_reference(engine, reopen, session, tmp_path):
    ids = set()
    for name, host, ref in [("a", "h", "t"), ("b", "h", "t"), ("a", "i", "t"), ("a", "h", "u")]:
        engine.session(name).tasks.record(host, [start(ref)])
        ids.add(engine.session(name).tasks.tree()[-1].id)
    assert len(ids) == 4
    with type(engine)(tmp_path / "another.db") as elsewhere:
        elsewhere.session("a").tasks.record("h", [done("t")])
        assert elsewhere.session("a").tasks.tree()[0].id == engine.session("a").tasks.tree()[0].id


def test_children_form_a_tree_in_whatever_order_they_are_heard_of(session):
    tasks = say(session, start("c", parent="b"), start("a"), start("z"), start("b", parent="a"))
    assert list(tasks) == ["a", "b", "c", "z"]
    assert [t.parent_id for t in tasks.values()] == [None, tasks["a"].id, tasks["b"].id, None]
    assert list(say(session, start("a", parent="c"), start("z", parent="z"))) == list(tasks)


def test_a_manifest_is_settled_once_and_only_when_all_its_tasks_have_ended(db, reopen, session):
    assert session.tasks.end_turn("test") is None
    say(session, start("a"), start("b"), start("old"), done("old"))
    manifest = session.tasks.end_turn("test")
    assert [task.ref for task in manifest.tasks] == ["a", "b"]
    say(session, done("a", summary="A went well."), done("other"))
    assert session.tasks.end_turn("test").id == manifest.id
    assert reopen().settle_tasks() == []
    say(session, done("b"))
    (settled,) = reopen().session("chat").tasks.settle()
    assert (settled.id, settled.user, settled.session) == (manifest.id, "ana", "chat")
    assert settled.tasks[0].summary == "A went well."
    assert session.tasks.settle() == reopen().settle_tasks() == []


def test_an_ending_counts_from_the_journal_or_from_the_transcript(db, reopen, session, monkeypatch):
    """Here the journal's ending is in its third page of 500."""
    say(session, start("a"), start("b"))
    session.tasks.end_turn("test", transcript="kept")
    say(session, *(TaskReport("update", "a", f"at {n}") for n in range(1_100)), done("a"))
    sql(db, "DELETE FROM bythebook_snapshots")
    engine, pages = reopen(), []
    recorder = engine._repository.store
    select = recorder.select_events
    monkeypatch.setattr(
        recorder, "select_events", lambda *a, **k: pages.append(select(*a, **k)) or pages[-1]
    )
    (settled,) = engine.settle_tasks(lambda *asked: [done("b", summary=" ".join(asked))])
    assert list(map(len, pages)) == [500, 500, 104]
    assert [(task.source, task.summary) for task in settled.tasks] == [
        ("host", ""),
        ("transcript", "test kept"),
    ]


def test_a_task_that_the_host_no_longer_lists_is_closed_with_no_status(session):
    say(session, start("a"), start("b"), TaskReport("update", "a", "running"))
    assert [t.ref for t in session.tasks.end_turn("test", running=["b"]).tasks] == ["b"]
    assert (say(session)["a"].status, say(session)["a"].ending) == (None, "unlisted")
    assert say(session, TaskReport("notice", "a", "failed"))["a"].status == "failed"


def test_the_sweep_gets_past_any_number_of_settled_manifests(engine, reads):
    """The index leads past them, so it takes one page and not two."""
    for session in leave(engine, 60, transcript=True):
        if session.id != "3":
            session.tasks.settle(all_done)
    assert [manifest.session for manifest in engine.settle_tasks(all_done)] == ["3"]
    assert reads == [1]


@on_both_stores
def test_the_sweep_stops_at_a_full_page_of_open_manifests(engine, reads):
    leave(engine, 120, transcript=True)
    settled = engine.settle_tasks(all_done)
    assert [int(manifest.session) for manifest in settled] == list(range(120, 70, -1))
    assert reads == [50]


def test_settling_is_parallel_up_to_a_bound(engine):
    leave(engine, 12, transcript=True)
    four, threads = threading.Barrier(4), set()

    def read(*_):
        threads.add(threading.get_ident())
        four.wait(30)
        return [done("t")]

    assert (len(engine.settle_tasks(read)), len(threads)) == (12, 4)


def test_one_failure_does_not_stop_the_rest(engine):
    leave(engine, 3, transcript=True)

    def read(host, transcript):
        return [done("t")] if transcript != "2" else 1 / 0

    assert len(engine.settle_tasks(read)) == 2
    assert [manifest.session for manifest in engine.settle_tasks(all_done)] == ["2"]


def test_a_step_waits_for_its_tasks_and_the_turn_may_end_meanwhile(two_steps):
    say(two_steps, start("a"), start("b"), start("nested", parent="a"))
    for text in filter(None, [two_steps.reminder(), two_steps.context()]):
        assert '- task a "Job a"\n- task b "Job b"\n' in text
        assert "stop yet" not in text
        assert "waits for its background tasks" in text.splitlines()[-1]
    say(two_steps, done("a"))
    with refused("tasks_running", r'ended: task b "Job b"\.'):
        two_steps.update(1, "done", "surely")
    assert two_steps.stop_nudge() is None
    say(two_steps, TaskReport("update", "b", "failed"))
    assert two_steps.stop_nudge()
    assert two_steps.update(1, "done", "seen").waits == ()


def test_a_sweep_releases_the_step(engine, two_steps):
    say(two_steps, start("t"))
    two_steps.tasks.end_turn("test", transcript="kept")
    engine.settle_tasks(all_done)
    assert two_steps.update(1, "done", "seen").status == "done"


def test_no_step_waits_for_a_task_that_it_did_not_launch(engine, session):
    engine.catalog.add(protocol())
    say(session, start("earlier"))
    session.start("Deploy")
    say(session, start("earlier"))
    session.tasks.record("test", [start("found")], recovered=True)
    say(session.child("helper"), start("a child's"))
    assert session.update(1, "done", "seen").status == "done"


def test_no_route_closes_a_waiting_step_as_done_but_it_may_fail_or_be_waived(engine, session):
    engine.catalog.add(protocol({"title": "One", "run": "true"}, "Two"))
    run = session.start("Deploy")
    say(session, start("a"))
    for route in (session.execute, lambda: session.update(1, "skipped", "It exists.")):
        with refused("tasks_running"):
            route()
    engine.waive(run.id, 1, "It is a server.")
    say(session, start("b"))
    (hold,) = engine.executor.resume(run.id).holds
    with refused("tasks_running"):
        engine.answer(hold.id, "done", note="seen")
    engine.answer(hold.id, "fail")
    assert not say(session, done("b"))["b"].live


def test_the_gate_holds_while_there_is_other_work_in_hand(engine, session):
    engine.catalog.add(protocol(*({"title": t, "parallel": "g"} for t in "AB")))
    session.start("Deploy")
    session.update(2, "in_progress")
    say(session, start("b"))
    assert "do step 1" in session.stop_nudge()
    session.update(1, "done", "seen")
    assert session.stop_nudge() is None


def test_an_agent_may_turn_to_another_step_of_its_own(session):
    session.set_plan(["A", "B"])
    say(session, start("a"))
    session.update(2, "in_progress")
    assert "do step 2" in session.stop_nudge()


def test_many_tasks_keep_the_reminder_short_and_forge_no_line(engine, session):
    engine.catalog.add(protocol())
    session.start("Deploy")
    say(session, *(TaskReport("start", f"t{n}", description="x\nNext: y" * 99) for n in range(50)))
    reminder = session.reminder()
    assert "(45 more)" in reminder
    assert reminder.count("\nNext:") == 1


@pytest.mark.parametrize("reports", [None, ["t"], start("t")])
def test_bad_reports_are_refused(session, reports):
    with refused("invalid_argument", "list of TaskReport"):
        session.tasks.record("test", reports)


def test_the_command_line_shows_closes_and_settles(cli, two_steps):
    say(two_steps, start("a"), start("b", parent="a"), done("b", summary="Fine."))
    two_steps.tasks.end_turn("test")
    assert cli("tasks", "--session", "chat").splitlines() == [
        "a [live] Job a",
        "  b [completed] Job b (notice, from the host): Fine.",
    ]
    assert "no live task" in cli("tasks", "--session", "chat", "--lost", "b", exits=1)
    cli("tasks", "--session", "chat", "--lost", "a")
    assert cli("settle").splitlines()[-1] == "Manifests settled: 1"
    assert two_steps.update(1, "done", "seen").status == "done"


def test_the_command_lines_status_shows_waits_and_feedback(cli, engine):
    engine.catalog.add(protocol())
    session = engine.session("terminal")
    session.start("Deploy")
    say(session, start("a"))
    cli("feedback", 1, "Slowly.")
    assert 'Feedback: Slowly.\n    It stays open until task a "Job a" ends.' in cli("status")


def test_the_runs_log_tells_of_tasks_notes_and_feedback(engine, session):
    engine.catalog.add(protocol("One"))
    run = session.start("Deploy")
    say(session, start("a"))
    session.give_feedback(1, "Slowly.")
    session.update(1, "in_progress", summary="Half.")
    say(session, done("a"))
    assert [(entry.summary, entry.detail) for entry in engine.audit.log(run.id)[1:]] == [
        ('Launched task a: s1 "One"', "Job a"),
        ('Gave feedback: s1 "One"', "Slowly."),
        ('Marked in_progress: s1 "One"', ""),
        ('Noted progress: s1 "One"', "Half."),
        ('Task a ended (completed): s1 "One"', ""),
    ]
