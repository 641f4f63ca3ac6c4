"""Writing a file that must not be found half written, and saying why one cannot be used."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from bythebook.domain.errors import Refused


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """The file is the old one or the whole new one, whatever happens."""
    if path.exists() and not path.is_file():
        raise Refused("invalid_argument", f"{path} is not a file. Name a new file.")
    if not path.parent.is_dir():
        raise Refused("invalid_argument", f"There is no folder {path.parent}. Make it first.")
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def explaining_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = error.filename or "The file"
        raise Refused("unusable_file", f"{where} cannot be used: {error.strerror}.") from None
