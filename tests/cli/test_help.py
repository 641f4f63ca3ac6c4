"""Finding one's way: help, suggestions and the shell's completion."""

import shlex
from collections import defaultdict
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from bythebook.adapters.cli.root import bythebook
from support.commands import commands
from support.helpers import protocol


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


def test_every_command_has_examples_that_parse_and_explains_every_option(cli):
    assert 'bythebook run "Say hello"' in cli("--help")
    for name, command in commands():
        examples = cli(*name.split(), "--help").partition("Examples:\n")[2].splitlines()
        assert examples, name
        for example in map(str.strip, examples):
            assert example.startswith(f"bythebook {name}")
            command.make_context(name, shlex.split(example)[1 + len(name.split()) :])
        assert [p.name for p in command.params if isinstance(p, click.Option) and not p.help] == []


def test_a_flag_is_spelled_the_same_by_every_command():
    spellings = defaultdict(set)
    for _, command in commands():
        for option in command.params:
            spellings[option.opts[0]].add(tuple(option.opts))
    assert [ways for ways in spellings.values() if len(ways) > 1] == []


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("stauts", "'status'"),
        ("token lst", "'list'"),
        ("approve", "bythebook answer HOLD approve"),
        ("help", "Try: bythebook --help"),
        ("runs --snice 2d", "'--since'"),
        ("run Rotate logs", "in quotes"),
    ],
)
def test_a_mistyped_command_line_gets_the_nearest(cli, typed, advice):
    assert advice in cli(*typed.split(), exits=2)


def offered(shell, *words):
    """As click's script for that shell asks."""
    env = {
        "_BYTHEBOOK_COMPLETE": f"{shell}_complete",
        "COMP_WORDS": ("\n" if shell == "bash" else " ").join(["bythebook", *words]),
        "COMP_CWORD": words[-1] if shell == "fish" else str(len(words)),
    }
    result = CliRunner().invoke(bythebook, env=env, catch_exceptions=False)
    return result.stdout.strip().splitlines()


def test_the_shell_completes_commands_names_ids_and_files(cli, engine):
    for name in ("Rotate logs", "Run $(touch x)"):
        engine.catalog.add(protocol({"title": "Go", "approval": True}, name=name))
    run = engine.session("chat").start("Rotate logs")
    hold = run.holds[0].id[:8]
    assert offered("bash", "resu") == ["plain,resume"]
    assert offered("bash", "run", "r") == [r"plain,Rotate\\ logs"]
    assert offered("bash", "run", '"r') == offered("fish", "run", "r") == ["plain,Rotate logs"]
    assert offered("zsh", "show", "") == ["plain", "Rotate logs", "_"]
    assert offered("bash", "log", "") == [f"plain,{run.id[:8]}"]
    assert offered("bash", "answer", "") == [f"plain,{hold}"]
    assert offered("bash", "answer", hold, "a") == ["plain,approve"]
    assert offered("bash", "add", "doc") == ["file,doc"]


def test_completing_makes_no_store_and_reports_no_error():
    Path("notes.txt").write_text("Not a store")
    for db in ("typo.db", "notes.txt"):
        assert offered("bash", "run", "--db", db, "") == []
    assert not Path("typo.db").exists()


def test_a_name_does_for_an_id_only_where_it_fits_one(cli, engine):
    engine.catalog.add(protocol({"title": "Go", "approval": True}, name="Rotate logs"))
    first, second = (engine.session(each).start("Rotate logs") for each in ("a", "b"))
    refusal = cli("answer", "rotate logs", "approve", exits=1)
    assert [hold.id[:8] in refusal for hold in engine.holds()] == [True, True]
    cli("answer", first.holds[0].id[:8], "approve")
    assert second.holds[0].id[:8] in cli("answer", "rotate logs", "approve")
    assert engine.holds() == []
    assert second.id[:8] in cli("log", "Rotate logs")

    for title in ("One", "Two"):
        proposal = engine.catalog.propose(protocol(title, name="Rotate logs"))
    assert proposal.id[:8] in cli("accept", "Rotate logs", exits=1)
    cli("reject", proposal.id)
    assert cli("accept", "Rotate logs", "--json")["document"]["steps"][0]["title"] == "One"
