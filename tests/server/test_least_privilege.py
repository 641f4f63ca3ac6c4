"""What an approver may do, who may reject, and who may start a protocol."""

from pathlib import Path

import pytest

from bythebook.domain.sign_ins import Claims
from support.helpers import protocol, refused

SHOP = """
kind: policy
name: Shop
rules:
  - {tool: refund, approval: {by: ['@leads']}}
  - {tool: export, approval: true}
  - {tool: cancel, approval: user}
"""


def test_an_approver_reads_a_run_from_when_it_is_asked_and_after_it_has_answered(server, engine):
    engine.catalog.add(protocol("One", {"title": "Ship", "approval": {"by": ["@leads"]}}))
    engine.change_group("leads", add=["ben", "cy"])
    ben, cy, di = (server.remote(name, "approver") for name in ("ben", "cy", "di"))
    run = (session := engine.session("chat")).start("Deploy")
    with refused("no_such_run"):
        ben.run(run.id)
    session.update(1, "done", "seen")
    (hold,) = ben.holds()
    assert (di.holds(), cy.audit.log(run.id)) == ([], engine.audit.log(run.id))
    with refused("no_such_run"):
        di.answer(hold.id, note="What is this?")
    assert ben.answer(hold.id, "approve").answer.by == "ben"
    assert ben.run(run.id) == engine.run(run.id)
    with refused("no_such_run"):
        cy.run(run.id)


def test_an_approver_answers_the_calls_that_it_is_asked_about_and_never_its_own(serve, engine):
    server = serve(four_eyes=True)
    engine.catalog.add(SHOP)
    engine.change_group("leads", add=["ana", "ben"])
    agent = server.remote("ana").session("chat", watched=True)
    engine.catalog.add(protocol("One"))
    run = agent.start("Deploy")
    assert all(agent.before_tool(tool, {"id": 7}) for tool in ("refund", "export", "cancel"))
    holds = {hold.tool: hold.id for hold in engine.holds()}
    ana, ben, di = (server.remote(name, "approver") for name in ("ana", "ben", "di"))
    assert [{hold.tool for hold in it.holds()} for it in (ana, ben, di)] == [
        {"refund", "export", "cancel"},
        {"refund", "export"},
        {"export"},
    ]
    for tool in ("refund", "cancel"):
        with refused("no_such_hold"):
            di.answer(holds[tool], note="What is this?")
    for choice in ("approve", "reject"):
        with refused("four_eyes"):
            ana.answer(holds["export"], choice)
    di.answer(holds["export"], "reject")
    assert ben.run(run.id).name == "Deploy"
    with refused("no_such_run"):
        di.run(run.id)
    ben.answer(holds["refund"], "approve")
    assert agent.before_tool("refund", {"id": 7}) is None


def test_whoever_may_not_approve_cannot_reject(engine, session):
    engine.catalog.add(protocol({"title": "Ship", "approval": {"by": ["ben"]}}))
    (hold,) = session.start("Deploy").holds
    with refused("not_an_approver", "These may: ben"):
        engine.answer(hold.id, "reject", by="cy")
    assert engine.answer(hold.id, "reject", by="ben").answer.choice == "reject"


@pytest.mark.parametrize("name", ["Deploy", "Wrapper"])
def test_a_protocol_says_who_may_start_it_or_one_that_uses_it(server, engine, name):
    engine.catalog.add(protocol("One", started_by=["Ben", "@release"]))
    engine.catalog.add(protocol({"title": "Do it", "uses": "Deploy"}, name="Wrapper"))
    engine.change_group("release", add=["cy"])
    claims = Claims("https://id.example", "4", "di", ("Release",), ("agent",))
    server.app.state.access.sign_ins.recognise(claims, ())
    with refused("forbidden", 'ana may not start "Deploy". These may: Ben, @release'):
        server.remote("ana", "operator").session("chat").start(name, requested_by="ben")
    assert engine.runs() == []
    for person in ("ben", "cy", "di"):
        assert server.remote(person).session("chat").start(name).user == person


def test_anybody_can_rehearse_it_and_a_diff_marks_a_longer_list(engine, cli):
    for people in (["ben"], ["ben", "cy"]):
        engine.catalog.add(protocol({"title": "Go", "run": "true"}, started_by=people))
    assert [each.weakened for each in engine.catalog.diff("Deploy")] == [True]
    Path("deploy.md").write_text(protocol({"title": "Go", "run": "true"}, started_by=["ben"]))
    assert "done" in cli("simulate", "deploy.md")
