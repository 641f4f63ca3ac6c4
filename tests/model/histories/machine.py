"""Plays a history, and shrinks one that breaks a law.

Hypothesis is not used here. It spends most of its examples on near copies of earlier ones, and
the rare things that must be reached need histories that differ.
"""

import random
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import yaml

from bythebook import Refused
from bythebook.testing.dice import Dice
from model.histories import continuations, laws, moves, policy  # noqa: F401 (each registers its own)
from model.histories.protocols import Author
from model.histories.world import World

MOVES = 60
SHRINKING_SECONDS = 15  # of the processor's time


class History(NamedTuple):
    """The bytes from which every choice is read. A missing or zero byte is the usual choice."""

    number: int
    text: bytes  # for the protocols
    start: bytes
    moves: tuple[bytes, ...]

    @classmethod
    def numbered(cls, number):
        luck = random.Random(number).randbytes
        return cls(number, luck(300), luck(24), tuple(luck(24) for _ in range(MOVES)))

    def simpler(self, size):
        """Its like, with that many moves left out, or that many choices made the usual way."""
        text, made = self.text.rstrip(b"\0"), self.moves
        for at in reversed(range(0, len(made), size)):
            yield lambda h, at=at: h._replace(moves=h.moves[:at] + h.moves[at + size :])
        for at in reversed(range(0, len(text), size)):
            yield lambda h, at=at: h._replace(text=h.text[:at] + bytes(size) + h.text[at + size :])


def check(history, reached):
    if broken := _broken_by(history, reached):
        broken = _shrunk(history, broken)
        broken.add_note(f"It was shrunk from history {history.number}.")
        raise broken


def _shrunk(history, broken):
    deadline = time.process_time() + SHRINKING_SECONDS
    for size in (32, 8, 2, 1, 1):
        for simplify in history.simpler(size):
            if (simpler := simplify(history)) != history and time.process_time() < deadline:
                also = _broken_by(simpler, Counter())
                if also and _place_of(also) == _place_of(broken):
                    history, broken = simpler, also
    return broken


def _place_of(error):
    return traceback.extract_tb(error.__traceback__)[-1][:2]


def _broken_by(history, reached):
    """The error that it ends in, with its story, if there is one."""
    dice = Dice(history.start)
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:
        world = World(Author(history.text).protocols(), folder, not dice.one_in(6), reached)
        with world.sandbox:
            try:
                _play(world, dice, history.moves)
            except Exception as error:
                written = yaml.safe_dump(world.protocols, default_flow_style=None, sort_keys=False)
                error.add_note("\n".join([written, f"Watched: {world.watched}", *world.story]))
                return error
    return None


def _play(world, dice, lucks):
    try:
        world.publish()
    except Refused as refusal:
        if "never" not in refusal.message:  # lint rightly refuses a branch that is never taken
            raise
        return
    world.reached["histories", "played"] += 1
    world.dice, world.meanwhile = dice, lambda: _meanwhile(world)
    moves.set_the_role(world)
    moves.call_a_tool(world)  # an agent need never start the protocol
    moves.start(world)
    world.look()
    if dice.one_in(8):
        moves.get_out_of_the_run_and_call_anyway(world)
    for luck in lucks:
        _move(world, Dice(luck))
    _bring_to_an_end(world)
    laws.judge_record(world)
    policy.the_log_has_each_call_and_no_false_end(world)


def _move(world, dice):
    world.dice, move = dice, dice.any(moves.MOVES)
    if dice.one_in(10):
        world.sandbox.crash_at_commit(dice.any(range(1, 5)), after=dice.one_in(2))
    move(world)
    world.sandbox.crash_at_commit(None)
    world.look()


def _meanwhile(world):
    """Others act while a command runs, and their own processes do not crash."""
    if not world.second_engine and world.dice.one_in(6):
        world.story.append("Meanwhile:")
        world.second_engine = world.operator.acting_as("agent")
        world.dice.any(moves.MEANWHILE)(world)
        world.second_engine = None


def _bring_to_an_end(world):
    """From wherever a history has left it, willing people can end a run."""
    world.dice = Dice()
    moves.set_the_role(world)
    for _ in range(10 * len(world.run.steps) + 100):
        if world.run.status != "running":
            return
        moves.go_on(world)
        world.look()
    raise AssertionError("The run is stuck.")
