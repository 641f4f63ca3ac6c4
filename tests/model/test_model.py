"""Any history of commands, faults and restarts, on both stores. `make soak` tries many more."""

import os
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from bythebook.persistence import snapshots
from model.machine import Machine

SOAK = int(os.environ.get("BYTHEBOOK_TEST_SOAK", 0))  # how many histories
HISTORIES = {"sqlite": 12, "postgres": 5}
QUICK = settings(stateful_step_count=50, phases=[Phase.generate])
LONG = settings(stateful_step_count=100, derandomize=False, print_blob=True)


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_the_engine_agrees_with_the_model(store, faults, request, monkeypatch):
    monkeypatch.setattr(snapshots, "INTERVAL", 4)  # so that short histories have snapshots too
    seen = Counter()

    def new_store():
        if store == "postgres":
            return request.getfixturevalue("postgres").new_store()
        return str(Path(tempfile.mkdtemp(dir="."), "store.db").absolute())

    run_state_machine_as_test(
        lambda: Machine(new_store(), faults, seen),
        settings=settings(LONG if SOAK else QUICK, max_examples=SOAK or HISTORIES[store]),
    )
    print(*(f"{times:>6} {what}" for what, times in sorted(seen.items())), sep="\n")
    successes = [times for what, times in seen.items() if what.endswith(": ok")]
    assert sum(successes) > 40, "too few commands got through to prove much"
