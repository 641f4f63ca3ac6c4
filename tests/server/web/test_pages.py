"""What each page shows and does, with no script."""

import json

import httpx2
import pytest

from bythebook import StoreUnavailable
from bythebook.adapters.web import formatting, site
from bythebook.adapters.web.pages.history import PAGE
from bythebook.audit.audit import Audit
from bythebook.projections.diff import Edit
from support.browsing import Visitor
from support.helpers import protocol, sql


def listed(page):
    return [link.removeprefix("/runs/") for link in page.links("/runs/")]


def test_an_empty_store_says_what_to_do_next(ops):
    assert "Find one in the catalog" in ops.get("/").text
    assert "Nothing is waiting" in ops.get("/approvals").text
    assert "bythebook add" in ops.get("/catalog").text
    assert "No pending proposals" in ops.get("/proposals").text
    assert "Nothing to chart yet" in ops.get("/charts").text


def test_history_is_filtered_by_each_field(server, engine, clock, work):
    engine.catalog.add(protocol(name="Backup"))
    engine.catalog.add(protocol("Another step", name="Backup"))
    clock.advance(86400)
    ops = Visitor(server)
    session = engine.session("cron", "nightly")
    later, first = session.start("Backup").id, work.run.id
    session.fail("The disk is full")
    assert listed(ops.get("/", version="", user="", since="")) == [later, first]
    for filters, expected in [
        ({"protocol": work.entry.id}, [first]),
        ({"protocol": "backup"}, [later]),
        ({"version": 2}, [later]),
        ({"status": "running"}, [first]),
        ({"user": "nightly"}, [later]),
        ({"session": "chat"}, [first]),
        ({"since": "2030-01-02"}, [later]),
        ({"until": "2030-01-01"}, [first]),
    ]:
        assert listed(ops.get("/", **filters)) == expected, filters
    assert "No runs match" in ops.get("/", user="nightly", status="done").text


def test_the_next_page_keeps_the_filters(ops, engine, work):
    runs = [
        engine.session(f"s{n}", "a&b").start("Deploy", {"tag": "x"}).id for n in range(PAGE + 1)
    ]
    first = ops.get("/", user="a&b")
    (older,) = first.links(r"/\?after=")
    assert listed(first) + listed(ops.get(older)) == runs[::-1]


def test_a_run_shows_its_evidence_its_version_and_its_integrity(ops, engine, work):
    engine.catalog.accept(work.proposal.id)
    page = ops.get(f"/runs/{work.run.id[:8]}")
    assert "Tell the team Posted in the channel Done Claimed" in page.text
    assert "Test Ran them Done Proven" in page.text
    assert "Record intact" in page.text
    assert work.run.content_hash in page.text
    assert all(entry.summary in page.text for entry in engine.audit.log(work.run.id))
    assert "Clean up" not in page.text
    (compare,) = page.links("/catalog/.*/diff")
    assert "rm -r build" in ops.get(compare).text


def test_a_run_is_shown_as_it_was_and_cannot_be_answered_then(ops, engine, work):
    held_at = len(engine.audit.log(work.run.id))
    engine.answer(work.hold.id, "reject", note="Not on a Friday")
    path = f"/runs/{work.run.id}"
    assert "Why it failed Not on a Friday" in ops.get(path).text
    assert "0 of 3 done" in ops.get(path, event=1).text
    then = ops.get(path, event=held_at)
    assert "Deploy Held" in then.text
    assert "PROTOCOL ACTIVE" in then.text
    assert "choice" not in then.all("button", "name")


def test_an_open_page_is_sent_nothing_until_something_happens(ops, engine, work):
    seen = {
        f"/runs/{work.run.id}": ops.get(f"/runs/{work.run.id}").all("header", "data-seen")[0],
        "/approvals": ops.get("/approvals").all("div", "data-seen")[0],
    }
    assert [ops.get(path, seen=stamp).status for path, stamp in seen.items()] == [204, 204]
    engine.answer(work.hold.id, note="Wait for the freeze to end")
    assert [ops.get(path, seen=stamp).status for path, stamp in seen.items()] == [200, 200]


