"""The default command runner: /bin/sh, in a process group of its own."""

import codecs
import os
import select
import signal
import subprocess
import time
from contextlib import suppress

from bythebook.runs.runner import Command, CommandResult

_POLL_SECONDS = 0.05
_GRACE_SECONDS = 2.0
_CANNOT_START = 127  # what a shell says of a command that it cannot find

# The outer shell stays for as long as the command runs. It carries the environment by which a
# later worker finds survivors, even if the command replaces or clears its own.
_SHELL = ["/bin/sh", "-c", '/bin/sh -c "$1"; exit $?', "bythebook"]


def run_in_shell(command: Command) -> CommandResult:
    try:
        process = subprocess.Popen(
            [*_SHELL, command.text],
            cwd=command.folder,
            env={**os.environ, **command.env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        return CommandResult(_CANNOT_START, f"The command could not start: {error}")
    with process:
        try:
            return _watch(process, command)
        finally:
            if process.poll() is None:
                _end_group(process)


def _watch(process: "subprocess.Popen[bytes]", command: Command) -> CommandResult:
    """Waits for the command, not for its pipe: a service that it started may keep that open."""
    assert process.stdout
    pipe = process.stdout.fileno()
    readable = select.poll()
    readable.register(pipe, select.POLLIN)
    decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def relay(seconds: float) -> None:
        if readable.poll(seconds * 1000):
            chunk = os.read(pipe, 1 << 20)
            command.write(decoder.decode(chunk, final=not chunk))
            if not chunk:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(seconds)

    deadline = None if command.timeout is None else time.monotonic() + command.timeout
    while process.poll() is None:
        if command.cancel.is_set():
            return CommandResult(None, cancelled=True)
        if deadline is not None and time.monotonic() > deadline:
            return CommandResult(None, timed_out=True)
        relay(_POLL_SECONDS)
    relay(0)
    # A shell that was killed from outside tells nothing about the command that it ran.
    return CommandResult(process.returncode if process.returncode >= 0 else None)


def _end_group(process: "subprocess.Popen[bytes]") -> None:
    deadline = time.monotonic() + _GRACE_SECONDS
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
        while time.monotonic() < deadline:
            process.poll()
            os.killpg(process.pid, 0)  # raises once the group is gone
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGKILL)
