"""The public home of unattended runs on Temporal."""

from bythebook.adapters.temporal import Worker, submit

__all__ = ["Worker", "submit"]
