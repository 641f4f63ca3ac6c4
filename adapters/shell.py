"""The default command runner: a shell on this machine, in a process group of its own."""

import codecs
import os
import re
import select
import shutil
import signal
import subprocess
import termios
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from bythebook.adapters import files
from bythebook.commands.runner import Command, CommandResult

_POLL_SECONDS = 0.05
_CANNOT_START = 127  # what a shell says of a command that it cannot find
_OUTPUT = "BYTHEBOOK_OUTPUT"
_MOST_OUTPUT_BYTES = 1024 * 1024
_VALUE = re.compile(
    r"""\n* (?P<name>[A-Za-z_]\w*)
    (?: = (?P<rest>.*?) (?= ^[A-Za-z_]\w*(?:=|<<) | \Z )
      | << (?P<end>[^\n]+) \n (?P<lines>.*?) ^(?P=end)$ \n* )""",
    re.ASCII | re.DOTALL | re.MULTILINE | re.VERBOSE,
)
_FORMS = "Write each output once: as NAME=VALUE, or as NAME<<END, any lines, and END"

_SHELLS = {"sh": ["/bin/sh"], "bash": ["bash", "-e", "-o", "pipefail"]}
# A pipe has the status of its last part that failed, so grep's 1, which means no, would hide the
# fault of the command before it. 141 only says that the reader had seen enough.
_WORST_OF_PIPE = (
    """trap 'set -- $? "${PIPESTATUS[@]}"; """
    """for c; do case $1:$c in 1:[01] | 1:141) ;; 1:*) exit $c ;; esac; done' EXIT; """
)
# This shell stays for as long as the command runs. It carries the environment by which a later
# worker finds survivors, even if the command replaces or clears its own.
_OUTER = ["/bin/sh", "-c", '"$@"; exit $?', "bythebook"]


def run_in_shell(command: Command) -> CommandResult:
    if command.cancel.is_set():
        return CommandResult(None, cancelled=True, began=False)
    with ExitStack() as stack:
        try:
            folder = TemporaryDirectory(prefix="bythebook-", ignore_cleanup_errors=True)
            outputs = Path(stack.enter_context(folder), "output")
            outputs.touch()
            job = stack.enter_context(job_for(command.interactive))
            process = stack.enter_context(_start(command, job, outputs))
        except (OSError, ValueError) as error:
            why = f"The command could not start: {error}"
            return CommandResult(_CANNOT_START, why, began=False)
        pipe = _Pipe(process, command)
        result = None
        try:
            result = _watch(process, pipe, job, command)
        finally:
            if result is None or result.cancelled or result.timed_out:
                from bythebook.adapters.processes import end_all  # psutil is slow to import

                # No other command has this file, so its name marks all that this one started.
                group = job.group or process.pid
                end_all(group, (_OUTPUT, str(outputs)), pipe.relay if result else time.sleep)
        pipe.leave()
        return _with_outputs(result, outputs, command.outputs) if command.outputs else result


def _start(command: Command, job: "Job", outputs: Path) -> "subprocess.Popen[bytes]":
    inherited = {name: value for name, value in os.environ.items() if name not in command.unset}
    shell, *options = _SHELLS[command.shell]
    if not (path := shutil.which(shell)):
        raise FileNotFoundError(f"{shell} is not installed. Install it, or set `shell: sh`")
    may_pipe = command.shell == "bash" and "|" in command.text
    return subprocess.Popen(
        [*_OUTER, path, *options, "-c", _WORST_OF_PIPE * may_pipe + command.text],
        cwd=command.folder,
        env={**inherited, **command.env, _OUTPUT: str(outputs)},
        stdin=job.stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=job.group is None,
        process_group=job.group,
    )


class _Pipe:
    """What the command prints."""

    def __init__(self, process: "subprocess.Popen[bytes]", command: Command) -> None:
        assert process.stdout
        self._process, self._write = process, command.write
        self._end = process.stdout.fileno()
        self._readable = select.poll()
        self._readable.register(self._end, select.POLLIN)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._closed = False

    def relay(self, seconds: float) -> None:
        if self._closed and self._process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(seconds)
        elif self._readable.poll(seconds * 1000):
            chunk = os.read(self._end, 1 << 20)
            if not chunk:
                self._closed = True
                self._readable.unregister(self._end)
            self._write(self._decoder.decode(chunk, final=not chunk))

    def leave(self) -> None:
        """A service that the command left would die of writing to a pipe that nobody reads."""
        self.relay(0)  # the last output
        self.relay(0)  # and the end, if nobody else has the pipe
        if not self._closed:
            with suppress(OSError):
                subprocess.run(
                    ["/bin/sh", "-c", "exec 3<&0; cat <&3 &"],
                    cwd="/",
                    env={"PATH": os.environ.get("PATH", os.defpath)},
                    stdin=self._end,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                    check=False,
                )


