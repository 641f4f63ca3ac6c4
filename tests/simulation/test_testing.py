"""What `bythebook.testing` gives a user."""

import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import invariant, run_state_machine_as_test

from bythebook.testing import ProtocolMachine, Sandbox
from support.helpers import protocol, refused

PAY = {"title": "Pay", "run": "./pay"}


def look_for_a_second_payment(step):
    class Payments(ProtocolMachine):
        protocol = protocol_with(step)

        @invariant()
        def nobody_is_paid_twice(self):
            assert self.times("Pay") <= 1

    phases = Phase.generate, Phase.shrink
    tries = settings(max_examples=40, stateful_step_count=15, derandomize=True, phases=phases)
    run_state_machine_as_test(Payments, settings=settings(tries, deadline=None))


def protocol_with(step):
    return protocol("Check the order", step)


def test_a_broken_invariant_is_shrunk_to_a_short_history():
    with pytest.raises(AssertionError) as caught:
        look_for_a_second_payment(PAY | {"idempotent": True})
    notes = "\n".join(caught.value.__notes__)
    assert notes.count("state.move(") <= 4
    assert "crash" in notes.partition("What happened:")[2]


def test_a_sound_protocol_keeps_its_invariant():
    look_for_a_second_payment(PAY)


def test_the_clock_ends_a_wait_and_the_runner_fails_as_scripted():
    with Sandbox() as sandbox:
        sandbox.engine.catalog.add(protocol({"title": "Soak", "wait": "1h"}, PAY))
        sandbox.runner.on("./pay", 1)
        session = sandbox.engine.session("chat")
        session.start("Deploy")
        with refused("waiting"):
            session.update(1, "done", "Long enough")
        sandbox.clock.advance(3600)
        assert session.call("protocol", {"op": "execute"}).code == "command_failed"
        assert sandbox.runner.ran == ["./pay"]
