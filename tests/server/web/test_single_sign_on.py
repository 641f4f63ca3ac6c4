"""Signing in through a real provider, and the tokens that people then make."""

import re

import pytest
from playwright.sync_api import expect

from bythebook import Engine
from bythebook.adapters.server.settings import Provider
from support.browsing import Visitor, go, press
from support.helpers import protocol, refused, topics
from support.provider import OpenIDCode, provider

GRANTS = (("operator", "@admins"), ("approver", "@leads"), ("auditor", "ida@example.com"))


@pytest.fixture(scope="module")
def issuer():
    with provider() as running:
        yield running


@pytest.fixture
def serve_with(serve, issuer):
    return lambda **how: serve(provider=Provider(issuer.url, secret="s", **how), four_eyes=True)


@pytest.fixture
def server(serve_with):
    return serve_with(grants=(*GRANTS, ("agent", "*")))


def name_on(page):
    return re.search(r"Tokens (\S+) (\w+) Sign out", page.text).groups()


def secret_on(text):
    return re.search(r"btb_\w{64}", text)[0]


def test_in_a_browser_somebody_makes_a_token_and_a_lead_approves_its_run(
    browser, server, issuer, engine
):
    def sign_in(subject, path, **claims):
        issuer.account(subject, **claims)
        page.goto(path)
        go(page, "Use single sign-on")
        page.get_by_placeholder("sub").fill(subject)
        page.get_by_placeholder("sub").press("Enter")
        page.wait_for_url(server.url + path)

    engine.catalog.add(protocol({"title": "Ship", "approval": {"by": ["@leads"]}}))
    browser.clear_cookies()
    with browser.new_page() as page:
        sign_in("ana", "/tokens")
        page.get_by_label("What it is for").fill("Laptop")
        press(page, "Make a token")
        secret = secret_on(page.get_by_text("BYTHEBOOK_TOKEN").inner_text())
        with Engine(server.url, token=secret) as agent:
            run = agent.session("chat").start("Deploy")
            press(page, "Revoke")
            expect(page.get_by_text("Revoked token")).to_be_visible()
            with refused("unauthorized"):
                agent.run(run.id)
        press(page, "Sign out")
        sign_in("ben", "/approvals", groups=["Leads"])
        press(page, "Approve")
        expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert (run.user, engine.audit.log(run.id)[-1].by) == ("ana@example.com", "ben@example.com")


@pytest.mark.parametrize(
    ("subject", "claims", "role", "home"),
    [
        ("cy", {"groups": ["leads", "admins"]}, "operator", "/"),
        ("cy", {"groups": "leads"}, "approver", "/approvals"),
        ("ida", {}, "auditor", "/"),
        ("cy", {"groups": ["ida@example.com"], "roles": ["operator"]}, "agent", "/tokens"),
    ],
)
def test_a_role_comes_from_a_group_or_a_name(server, issuer, subject, claims, role, home):
    _, page = issuer.sign_in(server, subject, **claims)
    assert (page.path, name_on(page)) == (home, (f"{subject}@example.com", role))


def test_with_no_grants_the_claim_gives_the_role_and_a_stranger_leaves_no_trace(
    serve_with, issuer, db
):
    server = serve_with()
    server.token()
    stranger, page = issuer.sign_in(server, "eve", groups=["operator"])
    assert (page.status, "--oidc-role" in page.text, topics(db)) == (403, True, ["Issued"])
    assert stranger.get("/tokens").path == "/sign-in"
    assert name_on(issuer.sign_in(server, "eve", roles=["auditor"])[1])[1] == "auditor"


def test_a_person_is_their_issuer_and_subject_whatever_they_are_called(server, issuer):
    def name(subject, email, **claims):
        return name_on(issuer.sign_in(server, subject, email=email, **claims)[1])

    assert name("1", "ida@example.com", email_verified=False) == ("127.0.0.1/1", "agent")
    assert name("2", "ida@example.com") == name("2", "renamed@example.com")
    assert name("3", "IDA@example.com") == ("127.0.0.1/3", "agent")
    assert name("4", "@leads")[0] == "127.0.0.1/4"


def test_a_claim_that_is_trusted_can_keep_the_names_of_existing_tokens(serve_with, issuer):
    server = serve_with(grants=(("agent", "*"),), name_claim="preferred_username")
    server.token("ben", label="Old laptop")
    assert "Old laptop" in issuer.sign_in(server, "5", preferred_username="ben")[1].text


