"""A run begins, changes hands and ends."""

from collections.abc import Iterable
from datetime import datetime
from itertools import chain
from typing import Annotated, Any, Literal

from pydantic import Field

from bythebook.domain.checkouts import Checkout
from bythebook.domain.documents import Protocol, Shell
from bythebook.domain.events import Erasable, Event, FreeText
from bythebook.domain.progress import OPEN, Evidence, Progress, SkipCause, StepStatus
from bythebook.domain.run.declarations import declared_in
from bythebook.domain.run.events.holds import withdraw
from bythebook.domain.run.events.steps import keep_outputs_seen
from bythebook.domain.run.instances import Point, PointKind, UsedProtocol
from bythebook.domain.run.layout import Layout
from bythebook.domain.run.state import Driver, HoldKind, Note, ProtocolRun, RunStatus


class Started(Event, topic="ProtocolRun.Started"):
    """A run has begun, with a frozen protocol that later edits do not reach."""

    SCHEMA_VERSION = 3

    run_id: str
    session: str
    protocol_id: str
    version: int
    content_hash: str
    protocol: Protocol
    carried_from: str | None = None
    params: Annotated[dict[str, str], Erasable({})]
    folder: FreeText
    used: dict[str, UsedProtocol] = Field(default={})
    requested_by: str | None = None
    watched: bool = False
    first_run_id: str | None = None
    earlier_askers: tuple[str, ...] = ()  # these two are of the runs that it continues
    earlier_involved: tuple[str, ...] = ()
    fields: Annotated[dict[str, str], Erasable({})] = Field(default={})  # those carried over
    driver: Driver = Driver.AGENT
    checkout: Checkout | None = None
    shell: Shell = "sh"  # of the protocols that name none
    head_is_a_file: bool = False  # among its pins, as until version 3

    @classmethod
    def upcast(cls, fields: dict[str, Any], schema_version: int) -> dict[str, Any]:
        """Until version 3, the beginning of the session's id said who drives the run."""
        fields = fields | {"head_is_a_file": True}
        if not fields["session"].startswith("executor-"):
            return fields
        is_the_servers = fields["session"].startswith("executor-server-")
        return fields | {"driver": Driver.SERVER if is_the_servers else Driver.EXECUTOR}

    def mutate(self, _: None) -> ProtocolRun:
        askers = filter(None, [self.by, self.requested_by, *self.earlier_askers])
        run = ProtocolRun(
            id=self.run_id,
            protocol_id=self.protocol_id,
            version=self.version,
            content_hash=self.content_hash,
            protocol=self.protocol,
            params=self.params,
            folder=self.folder,
            started_at=self.at,
            user=self.by,
            users=(self.by,),
            session=self.session,
            carried_from=self.carried_from,
            instances={},
            step_ids=(),
            numbers={},
            post_check_ids=(),
            agenda=(),
            progress={},
            fields=self.fields,
            used=self.used,
            declared=declared_in(self.protocol, self.used),
            first_run_id=self.first_run_id or self.carried_from or self.run_id,
            requested_by=self.requested_by,
            askers=tuple(dict.fromkeys(askers)),
            worked_on_by=self.earlier_involved,
            watched=self.watched,
            driver=self.driver,
            started_on=self.checkout,
            shell=self.shell,
            head_is_a_file=self.head_is_a_file,
        )
        layout = Layout(run)
        run = layout.insert([*layout.listed("steps"), *layout.listed("post_checks")])
        return run._replace(post_check_ids=tuple(filter(run.is_post_check, run.instances)))


class Finished(Event, topic="ProtocolRun.Finished"):
    """The run is done. The report is the claim for each post-check that nothing has closed."""

    report: FreeText
    vouched_for: tuple[str, ...] = ()  # those post-checks
    checkout: Checkout | None = None

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        claimed = Progress(StepStatus.DONE, self.at, evidence=Evidence.CLAIMED)
        run = _close_as(run, [*run.open_steps, *run.post_check_ids], claimed)
        run = _end(run, RunStatus.DONE, self.at)
        return run._replace(report=self.report, finished_on=self.checkout)


class Cancelled(Event, topic="ProtocolRun.Cancelled"):
    """The run was stopped, and nothing was undone."""

    reason: FreeText
    left: tuple[str, ...] = ()  # what has an undo, and was not undone
    checkout: Checkout | None = None

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        run = _abandon(run, RunStatus.CANCELLED, self.at, self.reason)
        return run._replace(left=self.left, stopped_on=self.checkout)


