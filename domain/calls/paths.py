"""Which files `Edit(...)` and `Read(...)` mean."""

import posixpath
from collections.abc import Iterator

from bythebook.domain.calls import globs
from bythebook.domain.calls.call import NOWHERE, Call, Part
from bythebook.domain.calls.globs import ANY, DEEP


def caught(call: Call, kind: str, glob: str, *, is_bare: bool) -> Iterator[Part]:
    """A bare name is in any folder. Case is ignored, as many file systems ignore it."""
    if not (files := [file for file in call.files if file.kind == kind]):
        return
    names, anchored = glob.casefold().split("/"), {g.casefold() for g in _anchored(call, glob)}
    inside = f"/{DEEP}" if globs.is_literal(names[-1]) else ""  # it may name a folder
    anywhere = f"{DEEP}/{posixpath.normpath(glob)}{inside}".casefold()
    # Whatever removes or searches a folder reaches all that is in it. The root names nothing.
    above = {each[:at] for each in anchored for at, c in enumerate(each.split(ANY)[0]) if c == "/"}
    roots = f"{call.base}/".casefold(), f"{call.real(call.base)}/".casefold()
    above = {each for each in above if not any(root.startswith(f"{each}/") for root in roots)}
    for file in files:
        if not file.is_sure and posixpath.basename(file.path).casefold() not in names:
            continue
        real = call.real(file.path)
        for path in map(str.casefold, {posixpath.normpath(file.path), real, call.in_root(real)}):
            is_adrift = call.base == NOWHERE and not path.startswith(NOWHERE) and glob[:1] != "/"
            if (
                path in above
                or any(globs.matches_path(g + inside, path, globs.may_match) for g in anchored)
                or ((is_bare or is_adrift) and globs.matches_path(anywhere, path, _may_name))
            ):
                yield file.part


def meant(call: Call, kind: str, glob: str) -> Iterator[Part]:
    """The files that surely are among those named. `*.sql` alone is in any folder of the root."""
    is_loose = "/" not in glob and not globs.is_literal(glob)
    anchored = _anchored(call, f"{DEEP}/{glob}" if is_loose else glob)
    for file in (each for each in call.files if each.kind == kind and each.is_known):
        if any(globs.matches_path(each, call.real(file.path)) for each in anchored):
            yield file.part


def _may_name(glob: str, name: str) -> bool:
    """`cat src/*` does not name every file that might be in any folder."""
    return globs.may_match(glob, name) if name.strip("*") else globs.matches(glob, name)


def _anchored(call: Call, glob: str) -> list[str]:
    """Absolute, with and without its links. `/a` is in the root or absolute, and `//a` absolute."""
    glob += DEEP if glob.endswith("/") else ""
    if glob.startswith("~/") and not call.home:
        return [DEEP + glob[1:]]
    found = [] if glob.startswith(("//", "~/")) else [f"{call.base.rstrip('/')}/{glob}"]
    found += [call.absolute(glob)] if glob.startswith(("/", "~/")) else []
    return [*map(posixpath.normpath, found), *map(call.real, found)]
