"""A run worked by touch on a phone, and what its page then tells an auditor."""

import re

import pytest
from playwright.sync_api import expect

from support.browsing import Html, go, settled, sign_in
from support.helpers import protocol, refused, spawn, wait_until

MIB = 2**20
PAGE = b"<script>window.ran = 1</script>"


@pytest.fixture
def phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.on("dialog", lambda dialog: dialog.accept())
    return page


def tap(page, name, then=None):
    """`then` is how the notice on the next page begins."""
    button = settled(page.get_by_role("button", name=name, exact=True))
    assert button.bounding_box()["height"] >= 44
    with page.expect_navigation():
        button.tap()
    if then:
        expect(page.locator("#notice")).to_have_text(re.compile(rf"^\s*{then}"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def close(page, button, then, note="Seen to"):
    page.get_by_label("What you did").fill(note)
    tap(page, button, then)


def steer(page, control, text, button, then, step=None):
    form = page.locator(f"#control-{control}")
    form.locator("summary").tap()
    if step:
        form.get_by_label("Step").select_option(step)
    form.get_by_role("textbox").first.fill(text)
    tap(page, button, then)


def test_a_run_is_started_and_worked_by_touch(phone, server, engine):
    steps = [
        {"title": "Find the disk in {{ rack }}", "outputs": {"slot": {"pattern": r"\d+"}}},
        "Label the cable",
        {"title": "Tell the customer", "if": "The host is rented out"},
        "Swap the disk in slot {{ slot }}",
    ]
    params = {"rack": {"pattern": r"r\d"}, "site": {"choices": ["east", "west"]}}
    engine.catalog.add(protocol(*steps, params=params))
    sign_in(phone, server, "/catalog/Deploy")
    phone.get_by_role("link", name="Start a run").tap()
    phone.get_by_label("rack").fill("top")
    phone.get_by_label("site").select_option("west")
    tap(phone, "Start the run")
    expect(phone.get_by_role("alert")).to_contain_text("rack")
    phone.get_by_label("rack").fill("r4")
    tap(phone, "Start the run", "Started")

    phone.get_by_role("textbox", name="slot").fill("two")
    close(phone, "Done", None, "Its light is red")
    expect(phone.get_by_role("alert")).to_contain_text("slot")
    expect(phone.get_by_label("What you did")).to_have_value("Its light is red")
    phone.get_by_role("textbox", name="slot").fill("2")
    tap(phone, "Done", "Done: “Find the disk in r4”")
    close(phone, "Not applicable", "Skipped, as not applicable", "It has a label")
    phone.get_by_label("How you know").fill("It is one of ours")
    tap(phone, "No", "Answered no")
    expect(phone.locator(".task h2")).to_have_text("Swap the disk in slot 2")

    steer(phone, "go-back", "I misread the slot", "Do it again", "Went back", step="s1")
    phone.get_by_role("textbox", name="slot").fill("7")
    close(phone, "Done", "Done")
    close(phone, "Already done", "Skipped, as already done")
    phone.get_by_label("How you know").fill("Still ours")
    tap(phone, "No", "Answered no")
    photo = {"name": "slot 7 é.html", "mimeType": "text/html", "buffer": PAGE + bytes(3 * MIB)}
    phone.get_by_label("Files to keep").set_input_files(photo)
    phone.get_by_label("What you did").fill("Seen to")
    settled(phone.get_by_role("button", name="Done", exact=True)).tap()  # a file keeps the page
    expect(phone.locator("#notice")).to_contain_text("Done: “Swap the disk in slot 7”")
    phone.get_by_label("Report").fill("The array is rebuilding")
    tap(phone, "Finish the run", "Finished")
    steer(phone, "note", "The old disk went to be shredded", "Add it", "Your note")

    (run,) = engine.runs()
    assert (run.status, run.user, run.params["site"]) == ("done", "ops", "west")
    assert {entry.via for entry in engine.audit.log(run.id)} == {"web"}
    expect(phone.locator("#notes")).to_contain_text("shredded")
    expect(phone.locator("#deviations")).to_contain_text("It has a label")
    expect(phone.locator("#step-s3")).to_contain_text("no, says ops: It is one of ours")
    phone.get_by_text("1 file attached").tap()
    with phone.expect_download() as saved:
        phone.get_by_role("link", name=photo["name"]).tap()
    assert saved.value.suggested_filename == photo["name"]
    assert saved.value.path().read_bytes() == photo["buffer"]
    assert phone.evaluate("window.ran") is None


def test_a_run_is_waived_taken_over_failed_and_rolled_back(phone, server, engine):
    drain = {"title": "Drain", "undo": "Put it back in service"}
    engine.catalog.add(protocol(drain, "Patch", "Reboot"))
    agent = engine.session("chat", "bot")
    run = agent.start("Deploy")
    agent.update(1, "done", "Drained")
    sign_in(phone, server, f"/runs/{run.id}")
    expect(phone.locator(".task")).to_have_count(0)
    steer(phone, "waive", "It has the patch", "Waive it", "Waived", step="s2")
    steer(phone, "stop", "It does not boot", "Fail it", "The run has failed, and stays open")
    expect(phone.locator("h1")).to_contain_text("Rolling back")
    expect(phone.locator("#step-s3")).to_contain_text("Stopped here")
    steer(phone, "hand-over", "", "Hand over", "Handed over to ops")
    expect(phone.locator(".task h2")).to_have_text("Put it back in service")
    close(phone, "Done", "Done")
    expect(phone.locator("#outcome")).to_contain_text("The rollback was completed")

    second = agent.start("Deploy")
    agent.update(second.steps[0].index, "done", "Drained")
    phone.goto(f"/runs/{second.id}")
    steer(phone, "stop", "Wrong host", "Cancel it", "The run has ended as cancelled")
    expect(phone.locator("#outcome")).to_contain_text(re.compile(r"Left to undo\s*Put it back"))
    assert engine.run(second.id).user == "bot"


def test_the_page_shows_passes_paths_and_calls(page, server, engine):
    ship = {"title": "Ship", "approval": True, "unlocks": "Bash(deploy *)"}
    steps = [
        {"title": "Page somebody", "if": {"check": "false"}},
        {"title": "In {{ zone }}", "for_each": {"zone": ["a", "b"]}, "steps": ["Drain {{ zone }}"]},
        ship,
    ]
    engine.catalog.add(protocol(*steps))
    agent = engine.session("chat", "bot", watched=True)
    run = agent.start("Deploy")
    assert agent.before_tool("Bash", {"command": "deploy now"})
    for index in (2, 3):
        agent.update(index, "done", "Drained")
    agent.after_tool("Bash", {"command": "ls build"})
    sign_in(page, server, f"/runs/{run.id}")
    expect(page.locator("#step-s1 .why")).to_have_text(re.compile(r"false succeeds: no\s+Proven"))
    expect(page.locator(".group h3 .tag")).to_have_text(["pass 1 of 2", "pass 2 of 2"])
    expect(page.locator(".group").last).to_contain_text(re.compile("In b.*Drain b", re.DOTALL))
    for marked, call in (("1 refused", r"deploy now\s*Refused"), ("1 made while", "ls build")):
        step = page.locator(".steps details", has_text=marked)
        expect(step.locator(".calls li")).to_have_text([re.compile(call)])
    expect(page.locator("#watching")).to_contain_text("was watching")

    unwatched = engine.session("other", "bot").start("Deploy")
    page.goto(f"/runs/{unwatched.id}")
    expect(page.locator("#watching")).to_contain_text("locks were not enforced")


def test_an_open_page_shows_a_dead_worker_as_interrupted(page, server, engine, db, tmp_path):
    nap = "touch began; while test -e began; do sleep 0.1; done"
    engine.catalog.add(protocol({"title": "Copy", "run": nap}))
    with spawn("run", "Deploy", "--db", db) as worker:
        try:
            wait_until((tmp_path / "began").exists)
            sign_in(page, server, f"/runs/{engine.runs()[0].id}", person="ana")
            expect(page.locator("h1")).to_contain_text("Running")
            expect(page.locator(".task")).to_have_count(0)
        finally:
            worker.kill()
            worker.wait()
            (tmp_path / "began").unlink(missing_ok=True)
    expect(page.locator("h1")).to_contain_text("Interrupted")
    go(page, "Runs")
    expect(page.locator(".runs .pill")).to_have_text("Interrupted")


def test_an_old_page_answers_no_later_question(ops, engine):
    loop = {"title": "Fix", "repeat": {"until": "It is clean", "max": 3}, "steps": ["Wipe"]}
    engine.catalog.add(protocol(loop))
    session = engine.session("web", "ops")
    run = session.start("Deploy")
    session.update(1, "done", "Wiped")
    old = {"shown": ops.get(f"/runs/{run.id}").field("shown"), "reason": "I looked"}
    assert ops.post(f"/runs/{run.id}/decide", answer="no", **old).status == 200
    session.update(2, "done", "Wiped again")
    assert "The run changed" in ops.post(f"/runs/{run.id}/decide", answer="yes", **old).text
    assert engine.run(run.id).question == "It is clean"


def test_a_strict_protocol_puts_a_deviation_to_an_operator(ops, engine):
    engine.catalog.add(protocol(strict=True))
    run = engine.session("web", "ops").start("Deploy")
    page = ops.post(f"/runs/{run.id}/steps/s1", act="not_applicable", note="There is none")
    assert (page.status, "takes effect once it is given" in page.text) == (200, True)
    assert [hold.kind for hold in engine.holds()] == ["deviation"]


def test_a_server_that_runs_commands_runs_only_the_one_that_was_shown(serve, ops, engine, tmp_path):
    engine.catalog.add(protocol({"title": "A", "run": "true"}, {"title": "B", "run": "false"}))
    assert "This server runs no commands" in ops.post("/catalog/Deploy/start", session="one").text
    serve(commands_in=str(tmp_path))
    run = ops.post("/catalog/Deploy/start", session="two").path
    first, again, second = (
        ops.post(f"{run}/steps/{step}", act="execute").text for step in ("s1", "s1", "s2")
    )
    assert "Ran the command of “A”" in first
    assert "nothing was run" in again
    assert "“B” is not done" in second
    assert {each.session: each.folder for each in engine.runs()} == {
        "one": "",
        "two": str(tmp_path),
    }


@pytest.mark.parametrize("declared", [True, False])
def test_a_file_past_the_limit_is_refused(ops, engine, declared):
    engine.catalog.add(protocol())
    run = engine.session("web", "ops").start("Deploy")
    form = {"csrf": ops.csrf(), "act": "done", "note": "See the file"}
    request = ops.http.build_request(
        "POST", f"/runs/{run.id}/steps/s1", data=form, files={"files": ("big", bytes(11 * MIB))}
    )
    body, kind = request.read(), {"Content-Type": request.headers["content-type"]}
    page = Html(
        ops.http.post(request.url, content=body if declared else iter([body]), headers=kind)
    )
    assert (page.status, "(10 MiB)" in page.text) == (413, True)
    with refused("no_such_attachment"):
        engine.audit.attachment(run.id, "big")
