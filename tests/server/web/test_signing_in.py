from datetime import timedelta

import pytest

from bythebook import Engine
from bythebook.adapters.server.access import Access
from bythebook.adapters.server.settings import Settings
from bythebook.adapters.web import site
from bythebook.adapters.web.link import LINK_SECONDS, Link
from bythebook.tokens import SECRET
from support.browsing import Visitor
from support.helpers import protocol, refused
from support.server import Served


@pytest.fixture
def guest(server):
    return Visitor(server, role=None)


def test_the_link_signs_one_browser_in_as_an_operator(server, guest, work, engine):
    link = site.sign_in_link(server.app, "owner")
    assert guest.get(link).path == "/"
    assert link.rpartition("/")[2] not in guest.http.cookies.values()
    guest.post(f"/approvals/{work.hold.id}", choice="approve")
    answered = engine.audit.log(work.run.id)[-1]
    assert (answered.choice, answered.by, answered.via) == ("approve", "owner", "web")

    second = Visitor(server, role=None)
    assert "has been used" in second.get(link).text
    assert second.get("/").path == "/sign-in"
    assert guest.get(link).path == "/"


def test_a_wrong_link_does_not_spend_the_right_one(server, guest):
    link = site.sign_in_link(server.app, "owner")
    assert guest.get("/sign-in/wrong-ü").status == 401
    assert guest.get(link).path == "/"


def test_the_link_expires():
    now = [0.0]
    link = Link(lambda: now[0])
    secret = link.issue("owner")
    now[0] += LINK_SECONDS
    assert link.redeem(secret) is None


@pytest.mark.parametrize("way_in", ["link", "token"])
@pytest.mark.parametrize("end", ["sign-out", "expiry", "another sign-in"])
def test_a_sign_in_ends_on_every_server_for_whoever_copied_its_cookie(
    server, guest, reopen, clock, way_in, end
):
    token = server.token("ops", "operator")
    if way_in == "link":
        guest.get(site.sign_in_link(server.app, "owner"))
    else:
        guest.post("/sign-in", token=token)
    elsewhere, (cookie,) = Access(reopen(), Settings()), guest.http.cookies.values()
    clock.advance(12 * 3600 - 60)
    assert elsewhere.visitor(cookie).role == "operator"
    assert (
        server.http(role=None).get("/v1/me", headers={"Authorization": f"Bearer {cookie}"}).is_error
    )
    if end == "expiry":
        clock.advance(60)
    else:
        guest.post("/sign-out") if end == "sign-out" else guest.post("/sign-in", token=token)
    assert elsewhere.visitor(cookie) is None


def test_no_cookie_holds_a_token_and_a_token_is_no_cookie(server, ops):
    assert ops.token not in ops.http.cookies.values()
    ops.http.cookies = dict.fromkeys(ops.http.cookies, ops.token)
    assert ops.get("/").path == "/sign-in"


def test_a_sign_in_ends_when_its_token_expires(server, guest, clock):
    guest.post("/sign-in", token=server.token("ops", "operator", expires=timedelta(hours=1)))
    assert guest.get("/").path == "/"
    clock.advance(3600)
    assert "Your sign-in has ended" in guest.get("/").text


def test_a_token_leads_on_to_the_page_that_was_wanted(server, guest):
    form = guest.get("/", status="failed")
    assert (form.path, form.field("onward")) == ("/sign-in", "/?status=failed")
    token = f" {server.token('audit', 'auditor')}\n"
    page = guest.post("/sign-in", token=token, onward="/catalog")
    assert (page.path, "audit auditor" in page.text) == ("/catalog", True)


def test_signing_in_never_leads_to_another_site(server, guest):
    """Nor can it add a header."""
    token = server.token("ops", "operator")
    for onward in (
        "//x.invalid",
        "/\\x.invalid",
        "https://x.invalid",
        "/\t/x.invalid",
        "/a\r\nb: c",
    ):
        form = {"csrf": guest.csrf(), "token": token, "onward": onward}
        assert guest.http.post("/sign-in", data=form).headers["location"] == "/"


