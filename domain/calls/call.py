"""A tool call as the rules see it. Its shell line is read only if a rule asks, and then once."""

import hashlib
import json
import posixpath
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

from bythebook.domain.calls.globs import ANY
from bythebook.domain.calls.results import plain
from bythebook.domain.lazy import cached_property
from bythebook.domain.shell import programs
from bythebook.domain.shell.commands import Command, commands_in, moved

Part = str  # "2" is a line's third command, "2.0" a path that it names, and "0" any other call
WHOLE: Part = "0"
DRY_RUN = {"dry_run", "dryRun", "dry-run", "dryrun"}
NOWHERE = "/(unknown)"  # stands for a folder that the host did not give
KINDS = {
    **dict.fromkeys(("Write", "MultiEdit", "NotebookEdit", "apply_patch"), "Edit"),
    **dict.fromkeys(("Grep", "Glob"), "Read"),
}
# What people call a shell tool of their own.
_SHELL = re.compile(r"(?i)((run|exec|execute)_)?(bash|shell|terminal)(_command|_cmd)?")
_RUNS = ("run_command", "exec_command", "execute_command")
_FOLDERS = ("cwd", "workdir", "working_dir", "working_directory", "directory")
# A here-document's body, up to the delimiter that was named last on its line.
_BODY = re.compile(
    r"""(?m)^(?=.*\n)(.*(?<!<)<<-?[ \t]*['"\\]?([^\W\d][\w.-]*).*\n)"""
    r"""(?s:.*?)(^\s?\t*\2(?=$|[)'"])|\Z)"""
)


def folded(name: str) -> str:
    """Some hosts rewrite the name of an MCP tool in this way."""
    return name.replace("-", "_").replace(".", "_")


class File(NamedTuple):
    part: Part
    kind: str  # Edit or Read
    path: str  # absolute
    is_sure: bool = True  # or else it is a bare word, which may be no file
    is_known: bool = True  # or else its folder or its machine may be another


