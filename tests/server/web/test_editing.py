"""The editor and proposals in a real browser: nothing is undone unseen, and no text is lost."""

import re

import pytest
from playwright.sync_api import expect

from support.browsing import go, press, sign_in
from support.helpers import protocol

RUNBOOK = "# Deploy\n\n1. Drain the node\n2. Reboot it\n"


@pytest.fixture
def editor(page, server, engine):
    """The text of Deploy's first version, open in the editor."""
    engine.catalog.add(protocol())
    sign_in(page, server, "/editor?entry=Deploy")
    return page.get_by_label("Document")


def alert(page):
    return page.get_by_role("alert")


def test_a_proposal_from_an_old_tab_does_not_undo_a_newer_version(page, editor, engine):
    editor.fill(protocol("One", "Mine"))
    expect(page.locator("#findings")).to_contain_text("Mine")
    engine.acting_as("ben").catalog.add(protocol("One", "Theirs"))
    for button in ("Propose", "Publish now"):
        with page.expect_navigation():
            press(page, button)
        expect(alert(page)).to_contain_text("Nothing was saved")
    expect(page.locator("#saving")).to_contain_text("ben has since added version 2")
    expect(page.locator("del")).to_have_text("Theirs")
    assert (engine.catalog.proposals(), engine.catalog.get("Deploy").version) == ([], 2)

    page.get_by_label("I have read the changes against version 2").check()
    press(page, "Propose")
    expect(page.locator("#notice")).to_contain_text("Proposed")


def test_a_refused_text_is_not_left_without_a_prompt(page, editor):
    editor.fill(protocol({"title": "Ship", "aproval": True}))
    press(page, "Publish now")
    expect(alert(page)).to_contain_text("aproval")
    prompts = []
    page.once("dialog", lambda dialog: (prompts.append(dialog.type), dialog.dismiss()))
    go(page, "Catalog")
    assert prompts == ["beforeunload"]

    editor.fill(protocol("Ship"))
    expect(alert(page)).to_have_count(0)


def test_back_after_a_lost_connection_shows_the_unsaved_change(page, editor):
    editor.fill(protocol("One", "Two", "Three", "Four"))
    page.route("**/editor", lambda route: route.abort())
    with page.expect_event("framenavigated"):
        press(page, "Publish now")
    page.unroute("**/editor")
    page.go_back()
    expect(page.locator(".difference")).to_contain_text("Four")


def test_a_name_that_is_taken_or_changed_or_retired_is_no_surprise(page, editor, engine):
    editor.fill(protocol(name="Deploy it"))
    expect(page.locator("#saving")).to_contain_text("a second entry")
    editor.fill(protocol("Changed"))
    engine.catalog.retire("Deploy")
    press(page, "Publish now")
    expect(alert(page)).to_be_visible()
    expect(page.locator("#saving")).to_contain_text("is retired, and this would bring it back")

    page.on("dialog", lambda dialog: dialog.accept())
    page.goto("/editor")
    editor.fill(RUNBOOK)
    for _ in range(2):
        with page.expect_navigation():
            press(page, "Publish now")
        expect(alert(page)).to_contain_text("That name is taken")
    assert [(it.version, it.retired) for it in engine.catalog.list(retired=True)] == [(1, True)]


def test_a_pasted_runbook_shows_its_steps_and_is_converted_there(page, server, engine):
    sign_in(page, server, "/editor")
    editor = page.get_by_label("Document")
    editor.fill(RUNBOOK)
    expect(page.locator("#outline .title")).to_have_text(["Drain the node", "Reboot it"])
    assert "bythebook" not in page.locator("#findings").inner_text()

    editor.fill(f"---\nname: reboot\ndescription: Reboots a node\n---\n{RUNBOOK}")
    expect(page.locator("#findings")).to_contain_text("A skill only advises")
    press(page, "Convert to a protocol")
    expect(editor).to_have_value(re.compile("kind: protocol"))
    editor.fill(editor.input_value().replace("- Reboot it", "- Reboot it gently"))
    press(page, "Publish now")
    expect(page.locator(".steps .title")).to_have_text(["Drain the node", "Reboot it gently"])


def test_a_document_past_the_limit_keeps_its_text(page, editor, ops):
    text = protocol() + "x" * 2**20
    editor.evaluate(
        "(it, text) => { it.value = text; it.dispatchEvent(new Event('input', {bubbles: true})) }",
        text,
    )
    assert editor.evaluate("it => it.validationMessage") == "This is over the limit of 1 MiB."
    scriptless = ops.post("/editor", text=text, act="publish")
    assert (scriptless.status, "1 MiB" in scriptless.text) == (413, True)
    assert text in scriptless.raw


def test_a_stale_accept_is_put_right_on_the_page(page, server, engine, work):
    sign_in(page, server, f"/catalog/{work.entry.id}")
    go(page, "A change is proposed")
    page.get_by_label("Note").fill("Read it twice")
    engine.catalog.add(protocol("Something else"))
    press(page, "Accept and publish")
    expect(alert(page)).to_have_text(re.compile(r"read them again\.\s*$"))
    expect(page.get_by_label("Note")).to_have_value("Read it twice")
    press(page, "Accept and publish")
    expect(page.locator("#notice")).to_contain_text("Published version 3")
    page.goto(f"/proposals/{work.proposal.id}")
    expect(page.locator(".banner.good")).to_contain_text("Read it twice")


def test_a_visitor_is_told_when_the_token_is_revoked(page, server, engine, work):
    token = server.token("ops", "operator")
    page.goto(f"/runs/{work.run.id}")
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.locator(".hold")).to_be_visible()
    engine.tokens.revoke(engine.tokens.find(token).id)
    expect(alert(page)).to_contain_text("its token has ended")
    expect(page.locator("[name=onward]")).to_have_value(f"/runs/{work.run.id}")
