"""The JSON API, as a client with no library of ours meets it."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from bythebook import Engine
from support.helpers import events, protocol
from support.server import Served

TOOLS = "/v1/sessions/chat/tools"
START = {"op": "start", "name": "Deploy"}


@pytest.fixture(autouse=True)
def _catalog(engine):
    engine.catalog.add(protocol({"title": "One", "approval": True}))


def test_an_agent_works_through_a_run_that_an_operator_approves(server):
    agent, operator = server.http(), server.http("ben", "operator")
    started = agent.post(f"{TOOLS}/protocol", json=START).json()
    assert started.keys() == {"ok", "text", "data", "code"}
    done = {"op": "update", "index": 1, "status": "done", "validation": "seen"}
    assert agent.post(f"{TOOLS}/todo", json=done).json()["code"] == "held"
    (hold,) = operator.get("/v1/holds").json()["items"]
    operator.post(f"/v1/holds/{hold['id']}/answer", json={"choice": "approve"}).raise_for_status()
    assert agent.post(f"{TOOLS}/todo", json=done).json()["ok"]
    assert agent.post(f"{TOOLS}/protocol", json={"op": "finish", "report": "ok"}).json()["ok"]
    run = agent.get(f"/v1/runs/{started['data']['run_id']}").json()
    assert (run["status"], run["folder"]) == ("done", "")


def test_a_request_with_the_same_key_happens_once(server, db):
    operator = server.http("ben", "operator")

    def twice(path, body, key):
        first = operator.post(path, json=body, headers={"Idempotency-Key": key})
        recorded = events(db)
        again = operator.post(path, json=body, headers={"Idempotency-Key": key})
        assert (again.status_code, again.json(), events(db)) == (200, first.json(), recorded)
        return first.json()

    run = twice("/v1/sessions/chat/start", {"name": "Deploy"}, "a")
    twice(f"/v1/holds/{run['holds'][0]['id']}/answer", {"choice": "approve"}, "b")
    twice("/v1/catalog", {"text": protocol("Changed")}, "c")
    proposal = twice("/v1/proposals", {"text": protocol("Changed again")}, "d")
    twice(f"/v1/proposals/{proposal['id']}/accept", {}, "e")
    twice("/v1/catalog/Deploy/retire", {}, "f")
    other = operator.post(
        "/v1/catalog", json={"text": protocol()}, headers={"Idempotency-Key": "c"}
    )
    assert (other.status_code, other.json()["code"]) == (422, "request_reused")


@pytest.mark.parametrize(
    ("verb", "path", "body", "status", "code"),
    [
        ("GET", "/v1/nothing", None, 404, "not_found"),
        ("DELETE", "/v1/holds", None, 405, "method_not_allowed"),
        ("GET", "/v1/runs/ffff", None, 404, "no_such_run"),
        ("GET", "/v1/holds?after=!", None, 422, "invalid_argument"),
        ("POST", "/v1/sessions/chat/finish", b'{"report": "r"}', 409, "no_run"),
        ("POST", "/v1/sessions/chat/finish", b'{"report": "\\ud800"}', 422, "invalid_argument"),
        ("POST", "/v1/sessions/chat/finish", b"{", 422, "invalid_argument"),
        ("POST", "/v1/sessions/%20/tools/todo", b"{}", 422, "invalid_argument"),
        ("POST", "/v1/catalog", b'{"text": "---\\nkind: protocol\\n---"}', 422, "invalid_document"),
    ],
)
def test_an_error_is_a_problem_with_a_code(server, verb, path, body, status, code):
    headers = {"Content-Type": "application/json"}
    answer = server.http("ben", "operator").request(verb, path, content=body, headers=headers)
    assert answer.headers["Content-Type"] == "application/problem+json"
    problem = answer.json()
    assert (answer.status_code, problem["status"], problem["code"]) == (status, status, code)
    assert problem["detail"]


@pytest.mark.parametrize(
    "awkward",
    ['"\\ud800"', '"\\u0000"', "1" + "0" * 30, "NaN", "[" * 999 + "]" * 999],
    ids=lambda text: text[:8],
)
def test_awkward_json_in_any_argument_is_no_error_of_the_servers(server, session, awkward):
    client, headers = server.http("ana", "operator"), {"Content-Type": "application/json"}
    run = session.start("Deploy")
    bodies = {
        "/v1/sessions/other/tools/protocol": ['{"op": "start", "name": X}', '{"op": "ask", X: 1}'],
        "/v1/sessions/other/tools/skills": [
            '{"op": "search", "query": X}',
            '{"op": "load", "id": X}',
        ],
        "/v1/sessions/other/call": [
            '{"tool": X}',
            '{"tool": "todo", "arguments": {"op": "set", "tasks": [X]}}',
        ],
        "/v1/sessions/other/start": [
            '{"name": "Deploy", "params": {X: X}}',
            '{"name": "Deploy", "from_run": X}',
        ],
        "/v1/sessions/chat/update": ['{"index": X, "status": "done"}', '{"index": 1, "status": X}'],
        f"/v1/runs/{run.id}/waive": ['{"step": X, "reason": ""}'],
        "/v1/match": ['{"message": X}', '{"message": "a", "limit": X}'],
        "/v1/catalog": ['{"text": X}'],
    }
    for path, templates in bodies.items():
        for template in templates:
            answer = client.post(path, content=template.replace("X", awkward), headers=headers)
            assert answer.status_code < 500, template
            assert answer.json().get("code") != "internal_error", template


def test_paging_misses_no_hold_while_others_are_answered(server, engine):
    holds = [engine.session(f"chat-{n}").start("Deploy").holds[0].id for n in range(5)]
    operator, seen, query = server.http("ben", "operator"), [], {"limit": 2}
    while query:
        page = operator.get("/v1/holds", params=query).json()
        seen += [hold["id"] for hold in page["items"]]
        engine.answer(seen[-1], "approve")
        query = page["next"] and {"limit": 2, "after": page["next"]}
    assert seen == holds


def test_a_store_that_is_down_is_a_503_that_does_not_say_where_it_is(listening, server, tmp_path):
    agent = server.http()
    assert agent.get("/healthz").json() == {"status": "ok"}
    with Engine(tmp_path / "hidden" / "store.db") as broken:
        (tmp_path / "hidden").write_text("a file, where a folder should be")
        listening.switch(broken)
        for answer in (agent.get("/healthz"), agent.get("/v1/me")):
            assert (answer.status_code, answer.json()["code"]) == (503, "store_unavailable")
            assert "hidden" not in answer.text


def test_metrics_count_requests_by_route_and_the_open_holds(engine):
    with Served(engine) as server:
        server.http().post(f"{TOOLS}/protocol", json=START)
        server.http(role=None).get("/v1/me")
        text = server.http("cho", "auditor").get("/metrics").text
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for sub_agents in text_string_to_metric_families(text)
        for sample in sub_agents.samples
    }
    assert samples["bythebook_request_seconds_count", "call_tool", "200"] == 1
    assert samples["bythebook_request_seconds_count", "me", "401"] == 1
    assert samples["bythebook_open_holds",] == 1
