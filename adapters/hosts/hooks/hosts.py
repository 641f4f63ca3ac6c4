"""How the hosts differ. `events` gives our name for each event that we ask a host for."""

# The tables are never changed. `ClassVar` would load typing, which is slow, as pathlib is.
# ruff: noqa: RUF012, PTH111, PTH118

import os
import sys

SCOPES = ("user", "project", "managed")
_CALL_SECONDS = 3600  # a tool call may run a step's command
# The hooks get the user's whole environment, and the server must find the same store and memos.
_OUR_VARIABLES = ["BYTHEBOOK_DB", "BYTHEBOOK_TOKEN", "BYTHEBOOK_USER"]
_OTHER_VARIABLES = ["PGPASSWORD", "XDG_DATA_HOME", "XDG_STATE_HOME"]
_ON_A_MAC = sys.platform == "darwin"
_CLAUDE_MANAGED = "/Library/Application Support/ClaudeCode" if _ON_A_MAC else "/etc/claude-code"
_GEMINI_MANAGED = "/Library/Application Support/GeminiCli" if _ON_A_MAC else "/etc/gemini-cli"


class Host:
    name: str  # on the command line
    title: str
    events: dict[str, str]
    tools: dict[str, str]  # what patterns call those that run, write or read, if not by their names
    project_variable = ""  # names the project's folder, where a hook may start in another
    process_variable = ""  # names the host's process, where a shell may stand in between
    nests_context = True  # under `hookSpecificOutput`
    nests_denial = True
    asks_in: tuple[
        str, ...
    ] = ()  # the modes in which its prompt surely reaches a person, or denies
    can_end_turn = False  # Codex takes that answer for a failed hook, and makes the call
    tells_of_compaction = True
    tells_of_failures = True  # with a hook after the call
    project_files: tuple[str, str]  # the settings of its hooks, and of its MCP servers
    user_files: tuple[str, str]  # the same, in the user's home
    managed_files: tuple[str, str]  # the same, for the whole machine. It may take no server
    local_file = ""  # more settings of the project, which we only read
    other_files: tuple[str, ...] = ()  # that can switch its hooks off
    features: dict[str, bool] = {}  # that we set beside our server
    home_variable: str  # names a folder that stands in for `home_folder`
    home_folder = ""
    server: dict[str, object]  # our entry, beside its command and its arguments
    servers_key = "mcpServers"
    groups_hooks = True
    ticks_per_second = 1  # of a hook's timeout
    after_install: str  # what the user does then

    def files(self, scope: str, project: str) -> list[str]:
        if scope == "project":
            return [os.path.join(project, name) for name in self.project_files]
        if scope == "managed":  # packagers name another root
            return [name and os.environ.get("DESTDIR", "") + name for name in self.managed_files]
        if home := os.environ.get(self.home_variable):
            return [os.path.join(home, f.removeprefix(self.home_folder)) for f in self.user_files]
        return [os.path.expanduser(f"~/{name}") for name in self.user_files]


class ClaudeCode(Host):
    name, title = "claude-code", "Claude Code"
    events = {
        "SessionStart": "start",
        "UserPromptSubmit": "prompt",
        "PreToolUse": "before_tool",
        "PostToolUse": "after_tool",
        "PostToolUseFailure": "after_tool",
        "PostToolBatch": "after_batch",
        "Stop": "stop",
        "SubagentStart": "delegate",
        "SubagentStop": "stop",
    }
    tools = {"Bash": "Bash", "Monitor": "Bash", "PowerShell": "Bash"}
    asks_in, can_end_turn = ("", "default", "acceptEdits", "plan"), True
    project_variable = "CLAUDE_PROJECT_DIR"
    process_variable = "CLAUDE_PID"
    project_files = (".claude/settings.json", ".mcp.json")
    user_files = (".claude/settings.json", ".claude.json")
    # A managed list of MCP servers would shut out all the user's own.
    managed_files = (f"{_CLAUDE_MANAGED}/managed-settings.json", "")
    local_file = ".claude/settings.local.json"
    home_variable, home_folder = "CLAUDE_CONFIG_DIR", ".claude/"
    # Without `alwaysLoad`, the first prompt does not wait for the tools.
    server = {"type": "stdio", "alwaysLoad": True}
    after_install = "Restart Claude Code, and allow the server when it asks."


