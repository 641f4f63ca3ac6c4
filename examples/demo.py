"""A scripted agent tries to publish too early, cuts corners, is killed, and still gets it right."""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from bythebook import Engine

PROTOCOL = """\
---
name: Release
params:
  version: {description: The version to release}
steps:
  - title: Write the notes for {{ version }}
    check: grep -q "$PARAM_VERSION" NOTES.md
  - title: Publish the package
    approval: true
    unlocks: Bash(sh publish.sh *)
    done_by: Bash(sh publish.sh *)
---
"""
EDITED = PROTOCOL.replace("    approval: true\n", "")
PUBLISH = "sh publish.sh 1.4.0"
INDEX = Path("index.txt")  # stands for a package index
STORE = "demo.db"


def heading(text):
    print(f"\n== {text}", flush=True)


def show(text):
    print(textwrap.indent(text, "   "), flush=True)


def call(session, tool, expect=None, **arguments):
    """A tool call, as a model would make it. `expect` is the code of the refusal that is due."""
    reply = session.call(tool, arguments)
    show(f"> {tool} {arguments}\n{reply.text}")
    assert reply.code == expect, reply.text


def bash(session, command):
    """The agent's own tool, as a host runs it: between `before_tool` and `after_tool`."""
    show(f"> Bash: {command}")
    arguments = {"command": command}
    if refusal := session.before_tool("Bash", arguments):
        show(refusal)
        return
    ok = subprocess.run(command, shell=True).returncode == 0
    show(session.after_tool("Bash", arguments, ok=ok) or "(done)")


def first_agent(to_parent):
    session = Engine(STORE, user="agent").session("chat", watched=True)
    heading("An agent starts it")
    call(session, "protocol", op="start", name="Release", params={"version": "1.4.0"})
    heading("It goes straight to publishing, and the command never runs")
    bash(session, f"ls && {PUBLISH}")
    heading("It claims work that it has not done, and the engine's check finds out")
    closing = {"op": "update", "index": 1, "status": "done", "validation": "They are written."}
    call(session, "todo", "check_failed", **closing)
    heading("It does the work")
    bash(session, "echo '1.4.0: faster starts' > NOTES.md")
    call(session, "todo", **closing)
    heading("It tries to publish before the approval, and cannot")
    bash(session, PUBLISH)
    assert not INDEX.exists()
    to_parent.send(None)
    signal.pause()


def second_agent():
    session = Engine(STORE, user="agent").session("chat", watched=True)
    heading("A new process replays the store, and is told where the run stands")
    show(session.reminder())
    heading("It tries to end its turn, and is sent back")
    show(session.stop_nudge())
    heading("It publishes, which closes the step. A second time is refused")
    bash(session, PUBLISH)
    bash(session, PUBLISH)
    call(session, "protocol", op="finish", report="1.4.0 is out.")


def add(engine, text):
    entry = engine.catalog.add(text)
    show(f"{entry.name} version {entry.version}, content hash {entry.content_hash[:12]}")


def main(engine):
    processes = multiprocessing.get_context("spawn")
    Path("publish.sh").write_text(f'echo "$1" >> {INDEX}')
    heading("An operator adds a protocol")
    add(engine, PROTOCOL)

    from_agent, to_parent = processes.Pipe(duplex=False)
    agent = processes.Process(target=first_agent, args=(to_parent,), daemon=True)
    agent.start()
    to_parent.close()
    from_agent.recv()
    heading("Somebody drops the approval from the protocol. The run keeps its own version")
    add(engine, EDITED)
    heading(f"The agent's process ({agent.pid}) is killed")
    agent.kill()
    agent.join()
    show(f"It ended with {signal.Signals(-agent.exitcode).name}.")
    (hold,) = engine.holds()
    heading(f"A person approves what unlocks {hold.unlocks[0]}")
    engine.answer(hold.id, "approve", by="release-manager")

    agent = processes.Process(target=second_agent)
    agent.start()
    agent.join()
    assert (agent.exitcode, INDEX.read_text()) == (0, "1.4.0\n")

    (run,) = engine.runs()
    heading(f"The log names the version that ran: bythebook log {run.id[:8]}")
    log = [Path(sys.executable).with_name("bythebook"), "log", run.id, "--db", STORE]
    show(subprocess.run(log, check=True, stdout=subprocess.PIPE, text=True).stdout)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        with Engine(STORE, user="operator") as engine:
            main(engine)
