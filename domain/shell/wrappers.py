"""Programs that run another command, and how to find that command among their arguments."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from bythebook.domain.shell.syntax import Words


@dataclass(frozen=True)
class Inner:
    """What a wrapper runs."""

    command: Words | str  # text is a script
    faithful: bool = True  # the wrapper succeeds only if this ran, here, and succeeded
    options: Words = ()  # those of the shell that runs the script


@dataclass(frozen=True)
class _Wrapper:
    valued: str = ""  # its options that take a value
    operands: int = 0  # words of its own, between the options and the command
    faithful: bool = True
    joins: bool = False  # it makes a script of the words
    scripts: str = ""  # its options whose value is a script
    idle: str = ""  # its options with which it runs nothing
    detaches: str = ""  # its options with which it does not wait for the command
    opens_shell: bool = False  # with no command, it may run its input as a script
    fetches: bool = False  # the command may name a version, as in `vercel@latest`


_UV = _Wrapper(
    "-p -w -f -i -P -C --python --with --with-editable --with-requirements --from --extra --group "
    "--no-extra --no-group --only-group --package --project --directory --env-file --index "
    "--default-index --index-url --extra-index-url --find-links --config-file --cache-dir --color "
    "--prerelease --resolution --exclude-newer --index-strategy --keyring-provider --link-mode "
    "--upgrade-package --reinstall-package --refresh-package --python-platform --config-setting",
    idle="-h",
    fetches=True,
)
_NODE = _Wrapper("-p -w --package --workspace --filter", scripts="-c --call", fetches=True)
_CONTAINER = _Wrapper(
    "-e -u -v -w -p --env --env-file --user --volume --workdir --publish --name --network --mount",
    operands=1,
    faithful=False,
)
_WRAPPERS = {
    **dict.fromkeys(("builtin", "nohup", "busybox", "chronic", "unbuffer"), _Wrapper()),
    **dict.fromkeys(("poetry run", "pipenv run", "pdm run", "hatch run"), _Wrapper()),
    **dict.fromkeys(("bundle exec", "source", "."), _Wrapper()),
    **dict.fromkeys(("{", "!", "coproc", "setsid"), _Wrapper(faithful=False)),
    **dict.fromkeys(("uv run", "uv tool run", "uvx"), _UV),
    **dict.fromkeys(("npx", "bunx", "npm exec", "pnpm exec", "pnpm dlx", "yarn exec"), _NODE),
    **dict.fromkeys(("docker exec", "docker run", "podman exec", "podman run"), _CONTAINER),
    **dict.fromkeys(("docker compose exec", "docker compose run"), _CONTAINER),
    **dict.fromkeys(("op run", "doppler run", "pixi run", "coverage run", "xvfb-run"), _Wrapper()),
    **dict.fromkeys(("aws-vault exec", "direnv exec"), _Wrapper(operands=1)),
    "command": _Wrapper(idle="-v -V"),
    "conda run": _Wrapper("-n -p --name --prefix --cwd"),
    "doas": _Wrapper("-u -C"),
    "env": _Wrapper("-u -C --unset --chdir", scripts="-S --split-string"),
    "eval": _Wrapper(joins=True),
    "exec": _Wrapper("-a"),
    "flock": _Wrapper("-w -E --timeout --conflict-exit-code", 1, scripts="-c --command"),
    "ionice": _Wrapper("-c -n --class --classdata"),
    "kubectl exec": _Wrapper("-c -n --container --namespace --context", 1, faithful=False),
    "mise exec": _Wrapper("-C --cd", scripts="-c --command"),
    "nice": _Wrapper("-n --adjustment"),
    "parallel": _Wrapper("-j -n -I --jobs", faithful=False, joins=True),
    "pipx run": _Wrapper("--spec --python"),
    "script": _Wrapper(operands=1, faithful=False, scripts="-c --command"),
    "ssh": _Wrapper(
        "-b -c -D -E -F -i -J -l -L -o -p -R -S", 1, faithful=False, joins=True, opens_shell=True
    ),
    "stdbuf": _Wrapper("-i -o -e"),
    "strace": _Wrapper("-e -o -p -s"),
    "su": _Wrapper("-s -g --shell --group", 1, scripts="-c --command", opens_shell=True),
    "sudo": _Wrapper(
        "-u -g -h -p -r -t -C -D -R -T -U --user --group --host --prompt --chdir",
        idle="-l -e --list",
        detaches="-b --background",
        opens_shell=True,
    ),
    "time": _Wrapper("-f -o --format --output"),
    "timeout": _Wrapper("-k -s --kill-after --signal", 1),
    "watch": _Wrapper("-n --interval", faithful=False, joins=True),
    "xargs": _Wrapper("-a -d -E -I -L -n -P -s --max-args --max-procs", faithful=False),
}
# Options that may stand between a program and its subcommand, and take a value.
_BEFORE_SUBCOMMAND = {
    "docker": "-c -H --context --host --config",
    "docker compose": "-f -p --file --project-name --project-directory --env-file --profile",
    "git": "-C -c --git-dir --work-tree --namespace",
    "helm": "-n --namespace --kube-context --kubeconfig",
    "kubectl": "-n --namespace --context --kubeconfig",
    "npm": "-w --workspace --prefix --registry",
    "terraform": "",
    "uv": "--directory --project --config-file --cache-dir --color",
}
_ONLY_PRINTS = {"--help", "--version"}
_SHELL = re.compile(r"(ba|da|z|k|a)?sh")
_PYTHON = re.compile(r"python[\d.]*")
_VERSION = re.compile(r"(?<=\w)@[^/@]*$")
_ASSIGNMENT = re.compile(r"\w+=")


def program(words: Words) -> str:
    return words[0].rpartition("/")[2] if words else ""


def wrapped(words: Words, given: str | None) -> Iterator[Inner]:
    """What the command runs in its turn, one level down. `given` is its input, if that is known."""
    name, arguments = program(words), words[1:]
    if _SHELL.fullmatch(name):
        yield from _by_shell(arguments, given)
    elif _PYTHON.fullmatch(name):
        yield from _by_python(arguments)
    elif name == "find":
        yield from _by_find(arguments)
    elif name == "trap":
        yield from (Inner(script, faithful=False) for script in _options(arguments, "")[1][:1])
    else:
        for length in range(3):
            head, tail = (name, *arguments[:length]), arguments[length:]
            if wrapper := _WRAPPERS.get(" ".join(head)):
                yield from _by_wrapper(wrapper, tail, given)
                return
            if (valued := _BEFORE_SUBCOMMAND.get(" ".join(head))) is not None:
                options, rest = _options(tail, valued)
                if options and _ONLY_PRINTS.isdisjoint(options):
                    yield Inner((*head, *rest))


def _by_python(arguments: Words) -> Iterator[Inner]:
    if arguments and re.match("-m.", arguments[0]):
        arguments = (arguments[0].removeprefix("-m"), *arguments[1:])
    options, rest = _options(arguments, "-W -X")
    if rest and {"-c", "-h", "-V", *_ONLY_PRINTS}.isdisjoint(options):
        yield Inner(rest)


def _by_shell(arguments: Words, given: str | None) -> Iterator[Inner]:
    options, rest = _options(arguments, "-o -O --rcfile")
    if {"-n", *_ONLY_PRINTS} & set(options):
        return
    if rest and rest[0].startswith("+"):  # it may turn off any option so far
        kept = [each for each in options if each in ("-c", "-s")]
        yield from _by_shell((*kept, *rest[2 if rest[0] in ("+o", "+O") else 1 :]), given)
    elif "-c" in options:
        yield from (Inner(script, options=options) for script in rest[:1])
    elif rest and "-s" not in options:
        yield Inner(rest)
    elif given is not None:
        yield Inner(given, options=options)


def _by_find(arguments: Words) -> Iterator[Inner]:
    for at, word in enumerate(arguments, 1):
        if word in ("-exec", "-execdir", "-ok", "-okdir"):
            command = takewhile(lambda each: each not in (";", "+"), arguments[at:])
            yield Inner(tuple(command), faithful=False)


def _by_wrapper(wrapper: _Wrapper, arguments: Words, given: str | None) -> Iterator[Inner]:
    valued = f"{wrapper.valued} {wrapper.scripts}"
    options, rest = _options(arguments, valued)
    if wrapper.operands:
        later, rest = _options(rest[wrapper.operands :], valued)
        options += later
    if {*_ONLY_PRINTS, *wrapper.idle.split()} & set(options):
        return
    for at, option in enumerate(options[:-1]):
        if option in wrapper.scripts.split():
            yield Inner(options[at + 1], wrapper.faithful)
            return
    while rest and _ASSIGNMENT.match(rest[0]):
        rest = rest[1:]
    if rest and wrapper.fetches:
        rest = (_VERSION.sub("", rest[0]), *rest[1:])
    if rest:
        waits = set(wrapper.detaches.split()).isdisjoint(options)
        yield Inner(" ".join(rest) if wrapper.joins else rest, wrapper.faithful and waits)
    elif wrapper.opens_shell and given is not None:
        yield Inner(given, faithful=False)


def _options(arguments: Words, valued: str) -> tuple[Words, Words]:
    """The leading options, one to a word and each followed by its value, and then the rest."""
    takes_value, options, at = valued.split(), [], 0
    while at < len(arguments) and arguments[at].startswith("-"):
        word, at = arguments[at], at + 1
        if word == "--":
            break
        if word.startswith("--"):
            options += word.split("=", 1)
        else:
            for end, letter in enumerate(word[1:], 2):
                options.append(f"-{letter}")
                if options[-1] in takes_value:
                    options += filter(None, [word[end:]])
                    break
        if options and options[-1] in takes_value and word != "-":
            options += arguments[at : at + 1]
            at += 1
    return tuple(options), arguments[at:]


def shell_options(words: Words) -> Words:
    """Those that a `set` command turns on."""
    return _options(words[1:], "-o")[0] if words[:1] == ("set",) else ()
