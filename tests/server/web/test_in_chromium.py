"""The pages in a real browser, with their scripts and under their CSP."""

import re
import time

import pytest
from playwright.sync_api import expect

from bythebook.adapters.web import site
from bythebook.adapters.web.link import LINK_SECONDS
from support.browsing import go, press, sign_in
from support.helpers import protocol, refused


def test_a_day_of_an_operator(page, server, engine):
    """Sign in, watch a run advance, approve a hold, accept a proposal, and filter history."""
    steps = ["Tell the team", {"title": "Ship", "run": "echo shipped", "approval": True}]
    engine.catalog.add(protocol(*steps))
    engine.session("old", "nightly").start("Deploy")
    engine.session("old", "nightly").fail("It broke")
    agent = engine.session("chat", "release-bot")
    run = agent.start("Deploy")

    page.goto("/")
    page.get_by_label("Token").fill(server.token("ops", "operator"))
    page.keyboard.press("Enter")
    expect(page.locator("tbody time").first).to_have_text(re.compile("1 Jan 2030, 09:00"))
    go(page, "Deploy")

    expect(page.get_by_text("0 of 2 done")).to_be_visible()
    page.locator("#step-s2 summary").click()
    agent.update(1, "done", "Posted at ten")
    with refused("held"):
        agent.execute()
    expect(page.locator("#step-s1 summary")).to_contain_text(
        re.compile("Posted at ten\\s+Done\\s+Claimed")
    )
    expect(page.locator("#step-s2")).to_have_attribute("open", "")

    page.get_by_label("Note", exact=True).fill("Go ahead")
    engine.answer(engine.holds()[0].id, note="Is the freeze over?", by="audit")
    expect(page.locator(".hold")).to_contain_text("Is the freeze over?")
    expect(page.get_by_label("Note", exact=True)).to_have_value("Go ahead")
    expect(page.get_by_label("Note", exact=True)).to_be_focused()

    go(page, "Approvals 1")
    expect(page.locator(".hold")).to_contain_text("echo shipped")
    page.once("dialog", lambda dialog: dialog.dismiss())
    press(page, "Reject")
    press(page, "Approve")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    agent.execute()
    agent.finish("Shipped")

    page.goto(f"/runs/{run.id}")
    expect(page.locator("#step-s2 summary")).to_contain_text("Proven")
    page.get_by_label("History").press("Home")
    expect(page.get_by_text("0 of 2 done")).to_be_visible()
    expect(page).to_have_url(re.compile(r"\?moment=1$"))
    page.get_by_label("History").press("End")
    expect(page.get_by_text("2 of 2 done")).to_be_visible()

    engine.acting_as("release-bot").catalog.propose(protocol(*steps, "Close the ticket"))
    go(page, "Proposals")
    go(page, "Deploy")
    press(page, "Accept and publish")
    expect(page.get_by_role("heading", name="Deploy v2")).to_be_visible()
    assert engine.catalog.get("Deploy").added_by == "ops"

    page.goto("/")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.keyboard.press("/")
    page.keyboard.type("nightly\n")
    expect(page.locator("tbody tr")).to_have_text([re.compile("Failed")])
    go(page, "Done")
    expect(page.get_by_text("No runs match")).to_be_visible()


def test_the_inbox_keeps_still_while_it_is_read(page, server, engine, work):
    sign_in(page, server)
    page.goto("/approvals")
    engine.answer(work.hold.id, "approve")
    expect(page.locator("#changed")).to_be_visible()
    expect(page.locator(".hold")).to_have_count(1)
    page.locator("#changed").click()
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    work.session.ask("Which region?")
    expect(page.locator(".hold")).to_contain_text("Which region?")


def test_the_editor_lints_as_one_types(page, server, engine, work):
    sign_in(page, server)
    page.goto("/editor?entry=Deploy")
    document = page.get_by_label("Document")
    text = document.input_value()
    document.fill(text.replace("approval:", "aproval:"))
    expect(page.locator("#verdict")).to_have_text("1 error")
    press(page, re.compile("^Line"))
    selected = document.evaluate("it => it.value.slice(it.selectionStart, it.selectionEnd)")
    assert selected.strip() == "aproval: true"

    script = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"
    document.fill(text.replace("Tell the team", script))
    expect(page.locator("ins")).to_have_text(script)
    assert page.evaluate("window.ran") is None
    press(page, "Publish now")
    expect(page.locator(".steps .title").first).to_have_text(script)
    assert page.evaluate("window.ran") is None


def test_no_page_is_wider_than_a_phone_and_each_can_be_dark(page, server, engine, work):
    engine.answer(work.hold.id, note="x" * 300)
    sign_in(page, server)
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    entry, run, proposal = f"/catalog/{work.entry.id}", work.run.id, work.proposal.id
    for path in (
        "/",
        f"/runs/{run}",
        "/approvals",
        entry,
        f"/proposals/{proposal}",
        "/editor",
        "/charts",
    ):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        expect(page.locator("body")).to_have_css("background-color", "rgb(17, 19, 24)")


def test_the_link_and_the_cookie_expire(page, server, clock, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(server.app.state.link, "_now", lambda: now[0])
    late = site.sign_in_link(server.app, "ops")
    now[0] += LINK_SECONDS
    page.goto(late)
    expect(page.get_by_role("alert")).to_contain_text("has expired")

    page.goto(site.sign_in_link(server.app, "ops"))
    (cookie,) = page.context.cookies()
    assert cookie["expires"] - time.time() == pytest.approx(12 * 3600, abs=600)
    clock.advance(12 * 3600)
    go(page, "Catalog")
    expect(page.get_by_role("alert")).to_contain_text("Your sign-in has ended")
