"""Entries and their versions, proposals, and how two stores' histories relate."""

import pytest

from bythebook.domain import four_eyes
from bythebook.domain.catalog import entries, lineage, proposals
from bythebook.domain.catalog.entries import Act, Entry, Origin, SourceFile, entry_id
from bythebook.domain.catalog.proposals import Proposal
from bythebook.domain.documents import Skill, content_hash
from bythebook.domain.run.guards import Caller
from support.rules import ACT, OTHER_ID, act, after, at, document, entry_of, names, refused

FIRST, SECOND = document("One"), document("One", "Two")
SKILL = Skill(kind="skill", name="Deploy")
BOB = Caller(act("bob", 5))


def retired(entry):
    return after(entry, entries.retire(entry, "Obsolete", BOB.metadata))


def proposed(entry, published=SECOND, **options):
    return after(None, proposals.propose(OTHER_ID, entry, published, ACT, **options))


def test_a_version_records_who_added_it_and_whence():
    origin = Origin("proposal", "eve", True)
    entry = after(None, entries.publish(None, FIRST, "ana", ACT, origin))
    added = ("ana", ACT["at"], "cli", origin)
    assert entry == Entry(entry_id("Deploy", "ana"), "ana", 1, content_hash(FIRST), FIRST, *added)


def test_only_new_content_makes_a_version():
    entry = entry_of(FIRST)
    assert list(entries.publish(entry, FIRST, None, ACT)) == []
    assert (entry_of(SECOND, entry).version, entry_of(SECOND, entry).document) == (2, SECOND)


def test_a_retired_entry_comes_back_when_it_is_added_again():
    gone = retired(entry := entry_of(FIRST))
    assert gone.retired == Act("bob", at(5), "cli", "Obsolete")
    assert list(entries.retire(gone, "Again", ACT)) == []
    assert entry_of(FIRST, gone) == entry._replace(gaps=1)
    assert entry_of(SECOND, gone).retired is None


def test_an_entry_s_kind_and_name_never_change():
    entry = entry_of(FIRST)
    with refused("kind_changed", '"Deploy" is a protocol'):
        entry_of(SKILL, entry)
    with refused("kind_changed"):
        proposed(entry, SKILL)
    entries.require_same_name(entry, document("One", name="DEPLOY"))
    with refused("name_changed", '"Ship"', '"Deploy"'):
        entries.require_same_name(entry, document("One", name="Ship"))


def test_no_skill_shadows_a_protocol():
    with refused("kind_changed"):
        entries.require_no_shadow(entry_of(FIRST), SKILL)
    entries.require_no_shadow(None, SKILL)
    entries.require_no_shadow(retired(entry_of(FIRST)), SKILL)
    entries.require_no_shadow(entry_of(SKILL), FIRST)


def test_an_agent_creates_only_skills_and_replaces_nothing_unread():
    edited = SKILL.model_copy(update={"body": "More"})
    entries.require_new_skill(SKILL, [entry_of(SKILL), retired(entry_of(edited))])
    with refused("already_exists"):
        entries.require_new_skill(SKILL, [entry_of(edited)])
    for created, namesakes in [(FIRST, []), (SKILL, [entry_of(FIRST)])]:
        with refused("needs_proposal", '"propose"'):
            entries.require_new_skill(created, namesakes)


def test_a_proposal_names_what_it_would_replace():
    personal = after(None, entries.publish(None, FIRST, "eve", ACT))
    proposal = proposed(personal, synced=True)
    assert proposal == Proposal(OTHER_ID, "eve", 1, SECOND, True, "ana", ACT["at"], "cli")
    assert (proposal.entry_id, proposal.origin) == (personal.id, (OTHER_ID, "ana", True, None))
    assert proposed(None)[1:5] == (None, 0, SECOND, False)


def test_there_is_nothing_to_propose_in_the_current_text():
    with refused("unchanged", "Version 1"):
        proposed(entry_of(FIRST), FIRST)
    assert proposed(retired(entry_of(FIRST)), FIRST).status == "pending"


def test_a_proposal_is_decided_once_and_the_decision_is_kept():
    proposal = proposed(entry := entry_of(FIRST))
    accepted = after(proposal, proposals.accept(proposal, entry, None, BOB))
    rejected = after(proposal, proposals.reject(proposal, entry, "No", BOB.metadata))
    assert accepted[-3:] == ("accepted", Act("bob", at(5), "cli", ""), 1)
    assert rejected[-3:] == ("rejected", Act("bob", at(5), "cli", "No"), 1)
    with refused("already_decided", "Proposal 22222222 was already rejected by bob"):
        list(proposals.accept(rejected, entry, None, BOB))
    with refused("already_decided"):
        list(proposals.reject(accepted, entry, "No", ACT))


def test_accepting_cannot_undo_a_change_unseen():
    proposal = proposed(entry := entry_of(FIRST))
    moved = entry_of(document("Other"), entry)
    for against in (None, 1):
        with refused("stale_proposal", "proposals 22222222`", "--against 2"):
            list(proposals.accept(proposal, moved, against, BOB))
    assert names(proposals.accept(proposal, moved, 2, BOB)) == ["Accepted"]


def test_with_four_eyes_a_protocol_needs_two_people():
    ana = Caller(ACT, four_eyes=True)
    with refused("four_eyes", "ana proposed this"):
        list(proposals.accept(proposed(None), None, None, ana))
    with refused("four_eyes", "Propose it"):
        four_eyes.require_proposal(ana, FIRST)
    four_eyes.require_proposal(ana, SKILL)
    four_eyes.require_proposal(BOB, FIRST)


@pytest.mark.parametrize(
    ("ours", "theirs", "news"),
    [
        ("", "ab", "ab"),
        ("a", "a", ""),
        ("abc", "xyc", ""),
        ("a", "abc", "bc"),
        ("abc", "abcd", "d"),
        ("abc", "a", ""),
        ("aba", "ab", ""),
        ("aba", "abac", "c"),
        ("ab", "ac", None),
        ("ab", "ba", None),
    ],
)
def test_their_versions_are_news_only_if_they_follow_on_from_ours(ours, theirs, news):
    found = lineage.news(ours, theirs)
    assert (None if found is None else "".join(theirs[position] for position in found)) == news


def test_a_version_replaces_only_the_one_that_its_author_saw():
    entry = entry_of(FIRST)
    for state, published, against in [(None, FIRST, 0), (entry, SECOND, 1), (entry, FIRST, 0)]:
        entries.require_seen(state, published, against)
    with refused("stale_version", "version 1, by ana"):
        entries.require_seen(entry, SECOND, 0)


def test_a_version_keeps_the_file_that_its_proposal_came_from():
    source = SourceFile(commit="abc1234", path="ops/deploy.yaml", dirty=False)
    proposal = proposed(None, source=source, original="Deploy, then look")
    entry = after(None, entries.publish(None, SECOND, None, ACT, proposal.origin))
    assert (entry.origin.source, proposal.original) == (source, "Deploy, then look")
    assert str(source) == "ops/deploy.yaml at commit abc1234"
    assert str(source.model_copy(update={"dirty": True})) == f"{source}, modified"


def test_an_acceptance_keeps_its_reason():
    proposal = proposed(None)
    accepted = after(proposal, proposals.accept(proposal, None, None, BOB, "Tried it"))
    assert accepted.verdict.reason == "Tried it"


def test_a_protocol_s_new_version_is_no_gap_in_a_policy_s_asking():
    assert entry_of(FIRST.model_copy(update={"description": "New"}), entry_of(FIRST)).gaps == 0
