"""Our hooks and our server, in a host's settings. Everything else there is left as it is."""

import json
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from bythebook.adapters.hosts.hooks.event import Event
from bythebook.adapters.hosts.hooks.hosts import COPILOT, Host
from bythebook.adapters.hosts.payloads import fields, items
from bythebook.adapters.hosts.settings_files import SettingsFile

SERVER = "bythebook"

_HOOK_SECONDS = 20
_CHECK_SECONDS = 600  # a call that closes a step also runs its check
_MISSING = (
    "Refused: the hooks cannot find the bythebook program, so no call can be judged. Tell the user "
    "to install it on the PATH, or to run bythebook install again, and to restart the agent."
)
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
    """Those of one scope. Every file is read before any is written."""

    def __init__(self, host: Host, scope: str, project: Path) -> None:
        self._host, self._scope = host, scope
        hooks, servers = host.files(scope, str(project))
        self.takes_a_server = bool(servers)
        self.hooks_file = self.servers_file = SettingsFile(Path(hooks), scope == "managed")
        if servers not in ("", hooks):
            self.servers_file = SettingsFile(Path(servers), scope == "managed")

    @property
    def hooks(self) -> list[Hook]:
        return list(our_hooks(self._host, self.hooks_file.content))

    @property
    def servers(self) -> Json:
        return fields(self.servers_file.content.get(self._host.servers_key))

    @property
    def server(self) -> Json:
        return fields(self.servers.get(SERVER))

    def install(self, program: str, options: Sequence[str], stop_cap: int | None) -> list[Path]:
        """Returns the files that changed. `options` go to both the hook and the server."""
        host, cap = self._host, [] if stop_cap is None else ["--stop-cap", str(stop_cap)]
        # Beside managed hooks, a user's own would count each call twice.
        if self._scope == "user" and Settings(host, "managed", Path()).hooks:
            self._remove_hooks()
        else:
            self._add_hooks(partial(hook_command, host, program, [*options, *cap]))
        if self._scope == "managed" and host.features:
            self._set_features(self.hooks_file, hooks=True)  # there, a user cannot change them
        if not self.takes_a_server:
            return self._save()
        self._set_features(self.servers_file)
        file = self.servers_file
        if self.server and not _is_our_server(self.server):
            raise file.problem(f"has another server that is named {SERVER!r}")
        server = file.part(file.part(file.content, self._host.servers_key, dict), SERVER, dict)
        server.update(command=program, args=["mcp", *options])
        server.update({k: v for k, v in self._host.server.items() if k not in server})
        return self._save()

    def uninstall(self) -> list[Path]:
        key = self._host.servers_key
        self._remove_hooks()
        if self.server and _is_our_server(self.server):
            del self.servers_file.content[key][SERVER]
            _drop_if_empty(self.servers_file.content, key)
            for content in (self.hooks_file.content, self.servers_file.content):
                present = fields(content.get("features"))
                for name, _ in self._host.features.items() & present.items():
                    del content["features"][name]
                    _drop_if_empty(content, "features")
        return self._save()

    def _set_features(self, file: SettingsFile, **more: bool) -> None:
        for name, value in (self._host.features | more).items():
            file.part(file.content, "features", dict).setdefault(name, value)

    def _remove_hooks(self) -> None:
        for hook in self.hooks:
            self._remove(hook)
        if not self._host.groups_hooks and self.hooks_file.content.keys() == {"version"}:
            self.hooks_file.content.clear()

    def _add_hooks(self, command: Callable[[str], str]) -> None:
        file, host, present = self.hooks_file, self._host, set()
        if not host.groups_hooks:
            file.content.setdefault("version", 1)
        for hook in self.hooks:
            if hook.misses_tools:
                self._remove(hook)  # its matcher may serve other hooks too
            else:
                hook.fields["command"] = command(hook.event)
                present.add(hook.event)
        for event, kind in self._host.events.items():
            if event not in present:
                seconds = _CHECK_SECONDS if kind == "after_tool" else _HOOK_SECONDS
                timeout = seconds * host.ticks_per_second
                entry = {"type": "command", "command": command(event), "timeout": timeout}
                entries = file.part(file.part(file.content, "hooks", dict), event, list)
                entries.append({"hooks": [entry]} if host.groups_hooks else entry)
        if self._scope == "managed" and host is COPILOT:  # which there takes only its own names
            for hook in self.hooks:
                hook.fields.update(bash=hook.fields["command"], timeoutSec=hook.fields["timeout"])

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


def hook_command(host: Host, program: str, options: Sequence[str], event: str) -> str:
    """Without the program no call could be judged, so the shell itself refuses each."""
    otherwise = "exit 0"
    if host.events.get(event) == "before_tool":
        refusal = Event(host, {"hook_event_name": event, "session_id": "-"}).deny(_MISSING)
        otherwise = f"{{ echo {shlex.quote(json.dumps(refusal))}; exit 0; }}"
    # After `exec` the host is the hook's parent, which is how the hook finds the server.
    hook = shlex.join([program, "hook", host.name, *options])
    return f"command -v {shlex.quote(program)} >/dev/null || {otherwise}; exec {hook}"


def our_hooks(host: Host, settings: Json) -> Iterator[Hook]:
    for event, groups in fields(settings.get("hooks")).items():
        for group in items(groups):
            for hook in items(group.get("hooks")) or [group]:
                if re.search(rf"bythebook\b.*\bhook {host.name}\b", str(hook.get("command"))):
                    yield Hook(event, group, hook)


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
