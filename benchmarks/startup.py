"""How long the command takes to start, beside a script that does only what it cannot avoid."""

import compileall
import subprocess
import sys
from functools import partial
from pathlib import Path

from measuring import RATIOS, folder_on_disk, medians, print_ratio, protocol, seconds

import bythebook

COMMAND = str(Path(sys.executable).with_name("bythebook"))
ONE_READ = """
import sqlite3, sys, click, eventsourcing.application, pydantic
class Event(pydantic.BaseModel):
    at: str
(state,) = sqlite3.connect(sys.argv[1]).execute("SELECT state FROM bythebook_events").fetchone()
Event.model_validate_json(state)
"""


def compare(what, ours, unavoidable):
    def timer(command):
        return partial(seconds, partial(subprocess.run, command, check=True, capture_output=True))

    took = medians({"ours": timer(ours), "least": timer([sys.executable, *unavoidable])}, 30)
    print_ratio(what, took["ours"], took["least"], "≤ 1.5")


with folder_on_disk() as folder:
    compileall.compile_dir(Path(bythebook.__file__).parent, quiet=1)  # as an installer does
    db = str(folder / "store.db")
    with bythebook.Engine(db) as engine:
        engine.catalog.add(protocol("Ten steps", 10))
        engine.session("terminal").start("Ten steps")
    print(RATIOS)
    compare("`--help`, to importing click", [COMMAND, "--help"], ["-c", "import click"])
    status = [COMMAND, "status", "--db", db]
    compare("`status`, to its imports and one read", status, ["-c", ONE_READ, db])
