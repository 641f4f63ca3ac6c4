"""How the engine has a command run. Pass your own runner to use a sandbox or another machine."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from bythebook.domain.documents import USUAL_SHELL, Shell
from bythebook.domain.progress import Outcome


@dataclass(frozen=True)
class Command:
    text: str
    folder: str
    env: Mapping[str, str]  # to add to the runner's own environment
    timeout: float | None  # seconds
    write: Callable[[str], None]  # takes output as it comes
    cancel: threading.Event  # once set, end the command and all that it started
    shell: Shell = USUAL_SHELL  # bash is run with -e -o pipefail
    interactive: bool = False  # a person is at the terminal, and it may prompt them
    unset: tuple[str, ...] = ()  # variables of the runner's that it must not inherit
    outputs: tuple[str, ...] = ()  # the names of those that its step gives


@dataclass(frozen=True)
class CommandResult:
    exit_code: int | None  # none if it is not known, which never counts as success
    output: str = ""  # whatever was not already given to `Command.write`
    timed_out: bool = False
    cancelled: bool = False
    began: bool = True  # false only if it is certain that none of it ran
    outputs: Mapping[str, str] = field(default_factory=dict)  # from $BYTHEBOOK_OUTPUT, unmasked
    unread: str = ""  # why its outputs cannot be trusted. The step then stays open

    @property
    def outcome(self) -> Outcome:
        if not self.began:
            return Outcome.NOT_BEGUN
        if self.cancelled:
            return Outcome.CANCELLED
        if self.timed_out:
            return Outcome.TIMED_OUT
        if self.exit_code is None:
            return Outcome.UNKNOWN
        return Outcome.SUCCEEDED if self.exit_code == 0 else Outcome.FAILED


Runner = Callable[[Command], CommandResult]


class Processes(Protocol):
    """What the engine can see of the machine that it is on."""

    def identity(self) -> str:
        """Names this process, for `is_dead` in another."""

    def is_dead(self, identity: str) -> bool:
        """False for a process on another machine, as there is no telling."""

    def with_variable(self, name: str, value: str) -> list[int]:
        """The live processes that have this in their environment."""
