"""Noting the git commit at which a run starts and stops. No step in between looks at it."""

from collections.abc import Callable

from bythebook import wiring
from bythebook.dispatch.policy import CallerPolicy
from bythebook.domain.events import Decision
from bythebook.domain.run.events import Cancelled, Failed, Finished, RollbackBegan, Started

_NOTED = (Started, Finished, Cancelled, RollbackBegan, Failed)


def noting(rule: Callable[..., Decision], policy: CallerPolicy) -> Callable[..., Decision]:
    return lambda run, *given: noted(rule(run, *given), run.folder, policy)


def noted(decision: Decision, folder: str, policy: CallerPolicy) -> Decision:
    """A server never looks into a caller's folder. It takes their word, and records that it did."""
    for event in decision:
        if isinstance(event, _NOTED) and not policy.rehearses:
            checkout, told = None, policy.checkouts.get(folder)
            if policy.allows_commands_in(folder):
                checkout = wiring.git.checkout_of(folder, with_tree=True)
            elif told:
                checkout = told.model_copy(update={"reported": True})
            yield event.model_copy(update={"checkout": checkout}) if checkout else event
        else:
            yield event
