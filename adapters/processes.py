"""What this machine can tell about a worker, and finding and ending what a command started."""

import hashlib
import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

_GRACE_SECONDS = 2.0


class LocalProcesses:
    def identity(self, pid: int | None = None) -> str:
        return f"{_machine()} {pid or os.getpid()}"

    def is_dead(self, identity: str) -> bool:
        """A reused pid passes for alive, and the lease then lapses by itself.

        A start time would tell them apart, but psutil's moves whenever the clock is set.
        """
        machine, _, pid = identity.rpartition(" ")
        if machine != _machine():
            return False
        try:
            return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True
        except psutil.AccessDenied:
            return False

    def with_variable(self, name: str, value: str) -> list[int]:
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(name) == value:
                    found.append(process.pid)
        return found


def end_all(group: int, mark: tuple[str, str], pause: Callable[[float], None]) -> None:
    """Ends a process group and all that it started: with SIGTERM, and then with SIGKILL.

    One that left the group is known by its session, its parent, or the marking variable.
    """
    found = _family(group, mark, set())
    for ending in (signal.SIGTERM, signal.SIGKILL):
        # All are stopped first. A script that saw its child die would go on to its next line.
        _signal(group, found, signal.SIGSTOP)
        found = _family(group, mark, found)
        for each in (signal.SIGSTOP, ending, signal.SIGCONT):
            _signal(group, found, each)
        # Another user's process, or one that is stuck in the kernel, cannot be waited for.
        deadline = time.monotonic() + _GRACE_SECONDS
        while found and time.monotonic() < deadline:
            pause(0.02)
            found = _family(group, mark, found)
        if not found:
            return


def _family(group: int, mark: tuple[str, str], known: set[psutil.Process]) -> set[psutil.Process]:
    children: dict[int, list[psutil.Process]] = {}
    waiting = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if (process := psutil.Process(pid)).status() == psutil.STATUS_ZOMBIE:
                continue
            children.setdefault(process.ppid(), []).append(process)
            if (
                process in known
                or group in (os.getpgid(pid), os.getsid(pid))
                or mark in process.environ().items()
            ):
                waiting.append(process)
    found = set()
    while waiting:
        found.add(process := waiting.pop())
        waiting += children.pop(process.pid, [])
    return found


def _signal(group: int, processes: set[psutil.Process], number: int) -> None:
    """The group gets it as one, so that none of its members can fork past it."""
    with suppress(OSError):
        os.killpg(group, number)
    for process in processes:
        with suppress(psutil.Error, OSError):
            if os.getpgid(process.pid) != group:
                process.send_signal(number)


def _machine() -> str:
    """Containers may share a host name, but a pid means one thing only in one namespace."""
    space = ""
    with suppress(OSError):
        space = Path("/proc/sys/kernel/random/boot_id").read_text()
        space += str(Path("/proc/self/ns/pid").readlink())
    return f"{socket.gethostname()}/{hashlib.sha256(space.encode()).hexdigest()[:8]}"