class RollbackBegan(Event, topic="ProtocolRun.RollbackBegan"):
    """The run has failed, and stays open until what it did has been undone."""

    reason: FreeText
    undoing: tuple[str, ...] = ()  # in this order
    recovering: tuple[str, ...] = ()  # the frames whose `on_failure` comes before the run's own
    checkout: Checkout | None = None

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        interrupted = [step for step in run.current if run.in_doubt(step)]
        for step in run.current if run.declared.outputs else ():
            run = keep_outputs_seen(run, step)
        given_up = [step for step in run.open_steps if step not in interrupted]
        run = set_aside(run, [*given_up, *run.post_check_ids], self.at, _why(self.reason))
        kept = [h for h in run.holds if h.kind is HoldKind.INTERRUPTED and h.step_id in interrupted]
        run = withdraw(run, [hold for hold in run.holds if hold not in kept])._replace(
            agenda=tuple(Point(PointKind.DO, step) for step in interrupted),
            rollback="running",
            reason=self.reason,
            stopped_on=self.checkout,
            failed_step=None,
            paused=None,
        )
        layout = Layout(_without_worker(run))
        parts = [layout.undo(run.instances[each]) for each in self.undoing]
        parts += [layout.listed("on_failure", run.instances[each]) for each in self.recovering]
        return layout.insert(chain(*parts, layout.listed("on_failure")), len(interrupted))


class UndoLeft(Event, topic="ProtocolRun.UndoLeft"):
    """An undo or a step of `on_failure` cannot be done. The rollback goes on with the next."""

    step: str
    reason: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        """The rest of that undo may build on the step, but its passes for other items do not."""
        around = (e.id for e in run.lineage(self.step) if e.begins_rollback or e.item is not None)
        part = next(around, self.step)
        unsettled = {step for step in run.open_steps if run.in_doubt(step)}
        rest = {p.id for p in run.agenda if run.is_within(p.id, part)} - unsettled
        run = set_aside(run, rest & run.numbers.keys(), self.at, f"Set aside: {self.reason}")
        return withdraw(run, [hold for hold in run.holds if hold.step_id in rest])._replace(
            agenda=tuple(point for point in run.agenda if point.id not in rest),
            failed_step=None,
            left=(*run.left, self.step),
        )


class Failed(Event, topic="ProtocolRun.Failed"):
    """The run has ended as failed, after its rollback if it had one."""

    reason: FreeText
    rollback: Literal["done", "failed"] | None = None
    left: tuple[str, ...] = ()  # the steps of the rollback that were not done
    checkout: Checkout | None = None

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        stopped_on = run.stopped_on if run.rollback else self.checkout
        run = _abandon(run, RunStatus.FAILED, self.at, self.reason)
        return run._replace(rollback=self.rollback, left=self.left, stopped_on=stopped_on)


class HandedOver(Event, topic="ProtocolRun.HandedOver"):
    """The run has moved to another session."""

    user: str
    session: str

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        if run.work != run.work_when_handed:
            run = run.with_worker(run.user)._replace(work_when_handed=run.work)
        run = run._replace(user=self.user, users=(*run.users, self.user), session=self.session)
        return run._replace(watched=False, parked=False, driver=Driver.AGENT)


class LeftOpen(Event, topic="ProtocolRun.LeftOpen"):
    """The agent's turn ended with the run open."""

    cause: Literal["cap", "host", "waiting"] = "cap"  # why the stop gate did not prevent it

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(in_turn=False)


class UserSpoke(Event, topic="ProtocolRun.UserSpoke"):
    """Human input began another turn."""

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(in_turn=True)


class Paused(Event, topic="ProtocolRun.Paused"):
    """The agent says that the user told it to wait."""

    reason: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(paused=self.reason)


class Parked(Event, topic="ProtocolRun.Parked"):
    """The paused run has made way for another. Its locks stay in force."""

    for_run: str

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(parked=True)


class Resumed(Event, topic="ProtocolRun.Resumed"):
    """The paused run goes on."""

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(paused=None, parked=False)


class Noted(Event, topic="ProtocolRun.Noted"):
    """A remark or a correction, which may come after the end. It changes no outcome."""

    text: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(notes=(*run.notes, Note(self.text, self.by, self.at)))


def set_aside(run: ProtocolRun, steps: Iterable[str], at: datetime, note: str) -> ProtocolRun:
    """The steps among these that are open will not be done. The caller mends the agenda."""
    abandoned = Progress(StepStatus.SKIPPED, at, note, skip_cause=SkipCause.ABANDONED)
    return _close_as(run, steps, abandoned)


def _close_as(run: ProtocolRun, steps: Iterable[str], rest: Progress) -> ProtocolRun:
    """Each keeps the record of its command."""
    closed = {
        step: rest._replace(execution=before.execution, begun=before.begun)
        for step in steps
        if (before := run.progress_of(step)).status in OPEN
    }
    count = run.closed_steps + sum(step in run.numbers for step in closed)
    return run._replace(progress=run.progress | closed, closed_steps=count)


def _why(reason: str, status: RunStatus = RunStatus.FAILED) -> str:
    return f"Run {status}: {reason}"


def _abandon(run: ProtocolRun, status: RunStatus, at: datetime, reason: str) -> ProtocolRun:
    run = set_aside(run, [*run.open_steps, *run.post_check_ids], at, _why(reason, status))
    return _end(run, status, at)._replace(reason=reason)


def _end(run: ProtocolRun, status: RunStatus, at: datetime) -> ProtocolRun:
    run = _without_worker(withdraw(run, run.holds))
    return run._replace(status=status, ended_at=at, agenda=(), paused=None, parked=False)


def _without_worker(run: ProtocolRun) -> ProtocolRun:
    return run._replace(lease=None, stopped=run.lease) if run.lease else run