def _watch(
    process: "subprocess.Popen[bytes]", pipe: _Pipe, job: "Job", command: Command
) -> CommandResult:
    """Waits for the command, not for its pipe: a service that it started may keep that open."""
    deadline = None if command.timeout is None else time.monotonic() + command.timeout
    while True:
        status = process.poll()
        if job.interrupted(ended=status is not None):
            command.cancel.set()
        elif status is not None:
            # A shell that was killed from outside tells nothing about the command that it ran.
            return CommandResult(status if status >= 0 else None)
        if command.cancel.is_set():
            return CommandResult(None, cancelled=True)
        if deadline is not None and time.monotonic() > deadline:
            return CommandResult(None, timed_out=True)
        pipe.relay(_POLL_SECONDS)


def _with_outputs(result: CommandResult, file: Path, names: tuple[str, ...]) -> CommandResult:
    try:
        written = files.read_bytes(file, _MOST_OUTPUT_BYTES + 1, regular=True)
        if len(written) > _MOST_OUTPUT_BYTES:
            raise ValueError("it is over 1 MiB")
        return replace(result, outputs=_values(written.decode().replace("\r\n", "\n"), names))
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", error)
        return replace(result, unread=f"${_OUTPUT} was not read: {why}.")


def _values(text: str, names: tuple[str, ...]) -> dict[str, str]:
    """A value goes on up to the next name, so a line of it that looks like one must not pass."""
    values, at, may_go_on = dict[str, str](), 0, False
    while at < len(text):
        if not (found := _VALUE.match(text, at)):
            raise ValueError(f"line {text.count(chr(10), 0, at) + 1} begins no value. {_FORMS}")
        name, at = found["name"], found.end()
        if name in values or (may_go_on and name not in names):
            raise ValueError(f"{name:.40} may begin a value, or be a line of another. {_FORMS}")
        if name in names:
            values[name] = (found["lines"] or "")[:-1] or (found["rest"] or "").rstrip("\n")
        may_go_on = name in names and found["rest"] is not None
    return values


_TERMINAL = 0
_FROM_THE_TERMINAL = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)


class Job:
    """How a command is started. This one has a session of its own."""

    group: int | None = None  # the process group to join

    def __init__(self, stdin: int) -> None:
        self.stdin = stdin

    def interrupted(self, *, ended: bool) -> bool:
        """Whether the person has pressed Ctrl-C while the command had the terminal."""
        return False


@contextmanager
def job_for(interactive: bool) -> Iterator[Job]:
    """Lends the terminal to a command, as a shell does, so that sudo and ssh can prompt."""
    if not (interactive and os.isatty(_TERMINAL)):
        yield Job(subprocess.DEVNULL)
    elif (foreground := _foreground()) is None:  # a terminal, but not the one that controls us
        yield Job(_TERMINAL)
    elif foreground != os.getpgrp():
        yield Job(subprocess.DEVNULL)
    else:
        settings = termios.tcgetattr(_TERMINAL)
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE, process_group=0) as witness:
            try:
                _give_terminal(witness.pid)
                yield _InForeground(witness)
            finally:
                witness.kill()
                if _foreground() == witness.pid:
                    _give_terminal(os.getpgrp())
                    with suppress(termios.error):  # it may have been ended with echo off
                        termios.tcsetattr(_TERMINAL, termios.TCSANOW, settings)


class _InForeground(Job):
    """Ctrl-C and Ctrl-Z now reach the command's group and not ours, and it may ignore them.

    So an idle process leads that group. What the keys do to it, we then do to ourselves.
    """

    def __init__(self, witness: "subprocess.Popen[bytes]") -> None:
        super().__init__(_TERMINAL)
        self.group = witness.pid
        self._witness = witness

    def interrupted(self, *, ended: bool) -> bool:
        witness = self._witness
        if witness.returncode is not None:
            return False
        if ended:  # a signal that is already on its way gets there first
            assert witness.stdin
            witness.stdin.close()
        _, status = os.waitpid(witness.pid, os.WUNTRACED | (0 if ended else os.WNOHANG))
        if os.WIFSTOPPED(status):
            self._suspend()
        elif os.WIFSIGNALED(status):
            witness.returncode = -os.WTERMSIG(status)
            if os.WTERMSIG(status) in _FROM_THE_TERMINAL:
                os.killpg(os.getpgrp(), os.WTERMSIG(status))
                return True
        return False

    def _suspend(self) -> None:
        os.killpg(os.getpgrp(), signal.SIGTSTP)
        time.sleep(0.1)  # another thread may take the signal, and stops this one a moment later
        if _foreground() == os.getpgrp():  # after `fg`, but not after `bg`
            _give_terminal(self._witness.pid)
        os.killpg(self._witness.pid, signal.SIGCONT)


def _foreground() -> int | None:
    try:
        return os.tcgetpgrp(_TERMINAL)
    except OSError:
        return None


def _give_terminal(group: int) -> None:
    """A process that does this from the background is stopped, unless it blocks the signal."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
    with suppress(OSError):  # the terminal has hung up
        os.tcsetpgrp(_TERMINAL, group)
    signal.pthread_sigmask(signal.SIG_SETMASK, before)
