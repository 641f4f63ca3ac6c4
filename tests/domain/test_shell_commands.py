"""Which commands a shell line may run. The lines are parsed, and never run."""

import pytest

from bythebook.domain.shell.commands import commands_in
from bythebook.domain.shell.wrappers import Inner, wrapped


def commands(line):
    return [" ".join(words) for words in commands_in(line)]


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
    assert commands_in(f"ls {written} end") == (("ls", word, "end"),)


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("A=1 B=$(b)", ["b"]),
        ("export A='1 2'", ["export A=1 2"]),
        ("a 2>log b", ["a b"]),
        ("2>log a", ["a"]),
        ("> $(a)", ["a"]),
        ("a $(b) > $(c)", ["a $(b)", "b", "c"]),
        ("a 3<>f b", ["a b"]),
        ("a 3<>$(b)", ["a", "b"]),
        ("a && # why\n b", ["a", "b"]),
        ("a # why\n\\b", ["a", "b"]),
        ("[[ -f $(a) ]]", ["a"]),
        ("a `b` `c`", ["a `b`  `c`", "b", "c"]),
        ("a `b \\`c\\``", ["a `b \\`c\\``", "b `c`", "c"]),
        ("a $(b '\\`c\\`')", ["a $(b '\\`c\\`')", "b \\`c\\`"]),
        ('a $ "b"', ["a $ b"]),
        ("a '`b`'", ["a `b`"]),
        ("a '`b` \\`'", ["a `b` \\`"]),
        ("a <<END b\ntext\nEND", ["a b"]),
        ("a $(b) <<END\n$(c)\nEND", ["a $(b)", "b", "c"]),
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
    assert commands("a 'b' 2>log; c\\\nd \"e") == ["a b", "b", "cd e", "e"]


def test_a_command_after_a_here_document_s_semicolon_is_not_taken_for_an_argument():
    assert commands("a <<END; b\ntext\nEND;")[:2] == ["a", "b"]


def test_a_line_that_is_nested_beyond_reason_still_shows_its_command():
    assert commands("$(" * 1000 + "a b" + ")" * 1000)[-2:] == ["a b", "b"]


PAY = ("pay", "now")


@pytest.mark.parametrize(
    ("line", "inner"),
    [
        ("/usr/bin/env -u A B=1 pay now", Inner(PAY)),
        ("timeout --signal=KILL -k 1 5 pay now", Inner(PAY)),
        ("env -u A - pay now", Inner(PAY)),
        ("nice -- -pay", Inner(("-pay",))),
        ("sudo -r role -t type pay now", Inner(PAY)),
        ("sudo -b pay now", Inner(PAY, False)),
        ("sudo -b --user=ana pay now", Inner(PAY, False)),
        ("uv run --prerelease allow pay now", Inner(PAY)),
        ("uv tool run pay@1.2 now", Inner(PAY)),
        ("npx -y pay@latest now", Inner(PAY)),
        ("npx @shop/pay ana@shop", Inner(("@shop/pay", "ana@shop"))),
        ("nice pay@1", Inner(("pay@1",))),
        ("python3.12 -W error -m pay now", Inner(PAY)),
        ("python -mpay now", Inner(PAY)),
        ("sh -o errexit -c pay", Inner("pay", options=("-o", "errexit", "-c"))),
        ("git -C shop push", Inner(("git", "push"))),
        ("terraform -chdir=shop apply", Inner(("terraform", "apply"))),
        ("docker compose -f live.yml down", Inner(("docker", "compose", "down"))),
        ("docker compose run -e A=1 shop pay now", Inner(PAY, False)),
        ("eval pay now", Inner("pay now")),
        ("ssh shop -p 22 pay now", Inner("pay now", False)),
        ("su -l -c pay ana", Inner("pay")),
        ("su --command=A=1 ana", Inner("A=1")),
        ("script -c pay log -q", Inner("pay", False)),
        ("sh pay now", Inner(PAY)),
        ("sh -ec pay name", Inner("pay", options=("-e", "-c"))),
        ("sh -e +e -c pay", Inner("pay", options=("-c",))),
        ("sh -c +e pay", Inner("pay", options=("-c",))),
        ("bash +o errexit pay now", Inner(PAY)),
        ("bash +O extglob pay now", Inner(PAY)),
        ("find . -exec pay now ; -print", Inner(PAY, False)),
        ("find . -execdir pay now + -print", Inner(PAY, False)),
        ("find . -ok pay now ;", Inner(PAY, False)),
        ("find . -okdir pay now ;", Inner(PAY, False)),
    ],
)
def test_a_wrapper_runs_the_command_among_its_arguments(line, inner):
    assert list(wrapped(tuple(line.split()), None)) == [inner]


def test_a_wrapper_with_no_command_may_run_its_input():
    assert list(wrapped(("sh", "-e"), "pay")) == [Inner("pay", options=("-e",))]
    assert list(wrapped(("sudo", "-i"), "pay")) == [Inner("pay", False)]


@pytest.mark.parametrize(
    "line",
    [
        *("sh", "sh -c", "python", "sudo -i", "npx", "nice -n 5", "git push", "find . -name pay"),
        *("sh -n pay", "sh --help pay", "sudo -l pay", "uv run -h pay", "timeout --version 5 pay"),
        *("python -c pay", "python -h pay", "python -V pay", "git --help push"),
    ],
)
def test_these_run_no_other_command(line):
    assert list(wrapped(tuple(line.split()), None)) == []


def test_a_trap_runs_its_first_word_and_not_its_signals():
    assert ("git", "push") in commands_in("trap -- 'git push' EXIT INT")
