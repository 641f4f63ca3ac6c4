"""What watching the agent's own tool calls costs, beside a reminder and a step."""

import json
from itertools import count

from measuring import NOTE, RATIOS, folder_on_disk, medians, print_ratio, seconds

from bythebook import Engine

ROUNDS = 300
LAST = {"title": "Publish", "unlocks": ["publish", "Bash(twine upload *)"], "done_by": "publish"}
PROTOCOL = {
    "name": "Release",
    "steps": [*(f"Do item {number}" for number in range(1, 10)), LAST],
    "forbids": ["Bash(git push --force*)", "Edit(policies/**)"],
}


def warm(work) -> float:
    work()
    return seconds(work)


def measure(engine: Engine) -> None:
    engine.catalog.add(f"---\n{json.dumps(PROTOCOL)}\n---\n")
    session, stepping = engine.session("calls", watched=True), engine.session("steps", watched=True)
    run, numbers, steps = session.start("Release"), count(), count()

    def shell() -> tuple[str, dict]:
        """No two lines are alike, so that no cache has the answer."""
        return "Bash", {"command": f"git grep -n item{next(numbers)} src | head"}

    def near_miss() -> tuple[str, dict]:
        """It has every word of a pattern, so only the parser can tell that it is harmless."""
        return "Bash", {"command": f"grep -n 'git push --force' item{next(numbers)} | head"}

    def look_up() -> tuple[str, dict]:
        return "look_up", {"id": next(numbers)}

    def step() -> float:
        if next(steps) % 9 == 0:
            if stepping.status():
                stepping.cancel("It is at the last step")
            stepping.start("Release")
        index = next(each.index for each in stepping.todo() if each.status == "pending")
        return seconds(lambda: stepping.update(index, "done", NOTE))

    taken = medians(
        {
            "step": step,
            "after a tool": lambda: seconds(lambda: session.after_tool(*look_up())),
            "after a shell line": lambda: seconds(lambda: session.after_tool(*shell())),
            "reminder": lambda: warm(session.reminder),
            "before a tool": lambda: warm(lambda: session.before_tool(*look_up())),
            "before a shell line": lambda: warm(lambda: session.before_tool(*shell())),
            "before a near miss": lambda: warm(lambda: session.before_tool(*near_miss())),
        },
        ROUNDS,
    )
    assert [call.outcome for call in engine.audit.calls(run.id)] == ["ok"] * 2 * ROUNDS
    for kind in ("a tool", "a shell line"):
        before, after = taken[f"before {kind}"], taken[f"after {kind}"]
        print_ratio(f"`before_tool` for {kind}, to a reminder", before, taken["reminder"], "1")
        print_ratio(f"`after_tool` for {kind}, to a step", after, taken["step"], "1")
    what = "`before_tool` for a line that quotes a locked command, to a reminder"
    print_ratio(what, taken["before a near miss"], taken["reminder"], "1")


if __name__ == "__main__":
    print(RATIOS)
    with folder_on_disk() as folder, Engine(folder / "store.db") as engine:
        measure(engine)
