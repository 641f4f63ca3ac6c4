"""Syncing shared entries between two stores."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from bythebook import Engine
from bythebook.domain.catalog.lineage import news
from support.documents import names, skill
from support.helpers import events, protocol
from support.server import Served


@pytest.fixture
def theirs(tmp_path):
    with Engine(tmp_path / "theirs.db", user="ben") as engine:
        yield engine.catalog


def outcomes(synced):
    return [(each.name, each.outcome) for each in synced]


def test_shared_entries_come_with_their_versions_and_only_once(catalog, theirs, db):
    theirs.add(protocol("One"))
    theirs.add(protocol("Two"))
    theirs.add(skill(), personal=True)
    theirs.propose(protocol(name="Pending"))

    assert outcomes(catalog.sync(theirs)) == [("Deploy", "added")]
    assert catalog.list() == [entry for entry in theirs.list() if entry.owner is None]
    assert [(v.added_by, v.synced) for v in catalog.history("Deploy")] == [("ana", True)] * 2
    before = events(db)
    assert catalog.sync(theirs) == theirs.sync(catalog) == []
    assert events(db) == before

    catalog.add(protocol("Three"))
    assert catalog.sync(theirs) == []
    assert outcomes(theirs.sync(catalog)) == [("Deploy", "updated")]
    assert theirs.get("Deploy").content_hash == catalog.get("Deploy").content_hash


def test_the_source_may_be_a_server(tmp_path):
    with Engine(tmp_path / "team.db") as team, Served(team) as server, Engine("own.db") as own:
        team.catalog.add(protocol("One"))
        team.catalog.add(protocol({"title": "Two", "run": "true", "timeout": "90s"}))
        team.catalog.add(skill(), personal=True)
        assert outcomes(own.catalog.sync(server.remote().catalog)) == [("Deploy", "added")]
        assert own.catalog.list() == team.catalog.list(kind="protocol")


def test_a_conflict_becomes_one_proposal(catalog, theirs):
    ours = catalog.add(protocol("Ours"))
    theirs.add(protocol("Theirs"))
    (conflict,) = catalog.sync(theirs)

    assert catalog.sync(theirs) == [conflict]
    assert catalog.get("Deploy") == ours
    assert [proposal.id for proposal in catalog.proposals()] == [conflict.proposal_id]
    catalog.reject(conflict.proposal_id)
    assert outcomes(catalog.sync(theirs)) == [("Deploy", "kept")]
    assert catalog.proposals() == []

    theirs.add(protocol("Better"))
    assert catalog.accept(catalog.sync(theirs)[0].proposal_id).synced
    theirs.add(protocol("Best"))
    assert outcomes(catalog.sync(theirs)) == [("Deploy", "updated")]


def test_a_sync_never_retires_restores_or_changes_a_kind(catalog, theirs):
    for name in ("A", "B", "C"):
        catalog.add(protocol(name=name))
    theirs.sync(catalog)
    theirs.retire("A")
    catalog.retire("B")
    catalog.retire("C")
    theirs.add(protocol("Newer", name="C"))
    catalog.add(protocol(name="D"))
    theirs.add(skill("D"))

    assert outcomes(catalog.sync(theirs)) == [("A", "kept"), ("C", "proposed"), ("D", "kept")]
    assert names(catalog.list(kind="protocol")) == ["A", "D"]
    assert catalog.proposals()[0].restores


@pytest.mark.parametrize(
    ("ours", "theirs", "taken"),
    [
        ("", "ab", "ab"),
        ("a", "abc", "bc"),
        ("abc", "ab", ""),
        ("ab", "aba", "a"),  # they went back
        ("aba", "ab", ""),
        ("aba", "abc", None),  # we went back, and they went on
        ("ab", "ac", None),
        ("ab", "ba", None),
        ("acb", "abd", "d"),  # after an accepted conflict
    ],
)
def test_only_what_follows_on_from_our_version_is_taken(ours, theirs, taken):
    found = news(ours, theirs)
    assert (None if found is None else "".join(theirs[n] for n in found)) == taken


def test_a_source_cannot_name_the_stream_that_is_written(catalog, theirs, engine):
    own = catalog.add(protocol("Mine"), personal=True)
    sent = [replace(theirs.add(protocol("Theirs")), id=own.id)]
    source = SimpleNamespace(list=lambda **_: sent, history=lambda _: sent)
    assert outcomes(catalog.sync(source)) == [("Deploy", "added")]
    assert catalog.get(own.id) == own
    assert engine.audit.verify().ok
