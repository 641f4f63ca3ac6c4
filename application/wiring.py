"""The one place where the application names its default adapters. Each loads on first use."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from bythebook.adapters import files as files
    from bythebook.adapters import formats as formats
    from bythebook.adapters import git as git
    from bythebook.adapters import locations as locations
    from bythebook.adapters import notary as notary
    from bythebook.adapters.hosts.memos import Memo
    from bythebook.audit.archive import Archive
    from bythebook.commands.runner import Command, CommandResult, Processes
    from bythebook.domain.tasks.reports import TaskReport
    from bythebook.persistence.store import Store
else:

    def __getattr__(name):
        if name not in ("files", "formats", "git", "locations", "notary"):
            raise AttributeError(name)
        return import_module(f"bythebook.adapters.{name}")


def open_store(db: str | os.PathLike[str] | None, timeout: float) -> "Store":
    from bythebook.adapters import locations, store

    db = locations.default_store() if db is None else db
    return store.open_store(db, timeout)


def place_of(db: str | os.PathLike[str] | None) -> str:
    from bythebook.adapters import locations

    return locations.whole(locations.default_store() if db is None else os.fspath(db))


def memo(*key: str) -> "Memo":
    from bythebook.adapters.hosts.memos import Memo

    return Memo(*key)


def store_in_memory() -> "Store":
    from bythebook.adapters.store.sqlite import InMemory

    return InMemory()


def archive_of(store: "Store") -> "Archive":
    """Both of our stores have all that an audit needs."""
    return cast("Archive", store)


def is_server(db: str | os.PathLike[str] | None) -> bool:
    named = os.environ.get("BYTHEBOOK_DB") if db is None else db
    return isinstance(named, str) and named.lower().startswith(("http://", "https://"))


def run_in_shell(command: "Command") -> "CommandResult":
    from bythebook.adapters import shell

    return shell.run_in_shell(command)


def processes() -> "Processes":
    from bythebook.adapters.processes import LocalProcesses

    return LocalProcesses()


def read_tasks(host: str, transcript: str) -> "list[TaskReport]":
    from bythebook.adapters.hosts.claude_code import messages, transcripts

    return transcripts.read_transcript(transcript) if host == messages.HOST else []
