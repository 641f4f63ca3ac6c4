"""Keeps the agent's shell away from an operator's commands.

This is a guard rail and not a boundary. An agent with a shell has its user's powers, and a script
or a variable gets past it. It stops the agent that is only trying to be helpful.
"""

from collections.abc import Iterator
from itertools import pairwise

from bythebook.domain.shell.commands import commands_in
from bythebook.domain.shell.syntax import Words
from bythebook.domain.shell.wrappers import program

# What no list names is denied, so that a new command is an operator's until it is put here.
_READING = {
    *("context", "diff", "doctor", "history", "holds", "log", "match", "proposals", "reminder"),
    *("replay", "runs", "search", "show", "stats", "status", "tasks", "todo", "verify"),
    *("calls", "explain", "help", "version"),
}
_AUTHORING = {"convert", "lint", "new", "propose", "simulate"}
_LOSING_A_TASK = "tasks --lost"  # which lets its step close
_OWN_RUN = {
    *("call", "cancel", "decide", "done", "fail", "finish", "redo", "run", "skip", "start"),
}

_TAKE_A_VALUE = {"--db", "--token"}
_MOST_WORDS = 50


def objection(script: str, sub_agent: bool) -> str | None:
    for name in _subcommands(script):
        if name in _OWN_RUN and sub_agent:
            return f"`bythebook {name}` acts on a run, which a sub-agent leaves to its parent."
        if name not in _READING | _AUTHORING | _OWN_RUN:
            return (
                f"`bythebook {name}` is an operator's command: a person runs it, in their own "
                "terminal. Tell the user what is needed, and wait."
            )
    return None


def _subcommands(script: str) -> Iterator[str]:
    starts = (each for command in commands_in(script) for each in command.starts)
    for words in ((*words[at : at + _MOST_WORDS],) for words, at in starts):
        if program(words).partition("@")[0] == "bythebook":  # uvx takes bythebook@VERSION
            yield from _subcommand(words[1:])


def _subcommand(arguments: Words) -> Iterator[str]:
    for at, (before, word) in enumerate(pairwise(["", *arguments])):
        if not word.startswith("-") and before not in _TAKE_A_VALUE:
            if arguments[at + 1 : at + 2] not in (("--help",), ("-h",)):
                loses = word == "tasks" and any(each.startswith("--lost") for each in arguments)
                yield _LOSING_A_TASK if loses else word
            return
