"""One worker's turn at a run: it takes the lease, executes commands, and lets go."""

import logging
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import TypeVar

from bythebook.dispatch import (
    Transport,
)
from bythebook.domain.errors import BrokenChain, Refused, StoreUnavailable
from bythebook.domain.run.actions import ActionKind
from bythebook.domain.run.guards import Result
from bythebook.logs import log
from bythebook.projections.views import Run, Step
from bythebook.runs import work
from bythebook.runs.work import Standing, StepStanding

R = TypeVar("R")

_LONGEST_BACKOFF = 60.0
_RESULT_KEPT = timedelta(minutes=5)
_OVERTAKEN = ("lease_lost", "run_closed")


class Watcher:
    """Hears what the executor does. Members of a parallel group report from their own threads."""

    at_terminal = False  # a person is there, so a command that runs alone may prompt them

    def started(self, step: Step, attempt: int) -> None:
        """A step's command is about to begin."""

    def output(self, step: Step, text: str) -> None:
        """It printed something. Secrets are already masked."""

    def ended(self, step: Step) -> None:
        """The executor is through with the step, whose status says how it went."""

    def waiting(self, run: Run) -> None:
        """It is about to sleep, for a `wait` or a hold. It says so again each time it looks."""


class Worker:
    """It knows of the run only what the operations in `work` reply."""

    def __init__(self, transport: Transport, run_id: str, watcher: Watcher) -> None:
        self._cancel = threading.Event()  # ends the commands in hand
        self._callers_cancel = transport.cancel or self._cancel
        self._transport = replace(transport, cancel=self._callers_cancel)
        self.stopped = False  # by a cancel or a fail from elsewhere
        self._steps, self._clock = transport.steps, transport.clock
        self._run_id = run_id
        self._lease_id: str | None = None
        self._watcher = watcher

    @property
    def cancelled(self) -> bool:
        return self._cancel.is_set() or self._callers_cancel.is_set()

    def send(self, command: Callable[..., R], **fields: object) -> R:
        return command(self._transport, self._run_id, lease_id=self._lease_id, **fields)

    def next(self) -> Standing:
        return work.look(self._transport, self._run_id)

    def recover(self) -> Standing:
        """Takes over from a dead worker, and opens or releases the holds that are due."""
        now = self.next()
        if now.lease and self._steps.has_left(now.lease):  # which a server cannot see
            self._end(now.lease.id)
        now = self.send(work.recover)
        if now.held and now.interrupted:
            return self.send(work.recover, survivors=self._steps.survivors(now.interrupted))
        return now

    @contextmanager
    def lease(self, request_id: str | None = None) -> Iterator[work.Taken]:
        lease_id, process = str(uuid.uuid4()), self._steps.processes().identity()
        # The heartbeat comes first, so that a lease is never seen without one.
        work.heartbeat(self._transport, lease_id)
        stop = threading.Event()
        renewal = threading.Thread(target=self._renew, args=(lease_id, stop), daemon=True)
        renewal.start()
        with self._steps.in_hand.doing(self._callers_cancel):
            try:
                take = partial(work.take_lease, id=lease_id, process=process, request_id=request_id)
                taken = self.send(take, session=self._transport.session.id)
                self._lease_id = lease_id
                yield taken
            except Refused as refusal:
                if not (refusal.code in _OVERTAKEN and self._lease_id and self._is_overtaken()):
                    raise
            finally:
                stop.set()
                renewal.join()
                try:
                    self._end(lease_id)
                except StoreUnavailable:  # for other engines, the lease lapses by itself
                    self._steps.deserted.add(lease_id)
                self._lease_id = None

    def execute_once(self, request_id: str | None) -> work.Taken:
        """Runs the commands that are due and no others, as an agent asks."""
        with self.lease(request_id) as taken:
            if not taken.repeated and taken.standing.action is ActionKind.EXECUTE:
                self.execute(taken.standing)
                if not self.cancelled and self.next().action is ActionKind.DECIDE:
                    self.send(work.go_on)
        return taken

    def execute(self, now: Standing) -> None:
        """Runs the due commands side by side, and closes the steps that prove themselves."""
        self._steps.require_ready(now.secrets)
        prompts = self._watcher.at_terminal and len(now.steps) == 1
        jobs = [partial(self._execute, step, prompts) for step in now.steps]
        self._steps.side_by_side(jobs, lambda: self.cancelled or self._is_stopped(), self._cancel)

    def _execute(self, step: str, prompts: bool) -> None:
        now = self._look_at(step)
        if now.run_failed or self.cancelled:
            return
        try:
            while now.may_attempt and not self.cancelled:
                now = self._attempt(step, now, prompts)
            if not self.cancelled:
                closer = replace(self._transport, cancel=self._cancel)
                now = work.close_step(closer, self._run_id, step, self._lease_id)
        finally:
            self._watcher.ended(now.view)

    def _attempt(self, step: str, now: StepStanding, prompts: bool) -> StepStanding:
        if now.attempts:
            pause, left = min(2.0 ** min(now.attempts - 1, 10), _LONGEST_BACKOFF), now.seconds_left
            self._clock.sleep(pause if left is None else min(pause, left), self._cancel)
            if self.cancelled:
                return now
            if self._look_at(step).seconds_left == 0:
                return self.send(work.give_up, step=step)
        survivors = self._steps.survivors({step: now.earlier})[step]
        attempt = now.attempts + 1
        now, order = self.send(work.begin_attempt, step=step, attempt=attempt, survivors=survivors)
        self._watcher.started(now.view, now.attempts)
        show = partial(self._watcher.output, now.view)
        return self._record(step, attempt, self._steps.run(order, show, self._cancel, prompts))

    def _record(self, step: str, attempt: int, result: Result) -> StepStanding:
        """Nobody else knows how the command ended, so this waits out a restart of the store."""
        pause, deadline = 0.1, self._clock.now() + _RESULT_KEPT
        while True:
            try:
                return self.send(work.end_attempt, step=step, attempt=attempt, result=result)
            except StoreUnavailable as error:
                if self.cancelled or isinstance(error, BrokenChain) or self._clock.now() > deadline:
                    raise
                log("result_not_recorded", logging.WARNING, run=self._run_id, step=step)
            self._clock.sleep(pause, self._cancel)
            pause = min(pause * 2, 5.0)

    def _is_stopped(self) -> bool:
        with suppress(StoreUnavailable):
            stopped = self.next().stopped
            self.stopped = stopped is not None and stopped.id == self._lease_id
        return self.stopped

    def _is_overtaken(self) -> bool:
        """Whether the run was held or stopped under this worker, which is no fault of its own."""
        now = self.next()
        return self._is_stopped() or not now.running or (now.held and not now.interrupted)

    def _end(self, lease_id: str) -> None:
        alive = self._steps.survivors(self.next().interrupted)
        sender = replace(self._transport, cancel=None)
        work.end_lease(sender, self._run_id, lease_id, alive, self._lease_id)

    def _look_at(self, step: str) -> StepStanding:
        return work.look_at_step(self._transport, self._run_id, step)

    def _renew(self, lease_id: str, stop: threading.Event) -> None:
        while not stop.wait(work.LEASE_SECONDS / 3):
            try:
                work.heartbeat(self._transport, lease_id)
            except StoreUnavailable:
                log("lease_not_renewed", logging.WARNING, run=self._run_id)
