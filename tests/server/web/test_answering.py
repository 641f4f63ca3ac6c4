"""Approvals, runs and charts in a real browser: no answer is given unread, and no text is lost."""

import re

import pytest
from playwright.sync_api import expect

from support import tampering
from support.browsing import go, press, settled, sign_in
from support.helpers import protocol

GATE = {"title": "Ship {{ tag }}", "approval": True}


@pytest.fixture
def held(engine):
    """Starts so many runs, each of which is held at once."""
    engine.catalog.add(protocol(GATE, "Tidy up", params={"tag": {}}))
    return lambda count: [
        engine.session(str(n), "bot").start("Deploy", {"tag": f"v{n}"}) for n in range(count)
    ]


def note(within):
    return within.get_by_label("Note", exact=True)


def test_a_double_click_approves_one_hold_and_the_banner_names_it(page, server, engine, held):
    held(3)
    sign_in(page, server, "/approvals")
    press(page, "Approve")
    expect(page.locator("#notice")).to_contain_text("Approved “Ship v0”")
    box = settled(page.get_by_role("button", name="Approve").first).bounding_box()
    spot = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    # Time stands still in the pages, so the second click is early however busy the machine is.
    page.context.new_cdp_session(page).send("Animation.setPlaybackRate", {"playbackRate": 0})
    page.mouse.click(*spot)
    expect(page.locator("#notice")).to_contain_text("Approved “Ship v1”")
    assert page.get_by_role("button", name="Approve").bounding_box() == box
    sent = []
    page.on("request", lambda it: it.method == "POST" and sent.append(it))
    page.mouse.click(*spot)
    go(page, "Runs")
    assert (sent, [hold.text for hold in engine.holds()]) == ([], ["Ship v2"])


def test_a_note_outlives_other_answers_the_slider_and_its_own_hold(page, server, engine, held):
    _, run = held(2)
    engine.answer(engine.holds()[1].id, note="Soon")
    sign_in(page, server, "/approvals")
    note(page).last.fill("Half a thought")
    note(page).first.fill("Fine by me")
    press(page, "Approve")
    expect(page.locator("#notice")).to_be_visible()
    expect(note(page)).to_have_value("Half a thought")
    expect(page.locator("#unsent")).to_be_hidden()

    page.goto(f"/runs/{run.id}")
    page.get_by_label("History").press("Home")
    expect(note(page)).to_have_count(0)
    page.get_by_label("History").press("End")
    expect(note(page)).to_have_value("Half a thought")

    note(page).press_sequentially("!")
    page.locator("#entry-1 a").focus()
    engine.answer(engine.holds()[0].id, "approve", by="ben")
    expect(page.locator("#unsent")).to_contain_text("Half a thought")
    expect(page.locator("#entry-1 a")).to_be_focused()
    press(page, "Discard")
    expect(page.locator("#unsent")).to_be_hidden()


def test_an_approval_of_what_has_since_changed_is_refused(page, server, engine):
    engine.catalog.add(
        protocol({"title": "Ship", "run": "true", "wait_for": "env", "approval": True})
    )
    run = engine.executor.run("Deploy")
    engine.set_field(run.id, "env", "staging")
    engine.executor.resume(run.id)
    sign_in(page, server, "/approvals")
    expect(page.locator(".hold")).to_contain_text("staging")
    engine.set_field(run.id, "env", "production")
    press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("what it showed has changed")
    expect(page.locator(".hold")).to_contain_text("production")
    assert engine.run(run.id).steps[0].approved_by == ()


def test_one_damaged_run_is_flagged_and_hides_no_other(page, server, db, reopen, held):
    damaged, _ = held(2)
    tampering.edit(db, "state", b"bot", b"eve", damaged.id, 1)
    server.switch(reopen())
    for path, rest in (("/approvals", "Ship v1"), ("/charts", "1 waiting now")):
        sign_in(page, server, path)
        expect(page.get_by_role("alert")).to_contain_text(f"run {damaged.id[:8]} is not as it was")
        expect(page.locator("main")).to_contain_text(rest)
    expect(page.locator("[data-count=approvals]")).to_have_text("1")


