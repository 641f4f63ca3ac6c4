"""Noting the git commit at which a run starts and finishes. No step in between looks at it."""

from bythebook import wiring
from bythebook.dispatch.policy import CallerPolicy
from bythebook.domain.events import Decision
from bythebook.domain.run.events import Finished, Started


def noted(decision: Decision, folder: str, policy: CallerPolicy) -> Decision:
    """A server never looks into a caller's folder. It takes their word, and records that it did."""
    for event in decision:
        if isinstance(event, Started | Finished) and not policy.rehearses:
            checkout, told = None, policy.checkouts.get(folder)
            if policy.allows_commands_in(folder):
                checkout = wiring.git.checkout_of(folder, with_tree=True)
            elif told:
                checkout = told.model_copy(update={"reported": True})
            yield event.model_copy(update={"checkout": checkout}) if checkout else event
        else:
            yield event
