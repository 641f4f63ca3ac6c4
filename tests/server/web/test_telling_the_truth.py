"""What a page says is so, and nothing that a person gives it is lost."""

import csv
import io

import pytest
from playwright.sync_api import expect

from bythebook import verify_bundle
from bythebook.adapters.web.pages import history
from support.browsing import Html, Visitor, press, sign_in
from support.helpers import protocol

UNDONE = {"title": "Drain", "undo": {"title": "Refill"}}
SIGNED = {"title": "Sign", "approval": True}


def mine(engine, *steps, **keys):
    engine.catalog.add(protocol(*steps, **keys))
    session = engine.session("web", "ops")
    return session, session.start(keys.get("name", "Deploy"))


def a_file(name):
    return {"name": name, "mimeType": "text/plain", "buffer": b"the same bytes"}


def test_a_form_from_before_a_failure_cannot_give_up_the_rollback(ops, engine):
    session, run = mine(engine, UNDONE, "Swap")
    session.update(1, "done", "Drained")
    form = {"act": "fail", "reason": "It broke", "shown": ops.get(f"/runs/{run.id}").field("shown")}
    first, second = (ops.post(f"/runs/{run.id}/stop", **form) for _ in range(2))
    assert "banner warn" in first.all("div", "class")
    assert (second.status, "The run changed after" in second.text) == (409, True)
    assert engine.run(run.id).rollback == "running"
    assert "Give up the rollback" in second.text


@pytest.mark.parametrize("how", ["tick", "begun", "failed"])
def test_a_manual_step_that_was_begun_is_undone(ops, engine, how):
    _, run = mine(engine, UNDONE, "Swap")
    ticked = ops.get(f"/runs/{run.id}").field("begun")
    if how != "tick":
        ops.post(f"/runs/{run.id}/steps/s1", act=how, note="Half of it")
    ops.post(f"/runs/{run.id}/stop", act="fail", reason="Stuck", begun=[ticked] * (how == "tick"))
    assert [step.text for step in engine.run(run.id).steps if step.kind == "undo"] == ["Refill"]


def test_a_run_that_nothing_drives_says_what_it_waits_for(ops, engine):
    engine.catalog.add(protocol({"title": "Ship", "run": "true", "approval": True}))
    run = engine.executor.run("Deploy")
    engine.acting_as("ben").answer(run.holds[0].id, "approve")
    said = "No worker is running it. It waits for one to run the command of “Ship”."
    assert said in ops.get(f"/runs/{run.id}").text
    assert "pill running" not in ops.get("/").all("span", "class")


def test_a_rollback_that_undid_nothing_is_not_called_complete(ops, engine):
    session, run = mine(engine, UNDONE, {"title": "Mask", "undo": {"title": "Unmask"}}, "Swap")
    for index in (1, 2):
        session.update(index, "done", "Did it")
    first, second = session.fail("It broke").steps[-2:]
    ops.post(f"/runs/{run.id}/waive", step=first.step_id, reason="No time")
    page = ops.post(f"/runs/{run.id}/steps/{second.step_id}", act="not_applicable", note="No")
    assert ("The rollback was not completed" in page.text, page.text.count("Left to undo")) == (
        True,
        2,
    )


