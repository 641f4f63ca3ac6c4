"""One worker's turn at a run: it takes the lease, executes commands, and lets go."""

import logging
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from datetime import timedelta
from functools import partial

from bythebook.domain.errors import BrokenChain, StoreUnavailable
from bythebook.domain.events import Event
from bythebook.domain.run import execution, guards
from bythebook.domain.run.guards import Caller, Result
from bythebook.domain.run.state import RUN, ProtocolRun
from bythebook.logs import log
from bythebook.persistence.requests import Request
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.views import Step, run_step_view
from bythebook.runs.moves import in_plan, move, roles_for
from bythebook.runtime import Actor, Runtime

LEASE_SECONDS = 30.0
PARALLEL_COMMANDS = 4
_LONGEST_BACKOFF = 60.0
_RESULT_KEPT = timedelta(minutes=5)


class Watcher:
    """Hears what the executor does. Members of a parallel group report from their own threads."""

    def started(self, step: Step, attempt: int) -> None:
        """A step's command is about to begin."""

    def output(self, step: Step, text: str) -> None:
        """It printed something. Secrets are already masked."""

    def ended(self, step: Step) -> None:
        """The executor is through with the step, whose status says how it went."""


class Worker:
    def __init__(self, runtime: Runtime, actor: Actor, run_id: str, watcher: Watcher) -> None:
        self._runtime = runtime
        self._cancel = actor.cancel or threading.Event()
        self._actor = actor._replace(cancel=self._cancel)
        self._run_id = run_id
        self._watcher = watcher

    @property
    def run(self) -> ProtocolRun:
        return self._runtime.repository.view(lambda uow: uow.get(RUN, self._run_id))

    @property
    def cancelled(self) -> bool:
        return self._cancel.is_set()

    def decide(self, rule: Callable[[ProtocolRun, Caller], Iterable[Event]]) -> ProtocolRun:
        return self._command(lambda _, run, caller: rule(run, caller)).get(RUN, self._run_id)

    def recover(self) -> ProtocolRun:
        """Takes over from a dead worker, and opens or releases the holds that are due."""
        run = self.decide(lambda run, caller: guards.require_control(run, caller) or ())
        held = [hold.step_id for hold in run.holds if hold.step_id and run.in_doubt(hold.step_id)]
        if not held:
            return run
        survivors = {step: self._survivors(run, step) for step in held}
        return self.decide(lambda run, caller: execution.release_idempotent(run, survivors, caller))

    @contextmanager
    def lease(self, request: Request | None = None) -> Iterator[UnitOfWork]:
        """Yields the commit that took it, or the earlier one that the request repeats."""
        heartbeats = self._runtime.repository.store.heartbeats
        lease_id, process = str(uuid.uuid4()), self._runtime.commands.processes().identity()
        heartbeats.beat(lease_id, LEASE_SECONDS)  # first, so that a lease is never seen without one
        stop = threading.Event()
        renewal = threading.Thread(target=self._renew, args=(lease_id, stop), daemon=True)
        renewal.start()
        try:
            taken = self._command(
                lambda _, run, caller: execution.take_lease(run, lease_id, process, caller), request
            )
            self._actor = self._actor._replace(epoch=taken.get(RUN, self._run_id).epoch)
            yield taken
        finally:
            stop.set()
            renewal.join()
            try:
                run = self.run
                if run.lease and run.lease.id == lease_id:
                    self._runtime.end_lease(run, self._actor._replace(cancel=None))
                else:
                    heartbeats.forget(lease_id)
            except StoreUnavailable:  # for other engines, the lease lapses by itself
                self._runtime.deserted.add(lease_id)
            self._actor = self._actor._replace(epoch=None)

    def execute(self, run: ProtocolRun, steps: list[str]) -> None:
        """Runs the steps' commands side by side, and closes those that prove themselves."""
        self._runtime.commands.require_ready(run.protocol)
        with ThreadPoolExecutor(PARALLEL_COMMANDS, "bythebook-command") as pool:
            try:
                executions = [pool.submit(self._execute, step) for step in steps]
                wait(executions)
            except BaseException:  # Ctrl-C: end the commands, and let each record that it was ended
                self._cancel.set()
                raise
        for done in executions:
            done.result()

    def _execute(self, step: str) -> None:
        run = self.run
        if run.failed_step or self._cancel.is_set():
            return
        try:
            while execution.has_attempt_left(run, step) and not self._cancel.is_set():
                run = self._attempt(run, step)
            if not self._cancel.is_set():
                run = self.decide(lambda run, caller: execution.close_executed(run, step, caller))
        finally:
            self._watcher.ended(_view(run, step))

    def _attempt(self, run: ProtocolRun, step: str) -> ProtocolRun:
        if earlier := run.progress_of(step).execution:
            pause = min(2.0 ** min(earlier.attempt - 1, 10), _LONGEST_BACKOFF)
            left = self._seconds_left(run, step)
            self._runtime.clock.sleep(pause if left is None else min(pause, left), self._cancel)
            if self._cancel.is_set():
                return run
            if self._seconds_left(run, step) == 0:
                return self.decide(lambda run, caller: execution.give_up(run, step, caller))
        survivors = self._survivors(run, step)

        def start(uow: UnitOfWork, run: ProtocolRun, caller: Caller) -> Iterable[Event]:
            return execution.start_command(run, step, roles_for(uow, run), survivors, caller)

        run = self._command(start).get(RUN, self._run_id)
        view = _view(run, step)
        self._watcher.started(view, earlier.attempt + 1 if earlier else 1)
        show, timeout = partial(self._watcher.output, view), self._seconds_left(run, step)
        result = self._runtime.commands.execute(run, step, timeout, show, self._cancel)
        return self._record(step, result)

    def _record(self, step: str, result: Result) -> ProtocolRun:
        """Nobody else knows how the command ended, so this waits out a restart of the store."""
        clock, pause = self._runtime.clock, 0.1
        deadline = clock.now() + _RESULT_KEPT
        while True:
            try:
                return self.decide(lambda run, by: execution.end_command(run, step, result, by))
            except StoreUnavailable as error:
                if self.cancelled or isinstance(error, BrokenChain) or clock.now() > deadline:
                    raise
                log("result_not_recorded", logging.WARNING, run=self._run_id, step=step)
            clock.sleep(pause, self._cancel)
            pause = min(pause * 2, 5.0)

    def _command(
        self,
        rule: Callable[[UnitOfWork, ProtocolRun, Caller], Iterable[Event]],
        request: Request | None = None,
    ) -> UnitOfWork:
        def decide(uow: UnitOfWork, caller: Caller) -> None:
            run = uow.get(RUN, self._run_id)
            caller = in_plan(uow, run, caller)
            move(uow, run, rule(uow, run, caller), caller)

        return self._runtime.command(self._actor, decide, request)

    def _survivors(self, run: ProtocolRun, step: str) -> list[int]:
        return self._runtime.commands.survivors(execution.earlier_commands(run, step))

    def _seconds_left(self, run: ProtocolRun, step: str) -> float | None:
        started = run.progress_of(step).execution
        if started is None or started.deadline is None:
            return None
        return max((started.deadline - self._runtime.clock.now()).total_seconds(), 0)

    def _renew(self, lease_id: str, stop: threading.Event) -> None:
        while not stop.wait(LEASE_SECONDS / 3):
            try:
                self._runtime.repository.store.heartbeats.beat(lease_id, LEASE_SECONDS)
            except StoreUnavailable:
                log("lease_not_renewed", logging.WARNING, run=self._run_id)


def _view(run: ProtocolRun, step: str) -> Step:
    return run_step_view(run, step, run.number(step))