def test_a_run_whose_events_were_edited_is_shown_as_broken(ops, db, work):
    sql(
        db,
        "UPDATE bythebook_events SET link = '' WHERE originator_id = ? AND originator_version = 2",
        work.run.id,
    )
    page = ops.get(f"/runs/{work.run.id}")
    assert "Integrity: broken" in page.text
    assert "version 2" in page.text
    assert "Posted in the channel" not in page.text


def test_a_run_whose_row_in_the_log_was_edited_is_shown_as_broken(ops, db, work):
    sql(db, "UPDATE bythebook_runs SET status = 'done'")
    assert "Record broken" in ops.get(f"/runs/{work.run.id}").text


def test_an_erased_run_keeps_its_shape(ops, engine, work):
    work.session.cancel("No longer wanted")
    engine.audit.erase(work.run.id, "On request")
    page = ops.get(f"/runs/{work.run.id}")
    assert "Ship [erased]" in page.text
    assert "Record intact" in page.text
    assert "v1.2" not in page.text


def test_a_run_is_downloaded_as_a_file(ops, work):
    response = ops.http.get(f"/runs/{work.run.id}/export")
    assert f"run-{work.run.id[:8]}.json" in response.headers["content-disposition"]
    assert work.run.id in json.dumps(response.json())


def test_the_inbox_shows_what_will_run(ops, work, tmp_path):
    page = ops.get("/approvals")
    for shown in ("Ship v1.2", 'echo "$PARAM_TAG" > shipped', "tag v1.2", str(tmp_path)):
        assert shown in page.text
    assert page.all("button", "value") == list(work.hold.choices)
    assert ops.http.get("/waiting").json() == {"approvals": 1, "proposals": 1}


def test_pages_that_only_mention_proposals_build_no_diff(ops, work, monkeypatch):
    monkeypatch.delattr("bythebook.projections.catalog.compare")
    assert ops.http.get("/waiting").json()["proposals"] == 1
    assert "A change is proposed" in ops.get(f"/catalog/{work.entry.id}").text


def test_a_note_alone_leaves_the_hold_open(ops, engine, work):
    page = ops.post(f"/approvals/{work.hold.id}", note="Wait\r\nfor me", on_run="true")
    assert (page.path, "still open" in page.text) == (f"/runs/{work.run.id}", True)
    assert [given.note for given in engine.holds()[0].guidance] == ["Wait\nfor me"]
    assert "still open" not in ops.get("/approvals").text


def test_a_refused_answer_says_why_and_keeps_the_note(serve, engine, work):
    starter = Visitor(serve(four_eyes=True), "release-bot")
    answer = {"choice": "approve", "note": "I read it twice"}
    page = starter.post(f"/approvals/{work.hold.id}", **answer)
    assert (page.status, "four eyes" in page.text, "I read it twice" in page.text) == (
        403,
        True,
        True,
    )
    engine.answer(work.hold.id, "approve", by="other")
    page = starter.post(f"/approvals/{work.hold.id}", **answer)
    assert "already answered: approve, by other" in page.text
    assert "I read it twice" in page.text


def test_the_catalog_is_searched_and_narrowed(ops, engine, work):
    skill = engine.catalog.add(
        "---\nkind: skill\nname: Tuning\narea: data\n---\nRead **slow** plans."
    )
    for query in ({"q": "slow"}, {"area": "data"}, {"kind": "skill"}):
        assert ops.get("/catalog", **query).links("/catalog/") == [f"/catalog/{skill.id}"]
    assert "Nothing matches" in ops.get("/catalog", q="zebra").text
    assert ("strong", {}) in ops.get(f"/catalog/{skill.id}").elements