def test_a_wrong_token_or_an_agents_is_told_why(server, guest):
    wrong, agents = (guest.post("/sign-in", token=t) for t in ("btb_0", server.token()))
    assert (wrong.status, "not known" in wrong.text) == (401, True)
    assert (agents.status, "has the role agent" in agents.text) == (403, True)
    assert guest.get("/").path == "/sign-in"


def test_wrong_tokens_in_the_form_count_towards_the_servers_limit(server, guest):
    right = server.token("ops", "operator")
    form = {"csrf": guest.csrf(), "token": "btb_" + "0" * 64}
    assert any(guest.http.post("/sign-in", data=form).status_code == 429 for _ in range(500))
    assert guest.post("/sign-in", token=right).path == "/"


def test_revoking_a_token_signs_its_browser_out(ops, engine):
    engine.tokens.revoke(engine.tokens.find(ops.token).id)
    assert ops.get("/approvals").path == "/sign-in"


def test_what_was_typed_is_given_back_when_the_sign_in_has_ended(ops, engine):
    form = {"csrf": ops.csrf(), "text": "An hour's work", "act": "propose"}
    engine.tokens.revoke(engine.tokens.find(ops.token).id)
    revoked = ops.post("/editor", **form)
    ops.http.cookies.clear()
    expired = ops.post("/editor", **form)
    assert (revoked.status, expired.status) == (401, 403)
    assert "An hour's work" in revoked.text
    assert "An hour's work" in expired.text


def test_a_visit_and_its_forms_work_on_another_server_of_the_store(server, ops, reopen, work):
    """As behind one address, where either may get the next request."""
    with Served(reopen()) as second:
        second.app.state.access.settings = Settings(server.url)
        form = {"csrf": ops.csrf(), "choice": "approve"}
        ops.http.post(f"{second.url}/approvals/{work.hold.id}", data=form)
    assert server.engine.holds() == []


def test_the_cookie_is_kept_from_scripts_and_behind_https_from_plain_http(server, guest):
    plain = guest.http.get("/sign-in").headers["set-cookie"]
    assert {"HttpOnly", "SameSite=lax"} <= set(plain.split("; "))
    server.app.state.access.settings = Settings("https://runs.invalid")
    secure = guest.http.get("/sign-in").headers["set-cookie"]
    assert secure.startswith("__Host-bythebook-visit=")
    assert {"HttpOnly", "Secure", "Path=/"} <= set(secure.split("; "))


@pytest.mark.parametrize("end", ["revoked", "expired"])
def test_a_token_that_is_made_on_the_page_ends_with_the_one_that_signed_in(
    server, guest, engine, clock, end
):
    maker, token = engine.tokens.create("temp", "operator", expires=timedelta(hours=1))
    guest.post("/sign-in", token=maker)
    secret = SECRET.search(guest.post("/tokens", days=90).raw)[0]
    assert engine.tokens.find(secret).expires_at == token.expires_at
    with Engine(server.url, token=secret) as agent:
        engine.catalog.add(protocol())
        agent.session("first").start("Deploy")
        engine.tokens.revoke(token.id) if end == "revoked" else clock.advance(3600)
        for use in (lambda: agent.session("second").start("Deploy"), agent.runs):
            with refused("unauthorized"):
                use()
    assert not any(each.lives(clock.now()) for each in engine.tokens.list())


def test_under_four_eyes_it_takes_two_to_revoke_anothers_token(serve, engine):
    server = serve(four_eyes=True)
    ben, cho = Visitor(server, "ben"), Visitor(server, "cho")
    (_, idas), (_, bens) = (engine.tokens.create(name, "auditor") for name in ("ida", "ben"))
    assert "two people" in ben.post(f"/tokens/{idas.id}/revoke").text
    assert engine.tokens.live(idas.id)
    for visitor, token in (cho, idas), (ben, bens):
        visitor.post(f"/tokens/{token.id}/revoke")
        assert engine.tokens.live(token.id) is None
