"""What can be said against a command before it is run."""

import pytest

from bythebook.domain.shell.lint import bash_only, hidden_failure, syntax_error


@pytest.mark.parametrize(
    "command",
    ["echo 'a", "if a; then b", "a &&", "a | | b", "echo $(a", "a; fi", "a;; b", "rm <pod>\nls"],
)
def test_a_syntax_error_is_found(command):
    assert syntax_error(command)


@pytest.mark.parametrize(
    "command",
    [
        'echo "migration=$(ls -t migrations | head -1)" >> "$BYTHEBOOK_OUTPUT"',
        "for a in 1 2; do\n  echo done\ndone",
        "case $a in b) c;; esac",
        "cat <<END\nit's\nEND",
        "exec 3<> file",
        "a | b | c\nd\ne 2>&1 | f",
    ],
)
def test_a_sound_command_has_none(command):
    assert syntax_error(command) is None


def test_a_pipe_that_hides_a_failure_is_named():
    assert hidden_failure("cd x && pytest 2>&1 | tee log") == ("pytest", "tee")
    assert hidden_failure("! curl x | grep -q error") == ("curl", "grep")
    assert hidden_failure("sudo sh -c 'pg_dump | gzip'", "bash") == ("pg_dump", "gzip")


@pytest.mark.parametrize(
    "command",
    [
        "curl x | grep -q ok",
        "curl x | jq -e .ok",
        "echo y | apt install x",
        "set -eo pipefail; pytest | tee log",
        "echo $(ls | head -1)",
        "echo 'a | b' || c",
    ],
)
def test_other_pipes_are_left_alone(command):
    assert hidden_failure(command) is None


def test_bash_has_pipefail_and_syntax_of_its_own():
    assert hidden_failure("pytest | tee log", "bash") is None
    assert bash_only("[[ -f a ]]") == "[["
    assert bash_only("[ -f a ] && echo '[['") is None