def test_the_inbox_leads_with_what_asks_for_the_visitor(page, server, engine, held, tmp_path):
    held(1)
    (tmp_path / "1.sql").write_text("select 1")
    engine.change_group("dba", add=["ops", "ben"])
    for name, by in (("Theirs", ["cy"]), ("Mine", ["@dba", "cy"])):
        terms = {"by": by, "count": len(by), "expires": "4h", "pins": ["*.sql"]}
        step = {"title": name, "approval": terms, "unlocks": "Bash(psql {{ db }} *)"}
        engine.catalog.add(protocol(step, name=name, params={"db": {}}))
        engine.session(name, "ci").start(name, {"db": "orders"}, requested_by="dee")
    sign_in(page, server, "/approvals")
    expect(page.locator(".hold h2")).to_have_text(["Mine", "Ship v0", "Theirs"])
    mine, _, theirs = page.locator(".hold").all()
    for shown in (
        *("Asks for you", "db orders", "Bash(psql orders *)", "1.sql", "0 of 2"),
        *("@dba, cy, but not ci or dee", "1 Jan 2030, 13:00, and the run then fails"),
    ):
        expect(mine).to_contain_text(shown)
    expect(theirs).to_contain_text("ops may not approve")
    expect(theirs.get_by_role("button")).to_have_text(["Send the note only"])

    press(mine, "Approve")
    expect(page.locator("#notice")).to_contain_text("That makes 1 of the 2 it needs")
    expect(page.locator(".hold h2")).to_have_text(["Ship v0", "Theirs", "Mine"])
    expect(page.locator(".hold").last).to_contain_text("ops has already approved this")


def test_an_executors_question_and_outputs_are_given_in_the_inbox(page, server, engine):
    steps = {"title": "Warn", "if": "It is busy"}, {"title": "Count", "outputs": {"rows": {}}}
    engine.catalog.add(protocol(*steps))
    run = engine.executor.run("Deploy")
    sign_in(page, server, "/approvals")
    note(page).fill("The graph is flat")
    press(page, "No")
    expect(page.locator("#notice")).to_contain_text("Answered no")
    engine.executor.resume(run.id)
    page.get_by_label("rows").fill("41")
    note(page).fill("Counted them")
    press(page, "Mark as done")
    expect(page.locator("#notice")).to_contain_text("Marked as done")
    assert engine.run(run.id).outputs == {"rows": "41"}


def test_under_four_eyes_no_button_can_only_fail(page, serve, engine):
    server = serve(four_eyes=True)
    engine.catalog.add(protocol({"title": "Ship", "approval": True}))
    run = engine.session("mine", "ops").start("Deploy")
    proposal = engine.acting_as("ops").catalog.propose(protocol("Other"))
    page.goto("/")
    page.get_by_label("Token").fill(server.token("ops", "operator"))
    page.keyboard.press("Enter")
    expect(page.locator(".runs")).to_be_visible()
    for path in (f"/runs/{run.id}", f"/proposals/{proposal.id}", "/editor"):
        page.goto(path)
        expect(page.locator("main .acts").first).to_be_visible()
        futile = page.locator("button", has_text=re.compile("Approve|Waive|Accept|Publish"))
        expect(futile).to_have_count(0)


def test_a_change_is_announced_wherever_the_inbox_is_scrolled_to(page, server, engine, held):
    held(6)
    sign_in(page, server, "/approvals")
    note(page).last.scroll_into_view_if_needed()
    engine.answer(engine.holds()[0].id, note="Wait for the freeze to end")
    expect(page.locator("#changed")).to_be_in_viewport()
    expect(page.get_by_role("heading", name="Approvals")).not_to_be_in_viewport()


def test_a_waiver_and_a_note_need_their_text(page, server, engine, held, ops):
    held(1)
    (hold,) = engine.holds()
    sign_in(page, server, "/approvals")
    for button in ("Waive the step", "Send the note only"):
        press(page, button)
        expect(page.locator("textarea:invalid")).to_be_focused()
    assert "why the step is waived" in ops.post(f"/approvals/{hold.id}", choice="skip").text
    assert "Type a note" in ops.post(f"/approvals/{hold.id}", note=" ").text
    assert engine.holds() == [hold]