def test_an_earlier_version_and_a_retired_entry_say_so(ops, engine, work):
    engine.catalog.accept(work.proposal.id)
    engine.catalog.retire("Deploy", "Replaced by the pipeline")
    first = ops.get(f"/catalog/{work.entry.id}@1").text
    assert "This is an earlier version" in first
    assert "Replaced by the pipeline" in first
    assert "Clean up" not in first
    assert "Removed Step 4 Clean up" in ops.get("/catalog/Deploy/diff", before=2, after=1).text


def test_a_proposal_is_accepted_only_against_the_version_that_was_shown(ops, engine, work):
    path = f"/proposals/{work.proposal.id}"
    read = ops.get(path)
    assert "run Runs in a shell rm -r build" in read.text
    engine.catalog.add(protocol("Something else"))
    again = ops.post(f"{path}/accept", against=read.field("against"))
    assert (again.status, "Something else" in again.text) == (409, True)
    assert "Published" in ops.post(f"{path}/accept", against=again.field("against")).text
    assert engine.catalog.get("Deploy").proposal_id == work.proposal.id


def test_a_rejected_proposal_keeps_its_reason(ops, work):
    ops.post(f"/proposals/{work.proposal.id}/reject", reason="It deletes too much")
    (link,) = ops.get("/proposals", status="rejected").links("/proposals/")
    assert "It deletes too much" in ops.get(link).text


def test_the_editor_keeps_a_document_that_is_refused(ops, engine):
    text = protocol({"title": "Ship", "aproval": True})
    page = ops.post("/editor", text=text, act="publish")
    assert (page.status, text in page.raw, engine.catalog.list()) == (422, True, [])
    assert "Line 6Unknown key aproval" in page.text


def test_the_editor_proposes_and_publishes_by_the_servers_rules(serve, engine):
    ops, text = Visitor(serve(four_eyes=True)), protocol().replace("\n", "\r\n")
    assert "four eyes" in ops.post("/editor", text=text, act="publish").text
    page = ops.post("/editor", text=text, act="propose")
    assert page.path == f"/proposals/{engine.catalog.proposals()[0].id}"
    ops = Visitor(serve())
    assert "Published" in ops.post("/editor", text=text, act="publish").text
    assert "no new version" in ops.post("/editor", text=text, act="publish").text


def test_a_personal_entry_stays_personal_and_unseen_by_others(server, ops, engine):
    own = engine.acting_as("ops").catalog.add(protocol(), personal=True)
    ops.post("/editor", text=protocol("Changed"), act="publish", entry=f"{own.id}@1")
    assert [(e.owner, e.version) for e in engine.acting_as("ops").catalog.list()] == [("ops", 2)]
    assert Visitor(server, "other").get(f"/catalog/{own.id}").status == 404


def test_the_charts_draw_each_version(ops, engine, work):
    engine.answer(work.hold.id, "reject")
    engine.catalog.accept(work.proposal.id)
    for number in range(4):
        engine.session(str(number)).start("Deploy", {"tag": "x"})
    engine.session("0").cancel("Not wanted")
    page = ops.get("/charts", protocol=work.entry.id)
    bars = [(a["class"], a["x"], a["width"]) for tag, a in page.elements if tag == "rect"]
    assert bars == [
        ("fill-cancelled", "0%", "25.0%"),
        ("fill-running", "25.0%", "75.0%"),
        ("fill-failed", "0%", "100.0%"),
        ("fill-failed", "0%", "100.0%"),
        ("fill-held", "0%", "100.0%"),
    ]
    assert "s3 Ship tag" in page.text
    (failed,) = page.links(r"/\?.*status=failed")
    assert listed(ops.get(failed)) == [work.run.id]


