"""The one place where the application names its default adapters. Each loads on first use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    from bythebook.adapters.hosts.memos import Memo
    from bythebook.audit.archive import Archive
    from bythebook.audit.verdict import Notary
    from bythebook.commands.runner import Command, CommandResult, Processes
    from bythebook.domain.documents import Document
    from bythebook.domain.tasks.reports import TaskReport
    from bythebook.persistence.store import Store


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


def origin_of(folder: str) -> str:
    from bythebook.adapters import git

    return git.origin_of(folder)


def store_in_memory() -> "Store":
    from bythebook.adapters.store.sql_store import SqlStore
    from bythebook.adapters.store.sqlite import InMemory

    return SqlStore(InMemory())


def archive_of(store: "Store") -> "Archive":
    from bythebook.adapters.store import archives

    return archives.archive_of(store)


def is_server(db: str | os.PathLike[str] | None) -> bool:
    named = os.environ.get("BYTHEBOOK_DB") if db is None else db
    return isinstance(named, str) and named.lower().startswith(("http://", "https://"))


def notary(key: str | os.PathLike[str] | None = None) -> "Notary":
    from bythebook.adapters.notary import FileNotary

    return FileNotary(key)


def default_user() -> str:
    from bythebook.adapters import locations

    return locations.default_user()


def read_bytes(path: str | os.PathLike[str], limit: int = -1, *, regular: bool = False) -> bytes:
    from bythebook.adapters import files

    return files.read_bytes(path, limit, regular=regular)


def reading(path: str | os.PathLike[str]) -> IO[bytes]:
    from bythebook.adapters import files

    return files.reading(path)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    from bythebook.adapters import files

    with files.explaining_errors(), files.replacing(path) as file:
        yield file


def is_missing(path: str | os.PathLike[str]) -> bool:
    from bythebook.adapters import files

    return files.is_missing(path)


def sha256_of(path: str | os.PathLike[str]) -> str | None:
    from bythebook.adapters import files

    return files.sha256_of(path)


def digest_files(folder: str, patterns: tuple[str, ...]) -> str | None:
    from bythebook.adapters import files

    return files.digest_files(folder, patterns)


def read_document(text: str | bytes) -> "Document":
    from bythebook.adapters import formats

    return formats.read(text).document


def lint_document(text: str) -> "tuple[Document, list[str]]":
    """The document and its warnings."""
    from bythebook.adapters import formats

    reading = formats.read(text)
    return reading.document, list(map(str, reading.warnings))


def write_document(document: "Document") -> str:
    from bythebook.adapters import formats

    return formats.write(document)


def run_in_shell(command: "Command") -> "CommandResult":
    from bythebook.adapters import shell

    return shell.run_in_shell(command)


def processes() -> "Processes":
    from bythebook.adapters.processes import LocalProcesses

    return LocalProcesses()


def read_tasks(host: str, transcript: str) -> "list[TaskReport]":
    from bythebook.adapters.hosts.claude_code import messages, transcripts

    return transcripts.read_transcript(transcript) if host == messages.HOST else []
