"""Every route of the pages, with every role and none, and with every form forged."""

import pytest

from bythebook.adapters.web import site
from bythebook.adapters.web.cookies import form_key
from bythebook.adapters.web.pages.run import state_of
from support.browsing import Html, Visitor
from support.helpers import policy, protocol, topics

OPERATORS = ("operator",)
ANSWERERS, READERS = ("approver", *OPERATORS), ("auditor", *OPERATORS)
HOLD_READERS = ("approver", *READERS)
SIGNED_IN = ("agent", *HOLD_READERS)
ANYBODY = (None, *SIGNED_IN)

# In an order in which an operator can do them all.
ROUTES = {
    "GET /static/{name}": ANYBODY,
    "GET /sign-in": ANYBODY,
    "GET /oidc/start": ANYBODY,
    "GET /oidc/callback": ANYBODY,
    "GET /tokens": SIGNED_IN,
    "POST /tokens": ("agent", *ANSWERERS),
    "POST /tokens/{token_id}/revoke": ("agent", *ANSWERERS),
    "GET /": READERS,
    "GET /export": READERS,
    "GET /runs/{run_id}": HOLD_READERS,
    "GET /runs/{run_id}/export": READERS,
    "GET /runs/{other_run_id}/files/{digest}": HOLD_READERS,
    "GET /approvals": HOLD_READERS,
    "GET /waiting": HOLD_READERS,
    "GET /holds/{call_hold_id}": HOLD_READERS,
    "GET /calls": READERS,
    "GET /calls/export": READERS,
    "GET /catalog": READERS,
    "GET /catalog/{reference}": READERS,
    "GET /catalog/{reference}/diff": READERS,
    "GET /proposals": READERS,
    "GET /proposals/{proposal_id}": READERS,
    "GET /charts": READERS,
    "GET /editor": OPERATORS,
    "GET /catalog/{reference}/start": OPERATORS,
    "POST /catalog/{reference}/start": OPERATORS,
    "POST /approvals/{other_hold_id}/value": OPERATORS,
    "POST /approvals/{hold_id}": ANSWERERS,
    "POST /runs/{other_run_id}/hand-over": OPERATORS,
    "POST /runs/{other_run_id}/go-on": OPERATORS,
    "POST /runs/{other_run_id}/go-back": OPERATORS,
    "POST /runs/{other_run_id}/steps/{step_id}": OPERATORS,
    "POST /runs/{other_run_id}/decide": OPERATORS,
    "POST /runs/{other_run_id}/note": OPERATORS,
    "POST /runs/{other_run_id}/waive": OPERATORS,
    "POST /runs/{other_run_id}/finish": OPERATORS,
    "POST /runs/{run_id}/stop": OPERATORS,
    "POST /proposals/{proposal_id}/accept": OPERATORS,
    "POST /proposals/{other_proposal_id}/reject": OPERATORS,
    "POST /editor": OPERATORS,
    "POST /sign-out": ANYBODY,
    "GET /sign-in/{secret}": ANYBODY,
    "POST /sign-in": ANYBODY,
}


@pytest.fixture
def send(server, engine, work):
    """Makes a request that would succeed for an operator, with this cookie and this form key."""
    client, port = server.http(role=None), server.url.rpartition(":")[2]
    other = engine.catalog.propose(protocol(name="Other"))
    engine.catalog.add(protocol("One", {"title": "Two", "if": "It is due"}, name="Chore"))
    chore = engine.session("chore").start("Chore")
    done = engine.session("chore").update(1, "done", "Did it", attach=[("log.txt", b"ok")])
    engine.catalog.add(protocol({"title": "Wait", "wait_for": "ticket"}, name="Waiting"))
    waiting = engine.session("waiting").start("Waiting")
    engine.catalog.add(policy({"tool": "pay", "approval": {"by": ["somebody"]}}))
    engine.session("desk").before_tool("pay")
    acts = {"POST /editor": "publish", "POST /runs/{run_id}/stop": "cancel"}
    form = {
        **dict.fromkeys(("note", "reason", "report", "param.tag", "value"), "Text"),
        "answer": "yes",
        "token": server.token("ops", "operator"),
        "choice": "approve",
        "against": 1,
        "text": protocol(name="New"),
    }
    ids = {
        "name": "base.css",
        "secret": site.sign_in_link(server.app, "ops").rpartition("/")[2],
        "run_id": work.run.id,
        "other_run_id": chore.id,
        "digest": done.attachments[0].sha256,
        "reference": work.entry.id,
        "token_id": engine.tokens.create("somebody", "agent")[1].id,
        "hold_id": work.hold.id,
        "other_hold_id": waiting.holds[0].id,
        "call_hold_id": engine.audit.calls(session="desk")[0].holds[0],
        "proposal_id": work.proposal.id,
        "other_proposal_id": other.id,
    }

    def request(route, visit, key, **headers):
        steps = engine.run(chore.id).steps
        step = next((each for each in steps if each.status == "pending"), steps[0]).step_id
        method, path = route.format(**ids, step_id=step).split()
        path += "?user=ana&session=desk" * path.startswith("/calls")
        client.cookies.clear()
        headers["Cookie"] = f"bythebook-visit-{port}={visit}"
        own = {"csrf": key, "act": acts.get(route, "done"), "session": path[-9:]}
        own["step"] = "s1" if route.endswith("go-back") else step
        own["shown"] = state_of(engine.run(work.run.id if "{run_id}" in route else chore.id))
        own |= {"run": waiting.id} if route.endswith("value") else {}
        data = form | own if method == "POST" else None
        return client.request(method, path, data=data, headers=headers)

    return request


