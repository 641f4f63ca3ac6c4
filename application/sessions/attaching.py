"""A step's files. An artifact is only named and digested, and an attachment is kept.

A path is read where the caller is, and never by a server.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field
from pydantic.dataclasses import dataclass

from bythebook import wiring
from bythebook.dispatch import Dispatcher, Sent, Transaction, Transport, Verbatim
from bythebook.domain import attachments, limits
from bythebook.domain.attachments import ATTACHMENT, MOST_BYTES, MOST_FILES
from bythebook.domain.errors import Refused
from bythebook.domain.progress import Artifact
from bythebook.domain.run import steps
from bythebook.domain.run.state import RUN, ProtocolRun
from bythebook.projections.views import View

_IN_BASE64 = ConfigDict(
    ser_json_bytes="base64", val_json_bytes="base64", extra="forbid", defer_build=True
)


@dataclass(frozen=True, config=_IN_BASE64)
class File(View):
    name: str
    content: bytes


FileLike = str | os.PathLike[str] | tuple[str, bytes] | File


def read(transport: Transport, given: Sequence[FileLike]) -> list[File]:
    """It reads no more than the limit, however large the files are."""
    if not isinstance(given, list | tuple):
        raise _malformed()
    files, room = [], MOST_BYTES
    for each in given:
        files.append(_file(transport, each, room))
        room -= len(within_limits(files)[-1].content)
    return files


def within_limits(files: Sequence[File]) -> Sequence[File]:
    if len(files) > MOST_FILES:
        raise Refused("too_large", f"The limit is {MOST_FILES} files at a time. Attach fewer.")
    size = 0
    for file in files:
        limits.name(file.name, "attachment's name")
        if (size := size + len(file.content)) > MOST_BYTES:
            raise Refused(
                "too_large",
                f"{file.name} goes past the limit of 10 MiB for the files of one update. Attach "
                "less at a time, or name it as an artifact, which is not copied.",
            )
    return files


_SENT = Annotated[
    Sequence[File],
    AfterValidator(within_limits),
    Verbatim(),
    Field(description="Files to keep as evidence, up to 10 MiB in all."),
]
Attached = Annotated[Sequence[FileLike], Sent(read, _SENT)]


def record(tx: Transaction, run: ProtocolRun, step: str, files: Sequence[File]) -> ProtocolRun:
    for file in files:
        digest = attachments.digest_of(file.content)
        is_stored = any(each.sha256 == digest for each in run.attachments)
        attached = steps.attach(run, step, file.name, len(file.content), digest, tx.caller)
        run = tx.uow.record(RUN, run.id, attached)
        if not is_stored:
            pieces = attachments.store(run.id, file.content, tx.metadata)
            tx.uow.record(ATTACHMENT, attachments.attachment_id(run.id, digest), pieces)
    return run


def path_not_read() -> Refused:
    return Refused(
        "invalid_argument",
        "No path is read here, as the engine is not where your files are. Send each file's "
        "name and content, or name it as an artifact.",
    )


def _file(transport: Transport, given: object, room: int) -> File:
    match given:
        case File():
            return given
        case (str(name), bytes(content)):
            return File(limits.name(name, "attachment's name"), content)
        case str() | os.PathLike():
            return _from_path(transport, Path(transport.session.folder or "") / given, room)
    raise _malformed()


def _from_path(transport: Transport, path: Path, room: int) -> File:
    if isinstance(transport, Dispatcher) and transport.policy.remote:
        raise path_not_read()
    try:
        content = wiring.files.read_bytes(path, room + 1, regular=True)
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", error)
        raise Refused("unusable_file", f"{str(path)!r:.300} cannot be attached: {why}.") from None
    return File(limits.name(path.name, "attachment's name"), content)


def _malformed() -> Refused:
    return Refused("invalid_argument", "`attach` is a list of paths, or of (name, bytes) pairs.")


_MOST_ARTIFACTS = 100  # in one update
_REQUIRED = {"name", "path", "type"}


def parsed(given: object) -> list[dict[str, str]]:
    """A digest is a result, and so never an argument."""
    if isinstance(given, str) or not isinstance(given, Sequence):
        raise _no_artifacts()
    if len(given) > _MOST_ARTIFACTS:
        raise Refused(
            "too_large",
            f"That is {len(given):,} artifacts; the limit is {_MOST_ARTIFACTS}. Name a folder.",
        )
    return list(map(_artifact, given))


def digested(here: Dispatcher, artifacts: Sequence[Mapping[str, str]]) -> tuple[Artifact, ...]:
    """A server is not where the files are, and must not tell a caller about its own."""
    if here.policy.remote or here.steps.runner is None:
        found = [{**each, "unverified": "not_read"} for each in artifacts]
    else:
        run = here.look().run
        folder = Path(run.folder if run else here.session.folder or "")
        found = [{**each, **_found_at(folder / each["path"])} for each in artifacts]
    return tuple(map(Artifact.model_validate, found))


def _found_at(path: Path) -> dict[str, str]:
    if digest := wiring.files.sha256_of(path):
        return {"sha256": digest}
    return {"unverified": "not_found" if wiring.files.is_missing(path) else "not_read"}


def _artifact(given: object) -> dict[str, str]:
    if not isinstance(given, Mapping) or set(given) - {"description"} != _REQUIRED:
        raise _no_artifacts()
    if not limits.note(given["path"], "artifact's path").strip():
        raise _no_artifacts()
    return {
        "name": limits.name(given["name"], "artifact's name"),
        "path": given["path"],
        "type": limits.name(given["type"], "artifact's type"),
        "description": limits.note(given.get("description") or "", "artifact's description"),
    }


def _no_artifacts() -> Refused:
    return Refused(
        "invalid_argument",
        "Artifacts are a list of {name, path, type}, each with an optional description.",
    )
