"""A short `make chaos`, and proof that its judge can fail."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from chaos import journal
from chaos.judge import judge
from chaos.worker import PROTOCOLS
from support.helpers import protocol, sql


@pytest.mark.parametrize(("store", "faults"), [("postgres", 8), ("sqlite", 5)])
def test_a_little_chaos_does_no_harm(store, faults):
    options = ["--store", store, "--runs", "40", "--faults", str(faults), "--timeout", "2"]
    ran = subprocess.run(
        [sys.executable, "-m", "chaos", *options],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert re.search(rf"^faults +{faults}$", ran.stdout, re.MULTILINE)


def test_the_judge_finds_each_kind_of_harm(db, engine, session):
    engine.catalog.add(protocol(*PROTOCOLS["Unattended"]))
    run = engine.executor.run("Deploy", session="chat")
    journal.note(0, session="chat", command="drive", run=run.id)
    assert not any(judge(db).values())

    Path(journal.EFFECTS).write_text(f"{run.id} s1\n" * 2 + "unknown s1\n")
    journal.note(0, session="chat", command="s1", run=run.id, words="never stored")
    session.start("Deploy")
    sql(db, "UPDATE bythebook_runs SET status = 'failed'")
    assert [harm for harm, found in judge(db).items() if not found] == []
