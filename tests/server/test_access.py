"""Every route, with every role and with none."""

import json
import re

import pytest

from bythebook.adapters.server.api import openapi
from support.helpers import events, protocol

AGENT, OPERATOR, AUDITOR, APPROVER = "agent", "operator", "auditor", "approver"

# Written out, so that a new route fails the walk until somebody has said who may call it.
WHO_MAY = {
    (None, AGENT, OPERATOR, AUDITOR, APPROVER): "health",
    (AGENT, OPERATOR, AUDITOR, APPROVER): """
        me get_run run_log run_calls provenance attachment secret_variables""",
    (OPERATOR, AUDITOR, APPROVER): "list_holds",
    (OPERATOR, APPROVER): "answer",
    (AGENT, OPERATOR, AUDITOR): """
        list_entries get_entry history diff search match list_runs
        recent_runs session_calls dry_run""",
    (AGENT, OPERATOR): """
        mcp list_tools call_tool call_tool_with_reports todo set_plan update start status execute
        ask finish cancel fail session_runs reminder stop_nudge new_turn restart_notice context work
        read_scratchpad write_scratchpad append_to_scratchpad clear_scratchpad list_tasks
        record_tasks end_turn settle_tasks propose proceed decide redo pause resume before_tool
        after_tool report_call has_only_policies note
        left_open work_look work_lease work_claim work_report
        work_release work_stall work_finish""",
    (OPERATOR, AUDITOR): """
        metrics list_roles list_proposals get_proposal replay replay_session export stats
        export_session attest
        refusals read_feed feed_end find_cursor stored_rows verify list_groups list_requests""",
    (OPERATOR,): """
        sweep set_role waive set_field hand_over give_feedback add retire accept reject erase
        erase_session cancel_run fail_run move change_group""",
}
ALLOWED = {name: roles for roles, names in WHO_MAY.items() for name in names.split()}
PRIVATE = "only-ben-knows-this"


def routes(server):
    paths = openapi()["paths"] | {"/mcp": {"post": {"operationId": "mcp"}}}
    return [
        (verb.upper(), path, operation["operationId"])
        for path, verbs in paths.items()
        for verb, operation in verbs.items()
    ]


@pytest.mark.parametrize("role", [None, AGENT, OPERATOR, AUDITOR, APPROVER])
def test_each_route_lets_in_exactly_its_roles(server, role):
    client = server.http("ana", role, runs_commands=role in (AGENT, OPERATOR))
    assert {name for _, _, name in routes(server)} == set(ALLOWED)
    for verb, path, name in routes(server):
        status = client.request(verb, re.sub(r"{\w+}", "a", path), json={}).status_code
        if role in ALLOWED[name]:
            assert status not in (401, 403, 405, 500), name
        else:
            assert status == (403 if role else 401), name


def test_only_a_token_that_may_run_commands_drives_a_run(server):
    client = server.http("ana", OPERATOR, reports_checks=True)
    driving = [route for route in routes(server) if route[2].startswith("work_")]
    assert len(driving) == 7
    for verb, path, name in driving:
        assert client.request(verb, path.format(run_id="a"), json={}).status_code == 403, name


@pytest.fixture
def bens(engine):
    """A held run, a failed one, a personal entry, a proposal and a scratchpad, all ben's."""
    ben, steps = engine.acting_as("ben"), ["One", {"title": "Two", "approval": {"by": ["cho"]}}]
    ben.catalog.add(protocol(*steps, params={"p": {"default": "x"}}))
    entry = ben.catalog.add(protocol(PRIVATE, name="Mine", description=PRIVATE), personal=True)
    proposal = ben.catalog.propose(protocol(PRIVATE, name="New"))
    session = ben.session("chat")
    session.scratchpad.write(PRIVATE)
    failed = session.start("Deploy", {"p": PRIVATE})
    session.fail(PRIVATE)
    run = session.start("Deploy", {"p": PRIVATE})
    session.update(run.steps[0].index, "done", PRIVATE)
    ids = {"run_id": run.id, "hold_id": engine.holds()[0].id, "proposal_id": proposal.id}
    return ids | {"failed": failed.id, "name": entry.id, "session_id": "chat", "session": "chat"}


