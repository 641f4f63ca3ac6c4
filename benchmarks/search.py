"""What a search costs with 10,000 entries, against 1,000, for queries with the same five hits.

    uv run python benchmarks/search.py

Both sizes are asked in turn, and each figure is a median of wall time. It exits 1 if a ratio is
over 3.
"""

import random
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path

from bythebook import Engine
from bythebook.domain.documents import Protocol, Step

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.helpers import sql
from support.postgres import Postgres

SIZES = (1_000, 10_000)
HITS = 5
ROUNDS = 200
LARGEST_RATIO = 3

CASES = {
    "a rare word": lambda catalog: catalog.search("walrus"),
    "a word's beginning": lambda catalog: catalog.search("walr"),
    "Chinese": lambda catalog: catalog.search("海象"),
    "rare, and a word in every entry": lambda catalog: catalog.search("walrus service"),
    "match": lambda catalog: catalog.match("Mind the service: the walrus has escaped", limit=9),
}


def fill(catalog, size):
    """Entries of about 60 words, which are drawn as unevenly as those of real text."""
    rng = random.Random(1)
    vocabulary = ["".join(rng.choices("bcdfghkmnoptuv", k=7)) for _ in range(20_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))

    def words(count):
        return " ".join(rng.choices(vocabulary, cum_weights=weights, k=count))

    for number in range(size):
        planted = number % (size // HITS) == 0
        catalog.add(
            Protocol(
                kind="protocol",
                name=f"{words(2)} {number}",
                description=f"{words(10)} service {'walrus 喂养海象' * planted}",
                triggers=("walrus escaped" if planted else words(2),),
                steps=tuple(Step(title=words(8)) for _ in range(6)),
            )
        )


def measure(ask, catalogs):
    seconds = [[] for _ in catalogs]
    for _ in range(ROUNDS):
        for catalog, taken in zip(catalogs, seconds, strict=True):
            began = time.perf_counter()
            found = ask(catalog)
            taken.append(time.perf_counter() - began)
            assert len(found) == HITS
    return map(statistics.median, seconds)


def main():
    ratios = []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(Postgres())
        stores = {
            "SQLite": [folder / f"{size}.db" for size in SIZES],
            "Postgres": [postgres.new_store() for _ in SIZES],
        }
        print(f"{'':42}{SIZES[0]:>9,}{SIZES[1]:>10,}  ratio")
        for store, places in stores.items():
            catalogs = [stack.enter_context(Engine(place)).catalog for place in places]
            for catalog, size, place in zip(catalogs, SIZES, places, strict=True):
                fill(catalog, size)
                if store == "Postgres":
                    sql(place, "ANALYZE")  # as autovacuum soon would
            for case, ask in CASES.items():
                small, large = measure(ask, catalogs)
                ratios.append(large / small)
                times = f"{small * 1000:6.2f} ms {large * 1000:6.2f} ms"
                print(f"{store:9}{case:33}{times} {ratios[-1]:6.2f}", flush=True)
    return max(ratios) > LARGEST_RATIO


if __name__ == "__main__":
    sys.exit(main())
