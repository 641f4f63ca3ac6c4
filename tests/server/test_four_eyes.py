"""Whoever proposed or started, with any of their tokens, cannot approve."""

import json

import pytest

from bythebook.adapters.server.access import Principal
from support.browsing import Visitor
from support.helpers import events, protocol, refused, topics


@pytest.fixture
def server(serve, engine):
    engine.catalog.add(protocol({"title": "One", "approval": True}))
    return serve(four_eyes=True)


@pytest.fixture
def run(server):
    return server.remote("ana").session("chat").start("Deploy")


@pytest.mark.parametrize("name", ["ana", "Ana"])
def test_the_starter_can_neither_approve_nor_get_round_the_approval(server, engine, run, name):
    ana, (hold,) = server.remote(name, "operator"), run.holds
    for choice in ("approve", "skip"):
        with refused("four_eyes", "another operator"):
            ana.answer(hold.id, choice)
    with refused("four_eyes"):
        ana.waive(run.id, 1, "in a hurry")
    assert engine.run(run.id) == run
    assert server.remote("ben", "operator").answer(hold.id, "approve").answer.by == "ben"


def test_handing_a_run_over_makes_neither_person_its_approver(server, run):
    ana, ben = (server.remote(name, "operator") for name in ("ana", "ben"))
    ana.hand_over(run.id, "late shift", user="ben")
    for operator in (ana, ben):
        with refused("four_eyes"):
            operator.answer(run.holds[0].id, "approve")


def test_the_approver_sees_the_fields_that_the_command_will_get(server, run, cli):
    server.remote("ana", "operator").set_field(run.id, "target", "staging")
    assert server.remote("ben", "operator").holds()[0].fields == {"target": "staging"}
    assert "target=staging" in cli("holds")


def test_the_starter_may_advise_and_cancel_but_not_reject(server, run):
    ana = server.remote("ana", "operator")
    assert ana.answer(run.holds[0].id, note="Mind the cache.").status == "open"
    with refused("four_eyes"):
        ana.answer(run.holds[0].id, "reject")
    assert ana.cancel(run.id, "Not today").status == "cancelled"


def test_a_protocol_changes_only_by_one_persons_proposal_that_another_accepts(server):
    ana, ben = (server.remote(name, "operator").catalog for name in ("ana", "ben"))
    proposal = server.remote("ana").catalog.propose(protocol("Changed"))
    with refused("four_eyes"):
        ana.accept(proposal.id)
    for personal in (False, True):
        with refused("four_eyes", "Propose it"):
            ana.add(protocol("Changed"), personal=personal)
    assert ben.accept(proposal.id).version == 2


def test_it_holds_on_every_channel_and_is_off_by_default(serve, server, run):
    access = server.app.state.access
    with refused("four_eyes"):
        access.engine_for(Principal("ana", "operator"), "web").answer(run.holds[0].id, "approve")
    assert serve().remote("ana", "operator").answer(run.holds[0].id, "approve").answer


WEAKENINGS = {
    "retire": lambda it, run: it.catalog.retire("Deploy"),
    "retire a policy": lambda it, run: it.catalog.retire("Shop"),
    "erase": lambda it, run: it.audit.erase(run.id[:8], "Asked"),
    "erase a session": lambda it, run: it.audit.erase_session("chat", "Asked", user="ana"),
    "add to a group": lambda it, run: it.change_group("leads", add=["cy"]),
    "remove from a group": lambda it, run: it.change_group("leads", remove=["di"]),
    "allow a role": lambda it, run: it.set_role("intern", "allow"),
}


@pytest.mark.parametrize("act", WEAKENINGS.values(), ids=WEAKENINGS)
def test_what_weakens_a_control_takes_two_people_within_a_day(server, engine, db, run, clock, act):
    engine.catalog.add("kind: policy\nname: Shop\nrules: [{tool: refund, require: 'false'}]")
    engine.change_group("leads", add=["di"])
    engine.cancel(run.id, "Over")
    ana, ana_again, ben = (server.remote(name, "operator") for name in ("ana", "Ana", "ben"))
    before = len(topics(db))
    for operator, later in [(ben, 86_400), (ana, 60), (ana_again, 0)]:
        with refused("four_eyes", "two people"):
            act(operator, run)
        clock.advance(later)
    assert topics(db)[before:] == ["Asked"] * 2
    act(ben, run)
    seconded, *done = events(db)[before + 2 :]
    assert (seconded["by"], seconded["asked_by"], bool(done)) == ("ben", "ana", True)


def test_a_second_agrees_to_one_exact_act_once_and_tightening_takes_one(server, engine):
    ana, ben = (server.remote(name, "operator") for name in ("ana", "ben"))
    for operator, people in [(ana, ["cy", "di"]), (ben, ["cy", "eve"])]:
        with refused("four_eyes"):
            operator.change_group("leads", add=people)
    ben.change_group("@Leads", add=["Di", "cy"])
    assert engine.groups() == {"leads": ["Di", "cy"]}
    with refused("four_eyes"):
        ana.set_role("intern", "allow")
    ben.set_role("intern", "allow")
    ben.set_role("intern", "deny")
    for policy in ("allow", "ask"):
        with refused("four_eyes"):
            ben.set_role("intern", policy)


