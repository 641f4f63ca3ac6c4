"""Which of the agent's tool calls a lock catches, and which prove a step."""

from dataclasses import dataclass
from datetime import date
from enum import Enum

import pytest
from pydantic import BaseModel, Field

from bythebook.domain.calls.call import Call
from bythebook.domain.calls.patterns import compiled, describe, problem
from bythebook.domain.documents import ToolPattern

PUSH = "Bash(git push --force*)"


def catches(pattern, call, values):
    return bool(compiled(pattern).catches_with(call, values))


def proves(pattern, call, result, values):
    return compiled(pattern).proves(call, values, result)


def bash(line, **more):
    return Call("Bash", {"command": line, **more}, "/repo")


@pytest.mark.parametrize(
    "line",
    [
        "git push --force",
        "make && git  push   --force-with-lease origin",
        "yes | git push --force 2>&1 | tee log",
        'echo "$(git push --force)"',
        "echo `date` `git push --force`",
        "x=$(git push --force)",
        "export X=${Y:-`git push --force`}",
        "diff <(git push --force) x",
        "A=1 sudo -Eu deploy env -u B C=2 timeout -s KILL 5 nice -n3 git push --force",
        "uv --directory x run --with y -- git push --force",
        "bash -euo pipefail -c 'cd x; sh -c \"git push --force\"'",
        "su deploy -c 'git push --force'",
        "/usr/bin/git push --force",
        "git -C repo -c a=b push --force",
        "'git' \"push\" --for\\ce",
        "git $'\\x70ush' --force",
        "g'i'\"t\" push --force",
        "g$'i't push --force",
        "$'\\x67it' push --force",
        "git pu\\\nsh \\\n --force",
        "ls\n\\git push --force",
        "git >/dev/null push --force",
        "a | b | c\ngit push --force\ne 2>&1 | f",
        "if x; then for y in 1; do git push --force; done; fi",
        "case x in x) git push --force;; esac",
        "f() { git push --force; }; f",
        "time { git push --force; }",
        "! (git push --force) &",
        "eval 'git push' --force",
        "echo origin | xargs -n 1 git push --force",
        "find . -name .git -execdir git push --force \\;",
        "ssh -p 22 build 'git push --force'",
        "sh <<'END'\ngit push --force\nEND",
        "cat <<END | sudo bash\ngit push --force\nEND",
        "cat <<END > f && git push --force\ntext\nEND",
        "cat <<END\n  $(git push --force)\nEND",
        "cat <<END\nRun `git push --force`\nEND",
        "bash <<< 'git push --force'",
        "echo 'git push --force' | sh",
        "echo `echo \\`git push --force\\``",
        "bash +x -c 'git push --force'",
        "git push --force 'unclosed",
        "if then git push --force",
        pytest.param("(" * 3000 + " git push --force " + ")" * 3000, id="deeply nested"),
    ],
)
def test_a_lock_catches_a_command_wherever_it_runs(line):
    assert catches(PUSH, bash(line), {})


@pytest.mark.parametrize(
    "line",
    [
        "",
        "git push origin",
        "echo git push --force",
        "sudo -E echo git push --force",
        "echo 'a; git push --force' \"&& git push --force\"",
        "echo '$(git push --force)' \"\\$(git push --force)\"",
        "ls # ; git push --force",
        "cat > f <<END\ngit push --force\nit's \\`git push --force\\`\nEND",
        "cat <<'END' | tee f\n$(git push --force)\nEND",
        "git commit -m \"$(cat <<'END'\ngit push --force (don't)\nEND\n)\"",
        "python - <<'END'\ngit push --force\nEND",
        "sh -c 'echo git push --force'",
        "sh -n -c 'git push --force'",
        "command -v git push --force",
        "legit push --force",
    ],
)
def test_a_lock_leaves_text_alone(line):
    assert not catches(PUSH, bash(line), {})


