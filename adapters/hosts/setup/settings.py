"""Our hooks and our server, in a host's settings. Everything else there is left as it is."""

import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from bythebook.adapters.hosts.hooks.hosts import Host
from bythebook.adapters.hosts.payloads import fields, items
from bythebook.adapters.hosts.setup.files import SettingsFile
from bythebook.domain.errors import Refused

SERVER = "bythebook"
SCOPES = ("user", "project")

_HOOK_SECONDS = 20
_CHECK_SECONDS = 600  # a call that closes a step also runs its check
_THIS_COPY = Path(sys.executable).with_name("bythebook")

Json = dict[str, Any]


class Hook(NamedTuple):
    event: str
    group: Json  # the entry in the event's list, which is the hook itself where there are no groups
    fields: Json

    @property
    def words(self) -> list[str]:
        return shlex.split(str(self.fields["command"]).rpartition("; exec ")[2])

    @property
    def misses_tools(self) -> bool:
        return "tool" in self.event.lower() and self.group.get("matcher", "") not in ("", "*", ".*")


class Settings:
    """Those of one scope: "project" or "user". Every file is read before any is written."""

    def __init__(self, host: Host, scope: str, project: Path) -> None:
        self._host = host
        hooks, servers = map(Path, host.files(scope, str(project)))
        self.hooks_file = SettingsFile(hooks)
        self.servers_file = self.hooks_file if servers == hooks else SettingsFile(servers)

    @property
    def servers(self) -> Json:
        return fields(self.servers_file.content.get(self._host.servers_key))

    @property
    def server(self) -> Json:
        return fields(self.servers.get(SERVER))

    def install(self, program: str, options: Sequence[str], stop_cap: int | None) -> list[Path]:
        """Returns the files that changed. `options` go to both the hook and the server."""
        cap = [] if stop_cap is None else ["--stop-cap", str(stop_cap)]
        hook = shlex.join([program, "hook", self._host.name, *options, *cap])
        # Copilot CLI denies a tool whose hook fails, as it would for a teammate without bythebook.
        # After `exec` the host is the hook's parent, which is how the hook finds the server.
        self._add_hooks(f"command -v {shlex.quote(program)} >/dev/null || exit 0; exec {hook}")
        file = self.servers_file
        if self.server and not _is_our_server(self.server):
            raise file.problem(f"has another server that is named {SERVER!r}")
        server = file.part(file.part(file.content, self._host.servers_key, dict), SERVER, dict)
        server.update(command=program, args=["mcp", *options])
        server.update({k: v for k, v in self._host.server.items() if k not in server})
        return self._save()

    def uninstall(self) -> list[Path]:
        content, key = self.hooks_file.content, self._host.servers_key
        for hook in list(our_hooks(self._host, content)):
            self._remove(hook)
        if not self._host.groups_hooks and content.keys() == {"version"}:
            content.clear()
        if self.server and _is_our_server(self.server):
            del self.servers_file.content[key][SERVER]
            _drop_if_empty(self.servers_file.content, key)
        return self._save()

    def _add_hooks(self, command: str) -> None:
        file, host, present = self.hooks_file, self._host, set()
        if not host.groups_hooks:
            file.content.setdefault("version", 1)
        for hook in list(our_hooks(self._host, file.content)):
            if hook.misses_tools:
                self._remove(hook)  # its matcher may serve other hooks too
            else:
                hook.fields["command"] = command
                present.add(hook.event)
        for event, kind in self._host.events.items():
            if event not in present:
                seconds = _CHECK_SECONDS if kind == "after_tool" else _HOOK_SECONDS
                timeout = seconds * host.ticks_per_second
                entry = {"type": "command", "command": command, "timeout": timeout}
                entries = file.part(file.part(file.content, "hooks", dict), event, list)
                entries.append({"hooks": [entry]} if host.groups_hooks else entry)

    def _remove(self, hook: Hook) -> None:
        content = self.hooks_file.content
        if hook.group is not hook.fields:
            hook.group["hooks"].remove(hook.fields)
        if not hook.group.get("hooks"):
            content["hooks"][hook.event].remove(hook.group)
            _drop_if_empty(content["hooks"], hook.event)
            _drop_if_empty(content, "hooks")

    def _save(self) -> list[Path]:
        changed = dict.fromkeys([self.hooks_file, self.servers_file])
        return [file.path for file in changed if file.save()]


def our_hooks(host: Host, settings: Json) -> Iterator[Hook]:
    for event, groups in fields(settings.get("hooks")).items():
        for group in items(groups):
            for hook in items(group.get("hooks")) or [group]:
                if re.search(rf"bythebook\b.*\bhook {host.name}\b", str(hook.get("command"))):
                    yield Hook(event, group, hook)


def server_names(host: Host, project: str) -> Iterator[str]:
    for path in [*(host.files(scope, project)[1] for scope in SCOPES), f"{project}/.mcp.json"]:
        with suppress(Refused):  # `doctor` tells of a broken file
            yield from fields(SettingsFile(Path(path)).content.get(host.servers_key))


def program() -> str:
    """The bare name suits a whole team, but a host may be started outside this environment."""
    found = shutil.which("bythebook")
    is_linked = found and Path(found) != _THIS_COPY and is_this_copy(found)  # as by pipx or uv
    return "bythebook" if is_linked or not _THIS_COPY.exists() else str(_THIS_COPY)


def is_this_copy(program: str) -> bool:
    return _THIS_COPY.exists() and _THIS_COPY.samefile(program)


def _is_our_server(server: Json) -> bool:
    return bool(re.search(r"bythebook\b.*\bmcp\b", f"{server.get('command')} {server.get('args')}"))


def _drop_if_empty(holder: Json, key: str) -> None:
    if not holder[key]:
        del holder[key]
