"""What the folder held when each step's command and check passed."""

from collections.abc import Iterable

from bythebook.domain.run.holds import named
from bythebook.domain.run.state import ProtocolRun

_NAMED = 10


def proven_on(run: ProtocolRun) -> dict[str, list[str]]:
    """For each closed step, in order. One that was done again counts only as it last was."""
    latest = {run.instances[step].name: step for step in (*run.step_ids, *run.post_check_ids)}
    return {
        step: seen
        for step in latest.values()
        if not run.is_open(step)
        if (seen := [each[step] for each in (run.ran_on, run.checked_on) if step in each])
    }


def proven_elsewhere(run: ProtocolRun, content: str | None) -> list[str]:
    return [step for step, seen in proven_on(run).items() if set(seen) != {content}]


def warning(run: ProtocolRun, now: str | None) -> str:
    """For whoever is about to build on those steps. With no `now`, the last that was seen."""
    now = now or next((seen[-1] for seen in reversed(proven_on(run).values())), None)
    steps = proven_elsewhere(run, now) if now else []
    return f"Not proven on the files as they are now: {listed(run, steps)}." if steps else ""


def listed(run: ProtocolRun, steps: Iterable[str]) -> str:
    names = [
        named(run, step) + " (carried over)" * bool(run.progress_of(step).carried) for step in steps
    ]
    more = f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)
    return ", ".join(names[:_NAMED]) + more
