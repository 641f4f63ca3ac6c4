"""Whether a host, started in a folder, would reach our hooks and our server."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from bythebook.adapters.hosts import memos
from bythebook.adapters.hosts.hooks.hosts import CLAUDE_CODE, GEMINI, HOSTS, SCOPES, Host
from bythebook.adapters.hosts.settings_files import SettingsFile
from bythebook.adapters.hosts.setup import settings
from bythebook.adapters.hosts.setup.settings import SERVER, Settings, our_hooks
from bythebook.domain.errors import Refused

_DECLINED = f'The server was declined. Take "{SERVER}" out of {{}}.'
_OFF = "{} switches the hooks off, so there is no reminder, no gate and no lock. Change it."
# Settings of any host that undo ours, each with the value that does.
_SWITCHES = {"disableAllHooks": True, "hooksConfig.enabled": False, "features.hooks": False}
_SERVER_LISTS = ("disabledMcpjsonServers", "mcp.excluded")


@dataclass
class Finding:
    check: str
    status: Literal["ok", "warning", "problem"]
    text: str  # for anything but "ok", the cause and the fix


class Setup:
    """The settings of every scope, where the nearer one wins."""

    def __init__(self, host: Host, project: Path) -> None:
        self.host = host
        user, shared, managed = (Settings(host, scope, project) for scope in SCOPES)
        local = [SettingsFile(project / host.local_file)] if host.local_file else []
        hooks = [
            file.content
            for file in (user.hooks_file, shared.hooks_file, *local, managed.hooks_file)
        ]
        self._contents = [user.servers_file.content, shared.servers_file.content, *hooks]
        self.hooks = [hook for each in hooks for hook in our_hooks(host, each)]
        self.server = managed.server or shared.server or user.server
        plugins = {k: v for each in self.values("enabledPlugins", dict) for k, v in each.items()}
        self.has_plugin = any(on for name, on in plugins.items() if name.startswith("bythebook@"))
        # The words of each command that the host would start.
        self.commands = [hook.words for hook in self.hooks]
        if self.server and isinstance(arguments := self.server.get("args"), list):
            self.commands.append([str(word) for word in (self.server.get("command"), *arguments)])
        self.commands += [["bythebook"]] if self.has_plugin else []

    def values(self, key: str, kind: type) -> list[Any]:
        found: list[Any] = self._contents
        for part in key.split("."):
            found = [each.get(part) for each in found if isinstance(each, dict)]
        return [each for each in found if isinstance(each, kind)]


def check(project: Path) -> Iterator[Finding]:
    findings = [finding for host in HOSTS.values() for finding in _check(host, project)]
    advice = f"Run `bythebook install HOST`, with one of: {', '.join(HOSTS)}."
    yield from findings or [
        Finding(CLAUDE_CODE.name, "warning", f"No coding agent is set up in this folder. {advice}")
    ]


def store_named(project: Path) -> str | None:
    """The `--db` that was given to `install`, if one was."""
    stores: list[str | None] = []
    for host in HOSTS.values():
        with suppress(Refused, ValueError):
            stores += [_option(command, "--db") for command in Setup(host, project).commands]
    return next(filter(None, stores), None)


def _check(host: Host, project: Path) -> Iterator[Finding]:
    try:
        setup = Setup(host, project)
    except (Refused, ValueError) as error:
        if host is GEMINI:  # which allows comments
            yield Finding(host.name, "warning", f"Its settings were not checked: {error}")
        else:
            yield Finding(host.name, "problem", f"Its settings are broken: {error}")
        return
    if not (setup.hooks or setup.server or setup.has_plugin):
        return
    install = f"Run `bythebook install {host.name}`."
    problems = [*_gaps(setup, install), *_conflicts(setup, install)]
    yield from (Finding(host.name, "problem", problem) for problem in problems)
    if not problems:
        how = "The plugin is enabled" if setup.has_plugin else "The hooks and the server are set up"
        yield Finding(host.name, "ok", f"{how}.")
    yield from (_program(name, install) for name in sorted({words[0] for words in setup.commands}))


def _gaps(setup: Setup, install: str) -> Iterator[str]:
    if setup.has_plugin:
        return
    present = {hook.event for hook in setup.hooks if not hook.misses_tools}
    if missing := [event for event in setup.host.events if event not in present]:
        yield f"There is no hook for {', '.join(missing)}, or its matcher skips tools. {install}"
    if not setup.server:
        yield f"There is no MCP server, so the agent has no tools. {install}"


def _conflicts(setup: Setup, install: str) -> Iterator[str]:
    host = setup.host
    events = [event for event, _ in {(hook.event, hook.fields["command"]) for hook in setup.hooks}]
    if len(events) > len(set(events)) or (events and setup.has_plugin):
        yield (
            "The hooks are set up twice, so each stop and each call counts double. Keep one of: "
            "the plugin, the user's settings, the project's, the managed ones. "
            f"`bythebook uninstall {host.name}` takes --scope."
        )
    for key in _SERVER_LISTS:
        if any(SERVER in names for names in setup.values(key, list)):
            yield _DECLINED.format(key)
    yield from (
        _OFF.format(k) for k, off in _SWITCHES.items() if setup.values(k, bool)[-1:] == [off]
    )
    for option in ("--db", "--user"):
        if len({_option(command, option) for command in setup.commands}) > 1:
            yield f"The hooks and the server differ in {option}. {install}"
    if not (probe := memos.Memo("doctor")).write():
        yield (
            f"{memos.folder()} cannot be written, so the server cannot tell conversations apart "
            "and reminders repeat. Fix its permissions, or set XDG_STATE_HOME."
        )
    probe.forget()


def _program(name: str, install: str) -> Finding:
    """A project's settings may be a stranger's, so a path in them is never run."""
    found = shutil.which(name)
    if found is None:
        return Finding("program", "problem", f"The settings run {name}, which is gone. {install}")
    if settings.is_this_copy(found) or (name == "bythebook" and _has_our_version(found)):
        return Finding("program", "ok", f"The settings run {found}, of this version.")
    return Finding("program", "warning", f"The settings run {found}, not this copy. {install}")


def _has_our_version(program: str) -> bool:
    try:
        said = subprocess.run([program, "--version"], capture_output=True, timeout=20).stdout
    except (OSError, subprocess.TimeoutExpired):
        return False
    return said.split()[-1:] == [version("bythebook").encode()]


def _option(command: list[str], name: str) -> str | None:
    words = [part for w in command for part in (w.split("=", 1) if w.startswith("--") else [w])]
    return next((value for before, value in pairwise(words) if before == name), None)
