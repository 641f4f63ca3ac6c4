from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from support.browsing import Visitor, chromium
from support.helpers import protocol, refused

SHIP = {"title": "Ship {{ tag }}", "run": 'echo "$PARAM_TAG" > shipped', "approval": True}

expect.set_options(timeout=15_000)  # only so that a broken test ends


@pytest.fixture(scope="module")
def browser(listening):
    options = {"locale": "en-GB", "timezone_id": "Asia/Tokyo", "has_touch": True}
    with chromium() as it, it.new_context(base_url=listening.url, **options) as context:
        context.set_default_timeout(15_000)
        yield context


@pytest.fixture
def page(browser, server):
    """No script may fail, nothing may break the CSP, and nothing may be asked of another host."""
    browser.clear_cookies()
    with browser.new_page() as page:
        faults = []
        page.on("pageerror", faults.append)
        page.on("console", lambda it: "Content Security" in it.text and faults.append(it.text))
        page.on("request", lambda it: it.url.startswith(server.url) or faults.append(it.url))
        yield page
    assert faults == []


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
