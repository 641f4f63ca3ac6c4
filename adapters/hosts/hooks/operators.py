"""Keeps the agent away from an operator's commands, and from the settings of its own hooks.

This is a guard rail and not a boundary. An agent with a shell has its user's powers, and a script
or a variable gets past it. It stops the agent that is only trying to be helpful.
"""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from bythebook.adapters.hosts.hooks.hosts import HOSTS, SCOPES
from bythebook.domain.calls.call import Call
from bythebook.domain.calls.patterns import compiled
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


def objection(call: Call, sub_agent: bool) -> str | None:
    if any(compiled(f"Edit({path})").catches(call) for path in _settings(call.base)):
        return (
            "That would change settings which hold bythebook's hooks, so it is left to a person. "
            "Tell the user what to change."
        )
    for name in _subcommands(call):
        if name in _OWN_RUN and sub_agent:
            return f"`bythebook {name}` acts on a run, which a sub-agent leaves to its parent."
        if name not in _READING | _AUTHORING | _OWN_RUN:
            return (
                f"`bythebook {name}` is an operator's command: a person runs it, in their own "
                "terminal. Tell the user what is needed, and wait."
            )
    return None


def _settings(project: str) -> Iterator[str]:
    """Of every host, since one may read another's."""
    for host in HOSTS.values():
        paths = [path for scope in SCOPES for path in host.files(scope, project)]
        yield from (f"/{path}" for path in paths if path)
        yield from filter(None, [host.local_file, *host.other_files])
        yield from (f"~/{name}" for name in host.user_files)  # which another terminal may use


def _subcommands(call: Call) -> Iterator[str]:
    for words, at in (each for command in call.commands.values() for each in command.starts):
        named = (*words[at : at + _MOST_WORDS],)
        if program(named).partition("@")[0] == "bythebook":  # uvx takes bythebook@VERSION
            # Behind a program that we do not know, as in `black bythebook tests`, it may be a path.
            found = _subcommand(named[1:])
            yield from (name for name in found if not (at and Path(call.absolute(name)).exists()))


def _subcommand(arguments: Words) -> Iterator[str]:
    for at, (before, word) in enumerate(pairwise(["", *arguments])):
        if not word.startswith("-") and before not in _TAKE_A_VALUE:
            if arguments[at + 1 : at + 2] not in (("--help",), ("-h",)):
                loses = word == "tasks" and any(each.startswith("--lost") for each in arguments)
                yield _LOSING_A_TASK if loses else word
            return
