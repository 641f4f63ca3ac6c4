"""A policy and a proposal that weakens it, in a real browser."""

from playwright.sync_api import expect

from support.browsing import sign_in
from support.policies import DESK


def test_a_policy_shows_its_rules_and_a_proposal_what_it_weakens(page, server, engine):
    entry = engine.catalog.add(DESK)
    engine.acting_as("ben").catalog.propose(DESK.replace("max: 90", "max: 900"))
    sign_in(page, server, f"/catalog/{entry.id}")
    expect(page.get_by_text("limit.max: 90", exact=True)).to_be_visible()
    expect(page.get_by_role("link", name="Start a run")).to_have_count(0)

    page.get_by_role("link", name="A change is proposed").click()
    expect(page.locator(".difference h3")).to_contain_text("Weakened")
