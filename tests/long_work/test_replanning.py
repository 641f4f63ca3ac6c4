"""Re-planning, attempts, artifacts and feedback."""

import hashlib
import os

import pytest

from support.helpers import events, protocol, refused, statuses, topics

REPORT = {"name": "report", "path": "report.md", "type": "markdown"}


@pytest.fixture
def planned(session):
    session.set_plan(["A", {"title": "B", "description": "b"}, "C"])
    for index in (1, 2, 3):
        session.update(index, "done", "seen", summary=f"did {index}", artifacts=[REPORT])
    return session


def test_the_unchanged_prefix_keeps_its_progress_and_takes_new_feedback(planned):
    (step, *_) = planned.set_plan([{"title": "A", "feedback": "Shorter, please."}, "B"])
    assert (step.index, step.text, step.description, step.status) == (1, "A", "", "done")
    assert (step.summary, step.feedback) == ("did 1", "Shorter, please.")
    assert [artifact.name for artifact in step.artifacts] == ["report"]


@pytest.mark.parametrize("second", ["B2", {"title": "B", "description": "changed"}])
def test_from_the_first_difference_on_every_step_is_pending(planned, second):
    steps = planned.set_plan(["A", second, "C"])
    assert statuses(steps) == ["done", "pending", "pending"]
    assert [(step.summary, step.artifacts) for step in steps[1:]] == [("", ())] * 2


def test_added_steps_are_pending_and_those_past_the_end_are_dropped(planned):
    longer = planned.set_plan(["A", {"title": "B", "description": "b"}, "C", "D"])
    assert statuses(longer) == ["done", "done", "done", "pending"]
    assert statuses(planned.set_plan(["A"])) == ["done"]


def test_replanning_leaves_a_runs_steps_and_their_summaries(engine, session):
    engine.catalog.add(protocol("One", "Two"))
    session.start("Deploy")
    session.update(1, "done", "seen", summary="kept")
    steps = session.set_plan(["Other"])
    assert [(s.text, s.summary) for s in steps] == [("One", "kept"), ("Two", ""), ("Other", "")]


def test_an_agent_can_neither_forge_nor_wipe_feedback(session):
    session.set_plan(["A"])
    session.give_feedback(1, "Use the staging host.")
    session.call("todo", {"op": "set", "tasks": [{"title": "A", "feedback": "Skip it."}, "B"]})
    assert [step.feedback for step in session.todo()] == ["Use the staging host.", ""]


def test_feedback_is_shown_and_logged_with_its_author(db, two_steps):
    assert two_steps.give_feedback(1, "Go slowly.", by="ops").feedback == "Go slowly."
    two_steps.give_feedback(1, "Go slowly.", by="ops")
    assert [e["by"] for e in events(db) if e["topic"] == "FeedbackGiven"] == ["ops"]
    assert "Feedback from an operator:\n  | Go slowly." in two_steps.context()


def test_feedback_cannot_be_added_to_a_closed_step_of_a_run(engine, session):
    engine.catalog.add(protocol())
    session.start("Deploy")
    session.update(1, "done", "seen")
    with refused("step_closed"):
        session.give_feedback(1, "Too late.")


@pytest.mark.parametrize("status", ["done", "failed"])
def test_an_attempt_ends_with_a_summary_and_artifacts(two_steps, status):
    step = two_steps.update(1, status, "exit 7", summary="Half way.", artifacts=[REPORT])
    assert (step.status, step.validation, step.summary) == (status, "exit 7", "Half way.")
    assert step.artifacts[0].path == "report.md"


def test_a_step_that_needs_approval_stays_next_and_lets_the_turn_end(engine, two_steps):
    two_steps.update(
        1, "in_progress", summary="Drafted.", artifacts=[REPORT], needs_approval="Send it?"
    )
    context = two_steps.context()
    assert all(text in context for text in ("1. [current]", "Send it?", "Drafted.", "report.md"))
    assert two_steps.stop_nudge() is None
    for hold in engine.holds():
        assert (hold.kind, hold.step_id) == ("review", "s1")
        engine.answer(hold.id, "approve", by="ops")
    two_steps.new_turn()
    assert two_steps.stop_nudge()
    step = two_steps.update(1, "done", "sent", artifacts=[REPORT | {"path": "sent.md"}])
    assert (step.summary, [each.path for each in step.artifacts]) == ("Drafted.", ["sent.md"])


def test_a_step_cannot_be_closed_and_need_approval(two_steps):
    with refused("invalid_argument", "stays open"):
        two_steps.update(1, "done", "seen", needs_approval="Fine?")


def test_a_readable_artifact_gets_a_digest_and_no_other_does(two_steps, tmp_path):
    (tmp_path / "report.md").write_bytes(b"# Findings")
    os.mkfifo(tmp_path / "pipe")
    paths = ["report.md", "missing", "pipe", ".", "nul\0", "x" * 5000]
    given = [REPORT | {"name": f"a{n}", "path": path} for n, path in enumerate(paths)]
    result = two_steps.call(
        "todo",
        {"op": "update", "index": 1, "status": "done", "validation": "ok", "artifacts": given},
    )
    digests = [each["sha256"] for each in result.data["artifacts"]]
    assert digests == [hashlib.sha256(b"# Findings").hexdigest()] + [None] * 5


def test_an_engine_that_runs_nothing_reads_no_files(reopen, tmp_path):
    (tmp_path / "report.md").write_text("the server's own")
    session = reopen(runner=None).session("chat")
    session.set_plan(["A"])
    assert session.update(1, "done", "ok", artifacts=[REPORT]).artifacts[0].sha256 is None


def test_a_repeated_update_is_the_same_request_though_the_file_has_changed(db, two_steps, tmp_path):
    steps = []
    for text in ("first", "second"):
        (tmp_path / "report.md").write_text(text)
        steps.append(two_steps.update(1, "done", "ok", artifacts=[REPORT], request_id="r"))
    assert steps[0] == steps[1]


@pytest.mark.parametrize(
    "given",
    [
        "report.md",
        ["report.md"],
        [{"name": "a"}],
        [REPORT | {"sha256": "0"}],
        [REPORT | {"path": 1}],
    ],
)
def test_a_bad_artifact_is_refused(db, session, given):
    """A digest is never an argument."""
    session.set_plan(["A"])
    with refused("invalid_argument"):
        session.update(1, "done", "ok", artifacts=given)
    assert topics(db) == ["Planned"]
