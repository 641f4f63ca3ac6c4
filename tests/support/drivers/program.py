"""A real coding agent, from the folder $BYTHEBOOK_TEST_PROGRAMS, with a scripted API on loopback.

It has a home folder of its own, and nothing of the developer's.
"""

import os
import signal
import subprocess
import uuid
from contextlib import suppress
from importlib import import_module
from itertools import takewhile
from pathlib import Path

import psutil

from support.helpers import BYTHEBOOK, wait_until
from support.programs.api import model_api, texts

PLUGIN = Path(__file__).parents[3] / "plugins/claude-code"
SUB_AGENTS_TASK = "Do your part of the work."
_PROMPTERS = ("system", "developer", "user")


def turn(route, engine, db, conversation, script, sub_agent=None, **variables):
    """`sub_agent` is the script of whoever is given `SUB_AGENTS_TASK`."""
    program = import_module(f"support.programs.{route.removesuffix('-plugin').replace('-', '_')}")
    home = Path("home").absolute()
    home.mkdir(exist_ok=True)

    def respond(asked):
        history = asked[program.HISTORY]
        prompts = takewhile(lambda part: part.get("role") in _PROMPTERS, history)
        is_sub_agent = any(SUB_AGENTS_TASK in text for text in texts(list(prompts)))
        if sub_agent and not is_sub_agent and SUB_AGENTS_TASK in "".join(texts(history)):
            wait_until(lambda: sub_agent.is_over)  # Codex does not wait for it
        move = (sub_agent if is_sub_agent else script).move("\n".join(texts(history)))
        return program.answer(asked, move)

    with model_api(respond) as url:
        env = _environment(home, url, db) | variables
        options = ["--plugin-dir", PLUGIN] if route.endswith("-plugin") else []
        if not options and not Path(".installed").exists():
            install(route, env)
        command, own = program.launch(home, url, _id_of(conversation), env)
        with subprocess.Popen([*command, *options], env=own | env, stdin=subprocess.DEVNULL) as ran:
            Path("program.pid").write_text(str(ran.pid))
            try:
                assert ran.wait(300) in (0, -signal.SIGKILL)
            finally:
                ran.kill()


def install(host, env=None):
    subprocess.run([BYTHEBOOK, "install", host], env=env, check=True)
    Path(".installed").touch()


def kill():
    """The program of the turn that is going on, and all that it has started."""
    program = psutil.Process(int(Path("program.pid").read_text()))
    for process in [program, *program.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _id_of(conversation):
    return str(uuid.uuid5(uuid.NAMESPACE_URL, conversation))


def _environment(home, url, db):
    kept = ("XDG_DATA_HOME", "XDG_STATE_HOME", "BYTHEBOOK_USER", "BYTHEBOOK_TOKEN")
    path = [os.environ["BYTHEBOOK_TEST_PROGRAMS"], str(Path(BYTHEBOOK).parent), os.environ["PATH"]]
    return {name: os.environ[name] for name in kept if name in os.environ} | {
        "BYTHEBOOK_DB": db,
        "HOME": str(home),
        "PATH": os.pathsep.join(path),
        # Whatever else a program would fetch comes to the scripted API too, which refuses it.
        "HTTP_PROXY": url,
        "HTTPS_PROXY": url,
        "NO_PROXY": "127.0.0.1",
    }
