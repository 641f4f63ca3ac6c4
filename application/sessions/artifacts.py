"""What a step produced: checking what the agent says of it, and taking its digest."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.progress import Artifact
from bythebook.sessions.desk import Desk

MOST = 100  # in one update
_REQUIRED = {"name", "path", "type"}


def parsed(given: Sequence[Mapping[str, str]]) -> tuple[Artifact, ...]:
    """A digest is a result, and so never an argument."""
    if isinstance(given, str) or not isinstance(given, Sequence):
        raise _malformed()
    if len(given) > MOST:
        raise Refused(
            "too_large", f"That is {len(given):,} artifacts; the limit is {MOST}. Name a folder."
        )
    return tuple(map(_artifact, given))


def digested(desk: Desk, artifacts: tuple[Artifact, ...]) -> tuple[Artifact, ...]:
    """A server is not where the files are, and must not tell a caller about its own."""
    if not desk.runtime.commands.is_local:
        return artifacts
    run = desk.look().run
    folder = Path(run.folder if run else desk.folder or "")
    return tuple(
        each.model_copy(update={"sha256": _sha256_of(folder / each.path)}) for each in artifacts
    )


def masked(artifacts: tuple[Artifact, ...], mask: Callable[[str], str]) -> tuple[Artifact, ...]:
    return tuple(
        each.model_copy(update={name: mask(text) for name, text in each if name != "sha256"})
        for each in artifacts
    )


def _sha256_of(path: Path) -> str | None:
    try:
        if not path.is_file():  # a pipe or a device would never end
            return None
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError):
        return None


def _artifact(given: object) -> Artifact:
    if not isinstance(given, Mapping) or set(given) - {"description"} != _REQUIRED:
        raise _malformed()
    if not limits.note(given["path"], "artifact's path").strip():
        raise _malformed()
    return Artifact(
        name=limits.name(given["name"], "artifact's name"),
        path=given["path"],
        type=limits.name(given["type"], "artifact's type"),
        description=limits.note(given.get("description") or "", "artifact's description"),
    )


def _malformed() -> Refused:
    return Refused(
        "invalid_argument",
        "Artifacts are a list of {name, path, type}, each with an optional description.",
    )
