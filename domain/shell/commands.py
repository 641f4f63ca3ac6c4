"""Every command that a line may run. A variable, an alias or a script file still hides one."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from bythebook.domain.shell.grammar import Unreadable
from bythebook.domain.shell.syntax import Stage, Words, pipelines, read
from bythebook.domain.shell.wrappers import program, wrapped

_LONGEST_GUESS = 50  # words
_QUOTES = str.maketrans("", "", "'\"$")


def may_say(line: str, pieces: Iterable[str]) -> bool:
    """False only if no command of the line has all these pieces of words. It parses nothing.

    Quotes may split a word, as in `g"i"t`, and a backslash may spell one.
    """
    plain = line.translate(_QUOTES)
    return "\\" in line or all(piece.translate(_QUOTES) in plain for piece in pieces)


@lru_cache(maxsize=8)  # one call is held against every lock in turn
def commands_in(line: str) -> tuple[Words, ...]:
    """A wrapped command is there twice: with its wrapper, and without."""
    try:
        return tuple(_in_script(line, None))
    except RecursionError:
        return tuple(_guesses(line))


def _in_script(line: str, its_input: str | None) -> Iterator[Words]:
    try:
        script = read(line)
    except Unreadable:
        yield from _guesses(line)
        return
    for pipeline in pipelines(script):
        piped = its_input
        for stage in pipeline.stages:
            given = piped if stage.input is None else stage.input
            if stage.words:
                yield from _unwrapped(stage.words, given)
            piped = _printed(stage, given)


def _unwrapped(words: Words, given: str | None) -> Iterator[Words]:
    yield words
    for inner in wrapped(words, given):
        if isinstance(inner.command, str):
            yield from _in_script(inner.command, None if inner.command == given else given)
        elif inner.command:
            yield from _unwrapped(inner.command, given)


def _printed(stage: Stage, given: str | None) -> str | None:
    """What the stage writes, where that is plain to see. The next may be a shell."""
    if program(stage.words) in ("echo", "printf"):
        words = [word for word in stage.words[1:] if not re.fullmatch(r"-[neE]+|%s(\\n)?", word)]
        return ("\n" if "%s\\n" in stage.words else " ").join(words).replace("\\n", "\n")
    return given if program(stage.words) in ("cat", "tee") else None


def _guesses(line: str) -> Iterator[Words]:
    """In a line that cannot be read, any word may begin a command."""
    for part in re.split(r"[;&|()`\n]|\d*[<>]+&?\s*[^\s;&|()`]*", line.replace("\\\n", "")):
        words = re.sub(r"""['"\\]""", "", part).split()
        yield from (tuple(words[at : at + _LONGEST_GUESS]) for at in range(len(words)))
