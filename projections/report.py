"""The report, or the reason, that the executor writes when it ends a run."""

from collections import Counter

from bythebook.domain.run.holds import named
from bythebook.domain.run.state import ProtocolRun
from bythebook.domain.text import one_line
from bythebook.projections.views import after, skipped_after

_POST_CHECKS_NAMED = 50


def success(run: ProtocolRun) -> str:
    """Recorded only if every post-check that is still open passes its check."""
    steps = [(run.progress_of(step), after(skipped_after(run, step))) for step in run.step_ids]
    counts = Counter(f"{it.status} ({it.skip_cause or it.evidence}{ran})" for it, ran in steps)
    lines = ["Steps: " + ", ".join(f"{count} {how}" for how, count in counts.items()) + "."]
    for step in run.post_check_ids[:_POST_CHECKS_NAMED]:
        progress = run.progress_of(step)
        how = (
            "its check passed" if run.is_open(step) else f"{progress.status}, {progress.validation}"
        )
        lines.append(f"{named(run, step)}: {one_line(how)}")
    return "\n".join(lines)


def failure(run: ProtocolRun) -> str:
    assert run.failed_step
    how = run.progress_of(run.failed_step).validation or ""
    return f"{named(run, run.failed_step)} failed. {one_line(how, 1000)}".strip()
