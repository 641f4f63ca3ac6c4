"""A call gets the same verdict and leaves the same record, on the store or through a server.

Each side has two engines that take turns, so a copy of the rules or the facts is often stale.
"""

import os
import random
import re
from collections import Counter

import pytest

from bythebook import Engine, Refused
from support.helpers import policy, protocol

STORIES, MOVES = 6 + int(os.environ.get("BYTHEBOOK_TEST_SOAK", 0)), 60
TOKEN = "ghp_" + "a1B2" * 9
PATTERNS = ["pay", "Bash(pay *)", "Edit(docs/**)", {"tool": "pay", "args": {"id": "7"}}]
FACTS = {
    "orders": {"from": "look", "key": "args.id"},
    "spent": {"from": "pay", "value": "spent + args.sum", "initial": 0},
    "tested": {"from": "Bash(pytest *)", "value": "true", "initial": False, "until": "Edit(**)"},
}
DEMANDS = [
    {"require": "false", "if": "has(args.sum) && args.sum > 5"},
    {"require": "tested", "else": "Test it."},
    {"require": "orders[args.id].open"},
    {"require": "spent < 6 && session.user == 'ana'"},
    {"limit": {"max": 2}},
    {"limit": {"max": 6.5, "of": "args.sum", "per": "args.id", "within": "1h"}},
    {"approval": True},
    {"approval": "user"},
    {"approval": {"expires": "1h", "pins": ["plan.txt"]}},
]
LINES = [
    "pay 7",
    "pay 8",
    "pay 7 && mail",
    "pay 7; pay 7",
    "pytest",
    "pytest -q",
    "touch docs/a && pay 7",
]
RESULTS = [{"open": True}, '{"open": false}', {"open": True, "key": TOKEN}, "x" * 70_000, None]
MUST_BE_SAID = [
    *("'allow'", "'ask'", "has a limit", "waits for approval", "cannot be evaluated"),
    *("is locked", "forbidden", "Test it", "is done"),
]


def a_policy(dice):
    rules = [{"tool": dice.choice(PATTERNS)} | each for each in dice.sample(DEMANDS, 3)]
    return policy(*rules, facts=FACTS, mode=dice.choice(["enforce"] * 4 + ["observe"]))


def a_protocol(dice):
    own = dice.choice(["Bash(pay {{ order }})", {"tool": "pay", "args": {"id": "{{ order }}"}}])
    steps = [
        {"title": "Test", "done_by": "Bash(pytest *)", "forbids": dice.choice(PATTERNS)},
        {"title": "Pay", "unlocks": own, "done_by": own, "approval": dice.random() < 0.5},
    ]
    locks = dice.choice(["run", "run", "always"])
    return protocol(*steps[dice.randrange(2) :], params={"order": {}}, locks=locks)


def a_call(dice):
    order = {"id": dice.choice(["7", 7, "8", TOKEN]), "sum": dice.choice([1, 2.5, 6, "six"])}
    others = [("look", order), ("Write", {"file_path": "docs/a"})]
    shell = "Bash", {"command": dice.choice(LINES)}
    return dice.choice([("pay", order), ("pay", order), shell, shell, *others])


def play(seed, operator, agents, clock):
    """Yields all that anybody is told."""
    dice, call, under_way = random.Random(seed), ("pay", {}), []
    operator.catalog.add(a_policy(dice))
    operator.catalog.add(a_protocol(dice))
    if seed % 2:
        agents[0].session("chat", watched=True).start("Deploy", {"order": "7"})
    for _ in range(MOVES):
        session, move = dice.choice(agents).session("chat", watched=True), dice.random()
        if move < 0.5:
            call = call if dice.random() < 0.4 else a_call(dice)
            verdict = session.judge(*call, asking=dice.choice(["hold", "hold", "prompt"]))
            under_way += [call] * (verdict.decision != "deny")
            yield verdict.decision, verdict.text, str(verdict.rule), *verdict[3:]
        if under_way and dice.random() < 0.7:
            ok, made = dice.choice([True, True, True, False, None]), dice.random() < 0.9
            ending = under_way.pop(dice.randrange(len(under_way)))
            yield session.after_tool(*ending, ok, dice.choice(RESULTS), made=made)
        if move > 0.5:
            yield _another_move(dice, operator, session, clock)
    for logged in operator.audit.calls(session="chat"):
        yield logged.outcome, logged.tool, logged.args, logged.summary, str(logged.rule)
        yield logged.would_refuse, logged.despite_lock, logged.consent, logged.step_id


def _another_move(dice, operator, session, clock):
    def answer():
        for hold in sorted(operator.holds(), key=lambda hold: (hold.kind, hold.reason)):
            choice = hold.choices[0] if dice.random() < 0.8 else hold.choices[-1]
            operator.answer(hold.id, choice, note="So.", by="ben")

    moves = [
        *[answer] * 5,
        *[lambda: session.start("Deploy", {"order": "7"})] * 2,
        lambda: session.cancel("Enough"),
        session.new_turn,
        lambda: clock.advance(2000),
        lambda: operator.catalog.add(a_policy(dice)),
    ]
    try:
        dice.choice(moves)()
    except Refused as refusal:
        return refusal.code
    return None


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_local_and_remote_verdicts_agree(db, listening, clock, tmp_path):
    (tmp_path / "plan.txt").write_text("The plan")
    reached = Counter()
    for seed in range(STORIES):
        files = [tmp_path / f"{seed}-{side}.db" for side in "abb"]
        with Engine(files[0], clock=clock) as served, Engine(files[1], clock=clock) as here:
            server = listening.switch(served)
            clients = [server.remote("ana", runs_commands=True, clock=clock) for _ in "12"]
            with Engine(files[2], clock=clock) as other:
                local = _without_ids(play(seed, here, [here, other], clock))
            assert _without_ids(play(seed, served, clients, clock)) == local, f"Story {seed}"
        reached.update(each for each in MUST_BE_SAID if any(each in line for line in local))
    assert set(reached) == set(MUST_BE_SAID)


def _without_ids(told):
    return [re.sub(r"\b[0-9a-f]{8}\b", "ID", str(each)) for each in told]
