"""Documents on disk."""

import os
from pathlib import Path

from bythebook.adapters.formats.problems import Report
from bythebook.adapters.formats.reader import Kind, Reading, read
from bythebook.domain import limits

_SUFFIXES = (".md", ".markdown", ".mdx")
_OTHER_PEOPLES_FILES = {"node_modules", "site-packages", "vendor", "venv"}
_HIDDEN_BUT_OURS = {".agents", ".claude", ".codex", ".cursor", ".github", ".gitlab", ".kiro"}


def read_file(
    path: str | os.PathLike[str], *, kind: Kind | None = None, section: str | None = None
) -> Reading:
    """Reads no more of the file than a document may have."""
    name = os.fspath(path)
    try:
        with Path(name).open("rb") as file:
            data = file.read(limits.DOCUMENT_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = f"The file cannot be read: {getattr(error, 'strerror', None) or error}"
        raise Report(name).invalid(1, cause, "Check the path and its permissions.") from None
    return read(data, path=name, kind=kind, section=section)


def find_documents(folder: str | os.PathLike[str]) -> list[Path]:
    """The Markdown files in and below a folder, sorted. Given a file, just that file.

    A skill's folder gives its SKILL.md alone. A folder that cannot be listed is given itself,
    so that reading it reports why.
    """
    found: list[Path] = []
    visited: set[str] = set()

    def note_unreadable(error: OSError) -> None:
        found.append(Path(error.filename))

    for parent, folders, files in os.walk(folder, onerror=note_unreadable, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:  # a link back
            folders.clear()
            continue
        visited.add(real)
        skill = [name for name in files if name.lower() == "skill.md"]
        folders[:] = [] if skill else sorted(filter(_may_hold_documents, folders))
        found += [Path(parent, name) for name in skill or filter(_is_document, files)]
    return sorted(found)


def _may_hold_documents(name: str) -> bool:
    return name in _HIDDEN_BUT_OURS if name.startswith(".") else name not in _OTHER_PEOPLES_FILES


def _is_document(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) and not name.startswith(".")
