"""Unattended runs across machines. Temporal queues, times and wakes; the store stays the record."""

from bythebook.adapters.extras import needs

with needs("temporal"):
    from bythebook.adapters.temporal.worker import Worker
    from bythebook.adapters.temporal.workflow import submit

__all__ = ["Worker", "submit"]
