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
    ("command", "error"),
    [
        ("a &&", "a word is missing"),
        ("a; (b", "`)` is missing"),
        ("a; fi", "`fi` is out of place"),
        ("if b\nc\nd", "`if b` is unfinished or out of place"),
        ("if " + "b" * 50, f"`if {'b' * 37}` is unfinished or out of place"),
    ],
)
def test_it_says_what_is_wrong_in_a_few_words(command, error):
    assert syntax_error(command) == error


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


@pytest.mark.parametrize(
    ("command", "shell", "hidden"),
    [
        ("cd x && pytest 2>&1 | tee log", "sh", ("pytest", "tee")),
        ("set -e; pytest | tee log", "sh", ("pytest", "tee")),
        ("! curl x | grep -q error", "sh", ("curl", "grep")),
        ("curl x | grep -qv error", "sh", ("curl", "grep")),
        ("curl x | jq --tab --sort-keys .", "sh", ("curl", "jq")),
        ("(a; b) | /bin/gzip", "sh", ("(...)", "gzip")),
        ("sudo sh -c 'pg_dump | gzip'", "bash", ("pg_dump", "gzip")),
        ("sudo sh <<END\npg_dump | gzip\nEND", "bash", ("pg_dump", "gzip")),
    ],
)
def test_a_pipe_that_hides_a_failure_is_named(command, shell, hidden):
    assert hidden_failure(command, shell) == hidden


@pytest.mark.parametrize(
    "command",
    [
        "curl x | grep -q ok",
        "curl x | jq -e .ok",
        "echo y | apt install x",
        "cat <<END | psql\nselect 1\nEND",
        "(echo $(ls | head -1))",
        "set -eo pipefail; pytest | tee log",
        "echo $(ls | head -1)",
        "echo 'a | b' || c",
        "bash -o pipefail -c 'pytest | tee log'",
    ],
)
def test_other_pipes_are_left_alone(command):
    assert hidden_failure(command, "sh") is None


def test_bash_has_pipefail_and_syntax_of_its_own():
    assert hidden_failure("pytest | tee log", "bash") is None
    assert bash_only("[[ -f a ]]") == "[["
    assert bash_only(f"a=({'b' * 50})") == "(" + "b" * 39
    assert bash_only("[ -f a ] && echo '[['") is None


def test_a_here_document_that_is_beyond_the_grammar_is_said_to_be():
    assert "too intricate" in syntax_error("cat <<END\n" + "|" * 4_001 + "\nEND")
