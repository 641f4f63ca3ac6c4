"""A protocol's shell commands."""

from collections.abc import Iterator

from bythebook.domain.documents import PLACEHOLDER, USUAL_SHELL, Protocol
from bythebook.domain.shell import lint
from bythebook.domain.validation.finding import Finding, KeyPath
from bythebook.domain.validation.references import GO_TEMPLATE_WORDS, texts_of


def findings(protocol: Protocol) -> Iterator[Finding]:
    names = {*protocol.params, *(n for s in protocol.walk() for n in (*s.outputs, *s.for_each))}
    shell = protocol.shell or USUAL_SHELL
    for at, command, kind, _ in texts_of(protocol):
        if kind == "command":
            yield from list(_command(command, at, names)) or _shell(command, at, shell)


def _command(command: str, at: KeyPath, names: set[str]) -> Iterator[Finding]:
    if not command.strip():
        yield Finding(at, f"`{at[-1]}` is blank", "Give a command, or remove the key.")
    for name in dict.fromkeys(PLACEHOLDER.findall(command)):
        if name in names or name not in GO_TEMPLATE_WORDS:
            cause = f"{{{{ {name} }}}} is never filled in inside a command"
            yield Finding(at, cause, f'Write "$PARAM_{name.upper()}" instead.')


def _shell(command: str, at: KeyPath, shell: str) -> Iterator[Finding]:
    """Warnings only, as the parser is not the shell's own."""
    if error := lint.syntax_error(command):
        fix = f"Correct it. `{shell} -n` checks a script without running it."
        yield Finding(at, f"The command has a syntax error: {error}", fix, "warning")
        return
    if shell == "sh" and (syntax := lint.bash_only(command)):
        cause = f"`{syntax}` is for bash, and commands go to /bin/sh"
        yield Finding(at, cause, "Remove `shell: sh`.", "warning")
    if hidden := lint.hidden_failure(command, shell):
        cause = "A failure of `{}` is hidden, as the pipe has the status of `{}`".format(*hidden)
        fix = "Write to a file and read that, or use `set -o pipefail` in bash"
        fix += ", which is the default shell." if shell == "sh" else "."
        yield Finding(at, cause, fix, "warning")
