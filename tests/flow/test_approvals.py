from pathlib import Path

import pytest

from bythebook.commands import step_runner
from support.flow import held, says, trace
from support.helpers import protocol, refused


def test_named_people_approve_and_as_many_as_are_needed(engine, client):
    terms = {"by": ["ben", "ana", "rita", "@dba"], "count": 2}
    engine.catalog.add(protocol(says("a", approval=terms)))
    engine.change_group("dba", add=["cho"])
    run = client.executor.run("Deploy", requested_by="rita")
    (hold,) = run.holds
    for person, code in [("ana", "four_eyes"), ("rita", "four_eyes"), ("dan", "not_an_approver")]:
        for choice in ("approve", "skip"):
            with refused(code):
                engine.answer(hold.id, choice, by=person)
        with refused(code):
            engine.waive(run.id, 1, "No need", by=person)
    assert engine.answer(hold.id, "approve", by="ben").status == "open"
    with refused("already_approved"):
        engine.answer(hold.id, "approve", by="Ben")
    engine.answer(hold.id, "approve", by="cho")
    assert client.executor.resume(run.id).steps[0].approved_by == ("ben", "cho")


def test_an_approval_that_is_not_given_in_time_fails_the_run(drive, engine, clock):
    run = drive(says("a", approval={"expires": "4h"}))
    clock.advance(4 * 3600)
    with refused("hold_closed"):
        engine.answer(run.holds[0].id, "approve", by="bo")
    assert (engine.run(run.id).status, trace()) == ("failed", [])


def test_listing_the_holds_notices_an_expiry(drive, engine, clock):
    drive(says("a", approval={"expires": "4h"}))
    clock.advance(4 * 3600)
    assert engine.holds() == []


@pytest.mark.parametrize("name", ["1.sql", "added.sql"])
def test_a_pinned_file_that_changes_voids_the_approval(drive, engine, client, name):
    Path("1.sql").write_text("SELECT 1")
    run = drive(says("a", approval={"pins": ["*.sql"]}))
    assert "1.sql" in run.holds[0].pins
    engine.answer(run.holds[0].id, "approve", by="bo")
    Path(name).write_text("DROP TABLE users")
    run = client.executor.resume(run.id)
    assert (held(run), trace()) == ([("confirmation", "s1")], [])
    engine.answer(run.holds[0].id, "approve", by="bo")
    assert client.executor.resume(run.id).status == "done"


def test_a_file_that_is_pinned_by_name_is_listed_once(drive):
    Path("1.sql").write_text("SELECT 1")
    (hold,) = drive(says("a", approval={"pins": ["1.sql"]})).holds
    assert hold.pins.split()[1:] == ["1.sql"]


@pytest.mark.parametrize("answered", [False, True])
def test_a_field_that_changes_has_the_approval_asked_again(drive, engine, client, answered):
    run = drive(says("$FIELD_TENANT", approval=True))
    if answered:
        engine.answer(run.holds[0].id, "approve", by="bo")
    engine.set_field(run.id, "tenant", "all")
    (again,) = client.executor.resume(run.id).holds
    assert (again.id != run.holds[0].id, again.fields, trace()) == (True, {"tenant": "all"}, [])


def test_a_job_can_wait_through_a_hold(engine, client, clock, monkeypatch):
    engine.catalog.add(protocol(says("a", approval=True)))

    def approve_meanwhile(seconds, cancel):
        for hold in engine.holds():
            engine.answer(hold.id, "approve", by="bo")

    monkeypatch.setattr(clock, "sleep", approve_meanwhile)
    assert client.executor.run("Deploy", through_holds=True).status == "done"


def test_what_a_client_says_of_a_command_is_only_reported(drive, strongest):
    assert drive(says("a")).steps[0].evidence == strongest


@pytest.fixture
def by_hand(drive, engine, client):
    """The hold of a person's step, whose approval pins a file."""
    Path("wheel").write_text("approved")
    run = drive({"title": "Upload", "approval": {"pins": ["wheel"]}, "check": "test -e sent"})
    engine.answer(run.holds[0].id, "approve", by="bo")
    return client.executor.resume(run.id).holds[0]


@pytest.mark.parametrize("change", ["pins", "fields"])
def test_a_person_cannot_answer_done_once_the_approval_is_void(by_hand, engine, client, change):
    Path("sent").touch()
    if change == "pins":
        Path("wheel").write_text("rebuilt")
    else:
        engine.set_field(by_hand.run_id, "index", "another")
    with refused("hold_closed", "approved again"):
        client.answer(by_hand.id, "done", note="Uploaded")
    run = client.executor.resume(by_hand.run_id)
    assert (held(run), run.steps[0].approved_by) == ([("confirmation", "s1")], ())
    assert "already passes" in run.holds[0].reason
    engine.answer(run.holds[0].id, "approve", by="bo")
    client.answer(client.executor.resume(run.id).holds[0].id, "done", note="Uploaded")
    assert client.executor.resume(run.id).status == "done"


def test_whoever_cannot_read_the_pins_neither_closes_the_step_nor_voids_it(by_hand, engine, client):
    Path("sent").touch()
    Path("wheel").rename("aside")
    with refused("held", "cannot be read"):
        client.answer(by_hand.id, "done", note="Uploaded")
    Path("aside").rename("wheel")
    client.answer(by_hand.id, "done", note="Uploaded")
    assert engine.run(by_hand.run_id).steps[0].approved_by == ("bo",)


def test_a_sibling_that_changes_a_pinned_file_leaves_the_run_held(drive, engine, monkeypatch):
    monkeypatch.setattr(step_runner, "PARALLEL_COMMANDS", 2)
    Path("plan.sql").write_text("x")
    run = drive(
        {"title": "Change", "run": "echo y >> plan.sql", "parallel": "g"},
        {"title": "Be slow", "run": "sleep 0.5", "parallel": "g"},
        says("applied", approval={"pins": ["plan.sql"]}, parallel="g"),
    )
    engine.answer(run.holds[0].id, "approve", by="ben")
    assert [hold.kind for hold in engine.executor.resume(run.id).holds] == ["confirmation"]
    assert trace() == []