def test_files_outlive_a_refusal_another_card_and_a_lost_server(page, server, engine):
    counted = {"title": "Count", "parallel": "a", "outputs": {"n": {"pattern": r"\d"}}}
    _, run = mine(engine, counted, {"title": "Label", "parallel": "a"}, "Last")
    sign_in(page, server, f"/runs/{run.id}")
    count, label = page.locator("#task-s1"), page.locator("#task-s2")
    count.get_by_label("Files").set_input_files(a_file("first.txt"))
    label.get_by_label("What you did").fill("Labelled")
    press(label, "Done")
    expect(label).to_have_count(0)
    count.get_by_label("What you did").fill("Counted")
    count.locator("[name='output.n']").fill("many")

    page.route("**/steps/s1", lambda route: route.abort(), times=1)
    press(count, "Done")
    expect(page.get_by_role("alert")).to_contain_text("still here")
    press(count, "Done")
    expect(page.get_by_role("alert")).to_contain_text("The output n")
    expect(count.get_by_label("What you did")).to_have_value("Counted")
    count.locator("[name='output.n']").fill("7")
    count.get_by_label("Files").set_input_files(a_file("second.txt"))
    press(count, "Done")
    expect(page.locator("#notice")).to_contain_text("Done: “Count”")
    expect(page.locator("#unsent")).to_be_hidden()

    page.locator("#step-s1 summary").click()
    for name in ("first.txt", "second.txt"):
        with page.expect_download() as download:
            page.get_by_role("link", name=name).click()
        assert download.value.suggested_filename == name


def test_a_file_is_kept_when_its_step_is_held_and_named_when_it_is_not(ops, engine):
    _, run = mine(engine, "One", "Two", strict=True)

    def send(shown):
        form = {"csrf": ops.csrf(), "act": "not_applicable", "note": "No", "shown": shown}
        path, files = f"/runs/{run.id}/steps/s1", {"files": ("why.txt", b"so")}
        return Html(ops.http.post(path, data=form, files=files, follow_redirects=True))

    assert "Not attached: why.txt" in send("long ago").text
    assert "needs an operator's approval" in send(ops.get(f"/runs/{run.id}").field("shown")).text
    assert [each.name for each in engine.run(run.id).steps[0].attachments] == ["why.txt"]


@pytest.mark.parametrize(
    "steps",
    [
        [{"title": "Find it", "outputs": {"slot": {}}}, "Use {{ slot }}"],
        ["Ask", {"title": "Use it", "wait_for": "slot"}],
    ],
)
def test_a_hold_for_a_value_takes_it_where_it_is_shown(ops, engine, steps):
    session, run = mine(engine, *steps)
    session.update(1, "skipped", "Not here", cause="not_applicable")
    inbox = ops.get("/approvals")
    assert "resolved" not in inbox.all("button", "value")
    (action,) = (each for each in inbox.all("form", "action") if each.endswith("/value"))
    assert "Set slot" in ops.post(action, run=run.id, value="7").text
    assert engine.holds() == []
    assert ops.post(action, run=run.id, value="8").status == 409


def test_a_run_is_handed_only_to_somebody_who_can_do_it_and_they_are_told(server, ops, engine):
    dan, _ = Visitor(server, "dan"), Visitor(server, "cy", "auditor")
    _, run = mine(engine, "One")
    for name in ("Dan", "dna", "cy"):
        assert "These can: dan, ops" in ops.post(f"/runs/{run.id}/hand-over", user=name).text
    ops.post(f"/runs/{run.id}/hand-over", user="dan")
    assert dan.get("/approvals").links("/runs/") == [f"/runs/{run.id}"]
    assert dan.http.get("/waiting").json()["approvals"] == 1


@pytest.mark.parametrize("works", [False, True])
def test_under_four_eyes_having_had_a_run_bars_only_who_worked_on_it(serve, engine, works):
    ben = Visitor(serve(four_eyes=True), "ben")
    session, run = mine(engine, "One", SIGNED)
    engine.hand_over(run.id, "his", user="ben")
    if works:
        engine.session("his", "ben").update(1, "in_progress")
    engine.hand_over(run.id, "web", user="ops")
    session.update(1, "done", "Did it")
    answered = ben.post(f"/approvals/{engine.holds()[0].id}", choice="approve")
    assert ("took part in this" in answered.text, bool(engine.holds())) == (works, works)


