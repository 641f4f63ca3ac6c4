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


def measure(engine: Engine) -> None:
    engine.catalog.add(f"---\n{json.dumps(PROTOCOL)}\n---\n")
    session, stepping = engine.session("calls", watched=True), engine.session("steps", watched=True)
    run, numbers, steps = session.start("Release"), count(), count()

    def shell() -> tuple[str, dict]:
        """No two lines are alike, so each is parsed."""
        return "Bash", {"command": f"grep -rn item{next(numbers)} src | head"}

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
            "warming": lambda: seconds(session.reminder),
            "reminder": lambda: seconds(session.reminder),
            "before a tool": lambda: seconds(lambda: session.before_tool(*look_up())),
            "before a shell line": lambda: seconds(lambda: session.before_tool(*shell())),
        },
        ROUNDS,
    )
    assert [call.outcome for call in engine.audit.calls(run.id)] == ["ok"] * 2 * ROUNDS
    for kind in ("a tool", "a shell line"):
        before, after = taken[f"before {kind}"], taken[f"after {kind}"]
        print_ratio(f"`before_tool` for {kind}, to a reminder", before, taken["reminder"], "1")
        print_ratio(f"`after_tool` for {kind}, to a step", after, taken["step"], "1")


if __name__ == "__main__":
    print(RATIOS)
    with folder_on_disk() as folder, Engine(folder / "store.db") as engine:
        measure(engine)
