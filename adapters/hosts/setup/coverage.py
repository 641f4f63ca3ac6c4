"""Which tool calls a host's settings bring to our hooks."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bythebook.adapters.hosts.hooks.hosts import CLAUDE_CODE, COPILOT, Host
from bythebook.adapters.hosts.setup import files
from bythebook.adapters.hosts.setup.layouts import LAYOUTS
from bythebook.adapters.hosts.setup.settings import Hook, Json, our_hooks
from bythebook.domain.errors import Refused

SCOPES = ("user", "project")


def sees_every_call(host: Host, project: Path, plugin: str) -> bool:
    """Whether the hooks, which are known to run, hear of each tool call and of its end."""
    paths = hook_files(host, project) + ([Path(plugin, "hooks/hooks.json")] if plugin else [])
    hooks = [hook for content in _contents(paths) for hook in our_hooks(host, content)]
    if host is COPILOT and not hooks:
        return sees_every_call(CLAUDE_CODE, project, plugin)  # whose hooks it also runs
    return not (hooks and misses_calls(host, hooks))


def hook_files(host: Host, project: Path) -> list[Path]:
    layout = LAYOUTS[host]
    local = [project / layout.local] if layout.local else []
    return [*dict.fromkeys(layout.paths(scope, project)[0] for scope in SCOPES), *local]


def misses_calls(host: Host, hooks: list[Hook]) -> bool:
    needed = {event for event, kind in host.events.items() if kind.endswith("_tool")}
    return bool(needed - {hook.event for hook in hooks if not hook.misses_tools})


def servers(host: Host, project: Path) -> Iterator[str]:
    """The names of its MCP servers."""
    layout = LAYOUTS[host]
    paths = [layout.paths(scope, project)[1] for scope in SCOPES]
    for content in _contents([*paths, project / ".mcp.json"]):
        if isinstance(named := content.get(layout.servers_key), dict):
            yield from named


def _contents(paths: list[Path]) -> Iterator[Json]:
    for path in paths:
        with suppress(Refused):  # `doctor` tells of a broken file
            yield files.read(path).content