@pytest.mark.parametrize(
    "line",
    [
        "pytest",
        "cd x && pytest -q > log 2>&1 && echo ok",
        "make; pytest # all of them",
        "lint || true && pytest;",
        "yes | pytest",
        "A=1 timeout 60 uv run python -m pytest -x",
        "(cd x && .venv/bin/pytest)",
        "sh -c 'pytest'",
        "bash -o pipefail -c 'pytest | tee log'",
        "set -o pipefail && pytest 2>&1 | tail",
        "pytest && echo ok 2>&1 | tee log",
        "pytest || { echo failed; exit 1; }; echo ok",
        "exec pytest",
    ],
)
def test_a_command_is_proven_if_its_failure_would_have_failed_the_call(line):
    assert proves("Bash(pytest *)", bash(line), None, {})


@pytest.mark.parametrize(
    "line",
    [
        "pytest || true",
        "set -e\npytest\necho ok",
        "true || pytest",
        "true || echo 2>&1 | pytest",
        "pytest | tee x",
        "pytest; echo",
        "pytest &",
        "pytest && echo ok &",
        "echo pytest",
        "! pytest",
        "echo $(pytest)",
        "if pytest; then echo ok; fi",
        "exit 0; pytest",
        "exit 0 && pytest",
        "trap 'exit 0' EXIT; pytest",
        "pytest() { :; }; pytest",
        "set -e; pytest && echo ok; echo",
        "set -e; set +e; pytest; echo",
        "set -o pipefail; sh -c 'pytest | tee x'",
        "sh -c 'pytest' || true",
        "xargs -r pytest",
        "command -v pytest",
        "pytest <<END || true\nx\nEND",
        "pytest 'unclosed",
    ],
)
def test_any_other_command_proves_nothing(line):
    assert not proves("Bash(pytest *)", bash(line), None, {})


def test_a_call_in_the_background_proves_nothing():
    assert not proves("Bash(pytest)", bash("pytest", run_in_background=True), None, {})
    assert proves("Bash(pytest)", bash("pytest", run_in_background=False), None, {})


def test_a_script_is_locked_from_any_folder_and_proven_only_by_its_path():
    pattern = "Bash(./scripts/deploy *)"
    assert catches(pattern, bash("cd scripts && sh deploy now"), {})
    assert proves(pattern, bash("/repo/scripts/deploy now"), None, {})
    assert not proves(pattern, bash("other/deploy now"), None, {})
    assert not catches("Bash(./scripts/*)", bash("ls"), {})


def test_a_value_matches_only_itself_and_a_missing_one_locks_all_and_proves_nothing():
    pattern = "Bash(deploy {{ env }})"
    assert catches(pattern, bash("deploy 'a*'"), {"env": "a*"})
    assert not catches(pattern, bash("deploy ab"), {"env": "a*"})
    assert catches(pattern, bash('deploy "it\'s up"'), {"env": "it's up"})
    assert catches(pattern, bash("deploy anything"), {})
    assert not proves(pattern, bash("deploy anything"), None, {})


