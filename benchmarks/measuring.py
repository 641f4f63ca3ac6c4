"""What the benchmarks share. Speed is only ever compared within one run, with turns taken."""

import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))  # for the servers that the tests know how to start

NOTE = "Seen in the deploy log at 10:02, all ok."  # 40 characters
RATIOS = "| | figures | ratio | target |\n|---|---|---|---|"  # heads the lines of print_ratio


def protocol(name: str, steps: int) -> str:
    """It has a lock and a forbidden call, as one that is worth enforcing does."""
    listed = "".join(f"  - Do item {number}\n" for number in range(1, steps))
    last = "  - {title: Publish, unlocks: Bash(twine upload *)}\n"
    rules = "forbids: Bash(git push --force*)\n"
    return f"---\nkind: protocol\nname: {name}\n{rules}steps:\n{listed}{last}---\n"


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def medians(samplers: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Each sampler takes one turn a round, so a slow moment of the machine slows all alike."""
    samples: dict[str, list[float]] = {name: [] for name in samplers}
    for _ in range(rounds):
        for name, sample in samplers.items():
            samples[name].append(sample())
    return {name: statistics.median(taken) for name, taken in samples.items()}


def print_ratio(what: str, ours: float, other: float, target: str, unit: str = "ms") -> None:
    scale = 1000 if unit == "ms" else 1
    figures = f"{ours * scale:,.3f} / {other * scale:,.3f}".replace(".000", "")
    print(f"| {what} | {figures} {unit} | {ours / other:.2f} | {target} |", flush=True)


@contextmanager
def folder_on_disk() -> Iterator[Path]:
    """Not the system's temporary folder, which may be in memory, where a sync is free."""
    with TemporaryDirectory(prefix=".bench-", dir=ROOT) as folder:
        yield Path(folder)
