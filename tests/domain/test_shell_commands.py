"""Which commands a shell line may run. The lines are parsed, and never run."""

import re

import pytest

from bythebook.domain.shell.commands import commands_in
from support.rules import refused


def commands(line):
    """With `_` for a substitution, and without text that may be only text."""
    stages = (each.stage for each in commands_in(line) if not each.place.is_quoted)
    return [re.sub(r"\$\{_\w*\}", "_", " ".join(stage.words)) for stage in stages if stage.words]


def named(line, program):
    return next(each for each in commands_in(line) if each.stage.words[:1] == [program])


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
        ("a `b` `cd`", ["b", "cd", "a _  _"]),
        ("a\n\\b c", ["a", "b c"]),
        ("a < b <> c", ["a"]),
        ('a x "1 $(b) 2 $(c) 3"', ["b", "c", "a x 1 _ 2 _ 3"]),
        ("a $(b) $(c)", ["b", "c", "a _ _"]),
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
        "sudo -i <<< 'pay now'",
        "su ana -c sh <<< 'pay now'",
        "su ana -c 'pay now'",
        "ssh shop 'frob -x' <<< 'pay now'",
        "env -S'pay now'",
        "watch -n 1 'pay now'",
        'X=now; sh -c "pay $X"',
        "sh <(echo pay now)",
        "source <(echo pay now)",
        ". <(echo pay now)",
        'sh -c "$(echo pay now)"',
        'X=now; sh -c "pay $X" <(echo ls)',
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
        ("cat <(echo pay)", ["echo pay", "cat _"]),
        ("su <<< su", ["su", "su"]),
        ("ssh a 'b c' d", ["ssh a b c d", "b c d"]),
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


def test_so_does_one_that_would_cost_too_much_to_expand():
    line = "A=aaaaaaaaaa; " + "A=$A$A$A$A; " * 9 + "rm b"
    last = commands_in(line)[-1]
    assert (last.stage.words, last.place.is_plain) == (["?", "rm", "b"], False)
    assert (["?", "rm", "b"], 1) in last.starts
    assert ("b", "Edit", False) in last.files()


def test_a_long_line_is_not_too_costly_for_being_long():
    assert commands_in("echo " + "a" * 20_000)[0].place.is_plain


@pytest.mark.parametrize(
    ("line", "spellings"),
    [
        ("A=x=1; pay $A", [["x=1"]]),
        ("A=1; A=2; pay ${A}", [["1"], ["2"]]),
        ("A=1; A+=2; pay $A", [["1"], ["2"]]),
        ("A='1 2'; pay $A x$A", [["1", "2", "x1 2"]]),
        ("for A in 1 2; do pay $A; done", [["1"], ["2"]]),
        ("A=(1 2); pay ${A[@]}", [["1", "2"]]),
        ("export A=1; pay $A", [["1"]]),
        ("pay a{1,2}", [["a1", "a2"]]),
        ("pay {1,2}" + "a" * 194, [["1" + "a" * 194, "2" + "a" * 194]]),
        ("pay {1,2}" + "a" * 195, []),
    ],
    ids=lambda each: str(each)[:30],
)
def test_a_command_is_also_read_with_what_its_words_may_expand_to(line, spellings):
    assert [list(forms[0].words[1:]) for forms in named(line, "pay").spellings[1:]] == spellings


def test_xargs_is_given_the_words_of_its_input_and_more_that_are_not_known():
    for line, fed in (("echo a b | xargs rm", ["a", "b"]), ("ls | xargs rm", [])):
        assert [*named(line, "xargs").forms[0].words] == ["xargs", "rm", *fed, "$_"]


