"""Whether a long loop or a wide group makes each step dearer."""

import itertools
import json

from measuring import NOTE, RATIOS, folder_on_disk, medians, print_ratio, seconds

from bythebook import Engine

ROUNDS = 5
LOOP = {"title": "Do {{ item }}", "for_each": {"item": "items"}}
SESSIONS = map(str, itertools.count())


def add(engine: Engine, name: str, *steps: dict, **fields: object) -> None:
    engine.catalog.add(f"---\n{json.dumps({'name': name, 'steps': steps, **fields})}\n---\n")


def mean_step(engine: Engine, items: int) -> float:
    """Over 1,000 steps either way, so that both have their share of checkpoints and snapshots."""
    taken = 0.0
    for _ in range(1000 // items):
        session = engine.session(next(SESSIONS))
        session.start("Loop", {"items": ",".join(map(str, range(items)))})
        for index in range(1, items + 1):
            taken += seconds(lambda: session.update(index, "done", NOTE))  # noqa: B023
    return taken / 1000


def one_approval(engine: Engine, width: int) -> float:
    holds = engine.session(next(SESSIONS)).start(f"Group of {width}").holds[:20]
    return seconds(lambda: [engine.answer(hold.id, "approve") for hold in holds]) / len(holds)


def main() -> None:
    print(RATIOS)
    with folder_on_disk() as folder, Engine(folder / "store.db") as engine:
        add(engine, "Loop", LOOP, params={"items": {}})
        taken = medians({str(n): lambda n=n: mean_step(engine, n) for n in (10, 1000)}, ROUNDS)
        print_ratio(
            "A step of a 1,000-item loop, to a 10-item one", taken["1000"], taken["10"], "1.5"
        )
        for width in (100, 1000):
            members = (
                {"title": f"Do {n}", "approval": True, "parallel": "all"} for n in range(width)
            )
            add(engine, f"Group of {width}", *members)
        taken = medians({str(n): lambda n=n: one_approval(engine, n) for n in (100, 1000)}, ROUNDS)
        print_ratio(
            "An approval in a group of 1,000, to one of 100", taken["1000"], taken["100"], "10"
        )


if __name__ == "__main__":
    main()
