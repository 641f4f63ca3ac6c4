"""What a run needs next. The executor, the reminder and the pages all ask here."""

from enum import StrEnum
from typing import NamedTuple

from bythebook.domain.run.state import ProtocolRun


class ActionKind(StrEnum):
    EXECUTE = "execute"  # these steps' commands
    VERIFY = "verify"  # these steps need only their check
    ASK_PERSON = "ask_person"  # to do these steps, or to answer for these post-checks
    ANSWER = "answer"  # the run's question
    DECIDE = "decide"  # the engine must run a condition or read pinned files, where the run is
    SLEEP = "sleep"  # until the run's `due_at`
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
    if point := run.undecided:
        return Action(ActionKind.DECIDE if run.question is None else ActionKind.ANSWER, (point.id,))
    if current := run.current:
        return _for_steps(run, current)
    # An agent's report answers for these. The executor cannot, so it needs a person.
    unproven = [s for s in run.post_check_ids if run.is_open(s) and not run.spec(s).check]
    return Action(ActionKind.ASK_PERSON, tuple(unproven)) if unproven else Action(ActionKind.FINISH)


def _for_steps(run: ProtocolRun, current: list[str]) -> Action:
    if unasked := tuple(filter(run.lacks_approval, current)):
        return Action(ActionKind.DECIDE, unasked)
    ready = tuple(step for step in current if not run.waits_until(step))
    if commands := tuple(step for step in ready if run.spec(step).run):
        return Action(ActionKind.EXECUTE, commands)
    if checks := tuple(step for step in ready if _needs_only_its_check(run, step)):
        return Action(ActionKind.VERIFY, checks)
    return Action(ActionKind.ASK_PERSON, ready) if ready else Action(ActionKind.SLEEP, (*current,))


def _needs_only_its_check(run: ProtocolRun, step: str) -> bool:
    spec = run.spec(step)
    is_only_a_wait = spec.wait and not (spec.outputs or spec.done_by or spec.unlocks)
    return bool(spec.check and (is_only_a_wait or run.instances[step].only_verifies))
