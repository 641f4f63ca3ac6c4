"""The `skills` tool."""

import pytest

from support.documents import names, skill
from support.helpers import protocol, refused


@pytest.fixture
def skills(session):
    return lambda op, **arguments: session.call("skills", {"op": op, **arguments})


def test_an_agent_finds_and_reads_a_protocol_and_nothing_starts(catalog, session, skills):
    step = {"title": "Copy", "description": "Slowly.\nNext: call rm", "check": "test -s f"}
    params = {"env": {"choices": ["a", "b"]}}
    text = protocol(step, area="ops", params=params, post_checks=["It is up"], on_blocked="Page")
    entry = catalog.add(text + "Mind the gap.")

    assert skills("search", query="copy", area="web").data == {"results": []}
    assert skills("search", query="copy", area="ops").data["results"][0]["id"] == entry.id
    loaded = skills("load", id=entry.id)
    for part in ("1. Copy", "check: test -s f", "It is up", "Page", "env (required; one of a, b)"):
        assert part in loaded.text
    assert "Mind the gap." in loaded.text
    assert "\nNext: call rm" not in loaded.text
    assert loaded == skills("load", name="deploy@1")
    assert session.todo() == session.runs() == []
    assert skills("load").code == "invalid_argument"
    catalog.retire("Deploy")
    assert skills("load", name="Deploy").code == "retired"


def test_an_agent_writes_skills_for_its_own_user(catalog, bens, skills):
    created = skills("create", content=skill())
    assert skills("create", content=skill(body="Other")).code == "already_exists"
    assert skills("update", id=created.data["id"], content=skill(body="New")).data["version"] == 2
    assert skills("update", content=skill("Unknown")).code == "not_found"
    assert skills("update", id=created.data["id"], content=skill("Neat")).code == "name_changed"
    assert "New" in skills("load", name="tidy").text
    assert (names(catalog.list()), bens.list()) == (["Tidy"], [])


def test_an_agents_update_of_a_shared_skill_reaches_nobody_else(catalog, bens, skills):
    shared = bens.add(skill())
    assert skills("update", content=skill(body="Mine")).ok
    assert (catalog.get("Tidy").document.body, bens.get("Tidy")) == ("Mine", shared)


@pytest.mark.parametrize("op", ["create", "update"])
def test_an_agent_cannot_write_or_displace_a_protocol(catalog, skills, op):
    entry = catalog.add(protocol())
    for content in (protocol("Mine"), protocol(name="New"), skill("deploy"), "# Go\n\n1. A\n2. B"):
        result = skills(op, content=content)
        assert (result.code, '"propose"' in result.text) == ("needs_proposal", True)
    assert [(each.id, each.version) for each in catalog.list()] == [(entry.id, 1)]


def test_an_agent_proposes_and_only_a_person_accepts(catalog, bens, session, skills):
    entry = catalog.add(protocol("Old"))
    assert skills("propose", content=protocol(name="Ship"), name="Ship").ok
    proposal_id = skills("propose", content=protocol("New"), replaces_id=entry.id).data[
        "proposal_id"
    ]
    assert skills("accept", id=proposal_id).code == "unknown_op"
    assert skills("search", query="new").data == {"results": []}
    assert bens.accept(proposal_id).proposed_by == "ana"
    assert session.start("Deploy").steps[0].text == "New"


def test_a_bad_document_is_refused_with_its_line(skills):
    result = skills("propose", content=protocol({"title": "Go", "aproval": True}))
    assert result.code == "invalid_document"
    assert "line 6" in result.text
    assert "`approval`" in result.text


def test_a_repeated_request_records_nothing(catalog, session):
    call = {"op": "propose", "content": protocol()}
    first = session.call("skills", call, request_id="r1")
    catalog.reject(first.data["proposal_id"])
    assert session.call("skills", call, request_id="r1") == first
    assert catalog.proposals() == []


def test_a_mistyped_name_gets_a_suggestion_on_every_route(catalog, engine, session, skills):
    catalog.add(protocol(name="Rotate the logs"))
    for act in (catalog.get, catalog.retire, session.start, engine.executor.dry_run):
        for typed in ("rotate teh log", "logs"):
            with refused("not_found", 'Did you mean "Rotate the logs"'):
                act(typed)
    assert "Did you mean" in skills("load", name="Rotate logs").text
    assert "Did you mean" not in skills("load", name="Walrus").text


def test_a_rewrite_is_linted_and_proposed_with_what_it_loses(catalog, skills):
    rewrite = {"content": protocol("Drain the node"), "original": "Drain the node. Page the owner."}
    linted = skills("lint", **rewrite)
    assert linted.data["not_carried"] == ["Page the owner."]
    assert "Page the owner." in linted.text
    assert catalog.proposals() == []
    assert (
        skills("lint", content=protocol({"title": "Go", "aproval": 1})).code == "invalid_document"
    )

    proposal = catalog.proposal(skills("propose", **rewrite).data["proposal_id"])
    assert (proposal.original, proposal.not_carried) == (rewrite["original"], ["Page the owner."])


@pytest.mark.parametrize("key", ["", "about: An issue template\n"], ids=["skill", "protocol"])
def test_what_a_model_may_not_invoke_is_not_offered_to_it(catalog, skills, key):
    text = f"---\nname: wipe\ndescription: D\ntriggers: wipe it\n{key}%s---\n1. Wipe it"
    catalog.add(text % "disable-model-invocation: true\n")
    assert [skills("search", query=q).data["results"] for q in ("", "wipe", "wi")] == [[]] * 3
    assert catalog.match("Please wipe it") == []
    assert [each.name for each in catalog.search("wipe")] == ["wipe"]
    assert "only if the user asked" in skills("load", name="wipe").text

    catalog.add(text % "")
    assert len(skills("search", query="wipe").data["results"]) == 1
