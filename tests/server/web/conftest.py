from types import SimpleNamespace

import pytest

from support.browsing import Visitor
from support.helpers import protocol, refused

SHIP = {"title": "Ship {{ tag }}", "run": 'echo "$PARAM_TAG" > shipped', "approval": True}


@pytest.fixture
def ops(server):
    return Visitor(server)


@pytest.fixture
def work(engine):
    """A run that is held at its third step, and a proposal for its protocol."""
    steps = ["Tell the team", {"title": "Test", "check": "true"}, SHIP]
    entry = engine.catalog.add(protocol(*steps, params={"tag": {}}))
    session = engine.session("chat", "release-bot")
    run = session.start("Deploy", {"tag": "v1.2"})
    session.update(1, "done", "Posted in the channel")
    session.update(2, "done", "Ran them")
    with refused("held"):
        session.execute()
    text = protocol(*steps, {"title": "Clean up", "run": "rm -r build"}, params={"tag": {}})
    proposal = engine.acting_as("release-bot").catalog.propose(text)
    (hold,) = engine.holds()
    return SimpleNamespace(entry=entry, session=session, run=run, hold=hold, proposal=proposal)
