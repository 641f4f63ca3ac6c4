"""Everything that can happen to a run, and what each event does to its state."""

# ruff: noqa: F403 (an event is declared once, in its own module)

from bythebook.domain.run.events.calls import *
from bythebook.domain.run.events.execution import *
from bythebook.domain.run.events.flow import *
from bythebook.domain.run.events.holds import *
from bythebook.domain.run.events.lifecycle import *
from bythebook.domain.run.events.steps import *
