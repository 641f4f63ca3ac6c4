"""Which commands a shell line may run. The lines are parsed, and never run."""

import re

import pytest

from bythebook.domain.shell.commands import commands_in


def commands(line):
    """With `_` for a substitution, and without text that may be only text."""
    stages = (each.stage for each in commands_in(line) if not each.place.is_quoted)
    return [re.sub(r"\$\{_\w*\}", "_", " ".join(stage.words)) for stage in stages if stage.words]


@pytest.mark.parametrize(
    ("written", "word"),
    [
        (r"a\ b", "a b"),
        (r"'a\$b'", r"a\$b"),
        (r'"a \$b \"c\" \d"', r'a $b "c" \d'),
        ('"a\\\nb"', "ab"),
        (r"$'a\tb\101'", "a\tbA"),
        ("$HOME/a", "$HOME/a"),
        ("a``b", "a``b"),
        ("é\udc80", "é?"),
    ],
)
def test_a_word_loses_its_quotes_and_nothing_else(written, word):
    assert commands_in(f"ls {written} end")[0].stage.words == ["ls", word, "end"]


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("A=1 B=$(b)", ["b"]),
        ("export A='1 2'", ["export"]),
        ("a 2>log b", ["a b"]),
        ("2>log a", ["a"]),
        ("> $(a)", ["a"]),
        ("a $(b) > $(c)", ["b", "c", "a _"]),
        ("a 3<>f b", ["a b"]),
        ("a 3<>$(b)", ["b", "a"]),
        ("a && # why\n b", ["a", "b"]),
        ("a # why\n\\b", ["a", "b"]),
        ("[[ -f $(a) ]]", ["a"]),
        ("a `b` `c`", ["b", "c", "a _  _"]),
        ("a `b \\`c\\``", ["c", "b _", "a _"]),
        ("a $(b '\\`c\\`')", ["b \\`c\\`", "a _"]),
        ('a $ "b"', ["a $ b"]),
        ("a '`b`'", ["a `b`"]),
        ("a '`b` \\`'", ["a `b` \\`"]),
        ("a <<END b\ntext\nEND", ["a b"]),
        ("a $(b) <<END\n$(c)\nEND", ["b", "c", "a _"]),
        ("a <<END\ntext\nEND\nb", ["a", "b"]),
    ],
)
def test_a_line_has_just_these_commands(line, found):
    assert commands(line) == found


@pytest.mark.parametrize(
    "line",
    [
        "echo pay now | sh",
        "echo -n -E pay now | sh",
        r"echo -e 'ls\npay now' | sh",
        r"printf 'pay now\n' | sh",
        "printf %s 'pay now' | sh",
        r"printf '%s\n' ls 'pay now' | sh",
        "echo pay now | tee log | cat | sh",
        "echo pay now | /bin/sh -s one",
        "echo pay now | sh -s +x one",
        "echo pay now | bash -c 'cd shop && sh'",
        "ssh shop <<END\npay now\nEND",
        "ssh shop 'sudo -i' <<END\npay now\nEND",
        "su ana <<< 'pay now'",
    ],
)
def test_a_shell_runs_what_it_is_plainly_given(line):
    assert "pay now" in commands(line)


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("echo pay | wc | sh", ["echo pay", "wc", "sh"]),
        ("echo pay; sh", ["echo pay", "sh"]),
        ("echo pay | nice", ["echo pay", "nice"]),
        ("echo sh | sh", ["echo sh", "sh", "sh"]),
    ],
)
def test_other_input_is_only_text(line, found):
    assert commands(line) == found


def test_in_a_line_that_cannot_be_read_any_word_may_begin_a_command():
    assert commands("a 'b' 2>log; c\\\nd \"e") == ["? a b 2 log", "? cd e"]


def test_a_command_after_a_here_document_s_semicolon_is_not_taken_for_an_argument():
    assert commands("a <<END; b\ntext\nEND;")[:2] == ["? a END", "? b"]


def test_a_line_that_is_nested_beyond_reason_still_shows_its_command():
    assert commands("$(" * 1000 + "a b" + ")" * 1000)[-1] == "? a b"