def test_steps_that_going_back_replaced_are_marked_and_not_counted(ops, engine):
    session, run = mine(engine, "One", {"title": "Both", "steps": ["Two", "Three"]}, "Four")
    for index in (1, 2, 3):
        session.update(index, "done", "Did it")
    session.redo(2, "It was wrong")
    for step in session.status().steps:
        if step.status == "pending":
            session.update(step.index, "done", "Again")
    replaced = [step.text for step in engine.run(run.id).steps if step.replaced]
    page = ops.get(f"/runs/{run.id}")
    assert (replaced, page.text.count("Replaced")) == (["Two", "Three"], 2)
    assert "4 of 4 done" in page.text


def test_the_past_has_the_calls_that_were_made_by_then(ops, engine):
    engine.catalog.add(protocol())
    session = engine.session("chat", watched=True)
    run = session.start("Deploy")
    for command in ("make early", "make late"):
        session.before_tool("Bash", {"command": command})
        session.after_tool("Bash", {"command": command})
    first = next(entry.number for entry in engine.audit.log(run.id) if entry.kind == "CallEnded")
    assert "1 call " in ops.get(f"/runs/{run.id}", event=first).text


def test_a_start_whose_answer_was_lost_leads_to_its_run(ops, engine):
    engine.catalog.add(protocol(params={"tag": {}}))
    form = {"session": ops.get("/catalog/Deploy/start").field("session"), "csrf": ops.csrf()}
    ops.http.post("/catalog/Deploy/start", data=form | {"param.tag": "v1"})
    again = ops.post("/catalog/Deploy/start", **form | {"param.tag": "v2"})
    (run,) = engine.runs()
    assert (again.path, "had already started this run" in again.text) == (f"/runs/{run.id}", True)


def test_the_badge_counts_my_holds_and_a_late_answer_is_told_of_the_expiry(ops, engine, clock):
    for name, approval in (("Mine", {"by": ["ops"], "expires": 60}), ("His", {"by": ["ben"]})):
        engine.catalog.add(protocol(SIGNED | {"approval": approval}, name=name))
        engine.session(name).start(name)
    assert ops.http.get("/waiting").json()["approvals"] == 1
    hold = engine.holds()[0]
    clock.advance(61)
    assert "expired before" in ops.post(f"/approvals/{hold.id}", choice="approve").text


def test_what_is_filtered_is_exported(ops, engine, tmp_path):
    engine.catalog.add(protocol(params={"env": {}}))
    for number in range(history.PAGE + 4):
        engine.session(f"chat-{number}").start("Deploy", {"env": "prod" if number else "dev"})
    sheet, bundle = (ops.http.get(to) for to in ops.get("/", param="env=prod").links("/export"))
    rows = list(csv.DictReader(io.StringIO(sheet.text)))
    assert [row["params"] for row in rows] == ["env=prod"] * (history.PAGE + 3)
    (tmp_path / "runs.jsonl").write_bytes(bundle.content)
    verdict = verify_bundle(tmp_path / "runs.jsonl")
    assert (verdict.ok, verdict.exported_runs) == (True, len(rows))


def test_figures_count_open_waits_rejections_and_each_step_apart(ops, engine, clock):
    engine.catalog.add(protocol(SIGNED, name="Inner"))
    undone = UNDONE | {"undo": {"title": "Refill", "approval": True}}
    engine.catalog.add(protocol(undone, {"title": "Go in", "uses": "Inner"}))
    for name in ("waits", "rejected"):
        engine.session(name).start("Deploy")
        engine.session(name).update(1, "done", "Drained")
    engine.answer(engine.holds()[1].id, "reject")
    clock.advance(3600)
    steps = {step.step_id: step for step in engine.audit.stats("Deploy")[0].steps}
    assert {id_: step.failed for id_, step in steps.items()} == {"s2.1": 1, "s1.undo": 0}
    assert steps["s2.1"].max_wait_seconds >= 3600
    assert len(ops.get("/", was="waiting").links("/runs/")) == 2
    engine.fail(engine.holds()[1].run_id, "Given up", give_up=True)
    assert len(ops.get("/", was="failed").links("/runs/")) == 1


