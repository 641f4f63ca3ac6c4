import argparse
import math
import os
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from chaos.conductor import conduct
from chaos.judge import judge, reached, read_cases
from chaos.stores import PATIENCE, STORES
from support.stores import in_memory

parser = argparse.ArgumentParser(prog="make chaos", description=sys.modules["chaos"].__doc__)
parser.add_argument("--store", choices=STORES, default="postgres")
parser.add_argument("--runs", type=int, default=5_000, help="at least so many")
parser.add_argument("--faults", type=int, default=50)
parser.add_argument("--minutes", type=float, default=math.inf, help="then it stops, and is judged")
parser.add_argument("--workers", type=int, default=8)
parser.add_argument("--timeout", type=float, default=5, help="of the workers' engines")
parser.add_argument("--seed", type=int, default=0, help="picks the faults, but not their moments")
given = parser.parse_args()

began, broke_off = time.monotonic(), False
os.environ["PYTHONPATH"] = str(Path(__file__).absolute().parents[1])  # for the guarded server
os.chdir(folder := tempfile.mkdtemp(prefix="bythebook-chaos-", dir=in_memory()))
os.environ |= {"XDG_STATE_HOME": folder, "PGCTLTIMEOUT": str(PATIENCE)}
with STORES[given.store](given.timeout) as store:
    size = given.runs, given.faults, given.minutes * 60
    try:
        conduct(store, *size, given.workers, given.seed, faults := Counter())
    except AssertionError:  # a worker has crashed or hangs, and the judge may show why
        traceback.print_exc()
        broke_off = True
    harms = judge(store.db, cases := read_cases(store.db))


def noted(verb):
    return [line for case in cases.values() for line in case.noted(verb)]


waits, situations = [float(seconds) for (seconds,) in noted("away")], reached(cases)
figures = {
    "runs": sum(len(case.runs) for case in cases.values()),
    **{f"  {name}": times for name, times in situations.items()},
    "acknowledged commands": len({tuple(line) for line in noted("acked")}),
    "side effects": len(noted("did")),
    "calls told that the store was away": len(waits),
    f"  longest, ms (timeout {given.timeout:g} s)": round(max(waits, default=0) * 1000),
    **Counter(f"interrupted steps answered {c}" for c in dict(noted("reconciling")).values()),
    "faults": faults.total(),
    **{f"  {name}": times for name, times in faults.most_common()},
    **{name: len(found) for name, found in harms.items()},
    "seconds": round(time.monotonic() - began),
}
print("", *(f"{name:<44}{figure:>9,}" for name, figure in figures.items()), sep="\n")
found = {name: found[:5] for name, found in harms.items() if found}
if missed := [name for name, times in {**situations, **faults}.items() if not times]:
    found["never reached"] = missed
if found or broke_off:
    sys.exit(f"{found}\nThe journal is in {folder}.")
shutil.rmtree(folder)