def test_a_policy_takes_two_people_and_so_does_the_approval_of_its_call(server):
    ana, ben = (server.remote(name, "operator") for name in ("ana", "ben"))
    text = "kind: policy\nname: Shop\nrules: [{tool: refund, approval: true}]"
    for personal in (False, True):
        with refused("four_eyes", "a policy is not added directly"):
            ana.catalog.add(text, personal=personal)
    proposal = ana.catalog.propose(text)
    with refused("four_eyes"):
        ana.catalog.accept(proposal.id)
    ben.catalog.accept(proposal.id)
    assert ana.session("chat").before_tool("refund")
    with refused("four_eyes"):
        ana.answer(ana.holds()[0].id, "approve")
    assert ben.answer(ben.holds()[0].id, "approve").answer.by == "ben"


def barred(server, engine, *names):
    """None of them can approve the open hold, and somebody else can."""
    (hold,) = engine.holds()
    for name in names:
        with refused("four_eyes"):
            server.remote(name, "operator").answer(hold.id, "approve")
    server.remote("zed", "operator").answer(hold.id, "approve")


@pytest.mark.parametrize("name", [" ben", "B en ", "@ben"])
def test_a_name_is_the_same_however_it_is_spelled(server, engine, name):
    engine.session("chat").start("Deploy", requested_by=name)
    barred(server, engine, "ben")


def test_who_may_not_approve_a_runs_step_may_not_approve_its_call(server, engine):
    engine.catalog.add(protocol(rules=[{"tool": "deploy", "approval": True}]))
    run = engine.session("chat").start("Deploy", requested_by="ben")
    engine.hand_over(run.id, "late", user="cho")
    assert engine.acting_as("cho").session("late").before_tool("deploy")
    barred(server, engine, "ana", "ben", "cho")


def test_a_continuation_bars_everybody_that_the_earlier_runs_did(server, engine):
    run = engine.session("chat").start("Deploy", requested_by="ben")
    engine.set_field(run.id, "target", "prod", by="cho")
    for name in ("di", "eve"):
        engine.cancel(run.id, "Again")
        session = engine.acting_as(name).session("chat")
        run = session.start("Deploy", from_run=run.id, requested_by="rita")
    barred(server, engine, "ana", "ben", "cho", "di", "eve", "rita")


@pytest.mark.parametrize("outputs", [{}, {"host": "prod"}])
def test_doing_a_manual_step_is_working_on_the_run(server, engine, outputs):
    pick = {"title": "Pick", "outputs": list(outputs)} if outputs else "Pick"
    engine.catalog.add(protocol(pick, {"title": "Wipe", "run": "true", "approval": True}))
    (hold,) = engine.executor.run("Deploy").holds
    engine.answer(hold.id, "done", note="Picked", outputs=outputs, by="ben")
    barred(server, engine, "ben")


def test_approving_is_no_work_though_the_engine_then_closes_a_step(server, engine, clock):
    steps = [{"title": "Soak", "wait": "1s", "approval": True}, {"title": "Go", "approval": True}]
    engine.catalog.add(protocol(*steps))
    engine.session("chat").start("Deploy")
    ben = server.remote("ben", "operator")
    for _ in steps:
        assert ben.answer(ben.holds()[0].id, "approve").answer.by == "ben"
        clock.advance(2)


@pytest.mark.parametrize(
    ("ask", "think_again"),
    [
        (lambda it: it.set_role("prod", "allow"), lambda it: it.set_role("prod", "deny")),
        (lambda it: it.set_role("prod", "allow"), lambda it: it.set_role("prod", "ask")),
        (
            lambda it: it.change_group("a", add=["cy"]),
            lambda it: it.change_group("@A", remove=["cy"]),
        ),
    ],
)
def test_a_later_contrary_command_ends_ones_own_request(server, ask, think_again):
    ana, ben = (server.remote(name, "operator") for name in ("ana", "ben"))
    with refused("four_eyes"):
        ask(ana)
    think_again(ana)
    with refused("four_eyes"):
        ask(ben)
    ask(ana)


def test_a_request_is_listed_as_waiting_until_it_is_seconded_or_lapses(server, cli, clock):
    ana, ben = (server.remote(name, "operator") for name in ("ana", "ben"))
    for group in "ab":
        with refused("four_eyes"):
            ana.change_group(group, add=["cy"])
    ben.change_group("a", add=["cy"])
    (request,) = ben.requests()
    said, visitor = f"ana asks to {request.act}", Visitor(server)
    assert "@b" in said
    assert said in cli("holds")
    assert said in visitor.get("/approvals").text
    assert json.loads(visitor.get("/waiting").raw)["approvals"] == 1
    clock.advance(86400)
    assert ben.requests() == []
