"""A whole guarded call with its synced record, beside Edictum's with a log that is not synced."""

import asyncio
import json
import time
from itertools import count

from edictum import Edictum
from edictum.audit import FileAuditSink
from measuring import RATIOS, folder_on_disk, medians, print_ratio, seconds

from bythebook import Engine

ROUNDS, WORN = 1000, 10_000
CALL = "tool3", {"amount": 5}
CALLS_A_SESSION = 100  # Edictum refuses a session's calls after a few hundred


def ours(engine: Engine, rules: int, session_of):
    listed = [{"tool": f"tool{n}", "require": "args.amount <= 100"} for n in range(rules)]
    engine.catalog.add(f"kind: policy\nname: Bench\nrules: {json.dumps(listed)}")
    assert engine.session("proof").before_tool("tool3", {"amount": 500})
    numbers = count()

    def call() -> None:
        session = session_of(next(numbers))
        assert session.before_tool(*CALL) is None
        session.after_tool(*CALL, result="ok")

    return call


def edictum(folder, loop):
    rules = [
        {
            "id": f"r{n}",
            "type": "pre",
            "tool": f"tool{n}",
            "when": {"args.amount": {"gt": 100}},
            "then": {"action": "block", "message": "no"},
        }
        for n in range(20)
    ]
    head = {"apiVersion": "edictum/v1", "kind": "Ruleset", "metadata": {"name": "bench"}}
    (file := folder / "rules.yaml").write_text(
        json.dumps(head | {"defaults": {"mode": "enforce"}, "rules": rules})
    )
    guard = Edictum.from_yaml(file, audit_sink=FileAuditSink(folder / "log.jsonl"))
    assert guard.evaluate("tool3", {"amount": 500}).decision == "block"
    numbers = count()

    async def timed() -> float:
        session, began = f"s{next(numbers) // CALLS_A_SESSION}", time.perf_counter()
        await guard.run(*CALL, lambda **_: "ok", session_id=session)
        return time.perf_counter() - began

    return lambda: loop.run(timed())


def fresh_sessions(engine: Engine):
    sessions = [engine.session(f"s{n}") for n in range(ROUNDS // CALLS_A_SESSION + 1)]
    return lambda number: sessions[number // CALLS_A_SESSION]


if __name__ == "__main__":
    with folder_on_disk() as folder, asyncio.Runner() as loop:
        few, many, worn = (Engine(folder / f"{name}.db") for name in ("few", "many", "worn"))
        long_session = worn.session("long")
        calls = {
            "few": ours(few, 20, fresh_sessions(few)),
            "many": ours(many, 1000, fresh_sessions(many)),
            "worn": ours(worn, 20, lambda _: long_session),
        }
        for _ in range(WORN):
            calls["worn"]()
        samplers = {name: lambda call=call: seconds(call) for name, call in calls.items()}
        taken = medians(samplers | {"edictum": edictum(folder, loop)}, ROUNDS)
        assert len(worn.audit.calls(session="long")) == WORN + ROUNDS
        print(RATIOS)
        print_ratio("A call under 20 rules, to Edictum's", taken["few"], taken["edictum"], "1")
        print_ratio("Under 1,000 rules, to 20", taken["many"], taken["few"], "1.3")
        print_ratio("After 10,000 calls, to a new session", taken["worn"], taken["few"], "1.3")
        for engine in (few, many, worn):
            engine.close()
