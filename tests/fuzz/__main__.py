import argparse
import gc
import importlib
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path
from types import FunctionType

import atheris

# Only the readers are traced, as new paths elsewhere would lead the search astray.
TRACED = {
    "shell": ("bythebook.domain.shell", "bythebook.domain.calls"),
    "transcripts": ("bythebook.adapters.transcripts", "bythebook.adapters.hosts"),
}
SLOW = 2  # seconds of the processor for one input, whatever else the machine is doing

parser = argparse.ArgumentParser(prog="make fuzz", description=sys.modules["fuzz"].__doc__)
parser.add_argument("reader", choices=TRACED)
parser.add_argument("--minutes", type=float, default=10, help="of the processor's time")
parser.add_argument("--folder", help="keeps what was found, for the next time")
given = parser.parse_args()

reader = importlib.import_module(f"fuzz.{given.reader}")
folder = Path(given.folder or tempfile.mkdtemp(prefix="bythebook-fuzz-"))
(corpus := folder / given.reader).mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(reader.SEEDS):
    (corpus / f"seed-{number}").write_bytes(seed)
    reader.read(seed)  # which loads all that it needs
for function in [each for each in gc.get_objects() if type(each) is FunctionType]:
    if str(function.__module__).startswith(TRACED[given.reader]):
        atheris.instrument_func(function)
deadline, tried, faults = time.process_time() + given.minutes * 60, 0, set()


def try_one(data):
    """It goes on after a fault, and keeps the first input for each place that fails."""
    global tried
    began, tried = time.process_time(), tried + 1
    try:
        reader.read(data)
        assert time.process_time() - began < SLOW, "it is too slow"
    except Exception as error:
        *_, last = traceback.extract_tb(error.__traceback__)
        if (place := (type(error), last.filename, last.lineno)) not in faults:
            faults.add(place)
            (kept := folder / f"fault-{given.reader}-{len(faults)}").write_bytes(data)
            print(kept, *traceback.format_exception(error, limit=-8), sep="\n", flush=True)
    if began > deadline:
        print(f"{len(faults)} faults in {tried:,} inputs.", flush=True)
        os._exit(bool(faults))  # libFuzzer takes any other exit for a crash


def mutated(data, most, seed):
    return reader.mutated(data, seed, atheris.Mutate)[:most]


options = ["-max_len=4096", "-timeout=1200", "-rss_limit_mb=1024", f"-artifact_prefix={folder}/"]
atheris.Setup([sys.argv[0], *options, str(corpus)], try_one, custom_mutator=mutated)
atheris.Fuzz()
