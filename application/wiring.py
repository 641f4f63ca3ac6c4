"""The one place where the application names its default adapters. Each loads on first use."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bythebook.audit.archive import Archive
    from bythebook.audit.checkpoints import Notary
    from bythebook.domain.documents import Protocol, Skill
    from bythebook.domain.tasks.reports import TaskReport
    from bythebook.persistence.store import Store
    from bythebook.runs.runner import Command, CommandResult, Processes


def open_store(db: str | os.PathLike[str] | None, timeout: float) -> "Store":
    from bythebook.adapters import locations, store

    return store.open_store(locations.default_store() if db is None else db, timeout)


def archive_of(store: "Store") -> "Archive":
    from bythebook.adapters.store import archives

    return archives.archive_of(store)


def remote_engine(db: str | os.PathLike[str] | None) -> "type[Any] | None":
    """The class of engine that talks to a server, if `db` names one."""
    named = os.environ.get("BYTHEBOOK_DB") if db is None else db
    if not (isinstance(named, str) and named.lower().startswith(("http://", "https://"))):
        return None
    from bythebook.adapters.remote.engine import RemoteEngine

    return RemoteEngine


def notary(key: str | os.PathLike[str] | None = None) -> "Notary":
    from bythebook.adapters.notary import FileNotary

    return FileNotary(key)


def default_user() -> str:
    from bythebook.adapters import locations

    return locations.default_user()


def read_document(text: str | bytes) -> "Protocol | Skill":
    from bythebook.adapters import formats

    return formats.read(text).document


def write_document(document: "Protocol | Skill") -> str:
    from bythebook.adapters import formats

    return formats.write(document)


def run_in_shell(command: "Command") -> "CommandResult":
    from bythebook.adapters import shell

    return shell.run_in_shell(command)


def processes() -> "Processes":
    from bythebook.adapters.processes import LocalProcesses

    return LocalProcesses()


def read_tasks(host: str, transcript: str) -> "list[TaskReport]":
    from bythebook.adapters.hosts.claude_code import tasks

    return tasks.read_transcript(transcript) if host == tasks.HOST else []
