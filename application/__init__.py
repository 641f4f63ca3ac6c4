"""Run procedures exactly as agreed, and prove what ran.

The names in `__all__` are the public Python interface. They load on first use, because a hook
starts a process for every call and often needs none of them.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bythebook.aio import AsyncEngine as AsyncEngine
    from bythebook.aio import AsyncSession as AsyncSession
    from bythebook.audit.exporting import verify_bundle as verify_bundle
    from bythebook.clock import Clock as Clock
    from bythebook.commands.runner import Command as Command
    from bythebook.commands.runner import CommandResult as CommandResult
    from bythebook.domain.catalog.entries import SourceFile as SourceFile
    from bythebook.domain.errors import Refused as Refused
    from bythebook.domain.errors import StoreUnavailable as StoreUnavailable
    from bythebook.domain.history import HistoryEntry as HistoryEntry
    from bythebook.domain.tasks.reports import TaskReport as TaskReport
    from bythebook.engine import Engine as Engine
    from bythebook.projections.catalog import Entry as Entry
    from bythebook.projections.catalog import Listing as Listing
    from bythebook.projections.catalog import Proposal as Proposal
    from bythebook.projections.context import Work as Work
    from bythebook.projections.repeats import is_news as is_news
    from bythebook.projections.tasks import Manifest as Manifest
    from bythebook.projections.tasks import Task as Task
    from bythebook.projections.views import Hold as Hold
    from bythebook.projections.views import Run as Run
    from bythebook.projections.views import Step as Step
    from bythebook.runs.worker import Watcher as Watcher
    from bythebook.session import Session as Session
    from bythebook.tools.tool import Tool as Tool
    from bythebook.tools.tool import ToolResult as ToolResult

_HOMES = {
    "AsyncEngine": "aio",
    "AsyncSession": "aio",
    "Clock": "clock",
    "Command": "commands.runner",
    "CommandResult": "commands.runner",
    "Engine": "engine",
    "Entry": "projections.catalog",
    "HistoryEntry": "domain.history",
    "Hold": "projections.views",
    "Listing": "projections.catalog",
    "Proposal": "projections.catalog",
    "Manifest": "projections.tasks",
    "Refused": "domain.errors",
    "Run": "projections.views",
    "Session": "session",
    "SourceFile": "domain.catalog.entries",
    "Step": "projections.views",
    "StoreUnavailable": "domain.errors",
    "Task": "projections.tasks",
    "TaskReport": "domain.tasks.reports",
    "Tool": "tools.tool",
    "ToolResult": "tools.tool",
    "Watcher": "runs.worker",
    "Work": "projections.context",
    "is_news": "projections.repeats",
    "verify_bundle": "audit.exporting",
}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _HOMES:
            raise AttributeError(f"module 'bythebook' has no attribute {name!r}")
        return getattr(import_module(f"bythebook.{_HOMES[name]}"), name)