@dataclass
class Call:
    tool: str
    args: Mapping[str, Any]
    cwd: str | None = None
    root: str | None = None  # where patterns' paths begin, and outside which nothing is proven
    home: str | None = None
    resolve: Callable[[str], str] | None = None  # from an absolute path to the real one
    twin: Callable[[str], str] | None = None  # from a linked work tree's path to the main one's
    tree_of: Callable[[str], str | None] | None = None  # the top of a folder's git work tree
    alias: str = ""  # a host's own name for a tool of ours, which it gives as "Bash:exec_command"
    is_guessed: bool = False  # it is taken for a shell only by its name

    def __post_init__(self) -> None:
        kind, _, alias = self.tool.partition(":")
        if alias and KINDS.get(kind, kind) in ("Bash", "Edit", "Read"):
            self.tool, self.alias = kind, alias
        elif (
            self.tool != "Bash"
            and self._given_line
            and (self.tool in _RUNS or _SHELL.fullmatch(self.tool))
        ):
            self.tool, self.alias, self.is_guessed = "Bash", self.tool, True
            if folder := next(filter(None, map(self.args.get, _FOLDERS)), None):
                self.cwd = self.absolute(str(folder))

    @property
    def kind(self) -> str:
        return KINDS.get(self.tool, self.tool)

    @cached_property
    def names(self) -> frozenset[str]:
        """An MCP tool also goes by its bare name, and by its server's."""
        prefix, *rest = folded(self.tool).split("__", 2)
        others = [f"mcp__{rest[0]}", rest[-1]] if prefix == "mcp" and rest else []
        return frozenset(
            [folded(self.tool), folded(self.kind), folded(self.alias or self.tool), *others]
        )

    @property
    def keys(self) -> frozenset[str]:
        return self.names | {"Edit", "Read"} if self.tool == "Bash" else self.names

    @cached_property
    def line(self) -> str:
        given = self._given_line if self.tool == "Bash" else None
        return shlex.join(map(str, given)) if isinstance(given, list | tuple) else str(given or "")

    @property
    def summary(self) -> str:
        """The command, without what a here-document holds, or the path. Other tools have none."""
        if self.tool == "Bash":
            return _BODY.sub("\\1...\n\\3", self.line) if "<<" in self.line else self.line
        return " ".join(self._paths)

    @cached_property
    def data(self) -> object:
        return plain(self.args)

    @cached_property
    def digest(self) -> str:
        idle = ("description", "timeout") if self.tool == "Bash" else ()
        args = plain({name: each for name, each in self.args.items() if name not in idle})
        written = json.dumps([self.tool, args], sort_keys=True, default=str)
        return hashlib.sha256(written.encode()).hexdigest()

    @cached_property
    def commands(self) -> dict[Part, Command]:
        return {
            str(at): each for at, each in enumerate(commands_in(self.line) if self.line else ())
        }

    @cached_property
    def files(self) -> list[File]:
        if self.tool != "Bash":
            named = enumerate(self._paths)
            return [File(str(at), self.kind, self.absolute(path)) for at, path in named]
        parts: dict[tuple[Part, str], Part] = {}
        found = []
        for at, command in self.commands.items():
            for word, kind, is_sure in command.files():
                part = parts.setdefault((at, word), f"{at}.{len(parts)}")
                is_known = command.place.is_plain and "$" not in word
                found.append(File(part, kind, self.absolute(word), is_sure, is_known))
        return found

    @property
    def only_reads(self) -> bool:
        if self.tool == "Bash":
            return all(command.only_reads for command in self.commands.values())
        return self.kind == "Read"

    @property
    def in_background(self) -> bool:
        flags = (self.args.get(key) for key in ("run_in_background", "is_background"))
        return self.line.rstrip().endswith("&") or any(str(f).lower() == "true" for f in flags)

    @property
    def is_chain(self) -> bool:
        """If its success would prove a command, then what follows runs only once that succeeded."""
        return bool(self.line) and "||" not in self.line and "pipefail" not in self.line

    @property
    def is_in_turn(self) -> bool:
        """Nothing in its line is sent to the background."""
        return "&" not in self.line.replace("&&", "").replace(">&", "")

    def may_say(self, word: str) -> bool:
        """False only if no command has the word, and told without reading the line."""
        return self._unquoted is None or word in self._unquoted

    def is_idle(self, part: Part) -> bool:
        """It surely asks only for help, a version or a dry run."""
        command = self.commands.get(part)
        if command is None:
            return not self.commands and any(
                str(self.args.get(flag)).lower() == "true" for flag in DRY_RUN
            )
        return bool(programs.idling(command.forms[-1].words, surely=True))

    def failed_plainly(self, part: Part) -> bool:
        """If the call failed, then this part failed or never ran."""
        return self.commands[part].place.blamed if part in self.commands else self.tool != "Bash"

    def may_repeat(self, part: Part) -> bool:
        command = self.commands.get(part.partition(".")[0])
        return bool(command and command.place.repeats)

    def elsewhere(self, parts: frozenset[Part]) -> "Call | None":
        """If these commands may run outside the root's repository, the call with its root there."""
        commands = (self.commands[part] for part in parts if part in self.commands)
        folders = [f for each in commands for f in moved(each.folders, [each.forms[-1].folder])]
        if all(self.is_within_root(each) and not self._is_nested(each) for each in folders):
            return None
        is_sure = len(folders) == 1 and "$" not in folders[0]
        root = self.real(self.absolute(folders[0])) if is_sure else f"{NOWHERE}-else"
        return replace(self, cwd=self.cwd or self.base, root=root)

    def prints_only(self, parts: frozenset[Part]) -> bool:
        """Whether the call's output is what these parts print, and all of that."""
        return all(
            not command.stage.is_diverted if part in parts else command.is_silent
            for part, command in self.commands.items()
        )

    def place_of(self, part: Part) -> int:
        """Which of the line's commands it belongs to."""
        return int(part.partition(".")[0])

    def changes_before(self, part: Part) -> bool:
        earlier = list(self.commands.values())[: self.place_of(part)]
        return not all(command.only_reads for command in earlier)

    @cached_property
    def base(self) -> str:
        return posixpath.normpath(posixpath.join(NOWHERE, self.root or self.cwd or ""))

    def absolute(self, path: str, folder: str | None = None) -> str:
        """`$X/a` may be the root's `a`, so that is what it is taken for."""
        folder = folder or posixpath.join(NOWHERE, self.cwd or self.base)
        path = re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: self.home or "/(home)", path)
        path = re.sub(r"^\$(PWD|\{PWD\}|\{_+pwd_\})(?=/|$)", ".", path)
        if self.tool == "Bash" and "$" in path.partition("/")[0] and "/" in path:
            folder, path = self.base, path.partition("/")[2]
        return re.sub("^/+", "/", posixpath.join(folder, path))

    def real(self, path: str) -> str:
        """A glob is followed as far as it is literal."""
        head = path if ANY not in path else path.partition(ANY)[0].rpartition("/")[0]
        if head and "\0" not in head and len(head) < 4096:
            path = self._resolved(head) + path[len(head) :]
        return posixpath.normpath(path)

    def is_within_root(self, folder: str) -> bool:
        root = self.real(self.base).rstrip("/") + "/"
        real = self.real(self.absolute(folder))
        return "$" not in folder and f"{real}/".startswith(root) and self.in_root(real) == real

    def in_root(self, real: str) -> str:
        """The root's own copy, if the path is in another work tree of the same repository."""
        if self.twin is None or "\0" in real or len(real) > 4096:
            return real
        root = self.real(self.base)
        twin, roots_twin = self.twin(real), self.twin(root)
        is_shared = f"{twin}/".startswith(f"{roots_twin}/")
        return root + twin.removeprefix(roots_twin) if is_shared else real

    def _is_nested(self, folder: str) -> bool:
        """As a submodule is."""
        real, root = self.real(self.absolute(folder)), self.real(self.base)
        return bool(self.tree_of and real != root and self.tree_of(real) != self.tree_of(root))

    @property
    def _given_line(self) -> object:
        return self.args.get("command") or self.args.get("cmd")

    @cached_property
    def _resolved(self) -> Callable[[str], str]:
        """Each pattern asks about each file."""
        return cache(self.resolve or str)

    @cached_property
    def _unquoted(self) -> str | None:
        """Quotes may split a word, as in `g"i"t`. An escape or an expansion may spell any."""
        return (
            None if re.search(r"[\\$`{]", self.line) else re.sub("['\"]", "", self.line).casefold()
        )

    @property
    def _paths(self) -> list[str]:
        if self.kind not in ("Edit", "Read"):
            return []
        named = next(filter(None, map(self.args.get, ("file_path", "notebook_path", "path"))), "")
        paths = [*map(str, named if isinstance(named, list | tuple) else filter(None, [named]))]
        if among := self.args.get("pattern" if self.tool == "Glob" else "glob"):
            return paths + [posixpath.join(path, str(among)) for path in paths or [""]]
        return paths or programs.patched("\n".join(map(str, self.args.values())))
