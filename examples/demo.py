"""A scripted agent follows a protocol, cuts corners, is killed halfway, and still gets it right."""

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
  - Tag the commit
  - Publish the package
post_checks:
  - The new version installs
---
"""
EDITED = PROTOCOL.replace("  - Tag the commit\n", "")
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


def done(session, index, validation, expect=None):
    call(session, "todo", expect, op="update", index=index, status="done", validation=validation)


def first_agent(to_parent):
    session = Engine(STORE).session("chat")
    heading("An agent starts it")
    call(session, "protocol", op="start", name="Release", params={"version": "1.4.0"})
    heading("It skips ahead, and is refused")
    done(session, 3, "Published.", expect="out_of_order")
    heading("It claims work that it has not done, and the engine's check finds out")
    done(session, 1, "The notes are written.", expect="check_failed")
    heading("It does the work")
    Path("NOTES.md").write_text("1.4.0: faster starts\n")
    done(session, 1, "The notes are written.")
    to_parent.send(session.reminder())
    signal.pause()


def second_agent(last_reminder):
    session = Engine(STORE).session("chat")
    heading(f"A new process ({os.getpid()}) replays the store, to the same reminder")
    show(session.reminder())
    assert session.reminder() == last_reminder
    heading("It tries to end its turn, and is sent back")
    show(session.stop_nudge())
    heading("It finishes")
    done(session, 2, "git tag lists v1.4.0")
    done(session, 3, "The index lists 1.4.0")
    call(session, "protocol", op="finish", report="1.4.0 is out, and installs in a new venv.")


def add(engine, text):
    entry = engine.catalog.add(text)
    show(f"{entry.name} version {entry.version}, content hash {entry.content_hash[:12]}")


def main(engine):
    processes = multiprocessing.get_context("spawn")
    heading("An operator adds a protocol")
    add(engine, PROTOCOL)

    from_agent, to_parent = processes.Pipe(duplex=False)
    agent = processes.Process(target=first_agent, args=(to_parent,), daemon=True)
    agent.start()
    to_parent.close()
    last_reminder = from_agent.recv()
    heading("Meanwhile, somebody edits the protocol and drops a step")
    add(engine, EDITED)
    heading(f"The agent's process ({agent.pid}) is killed")
    agent.kill()
    agent.join()
    show(f"It ended with {signal.Signals(-agent.exitcode).name}.")

    agent = processes.Process(target=second_agent, args=(last_reminder,))
    agent.start()
    agent.join()
    assert agent.exitcode == 0

    (run,) = engine.runs()
    heading(f"The log names the version that ran: bythebook log {run.id[:8]}")
    log = [Path(sys.executable).with_name("bythebook"), "log", run.id, "--db", STORE]
    show(subprocess.run(log, check=True, stdout=subprocess.PIPE, text=True).stdout)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        with Engine(STORE) as engine:
            main(engine)
