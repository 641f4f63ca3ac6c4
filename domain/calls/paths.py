"""Which files `Edit(...)` and `Read(...)` mean."""

import posixpath
from collections.abc import Iterator

from bythebook.domain.calls import globs
from bythebook.domain.calls.call import NOWHERE, Call, Part
from bythebook.domain.calls.globs import DEEP


def caught(call: Call, kind: str, glob: str, *, is_bare: bool) -> Iterator[Part]:
    """A bare name is in any folder. Case is ignored, as many file systems ignore it."""
    if not (files := [file for file in call.files if file.kind == kind]):
        return
    names, anchored = glob.casefold().split("/"), _anchored(call, glob)
    inside = "" if not globs.is_literal(names[-1]) else f"/{DEEP}"  # it may name a folder
    is_adrift = call.base == NOWHERE and not glob.startswith("/")
    anywhere = f"{DEEP}/{posixpath.normpath(glob).removeprefix('~/')}{inside}".casefold()
    wanted = {f"{each}{inside}".casefold() for each in anchored}
    wanted |= {anywhere} if is_bare or (glob.startswith("~/") and not call.home) else set()
    # Whatever removes or searches a folder reaches all that is in it.
    above = {folder.casefold() for each in anchored for folder in _folders(call, each)}
    for part, _, path, is_sure in files:
        if (
            not is_sure
            and posixpath.basename(path).casefold() not in names
            and "." not in path.rpartition("/")[2]
        ):
            continue
        for spelling in {posixpath.normpath(path).casefold(), call.real(path).casefold()}:
            more = [anywhere] if is_adrift and not spelling.startswith(NOWHERE) else []
            if any(globs.matches_path(g, spelling, globs.may_match) for g in [*wanted, *more]) or (
                is_sure and spelling in above
            ):
                yield part


def meant(call: Call, kind: str, glob: str) -> Iterator[Part]:
    """The files that surely are among those named. `*.sql` alone is in any folder of the root."""
    is_loose = "/" not in glob and not globs.is_literal(glob)
    anchored = _anchored(call, f"{DEEP}/{glob}" if is_loose else glob)
    if glob.startswith("~/") and not call.home:
        anchored.append(DEEP + glob[1:])
    for file in (each for each in call.files if each.kind == kind):
        command = call.commands.get(file.part.partition(".")[0])
        is_known = not command or (command.place.is_plain and "$" not in file.path)
        if is_known and any(globs.matches_path(each, call.real(file.path)) for each in anchored):
            yield file.part


def _anchored(call: Call, glob: str) -> list[str]:
    """Absolute, with and without its links. `/a` is in the root or absolute, and `//a` absolute."""
    glob += DEEP if glob.endswith("/") else ""
    found = [] if glob.startswith(("//", "~/")) else [f"{call.base.rstrip('/')}/{glob}"]
    found += [call.absolute(glob)] if glob.startswith(("/", "~/")) else []
    for each in list(found):
        head = each if globs.is_literal(each) else each.partition(globs.ANY)[0].rpartition("/")[0]
        found.append(call.real(head or "/").rstrip("/") + each[len(head) :])
    return [posixpath.normpath(each) for each in found]


def _folders(call: Call, glob: str) -> Iterator[str]:
    """Those that hold all that the glob names, but for the root and what holds that."""
    folder = glob.partition(globs.ANY)[0]
    while folder := folder.rpartition("/")[0]:
        if not any(
            f"{root}/".startswith(f"{folder}/") for root in (call.base, call.real(call.base))
        ):
            yield folder
