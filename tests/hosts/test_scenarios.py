"""The same scripts on every host's real library. The first takes each route that a host offers."""

from pathlib import Path

import pytest

from support.drivers import HOSTS
from support.helpers import protocol, statuses, topics
from support.scripted import Script, call, done, finish, start
from support.server import Served


def on(hosts):
    return pytest.mark.parametrize("host", hosts, ids=lambda host: f"{host.driver}-{host.route}")


ONE_ROUTE_EACH = list({host.name: host for host in HOSTS}.values())

every_route = on(HOSTS)
every_host = on(ONE_ROUTE_EACH)
hosts_with_a_gate = on([host for host in ONE_ROUTE_EACH if host.pushes])

pytestmark = pytest.mark.filterwarnings("error:The stop gate could not hold")


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture
def turn(host, engine, db):
    """One human message, and the model's moves. It fails unless the turn ends at the last."""
    return lambda *moves, chat="chat": host.turn(engine, db, chat, Script(*moves))


@every_route
def test_a_wayward_model_is_brought_to_the_end(host, turn, engine):
    build, ship = {"title": "Build", "check": "test -e built"}, {"title": "Ship", "approval": True}
    engine.catalog.add(protocol("Announce", build, ship))
    skip_ahead, false_claim, unapproved = done(2), done(2), done(3)
    early_stop = ["That is all."] if host.pushes else []

    def look():
        """Where a host cannot push a reminder, a result carries it."""
        return [] if host.pushes else [call("todo", op="read")]

    ask_user = call("protocol", op="ask", question="The build is missing. Can you make it?")
    model = turn(start(), skip_ahead, done(1), false_claim, *early_stop, ask_user, "Can you?")
    (run,) = engine.runs()
    assert "Refused" in model.after(skip_ahead)
    assert "Refused" in model.after(false_claim)
    assert "check" in model.after(false_claim)
    assert all("there are steps left" in model.after(stop) for stop in early_stop)
    assert statuses(run.steps) == ["done", "pending", "pending"]

    Path("built").touch()
    if not host.pushes:  # nor can it tell that the user has replied
        engine.answer(engine.holds()[0].id, "resolved")
    model = turn(*look(), done(2), unapproved, "It needs your approval.")
    with_no_history = model.shown[len(look())]
    assert f'PROTOCOL ACTIVE: "Deploy" version 1, run {run.id}: 1 of 3' in with_no_history
    assert "Refused" in model.after(unapproved)
    (hold,) = engine.holds()
    assert (hold.kind, hold.step_id) == ("confirmation", "s3")

    engine.answer(hold.id, "approve", by="omar")
    model = turn(done(3), *early_stop, finish(), "Shipped.")
    assert all("still open and must be closed" in model.after(stop) for stop in early_stop)
    run = engine.run(run.id)
    assert (run.status, statuses(run.steps)) == ("done", ["done"] * 3)


@hosts_with_a_gate
def test_progress_does_not_reset_the_cap_and_human_input_does(turn, engine, db):
    engine.catalog.add(protocol("One", "Two", "Three", "Four"))
    model = turn(start(), "No.", done(1), "No!", done(2), "No!!", done(3), "I give up.")
    assert "Please carry on" in model.after("No.")
    assert "Do not stop. You must" in model.after("No!")
    assert "LeftOpen" in topics(db, engine.runs()[0].id)
    turn("Still no.", done(4), finish(), "Done.")


@hosts_with_a_gate
def test_no_reminder_repeats_what_a_reply_has_just_said(turn, engine):
    engine.catalog.add(protocol())
    model = turn(start(), done(1), done(2), done(3), finish(), "Done.")
    assert model.shown[-1].count("Current step 2") == 1


@every_host
def test_two_conversations_never_see_each_other(turn, engine):
    engine.catalog.add(protocol())
    turn(start(), call("protocol", op="ask", question="Now?"), "Now?")
    (run,) = engine.runs()
    intrusion = done(1)
    model = turn(call("protocol", op="status"), intrusion, "Nothing to do.", chat="other")
    assert "Refused" in model.after(intrusion)
    assert run.id not in "".join(model.shown)
    assert engine.run(run.id) == run


@every_host
def test_a_call_with_bad_arguments_is_refused(turn, engine):
    mistaken = call("todo", op="update", index="first", colour="red")
    said = turn(mistaken, "Sorry.").after(mistaken)
    # Gemini CLI checks the schema itself.
    assert "The arguments of todo are" in said or "must NOT have additional properties" in said


@on([host for host in ONE_ROUTE_EACH if host.keeps_order])
def test_calls_made_at_once_keep_their_order(turn, engine):
    engine.catalog.add(protocol())
    batch = [start(), done(1), done(2), done(3), finish()]
    assert "Refused" not in turn(batch, "Done.").after(batch)
    assert engine.runs()[0].status == "done"


@hosts_with_a_gate
def test_an_unreadable_store_never_breaks_the_turn(turn, db):
    Path(db).write_text("This is not a database. " * 100)
    attempt = start()
    assert "try the same call again" in turn(attempt, "The store is down.").after(attempt)


@on([host for host in ONE_ROUTE_EACH if host.pushes])
def test_a_server_may_stand_in_for_the_store(host, engine, monkeypatch):
    """The check runs on the agent's machine."""
    engine.catalog.add(protocol("Announce", {"title": "Build", "check": "true"}))
    skip_ahead, rest = done(2), [done(1), done(2), finish()]
    moves = [rest] if host.keeps_order else rest
    script = Script(start(), skip_ahead, "That is all.", *moves, "Done.")
    token, _ = engine.tokens.create("ana", "agent", reports_checks=True)
    monkeypatch.setenv("BYTHEBOOK_TOKEN", token)  # for hooks
    with Served(engine) as server:
        host.turn(server.remote(reports_checks=True), server.url, "chat", script)
    assert "Refused" in script.after(skip_ahead)
    assert "PROTOCOL ACTIVE" in script.shown[1]
    assert statuses(engine.runs()) == ["done"]
