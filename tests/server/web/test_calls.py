"""A call's approval, what a policy's rules refused, and the calls of a session and of a run."""

import json
import re

import pytest
from playwright.sync_api import expect

from support.browsing import Visitor, go, press, sign_in
from support.helpers import policy, protocol

TEXT = "</pre><img src=x onerror=ran=1>"
REFUND = {"amount": 500, TEXT: f"{TEXT}\u202e"}


@pytest.fixture
def desk(engine):
    large = {"tool": "refund", "if": "args.amount > 200", "approval": {"by": ["ops", "lee"]}}
    engine.catalog.add(policy(large, {"tool": "purge", "require": "false"}))
    engine.catalog.add(policy({"tool": "mail", "require": "false"}, name="Trial", mode="observe"))
    return engine.session(f"desk&{TEXT}", "bot")


def test_a_call_is_approved_in_the_inbox_and_found_again_from_its_policy(page, server, desk):
    assert desk.before_tool("purge")
    assert desk.before_tool("refund", REFUND)
    sign_in(page, server, "/approvals")
    expect(page.locator("[data-count=approvals]")).to_have_text("1")
    expect(page.locator(".hold pre")).to_contain_text(f'"{TEXT}": "{TEXT}\\u202e"')
    press(page, "Approve")
    expect(page.locator("#notice")).to_contain_text(f"Approved “refund” in session desk&{TEXT}")
    assert desk.before_tool("refund", REFUND) is None

    page.goto("/catalog/Shop")
    expect(page.locator("#refusals dd b")).to_have_text(["1 refused", "1 refused"])
    go(page, "of bot (1)")
    expect(page.locator(".calls li")).to_have_count(2)
    go(page, "All")
    expect(page.locator(".calls li")).to_have_count(3)
    expect(page.locator("main img")).to_have_count(0)
    with page.expect_download() as saved:
        go(page, "Download a bundle")
    assert len(json.loads(saved.value.path().read_text())["holds"]) == 1
    go(page, "hold ")
    expect(page.locator(".hold")).to_contain_text("by ops")
    expect(page.locator(".hold button")).to_have_count(0)


def test_what_a_rule_would_have_refused_is_shown(server, desk):
    assert desk.before_tool("mail", {"to": "all"}) is None
    ops = Visitor(server)
    entry = ops.get("/catalog/Trial")
    assert "0 refused, 1 would be, in 1 session" in entry.text
    listed = ops.get(*entry.links("/calls")).text
    assert '{"to": "all"}' in listed
    assert "Would be refused Trial@1 rule 1" in listed


def test_a_runs_page_shows_a_calls_rule_and_arguments_and_answers_it(server, engine, desk):
    engine.catalog.add(protocol("One"))
    run = desk.start("Deploy")
    assert desk.before_tool("refund", {"amount": 500})
    ops, (hold,) = Visitor(server), engine.holds()
    shown = ops.get(f"/runs/{run.id}")
    assert re.search(r'refund {"amount": 500} ?Refused Shop@1 rule 1', shown.text)
    assert f"/approvals/{hold.id}" in shown.all("form", "action")
    after = ops.post(f"/approvals/{hold.id}", choice="reject", run=run.id, on_run=True)
    assert (after.path, engine.holds()) == (f"/runs/{run.id}", [])
    assert after.all("header", "data-seen") != shown.all("header", "data-seen")


def test_an_approver_sees_only_the_calls_that_ask_for_them_and_who_was_first(server, engine, desk):
    assert desk.before_tool("refund", REFUND)
    (hold,), lee = engine.holds(), Visitor(server, "lee", "approver")
    assert Visitor(server, "max", "approver").get(f"/holds/{hold.id}").status == 404
    shown = lee.get(f"/holds/{hold.id}")
    assert not shown.links("/(calls|catalog|runs)")
    engine.answer(hold.id, "reject", note="Too much", by="ops")
    late = lee.post(f"/approvals/{hold.id}", choice="approve", of_call=shown.field("of_call"))
    assert (late.status, "Rejected" in late.text, "Too much" in late.text) == (409, True, True)
