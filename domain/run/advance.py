"""What follows any command on a run."""

from bythebook.domain.events import Decision
from bythebook.domain.roles import Roles
from bythebook.domain.run import holds
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import ProtocolRun


def advance(run: ProtocolRun, roles: Roles, caller: Caller) -> Decision:
    """The next events that need nobody's say. Apply them and ask again, until there are none."""
    yield from holds.due(run, roles, caller)


def needs_roles(run: ProtocolRun) -> bool:
    return any(run.spec(step).role for step in run.current)
