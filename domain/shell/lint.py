"""Faults that can be seen in a protocol's command before it is run."""

from bythebook.domain.shell.grammar import Unreadable, descendants, parse, text
from bythebook.domain.shell.syntax import Script, Stage, Words, pipelines, read
from bythebook.domain.shell.wrappers import program, unwrapped

_ONLY_INSIDE = {"then", "else", "elif", "fi", "do", "done", "esac"}
_ONLY_BASH = {"<(", ">(", "<<<", "[[", "|&", "function"}
_CANNOT_FAIL = {"echo", "printf", "yes", "true", ":", "date"}
_FAIL_ON_NO_INPUT = {"grep", "egrep", "fgrep", "rg", "cmp", "diff", "read"}
_FAIL_ON_NO_INPUT_WITH = {"jq": "-e", "yq": "-e", "sha256sum": "-c", "shasum": "-c"}


def syntax_error(command: str) -> str | None:
    """The grammar is not the shell's own, and rejects a few rare forms that a shell accepts."""
    try:
        root = parse(command)
    except Unreadable as error:
        return str(error)
    stray = [node for node in root.children if node.type == ";;"] + [
        node
        for node in descendants(root)
        if node.type == "command_name" and text(node) in _ONLY_INSIDE
    ]
    return f"`{text(stray[0])}` is out of place" if stray else None


def bash_only(command: str) -> str | None:
    """A piece of syntax in it that /bin/sh need not have."""
    try:
        nodes = descendants(parse(command))
    except Unreadable:
        return None
    return next((text(n)[:40] for n in nodes if n.type in _ONLY_BASH or n.type == "array"), None)


def hidden_failure(command: str, shell: str) -> tuple[str, str] | None:
    """A program whose failure a pipe hides, and the program whose status is taken instead."""
    try:
        return _hidden(read(command), pipefail=shell == "bash")
    except (Unreadable, RecursionError):
        return None


def _hidden(script: Script, pipefail: bool) -> tuple[str, str] | None:
    for pipeline in pipelines(script):
        for stage in pipeline.stages:
            pipefail = pipefail or (program(stage.words) == "set" and "pipefail" in stage.words)
            inner = unwrapped(stage.words, stage.input)[-1]  # a new shell does not inherit it
            if inner.script and (found := _hidden(read(inner.script), "pipefail" in inner.words)):
                return found
        *earlier, last = pipeline.stages
        fallible = [stage for stage in earlier if program(stage.words) not in _CANNOT_FAIL]
        fallible = [stage for stage in fallible if stage.words != ["cat"]]
        if fallible and not pipefail and (pipeline.negated or not _judges(last.words)):
            return _name(fallible[0]), _name(last)
    return None


def _judges(words: Words) -> bool:
    """Whether the command is there to test what it is given."""
    letters = {f"-{c}" for word in words if word[:1] == "-" != word[1:2] for c in word[1:]}
    if program(words) in _FAIL_ON_NO_INPUT:
        return "-v" not in letters
    return _FAIL_ON_NO_INPUT_WITH.get(program(words)) in letters


def _name(stage: Stage) -> str:
    return program(stage.words) or "(...)"
