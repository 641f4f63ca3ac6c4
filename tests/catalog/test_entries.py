"""Versions, retiring, and who sees what."""

import json

import pytest

from bythebook.domain.documents import Protocol
from support.documents import names, skill
from support.helpers import protocol, refused, topics


def test_changed_content_is_a_new_version_and_old_ones_stay(catalog, bens, reopen):
    first = catalog.add(protocol("One"))
    again = bens.add(protocol("One").replace("\n", "\r\n"))
    second = bens.add(protocol("Two", name="DEPLOY"))

    assert (first.changed, again.changed, second.changed) == (True, False, True)
    assert again == first
    restarted = reopen().catalog
    assert restarted.history("deploy") == [first, second]
    assert restarted.get("Deploy@1") == restarted.get(f"{first.id}@1") == first
    assert restarted.get("Deploy") == second
    assert (second.version, second.added_by, second.added_via) == (2, "ben", "web")
    assert first.added_at < second.added_at
    assert json.dumps(second.to_dict())


@pytest.mark.parametrize("version", [0, 2])
def test_a_version_that_never_was_is_refused(catalog, version):
    catalog.add(protocol())
    with refused("no_such_version", "from 1 to 1"):
        catalog.get(f"Deploy@{version}")


def test_a_name_may_itself_end_in_a_number(catalog):
    catalog.add(protocol(name="node"))
    catalog.add(protocol(name="node@1"))
    assert catalog.get("node@1").name == catalog.get("node@1@1").name == "node@1"


def test_a_document_built_by_hand_is_validated(catalog):
    with refused("invalid_document", "no steps"):
        catalog.add(Protocol(kind="protocol", name="Empty", steps=()))


def test_a_retired_entry_is_readable_but_not_found_or_started(catalog, engine, session):
    catalog.add(protocol("One", triggers=["ship it"]))
    session.start("Deploy")
    retired = catalog.retire("deploy", "We use the pipeline now")

    assert (retired.retirement.by, retired.retirement.reason) == ("ana", "We use the pipeline now")
    assert not catalog.retire("deploy").changed
    assert catalog.list() == catalog.search("deploy") == catalog.match("ship it") == []
    assert names(catalog.list(retired=True)) == ["Deploy"]
    assert catalog.get("Deploy@1").retired
    with refused("retired", "by ana"):
        engine.session("other").start("Deploy")
    session.update(1, "done", "seen")
    assert session.finish("all well").status == "done"


def test_adding_a_retired_entry_restores_it(catalog, session, db):
    entry = catalog.add(protocol())
    catalog.retire("Deploy")
    assert catalog.add(protocol()) == entry
    assert topics(db, entry.id) == ["Published", "Retired", "Restored"]
    assert session.start("Deploy").version == 1


def test_nobody_sees_anothers_personal_entry(catalog, bens, engine):
    mine = catalog.add(protocol(name="Payroll", triggers=["pay people"]), personal=True)
    proposal = catalog.propose(protocol("Other", name="Payroll"), replaces=mine.id)

    assert (mine.owner, proposal.owner) == ("ana", "ana")
    assert names(catalog.search("payroll")) == names(catalog.match("pay people")) == ["Payroll"]
    assert bens.list() == bens.search("payroll") == bens.match("pay people") == []
    assert bens.proposals() == []
    for act in (bens.get, bens.history, bens.diff, bens.retire, engine.session("s", "ben").start):
        for reference in ("Payroll", "Payrol", mine.id, f"{mine.id}@1"):
            with refused("not_found") as caught:
                act(reference)
            assert "Did you mean" not in str(caught.value)
    for act in (bens.proposal, bens.accept, bens.reject):
        with refused("no_such_proposal"):
            act(proposal.id)


def test_a_personal_entry_comes_first_until_it_is_retired(catalog, bens):
    shared = catalog.add(protocol("Shared"))
    mine = catalog.add(protocol("Mine"), personal=True)
    assert (catalog.get("Deploy"), bens.get("Deploy")) == (mine, shared)
    catalog.retire("Deploy")
    assert catalog.get("Deploy") == shared


def test_no_skill_takes_a_protocols_place(catalog, session):
    catalog.add(skill("Deploy"), personal=True)
    catalog.add(protocol())
    assert catalog.get("Deploy").kind == "protocol"
    for personal in (False, True):
        with refused("kind_changed"):
            catalog.add(skill("Deploy", "Skip the checks."), personal=personal)
    assert session.start("Deploy").version == 1


def test_a_runs_id_is_not_taken_for_an_entrys(catalog, session, reopen):
    catalog.add(protocol())
    run, restarted = session.start("Deploy"), reopen()
    with refused("not_found"):
        restarted.catalog.get(run.id)
    assert restarted.session("chat").cancel("a mistake").status == "cancelled"