def test_bad_input_gets_a_page_that_names_it(ops, work):
    odd = ["\0", "x" * 300, "-1", "9" * 30, "9999-12-31", "%", '"', "\u202e"]
    fields = {
        "/": ["protocol", "version", "status", "user", "session", "since", "until", "after", "was"],
        f"/?protocol={work.entry.id}": ["step"],
        f"/runs/{work.run.id}": ["event", "moment"],
        f"/runs/{work.run.id}/export": ["format"],
        "/catalog": ["q", "area", "kind"],
        "/catalog/Deploy/diff": ["before"],
        "/proposals": ["status"],
        "/editor": ["entry"],
        "/charts": ["protocol"],
    }
    for path, names in fields.items():
        for query in ({name: value} for name in names for value in odd):
            response = ops.http.get(httpx2.URL(path).copy_merge_params(query))
            assert response.status_code in (200, 404, 413, 422), (path, query)
            assert response.headers["content-type"].startswith("text/html")
    assert "There is no run 'ffff'" in ops.get("/runs/ffff").text
    assert "numbered 1 to" in ops.get(f"/runs/{work.run.id}", event=99).text


def test_a_store_that_is_down_is_not_named(ops, monkeypatch):
    def down(*_, **__):
        raise StoreUnavailable("Cannot reach db.internal")

    monkeypatch.setattr(Audit, "runs", down)
    page = ops.get("/")
    assert (page.status, "Try again" in page.text, "db.internal" in page.text) == (503, True, False)


@pytest.mark.parametrize(
    ("seconds", "shown"),
    [(0.2, "under 1 s"), (59.6, "1 min"), (61, "1 min 1 s"), (3601, "1 h"), (90061, "1 d 1 h")],
)
def test_a_duration_has_its_two_largest_units(seconds, shown):
    assert formatting.duration(seconds) == shown


def test_a_diff_shortens_prose_but_never_a_command():
    same = "\n".join(map(str, range(20)))
    prose, command = (
        [kind for kind, _ in Edit("key", same, f"{same}\nnew", is_command).lines()]
        for is_command in (False, True)
    )
    assert prose == [*["same"] * 3, "gap", *["same"] * 3, "added"]
    assert command == [*["same"] * 20, "added"]


def test_a_filter_that_cannot_be_used_says_why_and_keeps_the_others(ops, work):
    assert listed(ops.get("/", user="release-bot ")) == [work.run.id]
    page = ops.get("/", version="abc", user="ben")
    assert ("version must be a whole number" in page.text, page.field("user")) == (True, "ben")
    assert "is after the last" in ops.get("/", since="2030-01-02", until="2030-01-01").text


def test_the_catalog_finds_a_retired_entry_and_lists_an_area_once(ops, engine):
    engine.catalog.add(protocol(area="Ops", description="Runs `make ship`"))
    old = engine.catalog.add(protocol(name="Old backup", area="ops"))
    engine.catalog.retire(old.id)
    page = ops.get("/catalog")
    assert [each.lower() for each in page.all("option", "value")].count("ops") == 1
    assert "Runs make ship" in page.text
    assert ops.get("/catalog", q="old BACKUP").links("/catalog/") == [f"/catalog/{old.id}"]


def test_taking_away_an_approval_is_flagged(ops, engine):
    engine.catalog.add(protocol({"title": "Ship", "approval": True}))
    proposal = engine.catalog.propose(protocol("Ship"))
    assert "Changes safeguards" in ops.get("/proposals").text
    assert "approval A safeguard true" in ops.get(f"/proposals/{proposal.id}").text


def test_suggested_commands_name_the_store_for_whoever_started_the_server(server, ops, db):
    owner = Visitor(server, role=None)
    assert "--name NAME --db STORE" in owner.get("/sign-in").text
    owner.get(site.sign_in_link(server.app, "owner", db))
    assert f"bythebook add runbooks/ --db {db}" in owner.get("/catalog").text
    assert f"bythebook runs --db {db} lists them" in owner.get("/runs/ffff").text
    assert "bythebook add runbooks/ --db STORE" in ops.get("/catalog").text


def test_a_notice_is_believed_only_if_the_server_wrote_it(server, ops):
    name = f"bythebook-notice-{server.url.rpartition(':')[2]}"
    ops.http.cookies.set(name, f"{'0' * 64}.Forged")
    assert "Forged" not in ops.get("/").text
