"""A model that makes the moves it is given, and remembers what it was shown."""

from copy import deepcopy
from itertools import count
from typing import NamedTuple

_numbers = count(1)


class Call(NamedTuple):
    tool: str
    arguments: dict
    id: str


def call(tool, **arguments):
    return Call(tool, arguments, f"call_{next(_numbers)}")


def start(name="Deploy"):
    return call("protocol", op="start", name=name)


def done(index):
    return call("todo", op="update", index=index, status="done", validation="I saw it")


def finish():
    return call("protocol", op="finish", report="All is well")


class Script:
    """A move is a text, which tries to end the turn; a call; or a list of calls made at once."""

    def __init__(self, *moves):
        self.moves = moves
        self.shown = []  # before each move, all the text that the host gave the model
        self.requests = []  # the same as a list of its parts, where a driver gives them

    def move(self, shown, request=()):
        """Returns a text, or a list of calls."""
        assert not self.is_over, f"the host went on after the last move, with:\n{shown}"
        self.shown.append(shown)
        self.requests.append(deepcopy(request))
        move = self.moves[len(self.shown) - 1]
        return [move] if isinstance(move, Call) else move

    @property
    def is_over(self):
        return len(self.shown) == len(self.moves)

    def after(self, move):
        """The lines that the host showed after this move, less those it had shown before it."""
        at = self.moves.index(move)
        new = self.shown[at + 1].splitlines()
        for line in self.shown[at].splitlines():
            if line in new:
                new.remove(line)
        return "\n".join(new)
