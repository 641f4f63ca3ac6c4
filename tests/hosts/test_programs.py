"""What only the real coding agents can show. `make test-programs` installs them and runs this."""

from pathlib import Path

import pytest

from bythebook.adapters.hosts.hooks.hosts import CLAUDE_CODE
from bythebook.adapters.hosts.setup.settings import Settings
from support.drivers import PROGRAMS, Host, program
from support.helpers import protocol, topics
from support.scripted import Script, call, done, start

pytestmark = pytest.mark.skipif(not PROGRAMS, reason="`make test-programs` installs the programs")


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture
def turn(engine, db):
    return lambda route, *moves, **more: Host("program", route).turn(
        engine, db, "chat", Script(*moves), **more
    )


@pytest.mark.parametrize("installed", [["claude-code"], ["claude-code", "copilot"]], ids="+".join)
def test_copilot_reads_claude_codes_settings_rightly(turn, engine, db, installed):
    engine.catalog.add(protocol())
    for host in installed:
        program.install(host)
    model = turn("copilot", start(), "No.", "No!", "No!!", "I give up.")
    assert "PROTOCOL ACTIVE" in model.shown[1]
    assert "LeftOpen" in topics(db, engine.runs()[0].id)


def test_copilots_shell_works_for_a_teammate_without_bythebook(turn):
    Settings(CLAUDE_CODE, "project", Path.cwd()).install("/nowhere/bythebook", [], None)
    Path(".installed").touch()
    turn("copilot", call("Bash", command="touch ran"), "Done.")
    assert Path("ran").exists()


def test_claude_code_may_wait_for_a_call_that_it_moved_to_the_background(turn, engine):
    engine.catalog.add(protocol({"title": "Build", "check": "sleep 30"}))
    moves = start(), done(1), "I will wait."
    sooner = {"CLAUDE_AUTO_BACKGROUND_TASKS": "1", "CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": "5000"}
    model = turn("claude-code", *moves, **sooner)
    assert "background" in model.after(moves[1])
