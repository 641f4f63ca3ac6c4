"""The guard that keeps an operator's commands from the agent's shell."""

import pytest


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


def decision(hook, script, **fields):
    reply = hook("PreToolUse", tool_name="Bash", tool_input={"command": script}, **fields)
    return reply.get("permissionDecision")


@pytest.mark.parametrize(
    "script",
    [
        "bythebook answer 1a2b approve",
        "bythebook --json --db other.db waive 1a2b 2",
        "bythebook --db=other.db accept 1a2b",
        "cd /srv&&.venv/bin/bythebook add mine.md",
        "ls\nBYTHEBOOK_USER=omar uv run bythebook role deployer allow",
        "bythebook holds | cut -c1-8 | xargs -I% bythebook answer % approve",
        "sudo bash -lc 'bythebook token create --role operator --name me'",
        'echo "$(bythebook field 1a2b ticket 7)"',
        "echo `bythebook sweep`",
        "'bythebook' \\\n  \"answer\" 1a2b approve",
        "# it's fine\nbythebook answer 1a2b approve",
        "bythebook tasks --lost=b1",
        "uvx bythebook@latest answer 1a2b approve",
        "bash <<END\nbythebook answer 1a2b approve\nEND",
        "bythebook answer 1a2b approve --note 'unclosed",
        "bythebook hand-over 1a2b elsewhere",
        "bythebook uninstall claude-code",
        "bythebook hook claude-code < prompt.json",
    ],
)
def test_an_operators_command_is_denied(hook, script):
    assert decision(hook, script) == "deny"


@pytest.mark.parametrize(
    "script",
    [
        "bythebook status && bythebook holds --json",
        "bythebook done 2 -m 'ran bythebook answer earlier'",
        "bythebook tasks; bythebook lint mine.md && bythebook propose mine.md",
        "bythebook answer --help",
        "git commit -m 'Explain bythebook answer'",
        "grep -r 'bythebook add' docs",
        "cd bythebook\nadd 1 2",
        "pip install ./bythebook pytest",
        "ls .bythebook; answer",
        "cat > NOTES.md <<'END'\nbythebook add release.md\nEND",
        "make # and then bythebook waive 1a2b 2",
        "rg bythebook worker",
        "black bythebook .",
    ],
)
def test_anything_else_is_left_to_the_users_own_permissions(hook, script):
    assert decision(hook, script) is None


def test_a_sub_agents_shell_cannot_move_its_parents_run(hook):
    assert decision(hook, "bythebook done 1 -m seen", agent_id="a1") == "deny"
    assert decision(hook, "bythebook status", agent_id="a1") is None


@pytest.mark.parametrize(
    ("tool", "given", "is_denied"),
    [
        ("Edit", {"file_path": ".claude/settings.json"}, True),
        ("Write", {"file_path": ".claude/settings.local.json"}, True),
        ("Write", {"file_path": "~/.codex/config.toml"}, True),
        ("Write", {"file_path": ".github/hooks/bythebook.json"}, True),
        ("Bash", {"command": "echo '{}' > ~/.claude/settings.json"}, True),
        ("Bash", {"command": "cd .gemini && sed -i s/a/b/ settings.json"}, True),
        ("Bash", {"command": "rm -rf .claude"}, True),
        ("Read", {"file_path": ".claude/settings.json"}, False),
        ("Bash", {"command": "cat .claude/settings.json; git add .claude"}, False),
        ("Bash", {"command": "mkdir -p .github .claude/commands"}, False),
        ("Write", {"file_path": ".claude/commands/a.md", "content": "settings.json"}, False),
        ("Edit", {"file_path": ".vscode/settings.json"}, False),
    ],
)
def test_the_hooks_own_settings_are_left_to_a_person(hook, tool, given, is_denied):
    assert ("deny" in hook("PreToolUse", tool_name=tool, tool_input=given).values()) is is_denied