def test_past_the_runs_that_are_counted_a_figure_still_opens_that_many(ops, engine, monkeypatch):
    monkeypatch.setattr(history, "NEWEST_RUNS", 4)
    for name in ("Deploy", "Other"):
        engine.catalog.add(protocol(name=name))
    for name in ["Deploy"] * 7 + ["Other"] * 2:
        engine.session("chat").start(name)
        engine.session("chat").fail("It broke")
    figures = ops.get("/charts").links(r"/\?protocol=")
    assert len(figures) == 10
    assert {len(ops.get(link).links("/runs/")) for link in figures} == {2}


def test_the_editor_keeps_a_draft_and_enter_only_converts(page, server, engine):
    sign_in(page, server, "/editor")
    runbook = "# Fix\n\n## Look\n\n1. Peek\n2. Poke\n\n## Mend\n\n1. Glue\n2. Apply:\n\n"
    runbook += "```\nkind: ConfigMap\n```\n"
    page.get_by_label("Document").fill(runbook)
    page.context.clear_cookies()
    page.on("dialog", lambda dialog: dialog.accept())
    press(page, "Propose")
    expect(page.get_by_role("heading", name="for you to copy")).to_have_count(1)
    sign_in(page, server, "/editor")
    expect(page.get_by_label("Document")).to_have_value(runbook)
    page.get_by_label("Take the steps under").fill("Mend")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    converted = page.get_by_label("Document").input_value()
    assert ("  - Glue" in converted, "  - Peek" in converted) == (True, False)
    assert engine.catalog.proposals() == []


def test_lint_knows_the_catalog_and_convert_makes_alternatives(ops, engine):
    engine.catalog.add(protocol())
    mistyped = protocol({"title": "Go", "uses": "Dploy"}, name="Outer")
    assert '"Dploy" was not found' in ops.post("/editor", text=mistyped).text
    skill = "---\nkind: skill\nname: Deploy\n---\nAdvice"
    assert "kind never changes" in ops.post("/editor", text=skill).text
    ways = (
        "# Fix\n\n## Option 1: Glue\n\n1. Mix\n2. Spread\n\n## Option 2: Tape\n\n1. Cut\n2. Wrap\n"
    )
    assert "one_of:" in ops.post("/editor", text=ways, act="convert").text


def test_under_four_eyes_somebody_can_accept_a_change_to_a_personal_protocol(serve, engine):
    server = serve(four_eyes=True)
    ops, ben = Visitor(server), Visitor(server, "ben")
    entry = engine.acting_as("ops").catalog.add(protocol(), personal=True)
    ops.post("/editor", text=protocol("Other"), entry=f"{entry.id}@1", act="propose")
    (link,) = ben.get("/proposals").links("/proposals/")
    assert "Published version 2" in ben.post(f"{link}/accept", against=1).text


def test_a_dropped_condition_or_approval_stands_out_under_a_renamed_heading(ops, engine):
    wipe = {"title": "Wipe", "if": "It is a test database", "approval": True}
    engine.catalog.add(protocol({"title": "Clean", "steps": [wipe]}))
    proposal = engine.catalog.propose(protocol("Look", {"title": "Tidy", "steps": ["Wipe"]}))
    changes = [(each.change, each.title) for each in proposal.diff]
    assert changes == [("added", "Look"), ("changed", "Tidy"), ("changed", "Wipe")]
    assert ops.get(f"/proposals/{proposal.id}").text.count("A safeguard") == 2


def test_an_entry_is_in_words(ops, engine):
    unless = {"value": "env", "is_not": ["staging"]}
    step = {"title": "**Wipe** `db`", "if": unless, "approval": {"by": ["ben"]}}
    engine.catalog.add(protocol(step, params={"env": {"default": "prod"}}))
    said = "Wipe db Needs approval Only ifenv is not staging Approval by ben"
    assert said in ops.get("/catalog/Deploy").text
    assert ops.get("/catalog/Deploy/start").all("textarea", "placeholder") == [
        "Left blank, it is prod"
    ]
