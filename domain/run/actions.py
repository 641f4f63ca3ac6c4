"""What a run needs next. The executor, the reminder and the pages all ask here."""

from enum import StrEnum
from typing import NamedTuple

from bythebook.domain.run.state import ProtocolRun


class ActionKind(StrEnum):
    EXECUTE = "execute"  # these steps' commands
    ASK_PERSON = "ask_person"  # to do these steps, or to answer for these post-checks
    WAIT = "wait"  # the run is held, or has ended
    FINISH = "finish"
    FAIL = "fail"


class Action(NamedTuple):
    kind: ActionKind
    steps: tuple[str, ...] = ()


def next_action(run: ProtocolRun) -> Action:
    if run.running and run.failed_step:
        return Action(ActionKind.FAIL)
    if run.holds or not run.running:
        return Action(ActionKind.WAIT)
    current = run.current
    if commands := tuple(step for step in current if run.spec(step).run):
        return Action(ActionKind.EXECUTE, commands)
    if steps := current or _unproven_post_checks(run):
        return Action(ActionKind.ASK_PERSON, tuple(steps))
    return Action(ActionKind.FINISH)


def _unproven_post_checks(run: ProtocolRun) -> list[str]:
    """An agent's report answers for these. The executor cannot, so it needs a person."""
    return [step for step in run.post_check_ids if run.is_open(step) and not run.spec(step).check]
