"""Lending the terminal to a command, as a shell does, so that `read`, sudo and ssh can prompt."""

import os
import signal
import subprocess
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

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
