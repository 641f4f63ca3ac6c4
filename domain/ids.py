"""Ids that can be worked out. A hook needs them before it loads pydantic, so they stand apart."""

import hashlib


def derived_id(*parts: str) -> str:
    """The same UUID for the same parts, so that a stream can be found with no lookup."""
    digits = hashlib.sha256("\0".join(parts).encode()).hexdigest()
    return f"{digits[:8]}-{digits[8:12]}-8{digits[13:16]}-a{digits[17:20]}-{digits[20:32]}"


STANDING_LOCKS_ID = derived_id("standing locks")


def memory_id(user: str, session: str) -> str:
    return derived_id("calls", user, session)


def plan_id(user: str, session: str, *sub_agents: str) -> str:
    return derived_id("plan", user, session, *sub_agents)


def copy_mark(run_id: str) -> str:
    """A copy has only its source's events, so it marks unfinished runs among the heartbeats."""
    return f"copy of {run_id}"
