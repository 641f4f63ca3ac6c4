import argparse
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from functools import partial

from chaos import journal
from chaos.conductor import conduct
from chaos.judge import judge
from chaos.stores import STORES

parser = argparse.ArgumentParser(prog="make chaos", description=sys.modules["chaos"].__doc__)
parser.add_argument("--store", choices=STORES, default="postgres")
parser.add_argument("--runs", type=int, default=20_000, help="at least so many")
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--workers", type=int, default=8)
parser.add_argument("--timeout", type=float, default=5, help="of the workers' engines")
parser.add_argument("--seed", type=int, default=0, help="picks the faults, but not their moments")
given = parser.parse_args()

say, began = partial(print, flush=True), time.monotonic()
os.chdir(folder := tempfile.mkdtemp(prefix="bythebook-chaos-"))
with STORES[given.store](given.timeout) as store:
    faults = conduct(store, given.runs, given.faults, given.workers, given.seed, say)
    violations = judge(store.db)

entries = journal.entries()
waits = [entry["unavailable"] for entry in entries if "unavailable" in entry]
figures = {
    "runs": sum(entry.get("command") == "start" for entry in entries),
    "acknowledged commands": sum("command" in entry for entry in entries),
    "side effects": journal.effects().total(),
    "calls told that the store was away": len(waits),
    f"  longest, ms (timeout {given.timeout:g} s)": round(max(waits, default=0) * 1000),
    **Counter(
        f"interrupted steps answered {e['reconciled']}" for e in entries if "reconciled" in e
    ),
    "faults": faults.total(),
    **{f"  {name}": times for name, times in faults.most_common()},
    **{name: len(found) for name, found in violations.items()},
    "seconds": round(time.monotonic() - began),
}
say("", *(f"{name:<40}{figure:>9,}" for name, figure in figures.items()), sep="\n")
if found := {name: found[:5] for name, found in violations.items() if found}:
    sys.exit(f"{found}\nThe journal is in {folder}.")
shutil.rmtree(folder)
