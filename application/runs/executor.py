"""The executor: drives a run as far as it can go without a person."""

import threading
import uuid
from collections.abc import Callable, Mapping
from datetime import timedelta
from pathlib import Path

from bythebook.catalog import versions
from bythebook.domain.errors import Refused
from bythebook.domain.run import ending, execution, holds, starting
from bythebook.domain.run.actions import next_action
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import RUN, ProtocolRun, RunStatus
from bythebook.projections import report
from bythebook.projections.views import Run, run_view
from bythebook.runs import lookup
from bythebook.runs.worker import Watcher, Worker
from bythebook.runtime import Actor, Runtime
from bythebook.sessions.session import Session

_BUSY_POLL_SECONDS = 0.2
_OWN_SESSION = "executor-"


class Executor:
    """`run` and `resume` return the run once it has ended or is held.

    If a check does not pass they raise `Refused`, and the run stays open: fix the cause and
    resume, or waive the step. Its command is not repeated.
    """

    def __init__(self, runtime: Runtime, actor: Actor, session: Callable[[str], Session]) -> None:
        self._runtime = runtime
        self._actor = actor
        self._session = session

    def run(
        self,
        name: str,
        params: Mapping[str, object] | None = None,
        *,
        session: str | None = None,
        from_run: str | None = None,
        watcher: Watcher | None = None,
    ) -> Run:
        """Starts a protocol, in a session of its own unless one is given, and drives it."""
        run = self._session(session or own_session()).start(name, params, from_run=from_run)
        return self.resume(run.id, watcher=watcher)

    def left_open(self) -> list[Run]:
        """This user's open runs in sessions of their own, newest first."""
        where = [
            ("status = ?", RunStatus.RUNNING),
            ("user_name = ? AND session_id LIKE ?", self._actor.name, f"{_OWN_SESSION}%"),
        ]
        return lookup.newest(self._runtime.repository, where, lookup.DEFAULT_PAGE)

    def dry_run(self, name: str, params: Mapping[str, object] | None = None) -> Run:
        """The run as it would begin. Nothing is recorded, and nothing is run."""
        entry = versions.latest(self._runtime.repository, name, self._actor.name, retired=False)
        metadata = self._runtime.metadata(self._actor)
        folder = str(Path.cwd())
        (started,) = starting.start(
            "dry-run", entry, "", params or {}, folder, None, Caller(metadata)
        )
        return run_view(started.mutate(None), [])

    def resume(
        self,
        run_id: str,
        *,
        wait: float = 0,
        watcher: Watcher | None = None,
        pause: threading.Event | None = None,
        cancel: threading.Event | None = None,
        unattended: bool = False,
    ) -> Run:
        """If another worker drives the run for `wait` more seconds, the refusal is "busy".

        Another thread can have it return early, with the run open. Once `pause` is set, it returns
        after the step in hand. `cancel` ends that step's command, which holds the run.
        If it is `unattended`, what would be raised, such as a failed check, holds the run instead.
        """
        repository, clock = self._runtime.repository, self._runtime.clock
        run_id = lookup.run_id(repository, run_id)
        deadline = clock.now() + timedelta(seconds=wait)
        while repository.view(lambda uow: uow.get(RUN, run_id)).running:
            try:
                actor = self._actor._replace(cancel=cancel)
                drive = _drive_unattended if unattended else _drive
                drive(Worker(self._runtime, actor, run_id, watcher or Watcher()), pause)
                break
            except Refused as refusal:
                if refusal.code != "busy" or clock.now() >= deadline:
                    raise
            clock.sleep(_BUSY_POLL_SECONDS, threading.Event())
        return lookup.run(repository, run_id)


def own_session() -> str:
    return f"{_OWN_SESSION}{uuid.uuid4().hex[:12]}"


def is_own_session(session: str) -> bool:
    return session.startswith(_OWN_SESSION)


def _drive(worker: Worker, pause: threading.Event | None) -> None:
    if worker.recover().holds:
        return
    with worker.lease():
        run = worker.run
        while run.running and not (run.holds or worker.cancelled or (pause and pause.is_set())):
            if not run.failed_step and any(map(run.in_doubt, run.current)):
                return  # ending the lease holds the run
            _advance(worker, run)
            run = worker.run


def _drive_unattended(worker: Worker, pause: threading.Event | None) -> None:
    try:
        _drive(worker, pause)
    except Refused as refusal:
        if refusal.code in ("busy", "lease_lost") or worker.cancelled:  # the next turn may do
            raise
        cause = refusal
        worker.decide(lambda run, caller: holds.stalled(run, cause, caller))


def _advance(worker: Worker, run: ProtocolRun) -> None:
    if run.failed_step:
        worker.decide(lambda run, caller: ending.fail(run, report.failure(run), caller))
    elif steps := execution.commands_due(run):
        worker.execute(run, steps)
    elif steps := list(next_action(run).steps):
        worker.decide(lambda run, caller: holds.need_person(run, steps, caller))
    else:
        worker.decide(lambda run, caller: ending.finish(run, report.success(run), caller))
