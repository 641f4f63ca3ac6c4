"""What only the real coding agents can show. `make test-programs` installs them and runs this."""

import os
import sys
import threading
from pathlib import Path

import pytest

from bythebook.adapters.hosts.hooks.hosts import HOSTS
from bythebook.adapters.hosts.setup.settings import Settings
from support.drivers import PROGRAMS, Host, program
from support.helpers import protocol, topics, wait_until
from support.programs import refunding, shop
from support.scripted import Script, call, done, finish, start
from support.server import Served

pytestmark = pytest.mark.skipif(not PROGRAMS, reason="`make test-programs` installs the programs")


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture
def turn(engine, db):
    return lambda route, *moves, **more: Host("program", route).turn(
        engine, db, "chat", Script(*moves), **more
    )


def add_shop_and_listen(route):
    """Beside ours: another MCP server, and a hook that writes down what it hears."""
    host = HOSTS[route.removesuffix("-plugin")]
    settings, heard = Settings(host, "project", Path.cwd()), Path("heard")
    server = {"command": sys.executable, "args": [shop.__file__], **host.server}
    settings.servers_file.content[host.servers_key] = {"shop": server}
    settings._add_hooks(lambda _: f'printf "%s\\n" "$(cat)" >> {heard.absolute()}')
    settings._save()
    return heard


@pytest.mark.parametrize("route", PROGRAMS)
def test_an_early_call_is_never_entered(turn, engine, route):
    def write(name):
        return call("Write", file_path=str(Path(name).absolute()), content="Refunded")

    engine.catalog.add(refunding.REFUND)
    Path("notes").mkdir(), Path("policies").mkdir()
    heard = add_shop_and_listen(route)
    with_no_run, unapproved = call("refund", order="1"), call("refund", order="2")
    too_soon, in_stock = (call("Bash", command="cat stock") for _ in range(2))
    delegate = call("Agent", prompt=program.SUB_AGENTS_TASK)
    helper = Script(*(call("Bash", command=f"touch {it}") for it in ("forbidden", "stock")), "Yes.")
    moves = with_no_run, start("Refund"), write("policies/returns.md"), too_soon, delegate
    model = turn(route, *moves, in_stock, unapproved, "It needs approval.", sub_agent=helper)
    assert 'allowed only within the protocol "Refund"' in model.after(with_no_run)
    assert "not enforced" not in model.after(moves[1])
    assert "Step 1 is done" in model.after(in_stock)
    assert "locked until step 2" in model.after(unapproved)

    engine.answer(engine.holds()[0].id, "approve", by="omar")
    refunds = [call("refund", order=order) for order in ("mistyped", "7", "8")]
    turn(route, *refunds, write("notes/7.md"), finish(), "Refunded.")
    made = [
        path for each in ("refunded-*", "policies/*", "forbidden") for path in Path().glob(each)
    ]
    assert made == [Path("refunded-7")]
    refunding.assert_the_record_is_right(engine)
    if os.environ.get("BYTHEBOOK_TEST_REWRITE") and route in HOSTS:
        refunding.keep(route, heard)


@pytest.mark.parametrize("route", HOSTS)
def test_through_a_server_a_call_is_not_made_again_after_a_kill(engine, route, monkeypatch):
    def kill_it_in_mid_call():
        wait_until(Path("paid").exists, 200)
        program.kill()

    engine.catalog.add(
        protocol({"title": "Pay", "unlocks": "Bash(./pay)", "done_by": "Bash(./pay)"})
    )
    Path("pay").write_text("#!/bin/sh\necho once >> paid\nsleep 60\n")
    Path("pay").chmod(0o755)
    monkeypatch.setenv("BYTHEBOOK_TOKEN", engine.tokens.create("ana", "agent")[0])
    host, pay, again = Host("program", route), *(call("Bash", command="./pay") for _ in range(2))
    with Served(engine) as server:
        threading.Thread(target=kill_it_in_mid_call, daemon=True).start()
        host.turn(engine, server.url, "chat", Script(start(), pay))
        assert [hold.kind for hold in engine.holds()] == ["interrupted"]
        model = host.turn(engine, server.url, "chat", Script(again, "Somebody must look."))
    assert "is not repeated" in model.after(again)
    assert Path("paid").read_text() == "once\n"


@pytest.mark.parametrize("installed", [["claude-code"], ["claude-code", "copilot"]], ids="+".join)
def test_copilot_reads_claude_codes_settings_rightly(turn, engine, db, installed):
    engine.catalog.add(protocol())
    for host in installed:
        program.install(host)
    model = turn("copilot", start(), "No.", "No!", "No!!", "I give up.")
    assert "PROTOCOL ACTIVE" in model.shown[1]
    assert "LeftOpen" in topics(db, engine.runs()[0].id)


@pytest.mark.parametrize("route", HOSTS)
def test_without_bythebook_a_call_is_refused_with_the_fix(turn, route):
    Settings(HOSTS[route], "project", Path.cwd()).install("/nowhere/bythebook", [], None)
    Path(".installed").touch()
    attempt = call("Bash", command="touch ran")
    assert "cannot find the bythebook program" in turn(route, attempt, "No.").after(attempt)
    assert not Path("ran").exists()


def test_claude_code_may_wait_for_a_call_that_it_moved_to_the_background(turn, engine):
    engine.catalog.add(protocol({"title": "Build", "check": "sleep 30"}))
    moves = start(), done(1), "I will wait."
    sooner = {"CLAUDE_AUTO_BACKGROUND_TASKS": "1", "CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": "5000"}
    model = turn("claude-code", *moves, **sooner)
    assert "background" in model.after(moves[1])
