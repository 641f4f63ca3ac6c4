"""A short `make chaos`, and proof that its judge can fail."""

import copy
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from bythebook import Engine
from chaos import journal, protocols
from chaos.jobs import Job
from chaos.judge import HARMS, Case, judge, reached, read_cases
from support.helpers import sql


@pytest.mark.parametrize(("store", "faults"), [("postgres", 15), ("sqlite", 11)])
def test_a_little_chaos_does_no_harm(store, faults):
    options = f"--store {store} --faults {faults} --runs 10 --workers 3 --timeout 1".split()
    ran = subprocess.run(
        [sys.executable, "-m", "chaos", *options],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert re.search(rf"^faults +{faults}$", ran.stdout, re.MULTILINE)


def first(lines, verb):
    return next(line for line in lines if line[0] == verb)


def swap_the_undos(lines, _):
    b, a = (n for n, line in enumerate(lines) if line[1].startswith("undo"))
    lines[a], lines[b] = lines[b], lines[a]


def pay_again_after_no_end(lines, events):
    lines.append(["did", "pay", "another/s1"])
    events[:] = [event for event in events if event["topic"] != "CommandEnded"]


FORGERIES = [
    ("acknowledged commands lost", "Attended", lambda _, events: events.pop()),
    ("commands recorded twice", "Attended", lambda _, events: events.append(events[-1])),
    ("side effects or undos repeated", "Looped", lambda j, _: j.append(first(j, "did"))),
    ("side effects or undos repeated", "Retyped", pay_again_after_no_end),
    ("side effects with no record", "Looped", lambda j, _: j.append(["did", "try", "other/s1"])),
    ("side effects or undos left out", "Undone", lambda j, _: j.remove(first(j, "did"))),
    ("side effects or undos out of order", "Undone", swap_the_undos),
    ("steps begun after a cancel", "Cancelled", lambda _, events: events.reverse()),
    ("steps begun after a cancel", "Cancelled", lambda j, _: j.extend([["did", "two", "r/s"]] * 2)),
    ("commands run with values not shown", "Approved", lambda j, _: first(j, "did").append("9")),
    ("locked calls let through", "Locked", lambda j, _: j.insert(0, j.pop(-3))),
    ("locked calls let through", "Locked", lambda j, _: j.append(first(j, "did"))),
    ("calls with no approval of their own", "Policed", lambda j, _: j.append(["wire"])),
    ("calls with no approval of their own", "Policed", lambda j, _: j.insert(0, ["wire"])),
    ("calls made with no permit", "Policed", lambda j, _: j.append(["spend", "0", "8"])),
    ("successes claimed for no effect", "Policed", lambda j, _: j.remove(first(j, "wire"))),
    (
        "successes claimed for no effect",
        "Policed",
        lambda j, _: j.extend([["answered", "wire"]] * 2),
    ),
    ("runs unfinished, or ended wrongly", "Undone", lambda _, events: events.pop()),
]


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_the_judge_finds_each_kind_of_harm(db):
    journal.begin()
    with Engine(db, user="agent") as agent:
        protocols.add_to(agent.catalog)
        for kind in protocols.KINDS.keys() - {"Guarded"}:  # which needs a server
            Job(f"{kind}.local1.0", agent, agent.acting_as("operator")).do()
    cases = read_cases(db)
    assert not any(judge(db, cases).values())
    assert [reached(cases)[f"Undone jobs, {place}"] for place in ("local", "remote")] == [1, 0]

    assert {harm for harm, _, _ in FORGERIES} == set(HARMS) - {"approvals used twice"}
    for harm, kind, forge in FORGERIES:
        true = cases[job := f"{kind}.local1.0"]
        lines, runs = copy.deepcopy((true.lines, true.runs))
        forge(lines, *runs.values())
        assert HARMS[harm](Case(job, lines, runs, true.calls)), harm
    true = cases[job := "Policed.local1.0"]
    assert HARMS["approvals used twice"](Case(job, true.lines, true.runs, true.calls * 2))

    for job in list(cases)[:2]:
        cases[job].lines.append(["spend", "shared", str(protocols.POT // 2 + 1)])
    sql(db, "UPDATE bythebook_runs SET status = 'running'")
    found = judge(db, cases)
    assert (found["limits passed"], bool(found["findings of verify"])) == (["shared"], True)
