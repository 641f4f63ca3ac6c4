"""A Hypothesis state machine that drives a protocol through commands, mistakes and crashes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from hypothesis import note
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from bythebook import wiring
from bythebook.catalog.changes import document_of
from bythebook.domain.documents import Protocol
from bythebook.domain.errors import Refused
from bythebook.projections.views import Run
from bythebook.simulation.world import Attempt, Question, World
from bythebook.testing.dice import Dice
from bythebook.testing.moves import OVERRIDES, USUAL, Moves

Source = Path | str | Protocol

LUCK = st.binary(min_size=16, max_size=16)
_EVEN = ("if", "until", "value", "which")  # no answer to these is a mishap


class ProtocolMachine(RuleBasedStateMachine):
    """Subclass it, name a `protocol` and add invariants. pytest collects its `TestCase`.

    A protocol is a `Path` or a document's text. No command is run and no tool is called.
    """

    protocol: Source
    uses: Sequence[Source] = ()  # the protocols that it uses
    params: Mapping[str, str] = {}  # the others are made up
    overrides: ClassVar[bool] = False  # operators also waive steps and give answers that are untrue
    runs: ClassVar[int] = 1  # how many a history may have, one after another

    world: World
    moves: Moves

    @property
    def run(self) -> Run:
        """The latest run, as the engine shows it."""
        return self.world.operator.run(self.world.run.id)

    @property
    def effects(self) -> list[Attempt]:
        """All that really took effect, in order, whatever the log says."""
        return self.world.effects

    def times(self, title: str) -> int:
        """How often steps with this title really took effect."""
        return sum(effect.title == title for effect in self.effects)

    @initialize(luck=LUCK)
    def start(self, luck: bytes) -> None:
        self.world = self.make_world()
        self.moves = Moves(self.world)
        self.moves.dice = Dice(luck)
        if self.moves.players.start(self.params):
            raise self.world.refusal

    @rule(luck=LUCK)
    def move(self, luck: bytes) -> None:
        world, dice = self.world, Dice(luck)
        self.moves.dice, run = dice, world.run
        weights = USUAL | OVERRIDES if self.overrides else USUAL
        name = dice.any([name for name, weight in weights.items() for _ in range(weight)])
        if dice.one_in(8):
            world.crash_at_commit(dice.any(range(1, 6)), after=dice.one_in(2))
        if not run.running and name == "go_on" and len(world.runs) < self.runs:
            carries_over = run.status != "done" and dice.one_in(2)
            self.moves.players.start(self.params, run.id if carries_over else None)
        else:
            getattr(self.moves, name)()
        world.crash_at_commit(None)

    def make_world(self) -> World:
        return World([_read(each) for each in (self.protocol, *self.uses)], self.choose)

    def choose(self, question: Question) -> str:
        dice = self.moves.dice
        return (dice.any if question.kind in _EVEN else dice.mostly)(question.options)

    def teardown(self) -> None:
        if hasattr(self, "world"):
            note("\n".join(["What happened:", *self.world.story]))
            self.world.close()


def _read(source: Source) -> Protocol:
    document = document_of(wiring.files.read_bytes(source) if isinstance(source, Path) else source)
    if not isinstance(document, Protocol):
        raise Refused("not_a_protocol", f'"{document.name}" is a skill, which has no run to test.')
    return document
