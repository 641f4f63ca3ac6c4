"""Wrappers that are known to run one command: once, on this machine, and passing on its status.

A permit or a proof reaches only through these. A lock needs no list: see `programs.runs_from`.
"""

import posixpath
import re
from typing import NamedTuple

from bythebook.domain.shell.syntax import Words

SHELL = re.compile(r"(ba|da|z|k|a)?sh")
INTERPRETER = re.compile(r"python[\d.]*|node|ruby|perl")


class Form(NamedTuple):
    """A command as it is written, or without some of its wrappers."""

    words: Words
    folder: str = ""  # to which its wrappers moved
    script: str | None = None  # what it runs, if it is a shell


class _Wrapper(NamedTuple):
    valued: str = ""  # its options that take a value
    strays: str = ""  # its options with which it does something else
    operands: int = 0  # words of its own, between the options and the command


_UV = _Wrapper(
    "-p -w --python --with --with-editable --with-requirements --from --extra --group --package "
    "--project --directory --env-file --index --index-url --prerelease --resolution"
)
_NODE = _Wrapper("-p --package --workspace --filter", "-c --call")
_WRAPPERS = {
    **dict.fromkeys(("builtin", "nohup", "noglob", "caffeinate", "source", "."), _Wrapper()),
    **dict.fromkeys(("poetry run", "pipenv run", "pdm run", "hatch run", "pixi run"), _Wrapper()),
    **dict.fromkeys(("bundle exec", "op run", "doppler run", "coverage run"), _Wrapper()),
    **dict.fromkeys(("xvfb-run", "xcrun", "stdbuf", "mise exec", "pipx run"), _Wrapper()),
    **dict.fromkeys(("uv run", "uvx"), _UV),
    **dict.fromkeys(("npx", "bunx", "npm exec", "pnpm exec", "pnpm dlx", "yarn exec"), _NODE),
    **dict.fromkeys(("timeout", "gtimeout"), _Wrapper("-k -s --kill-after --signal", operands=1)),
    **dict.fromkeys(("aws-vault exec", "direnv exec", "flock"), _Wrapper("-w", "-c -E", 1)),
    "command": _Wrapper(strays="-v -V"),
    "conda run": _Wrapper("-n -p --name --prefix --cwd"),
    "env": _Wrapper("-u -C --unset --chdir", "-S --split-string"),
    "exec": _Wrapper("-a"),
    "nice": _Wrapper("-n --adjustment"),
    "sudo": _Wrapper("-u -g -D --user --group --chdir", "-l -e -b -i -s --list --background"),
    "time": _Wrapper("-f -o --format --output"),
}
_MOVES = ("-C", "-D", "--chdir", "--cwd", "--directory")
_IDLE = {"-h", "--help", "--version"}
_MOST_WRAPPERS = 10


def program(words: Words) -> str:
    return words[0].rpartition("/")[2] if words else ""


def unwrapped(words: Words, given: str | None = None) -> list[Form]:
    """From the outside in. `given` is the command's input, if that is known."""
    forms = [Form(words)]
    while len(forms) < _MOST_WRAPPERS and (inner := _inner(forms[-1].words, given)) and inner.words:
        is_relative = inner.folder[:1] not in ("~", "$")
        folder = posixpath.join(forms[-1].folder * is_relative, inner.folder)
        forms.append(inner._replace(folder=folder))
        if inner.script is not None:
            break
    return forms


def _inner(words: Words, given: str | None) -> Form | None:
    name, arguments = program(words), words[1:]
    if name == "eval":
        return Form(words, script=" ".join(arguments))
    if name in ("git", "make") and arguments[1:] and arguments[0] == "-C":
        return Form([words[0], *arguments[2:]], arguments[1])
    if name == "git" and arguments and arguments[0] == "--no-pager":
        return Form([words[0], *arguments[1:]])
    if name == "docker-compose":
        return Form(["docker", "compose", *arguments])
    if SHELL.fullmatch(name):
        return _by_shell(words, given)
    if INTERPRETER.fullmatch(name):
        options, rest = _options(arguments, "-W -X -m")
        if "-m" in options:
            return Form([options["-m"], *rest])
        return Form(rest) if options.keys() <= {"-u", "-B", "-I", "-O", "-W", "-X"} else None
    if wrapper := _WRAPPERS.get(name):
        return _behind(wrapper, arguments)
    wrapper = _WRAPPERS.get(" ".join([name, *arguments[:1]]))
    return wrapper and _behind(wrapper, arguments[1:])


def _by_shell(words: Words, given: str | None) -> Form | None:
    options, rest = _options(words[1:], "-o -O --rcfile")
    if {"-n", *_IDLE} & options.keys() or (rest and rest[0].startswith("+")):
        return None
    if "-c" in options or "-s" in options or not rest:
        script = next(iter(rest), None) if "-c" in options else given
        return None if script is None else Form(words, script=script)
    return Form(rest)


def _behind(wrapper: _Wrapper, arguments: Words) -> Form | None:
    options, rest = _options(arguments, wrapper.valued)
    own = rest[wrapper.operands :]
    start = next((at for at, word in enumerate(own) if not re.match(r"\w+=(?!=)|--$", word)), None)
    if start is None or {*_IDLE, *wrapper.strays.split()} & options.keys():
        return None
    name = re.sub(r"(?<=\w)@[^/@]*$", "", own[start]) if wrapper in (_UV, _NODE) else own[start]
    return Form([name, *own[start + 1 :]], next(filter(None, map(options.get, _MOVES)), ""))


def _options(arguments: Words, valued: str) -> tuple[dict[str, str], Words]:
    """The leading options with their values, and then the rest."""
    takes_value, options, at = valued.split(), {}, 0
    while at < len(arguments) and arguments[at].startswith("-") and "-m" not in options:
        word, at = arguments[at], at + 1
        if word == "--":
            break
        name, _, value = word.partition("=")
        if not word.startswith("--"):
            for end, letter in enumerate(word[1:], 2):
                options[name := f"-{letter}"] = value = ""
                if name in takes_value:
                    value = word[end:]
                    break
        if name in takes_value and not value and at < len(arguments):
            value, at = arguments[at], at + 1
        options[name] = value
    return options, arguments[at:]
