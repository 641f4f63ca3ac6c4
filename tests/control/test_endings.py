"""Whichever way in started a command, stopping that process or engine ends it and records that."""

import json
import os
import pty
import select
import signal
import subprocess
import termios
import threading
from contextlib import suppress
from pathlib import Path

import anyio
import psutil
import pytest

from bythebook import AsyncEngine, Engine, StoreUnavailable
from support.helpers import BYTHEBOOK, protocol, spawn, wait_until

LASTS = "setsid sh -c 'echo $$ > pid.new; mv pid.new pid; exec sleep 60' & wait"


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture
def started():
    """Takes a process, and makes sure that it is gone after the test."""
    processes = []
    yield lambda process: processes.append(process) or process
    for process in processes:
        with process:
            process.kill()


def its_process():
    wait_until(Path("pid").exists)
    return psutil.Process(int(Path("pid").read_text()))


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def assert_ended_and_held(engine, process):
    assert has_ended(process)
    assert [hold.kind for hold in engine.holds()] == ["interrupted"]


def test_closing_the_engine(db, engine):
    engine.catalog.add(protocol({"title": "Go", "run": LASTS, "check": "touch checked"}))

    def drive():
        with suppress(StoreUnavailable):
            other.executor.run("Deploy")

    with Engine(db) as other:
        (thread := threading.Thread(target=drive)).start()
        process = its_process()
    assert_ended_and_held(engine, process)
    assert not Path("checked").exists()
    thread.join()


def test_leaving_an_async_engine_while_cancelled(db, engine):
    engine.catalog.add(protocol({"title": "Go", "run": LASTS}))

    async def main():
        with anyio.CancelScope() as scope:
            async with AsyncEngine(db) as other, anyio.create_task_group() as tasks:
                await (session := other.session("chat")).start("Deploy")
                tasks.start_soon(session.execute)
                process = await anyio.to_thread.run_sync(its_process)
                scope.cancel()
        return process

    assert_ended_and_held(engine, anyio.run(main))


def test_a_signal_ends_the_check_of_a_plain_command(db, engine, started):
    engine.catalog.add(protocol({"title": "Go", "check": LASTS}))
    engine.session("terminal").start("Deploy")
    closing = started(spawn("done", 1, "-m", "seen", "--db", db))
    process = its_process()
    closing.terminate()
    assert closing.wait(20) == 128 + signal.SIGTERM
    assert has_ended(process)


@pytest.mark.parametrize("ending", ["signal", "end of input"])
def test_stopping_the_mcp_server(db, engine, started, ending):
    engine.catalog.add(protocol({"title": "Go", "run": LASTS}))
    engine.session("chat").start("Deploy")
    server = started(spawn("mcp", "--db", db, "--session", "chat", stdin=subprocess.PIPE))
    client = {"name": "test", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    call = {"name": "protocol", "arguments": {"op": "execute"}}
    for message in (
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": call},
    ):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
    process = its_process()
    server.terminate() if ending == "signal" else server.stdin.close()
    server.wait(20)
    assert_ended_and_held(engine, process)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP])
def test_stopping_the_team_server_whose_commands_lack_the_stores_url(db, engine, started, ending):
    engine.catalog.add(
        protocol({"title": "Go", "run": f'echo "${{BYTHEBOOK_DB-no}}" > db; {LASTS}'})
    )
    token, _ = engine.tokens.create("ana", "agent")
    env = os.environ | {"BYTHEBOOK_DB": db}
    server = started(spawn("serve", "--port", 0, "--allow-commands", ".", env=env))
    url = next(line for line in server.stdout if line.startswith("Serving on")).split()[2]
    replies = []
    with Engine(url, token=token) as remote:
        (session := remote.session("chat")).start("Deploy")
        call = threading.Thread(
            target=lambda: replies.append(session.call("protocol", {"op": "execute"}))
        )
        call.start()
        process = its_process()
        server.send_signal(ending)
        server.wait(20)
        call.join()
    assert_ended_and_held(engine, process)
    assert "interrupted" in replies[0].text
    assert Path("db").read_text() == "no\n"


class Terminal:
    """A person's shell, with job control, on a terminal of its own."""

    def __init__(self):
        self.keyboard, tty = pty.openpty()
        self.shell = subprocess.Popen(
            ["setsid", "--ctty", "bash", "--norc", "--noediting", "+o", "history", "-i"],
            stdin=tty,
            stdout=tty,
            stderr=tty,
        )
        os.close(tty)
        self._screen = ""

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def expect(self, text):
        while text not in self._screen:
            assert select.select([self.keyboard], [], [], 30)[0], self._screen
            self._screen += os.read(self.keyboard, 4096).decode()
        self._screen = self._screen.partition(text)[2]


@pytest.fixture
def terminal(started):
    terminal = Terminal()
    started(terminal.shell)
    yield terminal
    os.close(terminal.keyboard)


def test_at_a_terminal_a_command_prompts_and_can_be_suspended(db, engine, terminal):
    asks = 'printf "Which host? "; read a; printf Password: >/dev/tty; read b </dev/tty'
    asks += "; echo $a $b >got"
    engine.catalog.add(protocol({"title": "Ask", "run": asks}, "Look at it"))
    terminal.type(f"{BYTHEBOOK} run Deploy --db {db}\n")
    terminal.expect("Which host? ")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    terminal.type("fg\nweb1\n")
    terminal.expect("Password:")
    terminal.type("hunter2\n")
    terminal.expect("Your answer")
    terminal.type("done\n")
    terminal.expect("How do you know?")
    assert Path("got").read_text() == "web1 hunter2\n"


def test_ctrl_c_ends_a_command_that_ignores_it_and_gives_the_terminal_back(db, engine, terminal):
    engine.catalog.add(protocol({"title": "Go", "run": f"trap '' INT; stty -echo; {LASTS}"}))
    terminal.type(f"{BYTHEBOOK} run Deploy --db {db}\n")
    process = its_process()
    terminal.type("\x03")
    terminal.expect("Carry on with")
    assert_ended_and_held(engine, process)
    assert termios.tcgetattr(terminal.keyboard)[3] & termios.ECHO
