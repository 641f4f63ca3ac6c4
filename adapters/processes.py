"""What this machine can tell about a worker, and about the commands that it left behind."""

import hashlib
import os
import socket
from contextlib import suppress
from pathlib import Path

import psutil


class LocalProcesses:
    def identity(self) -> str:
        return f"{_machine()} {os.getpid()}"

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


def _machine() -> str:
    """Containers may share a host name, but a pid means one thing only in one namespace."""
    space = ""
    with suppress(OSError):
        space = Path("/proc/sys/kernel/random/boot_id").read_text()
        space += str(Path("/proc/self/ns/pid").readlink())
    return f"{socket.gethostname()}/{hashlib.sha256(space.encode()).hexdigest()[:8]}"
