"""Tests for your own protocols and programs, on the real engine with nothing real around it."""

from bythebook.adapters.extras import needs
from bythebook.simulation.clock import ManualClock
from bythebook.simulation.runner import Crash, ScriptedRunner
from bythebook.simulation.sandbox import Sandbox
from bythebook.simulation.world import Attempt

with needs("testing"):
    from bythebook.testing.fixtures import sandbox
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
