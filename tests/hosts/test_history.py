"""A conversation only grows. Providers bind thinking blocks and prompt caches to its beginning."""

from importlib import import_module
from itertools import pairwise

import pytest

from bythebook import is_news
from support.drivers import ROUTES
from support.helpers import protocol
from support.scripted import Script, call, done, finish, start

every_route = pytest.mark.parametrize(
    ("driver", "route"), [(driver, route) for driver in ROUTES for route in ROUTES[driver]]
)
every_framework = pytest.mark.parametrize(
    ("driver", "route"), [(driver, routes[0]) for driver, routes in ROUTES.items()]
)


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture(autouse=True)
def _protocol(engine):
    build = {"title": "Build", "description": "Use the old compiler."}
    engine.catalog.add(protocol("Announce", build, {"title": "Ship", "approval": True}))


@pytest.fixture
def history():
    return []


@pytest.fixture
def turn(driver, route, engine, db, history):
    """One human message in a conversation that is kept. The model has a tool of its own."""

    def look() -> str:
        """Looks around, while an operator writes to the agent."""
        engine.session("chat").give_feedback(2, "Mind the cache")
        return "Nothing here."

    def take(*moves):
        script = Script(*moves)
        host = import_module(f"support.drivers.{driver}")
        host.turn(route, engine, db, "chat", script, [look], history)
        assert script.is_over
        return script

    return take


@every_route
def test_every_request_begins_with_the_whole_of_the_one_before(turn, engine):
    announced, look = done(1), call("look")
    first = turn(start(), "Done.", announced, look, done(2), "It needs your approval.")
    engine.answer(engine.holds()[0].id, "approve", note="Ship it gently", by="omar")
    second = turn("Done!", [done(3), finish()], "Shipped.")
    third = turn("You are welcome.")
    for earlier, later in pairwise([*first.requests, *second.requests, *third.requests]):
        assert len(later) > len(earlier) > 1
        assert later[: len(earlier)] == earlier
    assert "Mind the cache" in first.after(look)
    assert "Ship it gently" in second.shown[0]
    assert "PROTOCOL ACTIVE" in first.shown[1]
    assert "PROTOCOL ACTIVE" not in first.after(announced)  # its reply has said it all


@every_framework
def test_the_reminder_returns_when_the_history_is_trimmed(turn, history, session):
    turn(start(), done(1), done(2), "It needs your approval.")
    assert turn("I am waiting.").shown[0].count(session.reminder()) == 1
    del history[:-2]
    assert turn("I am still waiting.").shown[0].count(session.reminder()) == 1


def test_a_reminder_is_news_until_all_of_it_has_been_said(session):
    told = [session.call("protocol", start().arguments).text]
    assert is_news(session.reminder(), told)
    told.append(session.reminder())
    assert not is_news(session.reminder(), told)

    reply = session.call("todo", done(1).arguments).text
    assert is_news(session.reminder(), told)
    assert not is_news(session.reminder(), [*told, reply])
    assert is_news(session.reminder(), [reply])
    assert is_news(session.reminder(), [*told, reply.replace("Use the old compiler.", "")])


def test_a_second_run_of_the_same_protocol_is_news(session):
    session.start("Deploy")
    first = session.reminder()
    session.cancel("Too early")
    session.start("Deploy")
    assert is_news(session.reminder(), [first])