def everything_asked_by(client, server, ids):
    """Calls each route on those ids, with a body that it would take from somebody who may."""
    schema = openapi()
    given = {"choice": "approve", "reason": "r", "step": 2, "user": "ben", "session": "chat"}
    given |= {"name": "Deploy", "from_run": ids["failed"], "message": PRIVATE[:8], "op": "status"}
    for verb, path, name in routes(server)[:-1]:
        body = json.dumps(schema["paths"][path][verb.lower()].get("requestBody"))
        model = re.search(r'schemas/([\w-]+)"', body)
        fields = schema["components"]["schemas"][model[1]]["properties"] if model else ["op"]
        url = path.format_map(
            ids | {"which": "a", "tool": "protocol", "role": "a", "field": "a", "group": "a"}
        )
        for query in ({}, {"user": "ben"}, {"after": ids["run_id"]}):
            sent = {key: given[key] for key in fields if key in given}
            yield name, client.request(verb, url, params=query, json=sent)


@pytest.mark.parametrize("role", [AGENT, APPROVER])
def test_nobody_who_is_not_asked_reads_or_changes_another_persons_data(
    server, engine, db, bens, role
):
    agent, before = server.http("ana", role, runs_commands=role == AGENT), len(events(db))
    run = engine.run(bens["run_id"])
    for name, answer in everything_asked_by(agent, server, bens):
        assert PRIVATE not in answer.text, name
        assert not (answer.is_success and bens["run_id"] in answer.text), name
    assert engine.run(run.id) == run
    assert {e["topic"] for e in events(db)[before:]} <= {"Acknowledged"}


def test_that_walk_does_find_what_a_reader_may_see_and_an_auditor_changes_nothing(server, db, bens):
    auditor, before = server.http("cho", AUDITOR), events(db)
    shown = {
        name for name, got in everything_asked_by(auditor, server, bens) if PRIVATE in got.text
    }
    assert shown >= {"get_run", "run_log", "list_holds", "get_proposal", "read_feed", "export"}
    assert events(db) == before


def test_an_agent_reads_its_own_persons_runs(server, engine, bens):
    engine.session("chat").start("Deploy")
    agent = server.remote("ben")
    assert [run.id for run in agent.runs()] == [bens["run_id"], bens["failed"]]
    assert agent.audit.log(bens["run_id"][:8]) == engine.audit.log(bens["run_id"])


def test_the_log_names_the_tokens_person(server, engine, bens):
    answer = server.http("cho", OPERATOR).post
    path = f"/v1/holds/{bens['hold_id']}/answer"
    assert answer(path, json={"choice": "approve", "by": "ana"}).status_code == 422
    given = answer(path, json={"choice": "approve"}).json()["answer"]
    assert (given["by"], given["via"]) == ("cho", "http")


@pytest.mark.parametrize(
    ("verb", "path", "body", "key"),
    [
        ("GET", "/v1/me", None, ""),
        ("GET", "/v1/runs", None, ""),
        ("GET", "/v1/sessions/chat/todo", None, ""),
        ("GET", "/v1/sessions/chat/tools", None, ""),
        ("POST", "/v1/sessions/chat/start", {"name": "Deploy"}, "first"),
        ("POST", "/v1/sessions/chat/start", {"nonsense": 1}, "next"),
        ("POST", "/v1/sessions/chat/cancel", {"reason": "Enough"}, "next"),
        ("POST", "/v1/sessions/chat/tools/protocol", {"op": "cancel", "reason": "x"}, "next"),
    ],
)
def test_a_token_that_another_server_revoked_ends_with_the_next_request(
    server, engine, reopen, db, verb, path, body, key
):
    engine.catalog.add(protocol())
    agent, first = server.http(), {"Idempotency-Key": "first"}
    agent.post("/v1/sessions/chat/start", json={"name": "Deploy"}, headers=first).raise_for_status()
    elsewhere = reopen()
    elsewhere.tokens.revoke(elsewhere.tokens.list()[0].id)
    before = events(db)
    answer = agent.request(verb, path, json=body, headers={"Idempotency-Key": key})
    assert (answer.status_code, events(db)) == (401, before)
