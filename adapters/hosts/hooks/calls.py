"""A host's tool call, in the words that patterns use: Bash, Edit, Read and mcp__SERVER__TOOL."""

import os.path
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from bythebook.adapters.hosts.claude_code.tasks.messages import fields, words
from bythebook.adapters.hosts.hooks import identity
from bythebook.adapters.hosts.hooks.event import Event
from bythebook.adapters.hosts.hooks.hosts import COPILOT
from bythebook.adapters.hosts.setup import coverage

_PATH_KEYS = ("file_path", "notebook_path", "path", "include")
_PATCHED = re.compile(r"^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\s*$", re.MULTILINE)


class Call(NamedTuple):
    tool: str
    args: Mapping[str, Any]
    call_id: str | None
    cwd: str | None


def calls_in(event: Event, project: str) -> list[Call]:
    """One, or one for each file that a patch touches."""
    args, call_id = fields(event.arguments), event.call_id or None
    if event.tool in event.host.shell_tools:
        cwd = Path(event.text("cwd") or project, words(args.get("dir_path")))
        return [Call("Bash", args, call_id, str(cwd))]
    kind = event.host.file_tools.get(event.tool, event.tool)
    paths = list(dict.fromkeys(_paths(event))) if event.tool in event.host.file_tools else []
    return [
        _on_file(event, kind, path, project, call_id and call_id + (f"/{at}" if at else ""))
        for at, path in enumerate(paths)
    ] or [Call(_of_a_server(event, project) or kind, args, call_id, event.text("cwd") or None)]


def _paths(event: Event) -> Iterator[str]:
    args = fields(event.arguments)
    if named := next(filter(None, map(args.get, _PATH_KEYS)), None):
        yield from map(str, named if isinstance(named, list) else [named])
    else:
        for patch in args.values() or [event.arguments]:
            yield from _PATCHED.findall(words(patch))


def _on_file(event: Event, kind: str, path: str, project: str, call_id: str | None) -> Call:
    """A pattern's path begins at the project's folder, wherever the agent's shell has gone."""
    cwd = event.text("cwd") or project
    whole = os.path.normpath(Path(cwd, path))
    tree = identity.worktree(cwd, project)
    root = next(
        (each for each in (tree, project) if each and Path(whole).is_relative_to(each)), cwd
    )
    given = path if root == cwd else whole
    return Call(kind, {**fields(event.arguments), "file_path": given}, call_id, root)


def _of_a_server(event: Event, project: str) -> str | None:
    """Gemini CLI says which MCP server has the tool. Copilot CLI joins the names with a hyphen."""
    if context := fields(event.fields.get("mcp_context")):
        return f"mcp__{context.get('server_name')}__{context.get('tool_name')}"
    if event.host is not COPILOT or "-" not in event.tool:
        return None
    known = [s for s in coverage.servers(COPILOT, Path(project)) if event.tool.startswith(f"{s}-")]
    server = max(known, key=len, default=event.tool.rpartition("-")[0])
    return f"mcp__{server}__{event.tool.removeprefix(f'{server}-')}"