@pytest.mark.parametrize(
    ("pattern", "path", "cwd", "caught"),
    [
        ("policies/**", "policies/a/b.md", "/repo", True),
        ("policies/**", "/repo/docs/../policies//b.md", "/repo", True),
        ("policies/**", "../repo/policies/b.md", "/repo", True),
        ("./policies/", "policies/b.md", None, True),
        ("policies/**", "/repo/policies/b.md", None, True),
        ("policies/**", "/other/policies/b.md", "/repo", False),
        ("policies/**", "policies/../b.md", "/repo", False),
        ("docs/*.md", "docs/a/b.md", "/repo", False),
        ("docs/**/*.md", "docs/b.md", "/repo", True),
        ("*.sql", "db/1.sql", "/repo", True),
        ("/etc/**", "../etc/hosts", "/repo", True),
        (".env", "app/.env", "/repo", True),
        ("policies/", "policies/a/b.md", "/repo", True),
        ("policies/", "docs/b.md", "/repo", False),
        ("policies/**", "../repo/policies/b.md", None, True),
        ("policies/**", "docs/policies/b.md", None, False),
        ("policies/**", "policies/b.md", "repo", True),
        ("docs/**/docs", "docs/a", "/repo", False),
        ("/etc/**", "//etc/hosts", "/repo", True),
        ("/etc/**", "/srv/etc/hosts", None, False),
        ("**", "", "/repo", False),
        ("~/.ssh/*", "/home/ana/.ssh/config", "/repo", True),
    ],
)
def test_a_path_is_normalised_and_taken_from_the_folder(pattern, path, cwd, caught):
    for tool in ("Edit", "Write"):
        assert catches(f"Edit({pattern})", Call(tool, {"file_path": path}, cwd), {}) == caught
    assert not catches(f"Edit({pattern})", Call("Read", {"file_path": path}, cwd), {})


@pytest.mark.parametrize(
    ("pattern", "path", "values", "caught", "proven"),
    [
        ("NEWS", "NEWS", {}, True, True),
        ("NEWS", "old/NEWS", {}, True, False),
        ("*.sql", "db/1.sql", {}, True, True),
        ("{{ file }}", "NEWS", {"file": "NEWS"}, True, True),
        ("{{ file }}", "old/NEWS", {"file": "NEWS"}, False, False),
        ("db/{{ file }}", "db/old/1.sql", {}, True, False),
    ],
)
def test_a_file_is_locked_by_its_name_and_proven_by_its_path(pattern, path, values, caught, proven):
    call = Call("Edit", {"file_path": path}, "/repo")
    assert catches(f"Edit({pattern})", call, values) == caught
    assert proves(f"Edit({pattern})", call, None, values) == proven


@pytest.mark.parametrize(
    ("pattern", "name", "caught"),
    [
        ("*get*", "get_order", True),
        ("*get*", "set_order", False),
        ("*a*b*", "abab", True),
        ("*a*b*", "aba", True),
        ("*a*b*", "ba", False),
        ("*ab*ab*", "ab", False),
        ("ab*ba", "aba", False),
        ("ab*ba", "abba", True),
    ],
)
def test_a_star_is_any_text_and_the_pieces_around_it_come_in_order(pattern, name, caught):
    assert catches(pattern, Call(name, {}), {}) == caught


def test_a_pattern_that_is_no_command_catches_nothing_else():
    assert not catches("Bash()", bash("ls"), {})
    assert not catches("Bash(echo it's)", bash("ls"), {})


def test_every_tool_that_writes_a_file_is_an_edit():
    call = Call("Edit", {"file_path": "a.md"})
    patterns = ("Write", "Write(a.md)", "MultiEdit", ToolPattern(tool="Write"))
    assert all(catches(pattern, call, {}) for pattern in patterns)


def test_a_tool_is_named_with_or_without_its_hosts_prefix():
    call = Call("mcp__shop__issue_refund", {})
    assert all(catches(name, call, {}) for name in ("issue_refund", "issue_*", "mcp__shop__*"))
    assert not any(catches(name, call, {}) for name in ("refund", "mcp__bank__issue_refund"))
    assert catches("{{ verb }}_refund", call, {"verb": "issue"})


@pytest.mark.parametrize("tool", ["mcp__shop__test__refund", "shop__test__refund"])
def test_no_more_than_that_prefix_is_left_out(tool):
    assert not catches("refund", Call(tool, {}), {})


class Order(BaseModel):
    refundable: bool


class Aliased(BaseModel):
    may_refund: bool = Field(alias="refundable")


@dataclass
class Plain:
    refundable: bool


CHECK = ToolPattern(tool="check_order", args={"id": "{{ order }}"}, result={"refundable": True})


