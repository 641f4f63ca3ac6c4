"""What the outside world saw. The engine never reads these files, and the judge trusts no other."""

import json
from collections import Counter
from pathlib import Path

EFFECTS = "effects"  # a line for each time that a command really ran
FINISHED = "finished"  # a byte for each run that has ended
STOP = "stop"


def append(path, data):
    """In one write, which a kill cannot tear."""
    with Path(path).open("ab", buffering=0) as file:
        file.write(data)


def note(worker, **entry):
    append(f"worker-{worker}.journal", json.dumps(entry).encode() + b"\n")


def entries(worker="*"):
    paths = Path().glob(f"worker-{worker}.journal")
    return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


def effects():
    """How often each (run, step) took effect."""
    return Counter(tuple(line.split()) for line in Path(EFFECTS).read_text().splitlines())


def finished():
    return Path(FINISHED).stat().st_size
