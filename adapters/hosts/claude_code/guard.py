"""Keeps the agent's shell away from an operator's commands.

This is a guard rail and not a boundary. An agent with a shell has its user's powers, and a script
or a variable gets past it. It stops the agent that is only trying to be helpful.
"""

import re
import shlex
from collections.abc import Iterator
from itertools import pairwise

from bythebook.adapters.cli.root import COMMANDS

# What no list names is denied, so that a new command is an operator's until it is put here.
_READING = {
    *("context", "diff", "doctor", "history", "holds", "log", "match", "proposals", "reminder"),
    *("replay", "runs", "search", "show", "stats", "status", "tasks", "todo", "verify"),
}
_AUTHORING = {"convert", "lint", "new", "propose"}
_LOSING_A_TASK = "tasks --lost"  # which lets its step close
_OWN_RUN = {"call", "cancel", "done", "fail", "finish", "run", "skip", "start"}

_TAKE_A_VALUE = {"--db", "--token"}
_RUNS_ITS_ARGUMENT = re.compile(r"-\w*c|eval|<<<")


def objection(script: str, sub_agent: bool) -> str | None:
    known = {name for section in COMMANDS.values() for name in section} | {_LOSING_A_TASK}
    for name in _commands_in(script):
        if name in _OWN_RUN and sub_agent:
            return f"`bythebook {name}` acts on a run, which a sub-agent leaves to its parent."
        if name in known - _READING - _AUTHORING - _OWN_RUN:
            return (
                f"`bythebook {name}` is an operator's command: a person runs it, in their own "
                "terminal. Tell the user what is needed, and wait."
            )
    return None


def _commands_in(script: str) -> Iterator[str]:
    """The word after each `bythebook`, wherever that stands: behind `uv run` or `sudo` too."""
    words = _words(script.replace("\\\n", ""))
    for at, (before, word) in enumerate(pairwise(["", *words])):
        if word.rpartition("/")[2] == "bythebook":
            yield from _command(words[at + 1 :])
        elif "bythebook" in word and word != script:
            if _RUNS_ITS_ARGUMENT.fullmatch(before):
                yield from _commands_in(word)
            for inner in re.findall(r"\$\(([^)]*)", word):
                yield from _commands_in(inner)


def _command(arguments: list[str]) -> Iterator[str]:
    for at, (before, word) in enumerate(pairwise(["", *arguments])):
        if not word.startswith("-") and before not in _TAKE_A_VALUE:
            if arguments[at + 1 : at + 2] not in (["--help"], ["-h"]):
                loses = word == "tasks" and any(each.startswith("--lost") for each in arguments)
                yield _LOSING_A_TASK if loses else word
            return


def _words(script: str) -> list[str]:
    lexer = shlex.shlex(script, posix=True, punctuation_chars="();<>|&`\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        return list(lexer)
    except ValueError:  # an odd quote, as in a comment or a here-document
        return re.findall(r"[^\s'\"();<>|&`]+", script)