class Codex(Host):
    name, title = "codex", "Codex"
    events = {
        "SessionStart": "start",
        "UserPromptSubmit": "prompt",
        "PreToolUse": "before_tool",
        "PostToolUse": "after_tool",
        "Stop": "stop",
        "SubagentStart": "delegate",
        "SubagentStop": "stop",
    }
    tools = {"Bash": "Bash", "apply_patch": "Edit", "view_image": "Read"}
    tells_of_failures = False
    project_files = user_files = (".codex/hooks.json", ".codex/config.toml")
    managed_files = ("/etc/codex/requirements.toml", "/etc/codex/config.toml")
    features = {"unified_exec_tty": False}  # no hook hears what is typed into an open terminal
    home_variable, home_folder = "CODEX_HOME", ".codex/"
    server = {"env_vars": _OUR_VARIABLES + _OTHER_VARIABLES, "tool_timeout_sec": _CALL_SECONDS}
    servers_key = "mcp_servers"
    after_install = "Restart Codex, trust the folder, and trust each hook in /hooks."


class Gemini(Host):
    name, title = "gemini", "Gemini CLI"
    events = {
        "SessionStart": "start",
        "BeforeAgent": "prompt",
        "BeforeTool": "before_tool",
        "AfterTool": "after_tool",
        "AfterAgent": "stop",
    }
    can_end_turn = True
    tools = {
        "run_shell_command": "Bash",
        "grep_search": "Grep",
        "glob": "Glob",
        "write_file": "Write",
        "replace": "Edit",
        "read_file": "Read",
        "read_many_files": "Read",
    }
    project_variable = "GEMINI_PROJECT_DIR"
    nests_denial = False
    tells_of_compaction = False  # its PreCompress comes before every request
    project_files = user_files = (".gemini/settings.json", ".gemini/settings.json")
    managed_files = (f"{_GEMINI_MANAGED}/settings.json", f"{_GEMINI_MANAGED}/settings.json")
    home_variable = "GEMINI_CLI_HOME"
    ticks_per_second = 1000
    server = {
        "env": {name: f"${{{name}:-}}" for name in _OUR_VARIABLES},
        "timeout": _CALL_SECONDS * 1000,
    }
    after_install = "Restart Gemini CLI, and trust the folder."


class Copilot(Host):
    name, title = "copilot", "Copilot CLI"
    events = {
        "SessionStart": "start",
        "UserPromptSubmit": "prompt",
        "PreToolUse": "before_tool",
        "PostToolUse": "after_tool",
        "PostToolUseFailure": "after_tool",
        "PreCompact": "compact",
        "Stop": "stop",
    }
    tools = {
        "Bash": "Bash",
        "write_bash": "Bash",
        "Edit": "Edit",
        "apply_patch": "Edit",
        "Grep": "Grep",
        "Glob": "Glob",
    }
    project_variable = "COPILOT_PROJECT_DIR"
    nests_context = False
    # It reads every file in a folder, so our hooks have one to themselves.
    project_files = (".github/hooks/bythebook.json", ".github/mcp.json")
    user_files = (".copilot/hooks/bythebook.json", ".copilot/mcp-config.json")
    managed_files = ("/etc/github-copilot/policy.d/bythebook.json", "")
    other_files = (".github/copilot/settings*.json", "~/.copilot/settings.json")
    home_variable, home_folder = "COPILOT_HOME", ".copilot/"
    server = {"type": "stdio", "tools": ["*"], "timeout": _CALL_SECONDS * 1000}
    groups_hooks = False
    after_install = "Restart Copilot CLI, and trust the folder."


CLAUDE_CODE, CODEX, GEMINI, COPILOT = ClaudeCode(), Codex(), Gemini(), Copilot()
HOSTS = {host.name: host for host in (CLAUDE_CODE, CODEX, GEMINI, COPILOT)}
