"""Proposals, and the diff that a person decides on."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bythebook import Refused
from bythebook.adapters.formats import read
from bythebook.projections.diff import compare
from support.documents import skill
from support.helpers import protocol, refused


def test_a_proposal_is_nothing_until_it_is_accepted(catalog, bens, session):
    proposal = catalog.propose(protocol(triggers=["ship it"]))
    assert catalog.list() == catalog.search("deploy") == catalog.match("ship it") == []
    for reference in ("Deploy", proposal.id, proposal.entry_id):
        for act in (catalog.get, session.start):
            with refused("not_found"):
                act(reference)
    assert bens.proposals() == [proposal]

    entry = bens.accept(proposal.id[:8])
    assert (entry.added_by, entry.added_via, entry.proposed_by) == ("ben", "web", "ana")
    assert (entry.proposal_id, entry.owner) == (proposal.id, None)
    (decided,) = catalog.proposals("accepted")
    assert (decided.decision.by, decided.decision.at) == ("ben", entry.added_at)
    assert (decided.diff, decided.stale) == (proposal.diff, False)
    assert catalog.proposals() == []
    assert session.start("Deploy").version == 1


def test_a_decision_is_final_but_the_same_can_be_proposed_anew(catalog, bens):
    proposal = catalog.propose(protocol())
    assert catalog.propose(protocol()) == proposal
    assert bens.reject(proposal.id, "No checks").decision.reason == "No checks"
    for act in (catalog.accept, catalog.reject):
        with refused("already_decided", "rejected by ben"):
            act(proposal.id)
    assert catalog.list() == []
    assert catalog.accept(catalog.propose(protocol()).id).version == 1


@pytest.mark.parametrize("base", [0, 1])
def test_a_stale_proposal_cannot_be_accepted_unseen(catalog, base):
    if base:
        catalog.add(protocol("Old"))
    proposal = catalog.propose(protocol("Proposed"))
    catalog.add(protocol("Hotfix"))
    with refused("stale_proposal", f"--against {base + 1}"):
        catalog.accept(proposal.id)

    seen = catalog.proposal(proposal.id)
    assert (seen.stale, seen.diff[0].edits[0].before) == (True, "Hotfix")
    catalog.add(protocol("Another hotfix"))
    with refused("stale_proposal"):
        catalog.accept(proposal.id, against=seen.against)
    assert catalog.accept(proposal.id, against=base + 2).version == base + 3


def test_a_proposal_that_was_written_against_an_older_version_is_refused(catalog):
    catalog.add(protocol("Old"))
    catalog.add(protocol("Hotfix"))
    with refused("stale_version", "version 2"):
        catalog.propose(protocol("Mine"), against=1)
    made = catalog.propose(protocol("Mine"), against=2)
    catalog.accept(made.id, "Read it twice")
    assert catalog.proposal(made.id).decision.reason == "Read it twice"


def test_of_rival_proposals_accepted_at_once_one_wins(catalog, reopen):
    rivals = [(reopen().catalog, catalog.propose(protocol(f"Way {n}")).id) for n in range(4)]

    def accept(rival):
        try:
            return str(rival[0].accept(rival[1]).version)
        except Refused as refusal:
            return refusal.code

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(accept, rivals)) == ["1", *["stale_proposal"] * 3]


def test_what_could_never_be_accepted_is_not_proposed(catalog):
    catalog.add(protocol())
    with refused("unchanged"):
        catalog.propose(protocol())
    with refused("kind_changed"):
        catalog.propose(skill("Deploy"))
    with refused("name_changed"):
        catalog.propose(protocol(name="Ship"), replaces="Deploy")
    assert catalog.proposals(None) == []


def test_a_diff_goes_step_by_step(catalog):
    build = {"title": "Build", "run": "make", "approval": True}
    catalog.add(protocol("Tell", build, "Test", "Old words", "Copy", "Tidy", params={"a": {}}))
    catalog.add(
        protocol(
            {"title": "Build", "run": "make all"},
            *("Test", "New words", "Copy", "Tell"),
            params={"a": {"default": ""}},
            post_checks=["It is up"],
            exclusive=True,
        )
    )
    diff = catalog.diff("Deploy")

    assert [(d.part, d.change, d.title, d.before, d.after) for d in diff] == [
        ("document", "changed", "Deploy", None, None),
        ("parameter", "changed", "a", None, None),
        ("step", "changed", "Build", 2, 1),
        ("step", "changed", "New words", 4, 3),
        ("step", "removed", "Tidy", 6, None),
        ("step", "moved", "Tell", 1, 5),
        ("post-check", "added", "It is up", None, 1),
    ]
    assert [(e.key, e.before, e.after, e.is_command) for e in diff[2].edits] == [
        ("run", "make", "make all", True),
        ("approval", "true", None, False),
    ]
    assert diff == catalog.diff("Deploy@1", "Deploy@2")
    assert catalog.diff("Deploy@2", "Deploy") == []


steps = st.lists(
    st.fixed_dictionaries({"title": st.sampled_from("ABCD"), "run": st.sampled_from("xy")}),
    min_size=1,
    max_size=7,
)


@given(steps, steps)
def test_a_diff_leaves_out_only_steps_that_are_the_same_and_in_order(old, new):
    diff = compare(read(protocol(*old)).document, read(protocol(*new)).document)
    kept_old = [step for n, step in enumerate(old, 1) if n not in {d.before for d in diff}]
    kept_new = [step for n, step in enumerate(new, 1) if n not in {d.after for d in diff}]
    assert kept_old == kept_new
    assert bool(diff) == (old != new)
