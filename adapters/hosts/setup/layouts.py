"""Where each host keeps its hooks and its MCP servers, and in what shape."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from bythebook.adapters.hosts.hooks import hosts
from bythebook.adapters.hosts.hooks.hosts import CLAUDE_CODE, CODEX, COPILOT, GEMINI, Host

_CALL_SECONDS = 3600  # a tool call may run a step's command
# The hooks get the user's whole environment, and the server must find the same store and notes.
_OUR_VARIABLES = ["BYTHEBOOK_DB", "BYTHEBOOK_TOKEN", "BYTHEBOOK_USER"]
_OTHER_VARIABLES = ["PGPASSWORD", "XDG_DATA_HOME", "XDG_STATE_HOME"]


@dataclass(frozen=True)
class Layout:
    project: tuple[str, str]  # the files of the hooks and of the servers
    user: tuple[str, str]  # the same, in the user's home
    home_variable: str  # names a folder that stands in for `home_folder`
    home_folder: str
    server: Mapping[str, object]  # beside its command and its arguments
    then: str  # what the user does after `install`
    servers_key: str = "mcpServers"
    groups_hooks: bool = True
    ticks_per_second: int = 1  # of a hook's timeout
    local: str = ""  # more settings of the project, which we only read

    def paths(self, scope: str, project: Path) -> list[Path]:
        if scope == "project":
            return [project / name for name in self.project]
        if moved := os.environ.get(self.home_variable):
            return [Path(moved, name.removeprefix(self.home_folder)) for name in self.user]
        return [Path.home() / name for name in self.user]


LAYOUTS: dict[Host, Layout] = {
    CLAUDE_CODE: Layout(
        project=(".claude/settings.json", ".mcp.json"),
        user=(".claude/settings.json", ".claude.json"),
        home_variable="CLAUDE_CONFIG_DIR",
        home_folder=".claude/",
        # Without `alwaysLoad`, the first prompt does not wait for the tools.
        server={"type": "stdio", "alwaysLoad": True},
        then="Restart Claude Code, and allow the server when it asks.",
        local=".claude/settings.local.json",
    ),
    CODEX: Layout(
        project=(".codex/hooks.json", ".codex/config.toml"),
        user=(".codex/hooks.json", ".codex/config.toml"),
        home_variable="CODEX_HOME",
        home_folder=".codex/",
        server={"env_vars": _OUR_VARIABLES + _OTHER_VARIABLES, "tool_timeout_sec": _CALL_SECONDS},
        then="Restart Codex, trust the folder, and trust each hook in /hooks.",
        servers_key="mcp_servers",
    ),
    GEMINI: Layout(
        project=(".gemini/settings.json", ".gemini/settings.json"),
        user=(".gemini/settings.json", ".gemini/settings.json"),
        home_variable="GEMINI_CLI_HOME",
        home_folder="",
        server={
            "env": {name: f"${{{name}:-}}" for name in _OUR_VARIABLES},
            "timeout": _CALL_SECONDS * 1000,
        },
        then="Restart Gemini CLI, and trust the folder.",
        ticks_per_second=1000,
    ),
    COPILOT: Layout(
        project=(hosts.COPILOT_PROJECT_HOOKS, ".github/mcp.json"),
        user=(f".copilot/{hosts.COPILOT_USER_HOOKS}", ".copilot/mcp-config.json"),
        home_variable="COPILOT_HOME",
        home_folder=".copilot/",
        server={"type": "stdio", "tools": ["*"], "timeout": _CALL_SECONDS * 1000},
        then="Restart Copilot CLI, and trust the folder.",
        groups_hooks=False,
    ),
}
