"""Words for tests of conditions, loops and rollback."""

from pathlib import Path


def says(word, **more):
    """A step whose command writes a line to the trace."""
    return {"title": f"Say {word}".replace("$", ""), "run": f'echo "{word}" >> trace'} | more


def trace():
    return Path("trace").read_text().splitlines() if Path("trace").exists() else []


def outline(run):
    return [(step.text, step.skip_cause or step.status) for step in run.steps]


def held(run):
    return [(hold.kind, hold.step_id) for hold in run.holds]
