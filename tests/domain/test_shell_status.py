"""Which commands must have succeeded if a line did. The lines are parsed, and never run."""

import pytest

from bythebook.domain.shell.commands import commands_in


def proven(line):
    """Of the commands that are named by one letter."""
    forms = (each.forms[-1].words for each in commands_in(line) if each.place.proven)
    return "".join(words[0] for words in forms if words and len(words[0]) == 1)


@pytest.mark.parametrize(
    ("line", "letters"),
    [
        ("a && b", "ab"),
        ("a; b", "b"),
        ("a || b && c", "c"),
        ("a && # why\n b | # why\n c", "ac"),
        ("a; X=1", ""),
        ("a; X=$(b)", ""),
        ("a <<END # why\ntext\nEND", "a"),
        ("a; > file", ""),
        ("a <<END\ntext\nEND", "a"),
        ("a 3<<END\ntext\nEND", "a"),
        ("a && (b; c)", "ac"),
        ("( (a) && b )", "ab"),
        ("sudo sh <<END\na; b\nEND", "b"),
        ("sudo -b a", ""),
        ("ssh host a", ""),
    ],
)
def test_the_status_is_that_of_the_last_chain(line, letters):
    assert proven(line) == letters


@pytest.mark.parametrize(
    ("line", "letters"),
    [
        ("set -e; a; b; c", "c"),
        ("set -o pipefail & a | b", "b"),
        ("set -o pipefail | a; b | c", "c"),
        ("a && set -o pipefail; b | c", "c"),
        ("set -o pipefail; if x; then set +o pipefail; fi; a | b", "b"),
        ("bash -o pipefail -c 'a | b'", "ab"),
        ("set -o pipefail; (a | b)", "ab"),
        ("eval 'a | b #' pipefail", "b"),
        ("x -o pipefail; a | b", "b"),
        ("x && set -o pipefail && y; a | b", "b"),
        ("set -o pipefail; a | b", "ab"),
        ("a && set -o pipefail && b | c", "abc"),
        ("set -o pipefail; a || b && c | d", "cd"),
        ("a && set -o pipefail || b && c | d", "d"),
    ],
)
def test_an_option_counts_only_where_it_is_surely_on(line, letters):
    assert proven(line) == letters


@pytest.mark.parametrize(
    ("line", "letters"),
    [
        ("a || exit 1; b", "ab"),
        ("a || exit 255; b", "ab"),
        ("a || exit 1 && b; c", "ac"),
        ("a || exit 1001; b", ""),
        ("a || exit 0; b", ""),
        ("a || builtin exit 0; b", ""),
        ("a || time command exit 0; b", ""),
        ("a || exit 256; b", ""),
        ("a || exit $CODE; b", ""),
        ("a || exit 1" + "1" * 5000, ""),
        ("a || { b; exit 1; }; c", "ac"),
        ("a || { b; c; }; d", "d"),
        ("a || { exit 0; exit 1; }; b", ""),
        ("a && exit 0 && b", "a"),
        ("a exit; b", "b"),
        ("a $(exit 0); b", "b"),
        ("X=$(exit 0); b", "b"),
        ("[[ $(exit 0) ]]; b", "b"),
        ("{ a $(exit 0); }; b", "b"),
    ],
    ids=lambda each: each[:40],
)
def test_an_exit_proves_what_is_before_it_only_if_it_fails_the_line(line, letters):
    assert proven(line) == letters
