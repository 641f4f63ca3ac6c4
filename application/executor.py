"""The executor: drives a run as far as it can go without a person."""

import logging
import threading
import uuid
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from bythebook import lookup
from bythebook.catalog import versions
from bythebook.dispatch import (
    ALL_BUT_APPROVERS,
    WORKERS,
    Facade,
    Transport,
    operation,
)
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.events import Event
from bythebook.domain.progress import OPEN
from bythebook.domain.run import starting
from bythebook.domain.run.actions import ActionKind
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import Driver, RunStatus
from bythebook.logs import log
from bythebook.projections.views import Run, run_view
from bythebook.runs import work
from bythebook.runs.operator import Operator
from bythebook.runs.worker import Watcher, Worker, is_outage
from bythebook.sessions.running import Params, Running

_BUSY_POLL_SECONDS = 0.2
_HOLD_POLL_SECONDS = 1.0
_WATCH_POLL_SECONDS = 0.5
_LONGEST_NAP = 30.0  # so that a run which was cancelled meanwhile is not waited for


class Executor(Facade):
    """`run` and `resume` return the run once it has ended or is held. They sleep through a `wait`.

    If a check does not pass they raise `Refused`, and the run stays open: fix the cause and
    resume, or waive the step. Its command is not repeated.
    """

    def run(
        self,
        name: str,
        params: Mapping[str, object] | None = None,
        *,
        session: str | None = None,
        from_run: str | None = None,
        requested_by: str | None = None,
        watcher: Watcher | None = None,
        through_holds: bool = False,
    ) -> Run:
        """Starts a protocol, in a session of its own unless one is given, and drives it."""
        chat = self.session_for_a_run(session or None)
        run = chat.start(name, params, from_run=from_run, requested_by=requested_by)
        return self.resume(run.id, watcher=watcher, through_holds=through_holds)

    def session_for_a_run(
        self, id: str | None = None, folder: str | None = None, *, queued: bool = False
    ) -> Running:
        """Where `run` would start one. Unless it is `queued`, somebody must be able to drive it.

        A token that may run no commands leaves the run to its server, if that runs them.
        """
        transport, driver = self._transport, Driver.AGENT if id else Driver.EXECUTOR
        if not (queued or id or transport.reports_commands()) and transport.server_runs_commands():
            driver = Driver.SERVER
        elif not queued:
            transport.require_commands()
        transport = transport.in_session(id or f"executor-{uuid.uuid4().hex[:12]}", folder=folder)
        return Running(replace(transport, session=replace(transport.session, driver=driver)))

    @operation("GET /left-open", WORKERS)
    def left_open(self) -> list[Run]:
        """This user's open runs in sessions of their own, newest first."""
        dispatcher = self._here
        own = ("user_name = ? AND driver <> ?", dispatcher.user, Driver.AGENT)
        where = [("status = ?", RunStatus.RUNNING), own]
        return lookup.newest(dispatcher.repository, where, lookup.DEFAULT_PAGE)

    @operation("POST /dry-run", ALL_BUT_APPROVERS, repeatable=True)
    def dry_run(self, name: str, params: Params = None) -> Run:
        """The run as it would begin. Nothing is recorded, and nothing is run."""
        dispatcher = self._here
        entry = versions.latest(dispatcher.repository, name, dispatcher.user, retired=False)
        folder, caller = str(Path.cwd()), Caller(dispatcher.metadata())
        used = dispatcher.repository.view(
            lambda uow: versions.used_by(dispatcher.repository, uow, entry)
        )
        run: Any = None
        for event in starting.start(
            "dry-run", entry, "", params or {}, folder, None, caller, used=used
        ):
            assert isinstance(event, Event)
            run = event.mutate(run)
        return run_view(run, [])

    def resume(
        self,
        run_id: str,
        *,
        wait: float = 0,
        watcher: Watcher | None = None,
        pause: threading.Event | None = None,
        cancel: threading.Event | None = None,
        unattended: bool = False,
        through_holds: bool = False,
    ) -> Run:
        """If another worker drives the run for `wait` more seconds, the refusal is "busy".

        Another thread can have it return early, with the run open. Once `pause` is set, it returns
        after the step in hand. `cancel` ends that step's command, which holds the run.
        If it is `unattended`, what would be raised, such as a failed check, holds the run instead,
        and it returns at a `wait`. With `through_holds`, it waits for answers and goes on.
        """
        transport = replace(self._transport, cancel=cancel)
        leave, watcher = cancel or threading.Event(), watcher or Watcher()

        def is_paused() -> bool:
            return pause is not None and pause.is_set()

        if transport.server_runs_commands():
            run = Operator(transport).run(run_id)
            if run.driver is Driver.SERVER:
                return _watch(
                    transport,
                    run,
                    watcher,
                    leave,
                    lambda now: is_paused() or (bool(now.holds) and not through_holds),
                )
        run_id, clock = work.look(transport, run_id).id, transport.clock
        deadline = clock.now() + timedelta(seconds=wait)
        with transport.steps.in_hand.doing(leave):
            while True:
                worker = Worker(replace(transport, cancel=leave), run_id, watcher)
                try:
                    if not worker.look().running:
                        break
                    (worker.drive_unattended if unattended else worker.drive)(is_paused)
                    nap = _nap(worker, clock.now(), through_holds, unattended)
                    if nap:
                        watcher.waiting(Operator(transport).run(run_id))
                except (Refused, StoreUnavailable) as error:
                    nap = _nap_after(error, through_holds, clock.now() < deadline)
                if nap is None or leave.is_set() or is_paused():
                    break
                clock.sleep(nap, leave)
            return Operator(transport).run(run_id)


def _nap(worker: Worker, now: datetime, through_holds: bool, unattended: bool) -> float | None:
    """How long to sleep before the worker's next turn, or None if it is to have none."""
    standing = worker.look()
    if standing.held:
        return _HOLD_POLL_SECONDS if through_holds else None
    if standing.action is ActionKind.SLEEP and standing.due_at:
        left = max((standing.due_at - now).total_seconds(), 0)
        return None if unattended else min(left, max(left / 20, 1), _LONGEST_NAP)
    return 0 if standing.running else None


def _nap_after(error: Refused | StoreUnavailable, through_holds: bool, in_time: bool) -> float:
    """Whoever waits through holds also waits for a server or a store to come back."""
    if error.code == "busy" and (through_holds or in_time):
        return _BUSY_POLL_SECONDS
    if not (through_holds and (is_outage(error) or error.code == "lease_lost")):
        raise error
    log("run_not_driven", logging.WARNING, code=error.code)
    return _HOLD_POLL_SECONDS


def _watch(
    transport: Transport,
    run: Run,
    watcher: Watcher,
    leave: threading.Event,
    is_enough: Callable[[Run], bool],
) -> Run:
    """For a run that a server drives. The watcher hears of steps as they close."""
    closed = {step.step_id for step in run.steps if step.status not in OPEN}
    while run.status == "running" and not (leave.is_set() or is_enough(run)):
        if run.holds or run.next_action is ActionKind.SLEEP:
            watcher.waiting(run)
        transport.clock.sleep(_WATCH_POLL_SECONDS, leave)
        try:
            run = Operator(transport).run(run.id)
        except StoreUnavailable as error:  # a server that restarts takes the run up again
            if not is_outage(error):
                raise
        for step in run.steps:
            if step.status not in OPEN and step.step_id not in closed:
                closed.add(step.step_id)
                watcher.ended(step)
    return run
