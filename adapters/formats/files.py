"""Documents on disk."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from bythebook.adapters.files import read_bytes
from bythebook.adapters.formats import own, skill, source
from bythebook.adapters.formats.problems import InvalidDocument, Problem, Report, listed, resembles
from bythebook.adapters.formats.reader import Kind, Reading, read
from bythebook.domain import limits

_OTHER_PEOPLES_FILES = {"node_modules", "site-packages", "vendor", "venv"}
_HIDDEN_BUT_OURS = {".agents", ".claude", ".codex", ".cursor", ".github", ".gitlab", ".kiro"}
_KIND = re.compile(r"""^["']?kind["']?:\s+["']?(\w+)""", re.MULTILINE)
_BUNDLED_FILES_COUNTED = 1_000


def read_file(
    path: str | os.PathLike[str],
    *,
    kind: Kind | None = None,
    section: str | Sequence[str] | None = None,
    structure: bool = False,
) -> Reading:
    """Reads no more of the file than a document may have."""
    name = os.fspath(path)
    data = _bytes_of(name)
    reading = read(data, path=name, kind=kind, section=section, structure=structure)
    if skill.is_skill_file(name) and (bundled := _bundled(Path(name), data)):
        cause = f"Only SKILL.md is stored, and not the skill's bundled files: {listed(bundled)}"
        fix = "Paste in what it needs of them, or keep them where the agent works."
        return replace(reading, warnings=(Problem(name, 1, cause, fix), *reading.warnings))
    return reading


def text_of(path: str) -> str:
    """In any encoding that a document may have."""
    return source.decode(_bytes_of(path), Report(path))


def _bytes_of(path: str) -> bytes:
    try:
        return read_bytes(path, limits.DOCUMENT_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = f"The file cannot be read: {getattr(error, 'strerror', None) or error}"
        raise Report(path).invalid(1, cause, "Check the path and its permissions.") from None


def find_documents(folder: str | os.PathLike[str]) -> list[Path]:
    """The documents in and below a folder, sorted. Given a file, just that.

    A skill's folder gives its SKILL.md alone. A folder that cannot be listed is given itself,
    so that reading it reports why.
    """
    unreadable: list[Path] = []
    files = list(_files(folder, lambda error: unreadable.append(Path(error.filename))))
    return sorted([*unreadable, *filter(_is_a_document, files)])


def _is_a_document(file: Path) -> bool:
    """Most YAML is for other tools, so ours is known by its `kind`, even if that is mistyped."""
    if file.suffix.lower() not in source.YAML:
        return file.suffix.lower() in (*source.MARKDOWN, *source.RESTRUCTURED_TEXT)
    try:
        # Only the key's letters matter here, and they are the same in any encoding, NULs apart.
        text = _bytes_of(str(file)).replace(b"\0", b"").decode("ascii", "ignore")
    except InvalidDocument:
        return True  # so that reading it reports why
    kinds = [] if re.search("(?m)^apiVersion:", text) else _KIND.findall(text)
    return any(resembles(kind, own.KINDS) for kind in kinds)


def passed_over(folder: str | os.PathLike[str]) -> list[Path]:
    """The documents in other formats, which `find_documents` does not give."""
    suffixes = (*source.OTHERS, ".txt")
    return sorted(file for file in _files(folder) if file.suffix.lower() in suffixes)


def _files(
    folder: str | os.PathLike[str], on_error: Callable[[OSError], None] | None = None
) -> Iterator[Path]:
    visited: set[str] = set()
    for parent, folders, files in os.walk(folder, onerror=on_error, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:  # a link back
            folders.clear()
            continue
        visited.add(real)
        skills = list(filter(skill.is_skill_file, files))
        folders[:] = [] if skills else sorted(filter(_may_hold_documents, folders))
        yield from (Path(parent, name) for name in skills or files if not name.startswith("."))


def _may_hold_documents(name: str) -> bool:
    return name in _HIDDEN_BUT_OURS if name.startswith(".") else name not in _OTHER_PEOPLES_FILES


def _bundled(skill_file: Path, data: bytes) -> list[str]:
    """Those in its folder, and those that it links to."""
    folder = skill_file.parent
    files = (path for path in islice(folder.rglob("*"), _BUNDLED_FILES_COUNTED) if path.is_file())
    beside = [path.relative_to(folder).as_posix() for path in files if path != skill_file]
    names = {*beside, *skill.linked_files(data.decode(errors="replace"))}
    return sorted(n for n in names if "/." not in f"/{n}" and not n.upper().startswith("LICEN"))
