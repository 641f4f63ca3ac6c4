"""Whoever proposed or started, with any of their tokens, cannot approve."""

import pytest

from bythebook.adapters.server.access import Principal
from support.helpers import protocol, refused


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


def test_the_starter_may_still_advise_and_reject(server, run):
    ana = server.remote("ana", "operator")
    assert ana.answer(run.holds[0].id, note="Mind the cache.").status == "open"
    ana.answer(run.holds[0].id, "reject")
    assert ana.run(run.id).status == "failed"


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
