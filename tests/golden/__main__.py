"""`make golden` writes a golden store of the code as it is now, named for the release."""

import argparse
import json
import os
import shutil
import sqlite3
from contextlib import chdir, closing
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from bythebook import Engine
from bythebook.testing import ManualClock
from golden import HOME, dumps, story, views
from support.postgres import Postgres


def make(folder):
    """It works in the current folder, and leaves the private key there."""
    with Postgres() as postgres:
        url, clock = postgres.new_store(), ManualClock()
        run = story.tell(url, clock)
        with Engine(url, user="ana", clock=clock) as engine:
            engine.audit.checkpoint(folder / "checkpoint.jsonl", key="key")
            shutil.copy("key.pub", folder / "checkpoint.pub")
            (folder / "bundle.json").write_text(engine.audit.export(run.id))
            shown = views.of(engine)
            engine.audit.copy("store.db")  # byte for byte, so that one checkpoint signs both
        with closing(sqlite3.connect("store.db")) as db, db:
            db.execute("DELETE FROM bythebook_heartbeats")  # it stands for a store, not for a copy
        (folder / "postgres.sql").write_text(dumps.of_postgres(postgres, url))
    (folder / "sqlite.sql").write_text(dumps.of_sqlite("store.db"))
    lines = (json.dumps(pair, ensure_ascii=False) + "\n" for pair in shown.items())
    (folder / "views.jsonl").write_text("".join(lines))


parser = argparse.ArgumentParser(prog="make golden", description=__doc__)
parser.add_argument("--replace", action="store_true", help="only for a version not yet released")
replace, target = parser.parse_args().replace, HOME / version("bythebook")
if target.exists() and not replace:
    parser.error(f"{target} exists. Raise the version, or if it is unreleased give --replace.")
with TemporaryDirectory() as scratch, chdir(scratch):
    os.environ["XDG_STATE_HOME"] = scratch  # where a copy of the checkpoint is kept
    made = Path("made")
    made.mkdir()
    make(made)
    shutil.copytree(made, target, dirs_exist_ok=True)
print(f"Wrote {target}")