@pytest.mark.parametrize(
    ("line", "folders"),
    [
        ("cd a && pay", {"a"}),
        ("cd a; pay", {"", "a"}),
        ("cd a && cd b || pay", {"", "a", "a/b"}),
        ("ls || cd a && pay", {"", "a"}),
        ("! cd a && pay", {"", "a"}),
        ("ls | cd a && pay", {"", "a"}),
        ("{ cd a; } && pay", {"", "a"}),
        ("(cd a) && pay", {""}),
        ("cd a && cd ~/b && pay", {"~/b"}),
        ("cd a && cd $B && pay", {"$B"}),
        ("cd -P -x && pay", {"$_"}),
        ("pushd a && pay", {"a"}),
        ("popd && pay", {"~"}),
        ("eval cd a && pay", {"", "a"}),
        ("sh -c 'cd a' && pay", {""}),
        ("env -C a sh -c pay", {"a/"}),
        ("cd a && sh -c pay", {"a"}),
        (f"cd {'a' * 499} && pay", {"a" * 499}),
        (f"cd {'a' * 500} && pay", {"$_"}),
        (f"cd {'a/' * 19} && pay", {"a/" * 19}),
        (f"cd {'a/' * 20} && pay", {"$_"}),
        ("cd a; cd b; cd c; pay", {"", "a", "b", "c", "a/b", "a/c", "b/c", "a/b/c"}),
        ("cd a; cd b; cd c; cd /d; pay", {"", "$_", "/d"}),
    ],
    ids=lambda each: each[:30] if isinstance(each, str) else "",
)
def test_a_command_may_run_in_these_folders(line, folders):
    assert set(commands_in(line)[-1].folders) == folders


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("git add a", "Read a?"),
        ("git rm a", "Read a, Edit a"),
        ("frob a b.c d/e", "Read a?, Edit a?, Read b.c, Edit b.c, Read d/e, Edit d/e"),
        ("cat --x=a --message=b=c", "Read a?"),
        ("grep -B 1 -C 2 a b", "Read b"),
        ("cp a/b c", "Edit c, Edit c/b, Read a/b"),
        ("cp -t a b", "Read a, Edit a, Read b, Edit b"),
        ("sudo ls", "Read ls?"),
        ("sh -c ls", "Read sh?"),
        ("patch <<END\n+++ b/a\nEND", "Edit a"),
        ("cat patch <<END\n+++ b/a\nEND", "Read patch"),
        ("tee -a patch <<END\n+++ b/a\nEND", "Read patch, Edit patch"),
    ],
)
def test_a_command_names_these_files_and_with_a_question_mark_may(line, files):
    found = commands_in(line)[0].files()
    assert ", ".join(f"{kind} {path}{'?' * (not sure)}" for path, kind, sure in found) == files


@pytest.mark.parametrize("line", ["sh -c ls", "frob --help", "/usr/bin/cat a", "< a"])
def test_a_shell_a_call_for_help_and_an_installed_reader_change_nothing(line):
    assert commands_in(line)[0].only_reads


@pytest.mark.parametrize(
    ("most", "more", "limit"),
    [
        ("é" * (64 * 1024), "a", "128 KiB"),
        ("a " * 29_999 + "> b", " c", "30,000 words"),
        ("a " * 27_990 + "; " + "$(" * 1000 + "a" + ")" * 1000, " b" * 9, "30,000 words"),
    ],
    ids=["bytes", "words", "nested"],
)
def test_a_line_is_read_up_to_its_limits(most, more, limit):
    assert commands_in(most)
    with refused("too_large", limit):
        commands_in(most + more)


@pytest.mark.parametrize(
    ("body", "is_read"),
    [
        ("$a" * 200, True),
        ("$a " * 3_000, False),
        ("|" * 4_000, True),
        ("|" * 4_001, False),
        ("a $b\n" * 1_000, True),
    ],
    ids=range(5),
)
def test_what_the_grammar_would_be_slow_to_read_is_guessed_at(body, is_read):
    assert commands(f"cat <<END\n{body}\nEND")[0] == ("cat" if is_read else "? cat END")


def test_a_script_inherits_the_input_of_the_command_that_runs_it():
    patch = named("su ana -c 'patch -p1' <<< '+++ b/a'", "patch")
    assert ("a", "Edit", True) in patch.files()
