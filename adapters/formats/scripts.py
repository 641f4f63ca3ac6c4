"""A folder's make targets and package scripts, inside which a lock sees nothing."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bythebook.adapters.formats.files import text_of
from bythebook.adapters.formats.problems import InvalidDocument
from bythebook.domain.calls.call import Call
from bythebook.domain.calls.patterns import compiled, spelled_out
from bythebook.domain.documents import Binding, CallPattern
from bythebook.domain.validation import Finding, rules

_TARGET = re.compile(r"(?m)^(\w[\w./-]*)[^\n:=]*:(?!:?=).*\n((?:\t.*\n|#.*\n|\n)*)")
_ASSIGNMENT = re.compile(r"(?m)^(\w+) *[:?]*= *(.*)")


def ways_round(document: Binding, folder: Path) -> Iterator[Finding]:
    """The scripts that run a locked command, and are not locked themselves."""
    locks = {
        at: pattern
        for at, pattern in rules.located_patterns(document)
        if at[-2] in ("unlocks", "forbids", "tool") and spelled_out(pattern).tool == "Bash"
    }
    for call, script in _scripts(folder) if locks else ():
        at = next((at for at, lock in locks.items() if _catches(lock, script)), None)
        if at and not any(_catches(lock, call) for lock in locks.values()):
            cause = f"`{call}` runs this command, and no lock looks inside it"
            yield Finding(at, cause, f"Add `Bash({call} *)` beside it.", "warning")


def _catches(lock: CallPattern, line: str) -> bool:
    return bool(compiled(lock).catches(Call("Bash", {"command": line})))


def _scripts(folder: Path) -> Iterator[tuple[str, str]]:
    """How each is called, and what it runs. A file that cannot be read has none."""
    for name in ("GNUmakefile", "Makefile", "makefile"):
        with suppress(InvalidDocument):
            text = _expanded(text_of(str(folder / name)))
            for target, recipe in _TARGET.findall(text):
                yield f"make {target}", re.sub(r"(?m)(?<!\\\n)^\t[@+-]*", "", recipe)
    with suppress(InvalidDocument, ValueError, AttributeError, KeyError, TypeError, RecursionError):
        for name, script in json.loads(text_of(str(folder / "package.json")))["scripts"].items():
            yield f"npm run {name}", str(script)


def _expanded(makefile: str) -> str:
    known = dict[str, str](_ASSIGNMENT.findall(makefile))
    return re.sub(r"\$[({](\w+)[)}]", lambda found: known.get(found[1]) or found[1], makefile)
