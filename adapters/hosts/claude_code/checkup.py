"""Whether Claude Code, started in a folder, would reach our hooks and our server."""

import shlex
import shutil
import subprocess
from collections.abc import Iterator
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any

from bythebook.adapters.hosts import notes
from bythebook.adapters.hosts.claude_code import settings
from bythebook.adapters.hosts.claude_code.hook import EVENTS
from bythebook.adapters.hosts.claude_code.json_file import JsonFile
from bythebook.adapters.hosts.claude_code.settings import SERVER, Settings, our_hooks
from bythebook.adapters.hosts.findings import Finding
from bythebook.domain.errors import Refused

_INSTALL = "Run `bythebook install claude-code`."


class Setup:
    """The settings of every scope, where the nearer one wins."""

    def __init__(self, project: Path) -> None:
        user, shared = Settings("user", project), Settings("project", project)
        files = [user.hooks_file, shared.hooks_file]
        files.append(JsonFile(project / ".claude/settings.local.json"))
        self._contents = [file.content for file in files]
        self.hooks = {
            (event, hook["command"])
            for each in self._contents
            for event, _, hook in our_hooks(each)
        }
        self.server = shared.server or user.server
        plugins = {k: v for each in self.values("enabledPlugins", dict) for k, v in each.items()}
        self.has_plugin = any(on for name, on in plugins.items() if name.startswith("bythebook@"))

    def values(self, key: str, kind: type) -> list[Any]:
        return [each[key] for each in self._contents if isinstance(each.get(key), kind)]

    @property
    def commands(self) -> list[list[str]]:
        """The words of each command that Claude Code would start."""
        commands = [shlex.split(command) for command in sorted({c for _, c in self.hooks})]
        if self.server and isinstance(arguments := self.server.get("args"), list):
            commands.append([str(word) for word in (self.server.get("command"), *arguments)])
        return commands + ([["bythebook"]] if self.has_plugin else [])


def check(project: Path) -> Iterator[Finding]:
    try:
        setup = Setup(project)
        commands = setup.commands
    except (Refused, ValueError) as error:
        yield Finding("claude-code", "problem", f"Its settings are broken: {error}")
        return
    if not (setup.hooks or setup.server or setup.has_plugin):
        yield Finding("claude-code", "warning", f"Not set up in this folder. {_INSTALL}")
        return
    problems = list(_problems(setup, commands))
    yield from (Finding("claude-code", "problem", problem) for problem in problems)
    if not problems:
        how = "The plugin is enabled" if setup.has_plugin else "The hooks and the server are set up"
        yield Finding("claude-code", "ok", f"{how}.")
    yield from map(_program, sorted({command[0] for command in commands}))


def store_named(project: Path) -> str | None:
    """The `--db` that was given to `install`, if one was."""
    try:
        stores = [_option(command, "--db") for command in Setup(project).commands]
    except (Refused, ValueError):
        return None
    return next(filter(None, stores), None)


def _problems(setup: Setup, commands: list[list[str]]) -> Iterator[str]:
    events = [event for event, _ in setup.hooks] + list(EVENTS if setup.has_plugin else ())
    if missing := [event for event in EVENTS if event not in events]:
        yield f"There is no hook for {', '.join(missing)}. {_INSTALL}"
    if len(events) > len(set(events)):
        yield (
            "The hooks are set up twice, so each stop counts double. Keep one of: the plugin, "
            "the user's settings, the project's. `bythebook uninstall claude-code` takes --scope."
        )
    if not (setup.server or setup.has_plugin):
        yield f"There is no MCP server, so the agent has no tools. {_INSTALL}"
    if any(SERVER in names for names in setup.values("disabledMcpjsonServers", list)):
        yield f'The server was declined. Take "{SERVER}" out of disabledMcpjsonServers.'
    if setup.values("disableAllHooks", bool)[-1:] == [True]:
        yield "disableAllHooks is on, so there is no reminder and no gate. Switch it off."
    for option in ("--db", "--user"):
        if len({_option(command, option) for command in commands}) > 1:
            yield f"The hooks and the server differ in {option}. {_INSTALL}"
    if not (probe := notes.Note("doctor")).write():
        yield (
            f"{notes.folder()} cannot be written, so sub-agents are not told apart and reminders "
            "repeat. Fix its permissions, or set XDG_STATE_HOME."
        )
    probe.forget()


def _program(name: str) -> Finding:
    """A project's settings may be a stranger's, so a path in them is never run."""
    found = shutil.which(name)
    if found is None:
        return Finding("program", "problem", f"The settings run {name}, which is gone. {_INSTALL}")
    if settings.is_this_copy(found) or (name == "bythebook" and _has_our_version(found)):
        return Finding("program", "ok", f"The settings run {found}, of this version.")
    return Finding("program", "warning", f"The settings run {found}, not this copy. {_INSTALL}")


def _has_our_version(program: str) -> bool:
    try:
        said = subprocess.run([program, "--version"], capture_output=True, timeout=20).stdout
    except (OSError, subprocess.TimeoutExpired):
        return False
    return said.split()[-1:] == [version("bythebook").encode()]


def _option(command: list[str], name: str) -> str | None:
    words = [part for word in command for part in _split_option(word)]
    return next((value for before, value in pairwise(words) if before == name), None)


def _split_option(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--") else [word]