def test_a_check_that_the_server_cannot_run_is_put_to_a_person(page, server, engine):
    engine.catalog.add(protocol({"title": "Swap the disk", "check": "false"}))
    run = engine.executor.run("Deploy")
    sign_in(page, server, "/approvals")
    note(page).fill("Swapped it")
    press(page, "Mark as done")
    expect(page.get_by_role("alert")).to_contain_text("Answer the hold below, then do it again")
    expect(page.locator(".hold .pill")).to_have_text(["Manual", "Review"])
    press(page, "Approve")
    expect(page.locator("#notice")).to_contain_text("Approved")
    expect(note(page)).to_have_value("Swapped it")
    press(page, "Mark as done")
    expect(page.locator("#notice")).to_contain_text("Marked as done")
    assert engine.run(run.id).steps[0].validation == "Swapped it"


def test_charts_say_where_runs_fail_and_wait_and_lead_to_them(page, server, engine, clock):
    engine.catalog.add(protocol(*"ABCDEFGH", {"title": "Ship", "approval": True}))
    session = engine.session("chat", "bot")

    def reach(number, status="done"):
        run = session.start("Deploy")
        for step in run.steps[: number - 1]:
            session.update(step.index, status, "Seen")
        return run

    session.update(reach(2).steps[1].index, "in_progress")
    broke = session.fail("It broke")
    for minutes, status in ((2, "skipped"), (10, "done"), (90, "done")):
        reach(9, status)
        clock.advance(minutes * 60)
        engine.answer(engine.holds()[0].id, "approve" if minutes < 90 else "reject")
        if session.status():
            session.cancel("Enough")

    sign_in(page, server, "/charts")
    first, second = page.locator(".stalls tbody tr").all()[:2]
    expect(first).to_contain_text(re.compile(r"s9 Ship.*10 min\s*longest 1 h 30 min", re.DOTALL))
    expect(first.locator(".figure")).to_have_text([re.compile(r"1\s*$"), re.compile(r"3\s*$")])
    expect(page.locator(".stalls tbody tr")).to_have_count(9)
    second.locator(".figure").click()
    expect(page.locator(".runs tbody tr")).to_have_text([re.compile(broke.id[:8])])
    go(page, "Deploy")
    expect(page.locator("#step-s2")).to_contain_text("Stopped here")
    expect(page.locator("#step-s3")).to_contain_text("Not reached")

    page.goto("/charts")
    go(page, "s9 Ship")
    expect(page.locator(".runs tbody tr")).to_have_count(3)
    page.locator(".runs a").last.click()
    expect(page.locator("#step-s9 summary")).to_contain_text("Approved by ana")


def test_history_is_filtered_by_parameter_approver_held_and_deviated(page, server, engine, held):
    approved, waived, waiting = held(3)
    first, second, _ = engine.holds()
    engine.answer(first.id, "approve", by="ben")
    engine.answer(second.id, "skip", note="It is out already")
    for label, value, run in (
        ("Parameter", "tag=v1", waived),
        ("Approved by", "ben", approved),
        ("Held", None, waiting),
        ("Deviated", None, waived),
    ):
        sign_in(page, server, "/")
        field = page.locator(".filters").get_by_role("textbox" if value else "checkbox", name=label)
        field.fill(value) if value else field.check()
        field.press("Enter")
        expect(page.locator(".runs tbody tr")).to_have_text([re.compile(run.id[:8])])
    page.goto("/?param=tag")
    expect(page.get_by_role("alert")).to_contain_text("NAME=VALUE")


def test_every_notch_of_the_slider_shows_another_moment(page, server, engine, work):
    sign_in(page, server, f"/runs/{work.run.id}")
    slider, moment = page.get_by_label("History"), page.locator("#run-moment")
    notches = int(slider.get_attribute("max"))
    assert 2 < notches < len(engine.audit.log(work.run.id))
    for _ in range(notches - 1):
        before = moment.inner_text()
        slider.press("ArrowLeft")
        expect(moment).not_to_have_text(before, use_inner_text=True)
