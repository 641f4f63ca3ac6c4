"""How the hosts differ. `events` gives our name for each event that we ask a host for."""

# The tables are never changed, and `ClassVar` would load typing.
# ruff: noqa: RUF012


class Host:
    name: str  # on the command line
    title: str
    events: dict[str, str]
    shell_tools: tuple[str, ...] = ("Bash",)
    file_tools: dict[str, str]  # those that write or read a file, and what a pattern calls each
    project_variable = ""  # names the project's folder, where a hook may start in another
    process_variable = ""  # names the host's process, where a shell may stand in between
    nests_context = True  # under `hookSpecificOutput`
    nests_denial = True
    tells_of_compaction = True
    tells_of_failures = True  # with a hook after the call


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
    shell_tools = ("Bash", "Monitor", "PowerShell")
    file_tools = {name: name for name in ("Edit", "MultiEdit", "NotebookEdit", "Read", "Write")}
    project_variable = "CLAUDE_PROJECT_DIR"
    process_variable = "CLAUDE_PID"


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
    file_tools = {"apply_patch": "Edit", "view_image": "Read"}
    tells_of_failures = False


class Gemini(Host):
    name, title = "gemini", "Gemini CLI"
    events = {
        "SessionStart": "start",
        "BeforeAgent": "prompt",
        "BeforeTool": "before_tool",
        "AfterTool": "after_tool",
        "AfterAgent": "stop",
    }
    shell_tools = ("run_shell_command",)
    file_tools = {
        "write_file": "Write",
        "replace": "Edit",
        "read_file": "Read",
        "read_many_files": "Read",
    }
    project_variable = "GEMINI_PROJECT_DIR"
    nests_denial = False
    tells_of_compaction = False  # its PreCompress comes before every request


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
    file_tools = {"Write": "Write", "Edit": "Edit", "apply_patch": "Edit", "Read": "Read"}
    project_variable = "COPILOT_PROJECT_DIR"
    nests_context = False


CLAUDE_CODE, CODEX, GEMINI, COPILOT = ClaudeCode(), Codex(), Gemini(), Copilot()
HOSTS = {host.name: host for host in (CLAUDE_CODE, CODEX, GEMINI, COPILOT)}

# Copilot CLI reads every file in a folder, so our hooks have one to themselves.
COPILOT_PROJECT_HOOKS, COPILOT_USER_HOOKS = ".github/hooks/bythebook.json", "hooks/bythebook.json"
