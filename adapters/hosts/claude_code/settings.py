"""Our hooks and our server, in Claude Code's settings. Everything else there is left as it is."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bythebook.adapters.hosts.claude_code.event import objects
from bythebook.adapters.hosts.claude_code.hook import EVENTS, SHELL_TOOLS
from bythebook.adapters.hosts.claude_code.json_file import JsonFile

SERVER = "bythebook"

_MATCHERS = {"PreToolUse": f"^({'|'.join(SHELL_TOOLS)})$|^mcp__.*bythebook"}
_HOOK_SECONDS = 20
_THIS_COPY = Path(sys.executable).with_name("bythebook")
_OUR_HOOK = re.compile(r"bythebook\b.*\bhook claude-code\b")

Json = dict[str, Any]


class Settings:
    """Those of one scope: "project" or "user". Both files are read before either is written."""

    def __init__(self, scope: str, project: Path) -> None:
        moved = os.environ.get("CLAUDE_CONFIG_DIR")
        hooks, servers = {
            "project": (project / ".claude/settings.json", project / ".mcp.json"),
            "user": (
                Path(moved or Path.home() / ".claude", "settings.json"),
                Path(moved or Path.home(), ".claude.json"),
            ),
        }[scope]
        self.hooks_file, self.servers_file = JsonFile(hooks), JsonFile(servers)

    @property
    def server(self) -> Json | None:
        servers = self.servers_file.content.get("mcpServers")
        found = servers.get(SERVER) if isinstance(servers, dict) else None
        return found if isinstance(found, dict) else None

    def install(self, program: str, options: Sequence[str], stop_cap: int | None) -> list[Path]:
        """Returns the files that changed. `options` go to both the hook and the server."""
        cap = [] if stop_cap is None else ["--stop-cap", str(stop_cap)]
        self._add_hooks(shlex.join([program, "hook", "claude-code", *options, *cap]))
        if self.server and not _is_our_server(self.server):
            raise self.servers_file.problem(f"has another server that is named {SERVER!r}")
        servers = self.servers_file.part(self.servers_file.content, "mcpServers", dict)
        self.servers_file.part(servers, SERVER, dict).update(
            type="stdio",
            command=program,
            args=["mcp", *options],
            alwaysLoad=True,  # or the first prompt does not wait for the tools
        )
        return self._save()

    def uninstall(self) -> list[Path]:
        content = self.hooks_file.content
        for event, group, hook in list(our_hooks(content)):
            group["hooks"].remove(hook)
            if not group["hooks"]:
                content["hooks"][event].remove(group)
                _drop_if_empty(content["hooks"], event)
                _drop_if_empty(content, "hooks")
        if self.server and _is_our_server(self.server):
            del self.servers_file.content["mcpServers"][SERVER]
            _drop_if_empty(self.servers_file.content, "mcpServers")
        return self._save()

    def _add_hooks(self, command: str) -> None:
        file, present = self.hooks_file, set()
        for event, _, hook in our_hooks(file.content):
            hook["command"] = command
            present.add(event)
        for event in [event for event in EVENTS if event not in present]:
            matcher = {"matcher": _MATCHERS[event]} if event in _MATCHERS else {}
            hook = {"type": "command", "command": command, "timeout": _HOOK_SECONDS}
            groups = file.part(file.part(file.content, "hooks", dict), event, list)
            groups.append(matcher | {"hooks": [hook]})

    def _save(self) -> list[Path]:
        return [file.path for file in (self.hooks_file, self.servers_file) if file.save()]


def our_hooks(settings: Json) -> Iterator[tuple[str, Json, Json]]:
    """Each with its event and its group."""
    events = settings.get("hooks")
    for event, groups in events.items() if isinstance(events, dict) else ():
        for group in objects(groups):
            for hook in objects(group.get("hooks")):
                if _OUR_HOOK.search(str(hook.get("command"))):
                    yield event, group, hook


def program() -> str:
    """The bare name suits a whole team, but Claude Code may be started outside this environment."""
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