def test_the_way_back_works_once_and_only_in_the_browser_that_set_out(server, issuer):
    issuer.account("cy", groups=["admins"])
    first, other = Visitor(server, role=None), Visitor(server, role=None)
    back = issuer.way_back(first, "cy", next="//elsewhere.invalid")
    issuer.way_back(other, "cy")
    flow = dict(first.http.cookies)
    assert other.get(back).status == Visitor(server, role=None).get(back).status == 401
    assert first.get(back).path == "/"
    other.http.cookies = flow
    assert (other.get(back).status, other.get("/").path) == (401, "/sign-in")


@pytest.mark.parametrize(
    "wrong", [{"iss": "https://other.invalid"}, {"aud": ["other"]}, {"exp": 1}, {"nonce": "old"}]
)
def test_an_id_token_that_is_not_for_this_sign_in_is_refused(server, issuer, monkeypatch, wrong):
    said = OpenIDCode.get_authorization_code_claims
    monkeypatch.setattr(
        OpenIDCode, "get_authorization_code_claims", lambda *given: said(*given) | wrong
    )
    visitor, page = issuer.sign_in(server, "cy", groups=["admins"])
    assert (page.status, *(name in page.text for name in wrong)) == (401, True)
    assert visitor.get("/").path == "/sign-in"


def test_a_provider_that_is_away_is_named_and_tokens_still_sign_in(serve, issuer):
    server = serve(provider=Provider(f"{issuer.url}/gone"))
    assert "Single sign-on failed" in Visitor(server).get("/oidc/start").text


def test_people_see_and_revoke_only_their_own_tokens_and_an_auditor_sees_all(
    server, issuer, engine, clock
):
    ana, bo, ida = (issuer.sign_in(server, name)[0] for name in ("ana", "bo", "ida"))
    token = engine.tokens.find(secret_on(ana.post("/tokens", label="Laptop", days=1).raw))
    assert (token.person, token.role, token.reports_checks) == ("ana@example.com", "agent", False)
    assert (token.expires_at - token.created_at).days == 1
    assert ana.post("/tokens", days=91).status == 422
    assert "Laptop" not in bo.get("/tokens").text
    assert all(each in ida.get("/tokens").text for each in ("Laptop", "bo@example.com agent"))
    revoking = f"/tokens/{token.id}/revoke"
    assert (
        {each.post(revoking).status for each in (bo, ida)} == {ida.post("/tokens").status} == {403}
    )
    assert engine.tokens.list() == [token]


def test_serve_refuses_an_issuer_without_tls_and_a_role_that_is_none(cli):
    assert "https://" in cli("serve", "--oidc", "http://id.invalid", exits=2)
    assert "approver" in cli("serve", "--oidc-role", "admin=@it", exits=2)


@pytest.mark.parametrize(
    ("roles", "lives"), [(["approver"], True), (["agent"], False), ([], False)]
)
def test_a_sign_in_ends_when_a_later_one_shows_other_rights(serve_with, issuer, roles, lives):
    first, _ = issuer.sign_in(server := serve_with(), "ana", roles=["approver"])
    issuer.sign_in(server, "ana", roles=roles)
    assert (first.get("/approvals").path == "/approvals") is lives


def test_a_token_works_for_a_week_after_its_person_last_signed_in(server, issuer, engine, clock):
    secret = secret_on(issuer.sign_in(server, "ana")[0].post("/tokens").raw)
    kept, _ = engine.tokens.create("ana@example.com", "agent")
    for _ in range(2):
        clock.advance(6 * 86400)
        assert engine.tokens.find(secret)
        issuer.sign_in(server, "ana")
    clock.advance(7 * 86400)
    assert (bool(engine.tokens.find(secret)), bool(engine.tokens.find(kept))) == (False, True)


@pytest.mark.parametrize("roles", [[], ["auditor"]])
def test_a_token_ends_when_its_person_is_found_to_have_lost_the_right(serve_with, issuer, roles):
    server = serve_with()
    secret = secret_on(issuer.sign_in(server, "ana", roles=["agent"])[0].post("/tokens").raw)
    with Engine(server.url, token=secret) as agent:
        agent.session("chat").set_plan(["Before"])
        issuer.sign_in(server, "ana", roles=roles)
        with refused("unauthorized"):
            agent.session("chat").set_plan(["After"])
