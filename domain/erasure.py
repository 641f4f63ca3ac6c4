"""When a stream's free text may be erased."""

from bythebook.domain.errors import Refused
from bythebook.domain.events import Erased, EventMetadata
from bythebook.domain.guard.holds import CallHold
from bythebook.domain.plan.state import Plan
from bythebook.domain.run.state import HoldStatus, ProtocolRun


def erase(state: object, reason: str, metadata: EventMetadata) -> Erased:
    """An open run still needs its parameters and its folder, so neither it nor its plan can be."""
    if not reason.strip():
        raise Refused("reason_required", "Erasing needs a reason, which stays in the log.")
    open_run = state.run_id if isinstance(state, Plan) else None
    if isinstance(state, ProtocolRun) and state.running:
        open_run = state.id
    if open_run:
        raise Refused(
            "run_open", f"Run {open_run[:8]} is still open. Finish, cancel or fail it, then erase."
        )
    if isinstance(state, CallHold) and state.status is HoldStatus.OPEN:
        raise Refused("held", f"Hold {state.id[:8]} still shows a call. Answer it, then erase.")
    return Erased(**metadata, reason=reason)
