"""A throwaway engine, whose process can be made to die at any command or commit."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, NoReturn, Self

from bythebook import wiring
from bythebook.commands.orders import CheckOrder
from bythebook.commands.runner import Command, CommandResult
from bythebook.commands.step_runner import Job, StepRunner
from bythebook.dispatch import Dispatcher
from bythebook.dispatch.declaration import Arguments, Operation
from bythebook.dispatch.policy import CallerPolicy
from bythebook.domain.errors import Refused
from bythebook.domain.run.guards import Result
from bythebook.engine import Engine
from bythebook.masking import Keyring
from bythebook.persistence.repository import Repository
from bythebook.persistence.requests import Request
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.verdicts import Verdict
from bythebook.simulation.stand_ins import Crash, ManualClock, ScriptedRunner

USER = "agent"
_TIMEOUT = 60.0


class Sandbox:
    """The real `engine` on a store in memory, with a `clock` to move and a scripted `runner`."""

    clock: ManualClock
    runner: ScriptedRunner
    engine: Engine

    def __init__(self) -> None:
        self.clock = ManualClock()
        self.runner = ScriptedRunner()
        self._store = wiring.store_in_memory()
        self._numbers = count(1)
        self._dead: set[str] = set()
        self._faults: list[Exception] = []  # which the engine may have caught
        self._process = _Process(self)
        self.engine = _Engine(self._process, USER)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.close()

    def another_engine(self, user: str) -> Engine:
        """On the same store, in a process that does not crash."""
        return _Engine(_Process(self), user)

    def try_call(
        self,
        tool: str,
        args: object = None,
        *,
        result: object = None,
        ok: bool = True,
        session: str = "test",
    ) -> Verdict:
        """Has a call judged, as a host would. One that is let through ends with that `result`."""
        agent = self.engine.session(session)
        if (verdict := agent.judge(tool, args)).decision == "allow":
            agent.after_tool(tool, args, ok, result)
        return verdict

    def restart(self) -> None:
        """Kills the engine's process. `engine` is then a new one, which knows only the store."""
        self._dead.add(self._process.name)
        self._process = _Process(self)
        self.engine = _Engine(self._process, USER)

    def crash_at_commit(self, number: int | None = 1, *, after: bool = False) -> None:
        """The engine dies just before, or just after, that commit from now. None calls it off."""
        self._process.doom = None if number is None else (number, after)

    @contextmanager
    def crashing(self) -> Iterator[None]:
        """Goes around a call that must end in a `Crash`, and restarts the engine."""
        try:
            yield
        except Crash:
            self.restart()
        else:
            raise AssertionError("The engine did not crash.")

    def _run(self, command: Command) -> CommandResult:
        return self.runner(command)

    def _check(self, order: CheckOrder) -> Result | None:
        """With no result, the check goes to the runner."""
        return None

    def _committed(self, uow: UnitOfWork) -> None:
        """Hears of each commit."""

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._faults += [] if isinstance(error, Refused) else [error]
            raise


class _Engine(Engine):
    def __init__(self, process: "_Process", user: str) -> None:
        clock = process.sandbox.clock
        self._transport = _Dispatcher(
            user=user,
            channel="library",
            clock=clock,
            steps=_Steps(process),
            repository=process,
            opened_at=clock.now(),
            policy=CallerPolicy(rehearses=True),
        )


class _Dispatcher(Dispatcher):
    repository: "_Process"

    def send(self, operation: Operation, receiver: Any, given: Arguments) -> Any:
        with self.repository.sandbox._noting_faults():
            return super().send(operation, receiver, given)

    def close(self) -> None:
        """The store belongs to the sandbox, and outlives its engines."""


class _Process(Repository):
    """The pretended process that an engine lives in: its commits, and what it sees of others."""

    def __init__(self, sandbox: Sandbox) -> None:
        super().__init__(sandbox._store, _TIMEOUT)
        self.sandbox = sandbox
        self.name = f"process-{next(sandbox._numbers)}"
        self.doom: tuple[int, bool] | None = None

    def identity(self) -> str:
        return self.name

    def is_dead(self, identity: str) -> bool:
        return identity in self.sandbox._dead

    def with_variable(self, name: str, value: str) -> list[int]:
        return []

    def die(self) -> NoReturn:
        self.sandbox._dead.add(self.name)
        raise Crash

    def transact(
        self, command: Callable[[UnitOfWork], object], request: Request | None = None
    ) -> UnitOfWork:
        if self.is_dead(self.name):
            raise Crash
        return super().transact(command, request)

    def _commit(self, uow: UnitOfWork, request: Request | None) -> bool:
        if self.doom == (1, False):
            self.die()
        if not super()._commit(uow, request):
            return False
        self.sandbox._committed(uow)
        if self.doom == (1, True):
            self.die()
        if self.doom:
            self.doom = self.doom[0] - 1, self.doom[1]
        return True


class _Steps(StepRunner):
    """It uses no threads, so that the same script always gives the same history."""

    def __init__(self, process: _Process) -> None:
        secrets = Keyring("", "", lambda: process.sandbox.engine.catalog._secret_variables())
        super().__init__(self._run, lambda: process, secrets)
        self.process = process
        self._waiting: list[Job] = []
        self._refusals: list[Refused] = []
        self._must_end: Callable[[], bool] = bool

    def check(self, order: CheckOrder, cancel: threading.Event | None) -> Result:
        return self.process.sandbox._check(order) or super().check(order, cancel)

    def side_by_side(
        self, jobs: Sequence[Job], must_end: Callable[[], bool], cancel: threading.Event
    ) -> None:
        self._waiting, self._refusals, self._must_end = list(jobs), [], must_end
        self._do_waiting_jobs()
        for refusal in self._refusals:
            raise refusal

    def _do_waiting_jobs(self) -> None:
        while self._waiting:
            try:
                self._waiting.pop(0)()
            except Refused as refusal:
                self._refusals.append(refusal)

    def _run(self, command: Command) -> CommandResult:
        """The other members of a parallel group begin and end while this one's command runs."""
        try:
            result = self.process.sandbox._run(command)
        except Crash:
            self.process.die()
        if "BYTHEBOOK_EXECUTION_ID" not in command.env:
            return result
        self._do_waiting_jobs()
        if self._must_end():
            command.cancel.set()
        return CommandResult(None, cancelled=True) if command.cancel.is_set() else result