def test_the_table_names_every_route():
    served = {
        f"{method} {route.path}"
        for part in site.PARTS
        for route in part.router.routes
        for method in route.methods
    }
    assert served == {route.replace("other_", "").replace("call_", "") for route in ROUTES}


@pytest.mark.parametrize("role", ANYBODY)
def test_each_role_reaches_its_own_routes_and_no_other(server, send, db, role):
    """They are signed in as a provider's people are, and the server has no provider."""
    visit = server.app.state.access.sign_ins.begin("somebody", role) if role else "guest"
    before = topics(db)
    for route, allowed in ROUTES.items():
        response = send(route, visit, form_key(visit))
        to_sign_in = response.headers.get("location", "").startswith("/sign-in")
        if "/oidc/" in route or (role == "approver" and "/files/" in route):  # it is not asked
            assert response.status_code == 404, route
        elif role in allowed:
            assert response.status_code in (200, 303), route
            assert to_sign_in == (route == "POST /sign-out"), route
        else:
            assert response.status_code == (403 if role else 401) or (to_sign_in and not role), (
                route
            )
            assert "Deploy" not in response.text
            assert "release-bot" not in response.text
        assert "default-src 'none'" in response.headers["content-security-policy"], route
        assert "unsafe" not in response.headers["content-security-policy"]
    done = set(topics(db)[len(before) :])
    acts = {"Started", "HoldAnswered", "HandedOver", "StepClosed", "Finished", "Cancelled"}
    acts |= {"Redone", "ConditionDecided", "Noted"}
    if role == "operator":
        assert done >= {*acts, "Accepted", "Rejected"}
    else:
        own = {"agent": {"Issued", "Revoked"}, "approver": {"Issued", "Revoked", "HoldAnswered"}}
        assert done - {"Began", "Ended"} == own.get(role, set())


def test_a_form_from_anywhere_else_does_nothing(server, send, db):
    visit, others = (server.app.state.access.sign_ins.begin(n, "operator") for n in ("ops", "cy"))
    before = topics(db)
    for route in (route for route in ROUTES if route.startswith("POST")):
        for key in ("", "ü", form_key(""), form_key(others)):
            assert send(route, visit, key).status_code == 403, route
        assert send(route, "", form_key("")).status_code == 403, route
        elsewhere = send(route, visit, form_key(visit), Origin="https://elsewhere.invalid")
        assert elsewhere.status_code == 403, route
    assert topics(db) == before


def test_the_cookie_opens_no_part_of_the_api(ops):
    assert ops.http.get("/v1/holds").status_code == 401


def test_an_auditor_is_offered_nothing_to_press(server, work):
    auditor = Visitor(server, "audit", "auditor")
    for path in (
        "/approvals",
        f"/runs/{work.run.id}",
        f"/proposals/{work.proposal.id}",
        "/catalog/Deploy",
    ):
        page = auditor.get(path)
        posts = [a["action"] for tag, a in page.elements if tag == "form" and a.get("method")]
        assert (page.status, posts, page.links("/editor")) == (200, ["/sign-out"], [])


def test_an_unknown_address_is_a_page_for_a_browser_and_a_problem_for_a_program(server):
    wants_html = {"Accept": "text/html"}
    page = Html(server.http(role=None).get("/nowhere", headers=wants_html))
    assert (page.status, "No page has this address" in page.text) == (404, True)
    assert server.http(role=None).get("/nowhere").json()["code"] == "not_found"
    assert server.http().get("/v1/nowhere", headers=wants_html).json()["code"] == "not_found"


def test_under_four_eyes_the_link_is_no_second_person(serve, work, engine):
    server = serve(four_eyes=True)
    guest = Visitor(server, role=None)
    assert guest.get(site.sign_in_link(server.app, "root")).path == "/"
    assert guest.post(f"/approvals/{work.hold.id}", choice="approve").status == 403
    assert engine.holds() == [work.hold]


def test_an_approvers_token_answers_on_the_pages_and_makes_no_other_token(server, work, engine):
    approver = Visitor(server, "ben", "approver")
    page = approver.get(f"/runs/{work.run.id}")
    posts = {a["action"] for tag, a in page.elements if tag == "form" and a.get("method")}
    assert posts == {"/sign-out", f"/approvals/{work.hold.id}"}
    assert {
        approver.get(path).status for path in page.links("/(approvals|tokens|runs|catalog|$)")
    } == {200}
    assert approver.post("/tokens").status == 403
