"""Watching a run that a server drives."""

import threading
from collections.abc import Callable

from bythebook.dispatch.transport import Transport
from bythebook.domain.errors import BrokenChain, StoreUnavailable
from bythebook.domain.progress import OPEN
from bythebook.domain.run.actions import ActionKind
from bythebook.projections.views import Run
from bythebook.runs.operator import Operator
from bythebook.runs.worker import Watcher

_POLL_SECONDS = 0.5


def watch(
    transport: Transport,
    run: Run,
    watcher: Watcher,
    leave: threading.Event,
    is_enough: Callable[[Run], bool],
) -> Run:
    """The watcher hears of steps as they close. Their output is on the record."""
    closed = {step.step_id for step in run.steps if step.status not in OPEN}
    while run.status == "running" and not (leave.is_set() or is_enough(run)):
        if run.holds or run.next_action is ActionKind.SLEEP:
            watcher.waiting(run)
        transport.clock.sleep(_POLL_SECONDS, leave)
        try:
            run = Operator(transport).run(run.id)
        except StoreUnavailable as error:  # a server that restarts takes the run up again
            if error.code == BrokenChain.code:
                raise
        for step in run.steps:
            if step.status not in OPEN and step.step_id not in closed:
                closed.add(step.step_id)
                watcher.ended(step)
    return run
