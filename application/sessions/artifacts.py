"""What a step produced: checking what the agent says of it, and taking its digest."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from bythebook import wiring
from bythebook.dispatch import Dispatcher
from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.progress import Artifact

MOST = 100  # in one update
_REQUIRED = {"name", "path", "type"}


def parsed(given: object) -> list[dict[str, str]]:
    """A digest is a result, and so never an argument."""
    if isinstance(given, str) or not isinstance(given, Sequence):
        raise _malformed()
    if len(given) > MOST:
        raise Refused(
            "too_large", f"That is {len(given):,} artifacts; the limit is {MOST}. Name a folder."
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
    if digest := wiring.sha256_of(path):
        return {"sha256": digest}
    return {"unverified": "not_found" if wiring.is_missing(path) else "not_read"}


def _artifact(given: object) -> dict[str, str]:
    if not isinstance(given, Mapping) or set(given) - {"description"} != _REQUIRED:
        raise _malformed()
    if not limits.note(given["path"], "artifact's path").strip():
        raise _malformed()
    return {
        "name": limits.name(given["name"], "artifact's name"),
        "path": given["path"],
        "type": limits.name(given["type"], "artifact's type"),
        "description": limits.note(given.get("description") or "", "artifact's description"),
    }


def _malformed() -> Refused:
    return Refused(
        "invalid_argument",
        "Artifacts are a list of {name, path, type}, each with an optional description.",
    )
