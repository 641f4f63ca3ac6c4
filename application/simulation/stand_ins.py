"""A clock and a command runner that do as they are told."""

import threading
from datetime import UTC, datetime, timedelta

from bythebook.clock import Clock
from bythebook.commands.runner import Command, CommandResult


class ManualClock(Clock):
    """Moves when it is told to, and a millisecond at each reading. It never really sleeps."""

    def __init__(self) -> None:
        self.time = datetime(2030, 1, 1, tzinfo=UTC)
        self.slept: list[float] = []

    def now(self) -> datetime:
        self.advance(0.001)
        return self.time

    def advance(self, seconds: float) -> None:
        self.time += timedelta(seconds=seconds)

    def sleep(self, seconds: float, cancel: threading.Event) -> None:
        self.slept.append(seconds)
        self.advance(seconds)


class Crash(BaseException):
    """The engine's process has died. The engine cannot catch this, and records nothing more."""


Ending = int | CommandResult | type[Crash]


class ScriptedRunner:
    """A command or a check that has no script exits 0. `commands` has all that it was given."""

    commands: list[Command]

    def __init__(self) -> None:
        self.commands = []
        self._scripts: list[tuple[str, list[Ending]]] = []

    def on(self, text: str, first: Ending, *later: Ending) -> None:
        """Commands that have this text in them end in these ways in turn, and then in the last.

        Each is an exit code, a `CommandResult` or `Crash`. The newest script that fits is used.
        """
        self._scripts.insert(0, (text, [first, *later]))

    @property
    def ran(self) -> list[str]:
        """The text of each command and check, in order."""
        return [command.text for command in self.commands]

    def __call__(self, command: Command) -> CommandResult:
        self.commands.append(command)
        endings = next((each for text, each in self._scripts if text in command.text), [0])
        ending = endings.pop(0) if len(endings) > 1 else endings[0]
        if isinstance(ending, type):
            raise ending
        return CommandResult(ending) if isinstance(ending, int) else ending
