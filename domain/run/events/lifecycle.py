"""A run begins, changes hands and ends."""

from datetime import datetime
from typing import Annotated

from bythebook.domain.documents import Protocol
from bythebook.domain.events import Erasable, Event, FreeText
from bythebook.domain.progress import (
    Evidence,
    Progress,
    SkipCause,
    StepStatus,
)
from bythebook.domain.run import instances
from bythebook.domain.run.events.holds import withdraw
from bythebook.domain.run.state import (
    ProtocolRun,
    RunStatus,
)


class Started(Event, topic="ProtocolRun.Started"):
    """Freezes the protocol: later edits to the catalog do not reach the run."""

    SCHEMA_VERSION = 2  # 0.1.0 drops keys that it does not know, so it must not read this

    run_id: str
    session: str
    protocol_id: str
    version: int
    content_hash: str
    protocol: Protocol
    carried_from: str | None = None
    params: Annotated[dict[str, str], Erasable({})]
    folder: FreeText

    def mutate(self, _: None) -> ProtocolRun:
        steps = instances.steps_of(self.protocol)
        post_checks = instances.post_checks_of(self.protocol)
        step_ids = tuple(step.id for step in steps)
        return ProtocolRun(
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
            instances={each.id: each for each in steps + post_checks},
            step_ids=step_ids,
            numbers={step: number for number, step in enumerate(step_ids, 1)},
            post_check_ids=tuple(each.id for each in post_checks),
            agenda=step_ids,
            progress={},
            fields={},
        )


class Finished(Event, topic="ProtocolRun.Finished"):
    """The report is the claim for each post-check that nothing else has closed."""

    report: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        claimed = Progress(StepStatus.DONE, self.at, evidence=Evidence.CLAIMED)
        return _end(run, RunStatus.DONE, self.at, claimed)._replace(report=self.report)


class Cancelled(Event, topic="ProtocolRun.Cancelled"):
    reason: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return _abandon(run, RunStatus.CANCELLED, self.at, self.reason)


class Failed(Event, topic="ProtocolRun.Failed"):
    reason: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return _abandon(run, RunStatus.FAILED, self.at, self.reason)


class HandedOver(Event, topic="ProtocolRun.HandedOver"):
    user: str
    session: str

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(user=self.user, users=(*run.users, self.user), session=self.session)


class LeftOpen(Event, topic="ProtocolRun.LeftOpen"):
    """The stop gate reached its cap, and the agent's turn ended with the run open."""


def _abandon(run: ProtocolRun, status: RunStatus, at: datetime, reason: str) -> ProtocolRun:
    note = f"Run {status}: {reason}"
    abandoned = Progress(StepStatus.SKIPPED, at, note, skip_cause=SkipCause.ABANDONED)
    return _end(run, status, at, abandoned)._replace(reason=reason)


def _end(run: ProtocolRun, status: RunStatus, at: datetime, rest: Progress) -> ProtocolRun:
    """Whatever is still open becomes `rest`, and keeps the record of its command."""
    closed = {
        step: rest._replace(execution=run.progress_of(step).execution)
        for step in filter(run.is_open, run.agenda + run.post_check_ids)
    }
    return withdraw(run, run.holds)._replace(
        status=status,
        ended_at=at,
        progress=run.progress | closed,
        agenda=(),
        closed_steps=len(run.step_ids),
        lease=None,
    )
