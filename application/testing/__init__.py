"""Tests for your own protocols and programs, on the real engine with nothing real around it."""

from collections.abc import Iterator

from bythebook.adapters.extras import needs
from bythebook.simulation.sandbox import Sandbox
from bythebook.simulation.stand_ins import Crash, ManualClock, ScriptedRunner
from bythebook.simulation.world import Attempt

with needs("testing"):
    import pytest

    from bythebook.testing.machine import ProtocolMachine

__all__ = [
    "Attempt",
    "Crash",
    "ManualClock",
    "ProtocolMachine",
    "Sandbox",
    "ScriptedRunner",
    "sandbox",
]


@pytest.fixture
def sandbox() -> Iterator[Sandbox]:
    """A throwaway `engine`, with a `clock` to move and a scripted `runner`.

    Import it into a conftest.py to use it.
    """
    with Sandbox() as made:
        yield made
