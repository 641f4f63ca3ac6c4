"""One worker's turn at a run: it takes the lease, executes commands, and lets go."""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import replace
from datetime import timedelta
from functools import partial
from logging import WARNING

import tenacity

from bythebook.dispatch import (
    Transport,
)
from bythebook.domain.errors import BrokenChain, Refused, StoreUnavailable
from bythebook.domain.run.actions import ActionKind
from bythebook.domain.run.guards import Blocked, Result
from bythebook.logs import log
from bythebook.projections.views import Run, Step
from bythebook.runs import work
from bythebook.runs.work import Standing, StepStanding

_LONGEST_BACKOFF = 60.0
_RESULT_KEPT = timedelta(minutes=5)
_OVERTAKEN = ("lease_lost", "run_closed", "held")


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
        self._steps, self._clock = transport.steps, transport.clock
        self._run_id, self._watcher = run_id, watcher
        self._lease_id: str | None = None

    @property
    def cancelled(self) -> bool:
        return self._cancel.is_set() or self._callers_cancel.is_set()

    def look(self) -> Standing:
        return work.look(self._transport, self._run_id)

    def drive(self, is_paused: Callable[[], bool]) -> None:
        """Until the run ends, is held or waits."""
        with self._leased():
            while self._lease_id and not (self.cancelled or is_paused()):
                now = self.look()
                if now.is_idle or (now.interrupted and now.action is not ActionKind.FAIL):
                    return  # if a command is in doubt, ending the lease holds the run
                if now.due:
                    self._execute_all(now)
                elif now.action in (ActionKind.FINISH, ActionKind.FAIL):
                    there = replace(self._transport.session, folder=now.folder)
                    work.finish(replace(self._transport, session=there), now.id, self._lease_id)
                else:
                    work.claim(self._transport, self._run_id, self._lease_id)

    def drive_unattended(self, is_paused: Callable[[], bool]) -> None:
        try:
            self.drive(is_paused)
        except Refused as refusal:
            if refusal.code in ("busy", "lease_lost") or self.cancelled:  # the next turn may do
                raise
            step = refusal.step if isinstance(refusal, Blocked) else None
            work.stall(self._transport, self._run_id, refusal.code, refusal.message, step)

    def execute_once(self, request_id: str | None) -> work.Taken:
        """Runs the commands that are due and no others, as an agent asks."""
        with self._leased(self._transport.session.id, request_id) as taken:
            if self._lease_id and taken.standing.due:
                self._execute_all(taken.standing)
        return taken

    @contextmanager
    def _leased(self, session: str = "", request_id: str | None = None) -> Iterator[work.Taken]:
        now = self.look()
        if now.lease and self._steps.has_left(now.lease):  # which a server cannot see
            self._release(now.lease.id)
        lease_id, stop, may_have_it = str(uuid.uuid4()), threading.Event(), True
        process, alive = self._steps.processes().identity(), self._steps.survivors(now.interrupted)
        renewal = threading.Thread(target=self._renew, args=(lease_id, stop), daemon=True)
        renewal.start()
        with self._steps.in_hand.doing(self._callers_cancel):
            try:
                taken = work.take_lease(
                    self._transport, self._run_id, lease_id, process, alive, session, request_id
                )
                if taken.standing.lease and taken.standing.lease.id == lease_id:
                    self._lease_id = lease_id
                may_have_it = bool(taken.versions)
                yield taken
            except Refused as refusal:
                if not (refusal.code in _OVERTAKEN and self._lease_id and self._is_overtaken()):
                    raise
            finally:
                stop.set()
                renewal.join()
                try:
                    if may_have_it:
                        self._release(lease_id)
                except StoreUnavailable:  # for other engines, the lease lapses by itself
                    self._steps.deserted.add(lease_id)
                self._lease_id = None

    def _execute_all(self, now: Standing) -> None:
        """Runs the due commands side by side, and closes the steps that prove themselves."""
        self._steps.require_ready(now.secrets)
        prompts = self._watcher.at_terminal and len(now.due) == 1
        jobs = [partial(self._execute, step, each, prompts) for step, each in now.due.items()]
        try:
            self._steps.side_by_side(
                jobs, lambda: self.cancelled or self._is_stopped(), self._cancel
            )
        except Refused:  # which no longer matters if a member's failure has ended its group
            if len(jobs) == 1 or not self.look().is_past(now.due):
                raise

    def _execute(self, step: str, now: StepStanding, prompts: bool) -> None:
        claim = partial(work.claim, replace(self._transport, cancel=self._cancel), self._run_id)
        if self.cancelled:
            return
        try:
            while self._has_paused_before_retry(now):
                survivors = tuple(self._steps.survivors({step: now.earlier})[step])
                claimed = claim(self._lease_id, step, now.attempts + 1, survivors)
                now = claimed.step or now
                if claimed.order is None:
                    break
                self._watcher.started(now.view, now.attempts)
                show = partial(self._watcher.output, now.view)
                result = self._steps.run(claimed.order, show, self._cancel, prompts)
                now = self._report(step, now.attempts, result)
        finally:
            if now.attempts or not now.run_failed:  # or else another of its group failed first
                self._watcher.ended(now.view)

    def _has_paused_before_retry(self, now: StepStanding) -> bool:
        """False if the worker is cancelled, also during the pause."""
        if now.attempts and now.may_attempt and not self.cancelled:
            pause, left = min(2.0 ** min(now.attempts - 1, 10), _LONGEST_BACKOFF), now.seconds_left
            self._clock.sleep(pause if left is None else min(pause, left), self._cancel)
        return not self.cancelled

    def _report(self, step: str, attempt: int, result: Result) -> StepStanding:
        """Nobody else knows how the command ended, so this waits out a restart of the store."""
        deadline = self._clock.now() + _RESULT_KEPT
        patiently = tenacity.Retrying(
            retry=tenacity.retry_if_exception(is_outage),
            stop=lambda _: self.cancelled or self._clock.now() > deadline,
            wait=tenacity.wait_exponential(0.1, max=5),
            sleep=lambda seconds: self._clock.sleep(seconds, self._cancel),
            before_sleep=lambda _: log("result_not_recorded", WARNING, run=self._run_id, step=step),
            reraise=True,
        )
        return patiently(
            work.report, self._transport, self._run_id, step, attempt, result, self._lease_id
        )

    def _is_stopped(self) -> bool:
        """Whether a cancel or a fail from elsewhere has taken the run from this worker."""
        with suppress(StoreUnavailable):
            stopped = self.look().stopped
            return stopped is not None and stopped.id == self._lease_id
        return False

    def _is_overtaken(self) -> bool:
        """Whether the run was held or stopped under this worker, which is no fault of its own."""
        now = self.look()
        return self._is_stopped() or not now.running or (now.held and not now.interrupted)

    def _release(self, lease_id: str) -> None:
        alive = self._steps.survivors(self.look().interrupted)
        sender = replace(self._transport, cancel=None)
        try:
            work.release(sender, self._run_id, lease_id, alive, self._lease_id)
        except Refused:  # a server's order for a check, as advice, could not be carried out
            sender = replace(sender, steps=copy(self._steps))
            sender.steps.runner = None
            work.release(sender, self._run_id, lease_id, alive, self._lease_id)

    def _renew(self, lease_id: str, stop: threading.Event) -> None:
        while not stop.wait(work.LEASE_SECONDS / 3):
            try:
                work.look(self._transport, self._run_id, lease_id)
            except (Refused, StoreUnavailable):
                log("lease_not_renewed", WARNING, run=self._run_id)


def is_outage(error: BaseException) -> bool:
    """A damaged record does not mend by waiting."""
    return isinstance(error, StoreUnavailable) and error.code != BrokenChain.code
