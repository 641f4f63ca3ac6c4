"""What only the real coding agents can show. `make test-programs` installs them and runs this."""

import asyncio
import os
import re
import subprocess
import sys
import threading
from importlib import import_module
from pathlib import Path

import pytest

from bythebook.adapters.hosts.hooks.hosts import HOSTS
from bythebook.adapters.hosts.setup.settings import Settings
from support.drivers import PROGRAMS, Host, program
from support.helpers import protocol, topics, wait_until
from support.programs import claude_code, refunding, shop
from support.scripted import Script, call, done, finish, start
from support.server import Served
from support.stdio import connect, text_of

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
        assert [hold.kind for hold in wait_until(engine.holds)] == [
            "interrupted"
        ]  # once all is dead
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


POLICY = """
kind: policy
name: Care
facts: {looked: {from: Bash(ls), value: 'true', initial: false}}
rules:
  - {tool: Bash(touch after), require: looked, else: Look first.}
  - {tool: Bash(touch approved), approval: true}
  - {tool: Bash(touch agreed), approval: user}
"""


def touch(name):
    return call("Bash", command=f"touch {name}")


@pytest.mark.parametrize("route", HOSTS)
def test_a_policy_holds_and_a_rejected_call_is_never_made(engine, db, route):
    class Rejected(Script):
        def move(self, shown, request=()):
            if self.moves[len(self.shown)] is again:
                # Claude Code asked in its own prompt, which says no when nobody is there.
                assert len(engine.holds()) == (1 if route == "claude-code" else 2)
                for hold in engine.holds():
                    engine.answer(
                        hold.id, "reject", by="ana" if "agreed" in str(hold.args) else "omar"
                    )
            return super().move(shown, request)

    engine.catalog.add(POLICY)
    early, look, again = touch("after"), call("Bash", command="ls"), touch("approved")
    script = Rejected(early, look, *map(touch, ["after", "agreed", "approved"]), again, "No, then.")
    Host("program", route).turn(engine, db, "chat", script)
    assert "Look first" in script.after(early)
    assert "rejected" in script.after(again)
    assert [name for name in ("after", "agreed", "approved") if Path(name).exists()] == ["after"]


@pytest.mark.parametrize("route", [name for name, host in HOSTS.items() if host.can_end_turn])
def test_a_model_that_keeps_repeating_a_held_call_loses_its_turn(engine, db, route):
    engine.catalog.add(POLICY)
    script = Script(*(touch("approved") for _ in range(8)))
    program.turn(route, engine, db, "chat", script)
    assert (len(script.shown) < 6, Path("approved").exists()) == (True, False)


@pytest.mark.parametrize("route", ["claude-code", "copilot"])
def test_a_command_in_the_background_closes_its_step(turn, engine, route):
    engine.catalog.add(protocol({"title": "Build", "done_by": "Bash(touch built)"}))
    how, wait = {
        "claude-code": (
            {"run_in_background": True},
            call("Bash", command="timeout 5 tail -f /dev/null"),
        ),
        "copilot": ({"mode": "async", "shellId": "b"}, call("read_bash", shellId="b", delay=20)),
    }[route]
    slow = call("Bash", command="sleep 1 && touch built", **how)
    turn(route, start(), slow, wait, finish(), "Built.")
    assert engine.runs()[0].status == "done"


@pytest.mark.parametrize("route", HOSTS)
def test_no_tool_is_new_to_us(turn, route, monkeypatch):
    """If a new one runs, writes or reads, hosts.py and the conformance suite need it."""
    agent, offered = import_module(f"support.programs.{route.replace('-', '_')}"), set()

    def answer(asked, move, usual=agent.answer):
        for tool in asked["tools"]:
            for each in tool.get("functionDeclarations", [tool.get("function", tool)]):
                offered.add(each.get("name", each.get("type")))
        return usual(asked, move)

    monkeypatch.setattr(agent, "answer", answer)
    turn(route, "Hello.")
    assert {name for name in offered if "bythebook" not in name} == set(agent.TOOLS.split())


def test_nor_is_one_that_claude_code_declares_and_offers_only_on_demand():
    package = Path(os.environ["BYTHEBOOK_TEST_PROGRAMS"], "../@anthropic-ai/claude-code")
    declared = re.findall(r"^  \| (\w+)Input\b", (package / "sdk-tools.d.ts").read_text(), re.M)
    assert set(declared) == set(claude_code.DECLARED.split())


@pytest.mark.parametrize(
    ("server", "locked", "free"),
    [
        (
            "mcp-server-filesystem",
            ("write_file", {"path": "made", "content": "x"}),
            ("read_text_file", {"path": "seen"}),
        ),
        (
            "mcp-server-git",
            ("git_create_branch", {"repo_path": ".", "branch_name": "made"}),
            ("git_status", {"repo_path": "."}),
        ),
    ],
    ids=["files", "git"],
)
def test_the_guard_works_in_front_of_a_public_server(engine, db, server, locked, free):
    author = "-c user.name=Ana -c user.email=ana@example.com"
    script = f"git init -q && git {author} commit -qm One --allow-empty && echo seen > seen"
    subprocess.run(script, shell=True, check=True)
    rule = {"tool": f"mcp__it__{locked[0]}", "require": "looked", "else": "Look first."}
    facts = {"looked": {"from": free[0], "value": "true", "initial": False}}
    engine.catalog.add(f"kind: policy\nname: P\nfacts: {facts}\nrules: [{rule}]")
    command = [str(Path(os.environ["BYTHEBOOK_TEST_PROGRAMS"], server))]
    command += ["."] if server.endswith("filesystem") else []

    async def converse():
        async with connect("--db", db, "--guard", "--name", "it", "--", *command) as client:
            assert locked[0] in [tool.name for tool in (await client.list_tools()).tools]
            assert "Look first." in text_of(await client.call_tool(*locked))
            assert not list(Path().rglob("made"))
            assert "seen" in text_of(await client.call_tool(*free))
            assert not (await client.call_tool(*locked)).is_error

    asyncio.run(converse())
    assert list(Path().rglob("made"))