@pytest.mark.parametrize(
    ("order", "result", "proven"),
    [
        (77, {"refundable": True, "total": 3}, True),
        (77.0, '{"refundable": true}', True),
        ("77", Order(refundable=True), True),
        ("77", Plain(refundable=True), True),
        ("77", {"content": [{"type": "text", "text": '{"refundable": true}'}]}, True),
        ("77", Aliased(refundable=True), True),
        ("77", {"structuredContent": {"refundable": True}}, True),
        ("77", ["a", {"type": "image", "text": '{"refundable": true}'}], False),
        pytest.param("77", "[" * 100_000, False, id="deeply nested"),
        ("770", {"refundable": True}, False),
        ("77", {"refundable": False}, False),
        ("77", {"refundable": False, "content": {"refundable": True}}, False),
        ("77", {"refundable": 1}, False),
        ("77", "refundable", False),
        ("77", None, False),
    ],
)
def test_arguments_and_result_are_included_however_they_arrive(order, result, proven):
    call = Call("check_order", {"id": order, "verbose": True})
    assert proves(CHECK, call, result, {"order": "77"}) == proven


class Colour(Enum):
    RED = "red"


@pytest.mark.parametrize(
    ("wanted", "given", "included"),
    [
        (["b", "{{ x }}"], ["a", "b", "c"], True),
        (["b"], '["a", "b"]', True),
        (["b", "d"], ["a", "b"], False),
        (["b"], "b", False),
        ([], [], True),
        ([], ["a"], False),
        ("red", Colour.RED, True),
        (True, "true", True),
        (None, "null", True),
        (1.5, "1.50", True),
        ("1.*", 1.5, True),
        ("{{ x }}", "a", True),
        ("2030-*", date(2030, 1, 1), True),
    ],
)
def test_a_list_includes_its_items_and_a_value_may_come_as_text(wanted, given, included):
    pattern = ToolPattern(tool="t", result={"v": wanted})
    assert proves(pattern, Call("t", {}), {"v": given}, {"x": "a"}) == included


def test_a_summary_is_the_command_or_the_path_and_nothing_else():
    assert bash("ls -l").summary == "ls -l"
    assert Call("Bash", {"command": ["sh", "-c", "a b"]}).summary == "sh -c 'a b'"
    assert Call("Write", {"file_path": "a", "content": "private"}).summary == "a"
    assert Call("NotebookEdit", {"notebook_path": "a"}).summary == "a"
    assert Call("send", {"command": "private", "notebook_path": "a"}).summary == ""


def test_a_description_names_the_call_to_make():
    assert describe(CHECK, {"order": "77"}) == 'check_order(id="77")'
    assert describe("Bash(deploy {{ env }} {{ to }})", {"env": "eu"}) == "Bash(deploy eu <to>)"
    assert describe(ToolPattern(tool="ping"), {}) == "ping"


def test_a_value_is_escaped_only_inside_an_argument_s_quotes():
    values = {"x": 'é"'}
    assert describe("Bash(say {{ x }})", values) == 'Bash(say é")'
    pattern = ToolPattern(tool="say", args={"text": "à {{ x }}", "on": date(2030, 1, 1)})
    assert describe(pattern, values) == 'say(text="à é\\"", on="2030-01-01")'


def test_a_pattern_that_can_never_match_is_a_problem():
    bad = [" ", "Bash()", "Bash(ls", "refund(77)", "a, b", "Bash(a && b)", "Bash(A=1 b)", "Bash(')"]
    assert [pattern for pattern in bad if not problem(pattern)] == []
    assert "`&&`" in problem("Bash(a && b)")
    good = [PUSH, CHECK, "Bash(X y)", "Bash", "mcp__*", "Edit(a b/**)"]
    good += ["{{ tool }}", "Bash(psql -c 'a; b' {{ db }})"]
    assert [pattern for pattern in good if problem(pattern)] == []
