"""The shipped state machine, on generated protocols and with no store. `make soak` runs more."""

import os
import sys

from hypothesis import note, reject
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant

from bythebook.domain import validation
from bythebook.simulation.players import Players
from bythebook.testing import ProtocolMachine
from bythebook.testing.dice import Dice
from bythebook.testing.machine import LUCK
from model.laws import JudgedWorld
from model.protocols import Author

SOAK = int(os.environ.get("BYTHEBOOK_TEST_SOAK", 0))
BATCH = 100


def generated(luck):
    """None in the rare case that lint refuses it, as for a branch that is never taken."""
    protocols = Author(luck).protocols()
    used = {each.name: each for each in protocols}
    found = (f for each in protocols for f in validation.findings(each, used))
    return protocols if all(finding.severity == "warning" for finding in found) else None


def bring_to_an_end(world):
    """From wherever a history has left it, willing players can end a run."""
    world.meanwhile = bool
    world.operator.set_role("ops", "allow")
    world.choose = lambda question: question.options[0]
    for _ in range(20 * len(world.run.step_ids) + 100):
        if not world.run.running:
            return
        Players(world).go_on()
        world.judge()
    raise AssertionError("The run is stuck.")


class Machine(ProtocolMachine):
    overrides, runs = True, 2

    def __init__(self, seen):
        super().__init__()
        self.seen = seen

    @initialize(text=st.binary(min_size=300, max_size=300), luck=LUCK)
    def start(self, text, luck):
        self.protocols = generated(text) or reject()
        dice = Dice(luck[::-1])
        self.is_watched, self.is_audited = not dice.one_in(5), dice.one_in(20)  # an audit is slow
        self.seen["histories", ""] += 1
        super().start(luck)

    def make_world(self):
        for each in self.protocols:
            note(str(each.model_dump(exclude_defaults=True)))
        world = JudgedWorld(self.protocols, self.choose, self.seen)
        world.watched = self.is_watched
        return world

    @invariant()
    def the_laws_hold(self):
        self.world.judge()

    def teardown(self):
        try:
            if hasattr(self, "world") and sys.exc_info()[0] is None:
                bring_to_an_end(self.world)
                self.world.check_replay()
                if self.is_audited:
                    self.world.check_audit()
        finally:
            super().teardown()
