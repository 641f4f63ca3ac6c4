"""The past as it was: a session at some moment, and the document that ran. Nothing is executed."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial
from typing import Any

from bythebook import lookup, wiring
from bythebook.audit import history
from bythebook.audit.archive import Archive
from bythebook.dispatch.transport import SessionContext
from bythebook.domain.catalog.entries import SourceFile
from bythebook.domain.errors import BrokenChain, Refused
from bythebook.domain.events import Aggregate, Event
from bythebook.domain.facts import by_name
from bythebook.domain.guard.memory import MEMORY
from bythebook.domain.ids import memory_id
from bythebook.domain.plan.state import plan_id
from bythebook.domain.run.state import RUN, ProtocolRun
from bythebook.persistence.mapper import Recorded
from bythebook.persistence.streams import MISSING, Stream, empty, fold
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections import replies
from bythebook.projections.calls import Call, of_run, of_session
from bythebook.projections.views import Run, Step, View
from bythebook.sessions import planning


@dataclass
class Replay(View):
    at: datetime
    user: str
    session: str
    todo: list[Step]
    reminder: str | None
    run: Run | None
    event: int  # how many of that run's events had happened
    events: int  # how many it has now
    calls: list[Call]  # the agent's own in that run, as far as they had got
    judged: list[Call] = field(default_factory=list)  # the session's that a rule was about
    facts: dict[str, Any] = field(default_factory=dict)  # those that calls had set


class Past:
    def __init__(self, now: datetime, archive: Archive) -> None:
        self._now = now
        self._history = cache(lambda id_: list(history.recorded(history.read(archive, id_))))

    def of_run(self, run_id: str, event: int | None, at: datetime | None) -> Replay:
        """With neither `event` nor `at`, after its last event."""
        if not (events := self._history(run_id)):
            raise BrokenChain(run_id, 1, history.GONE)
        if at is None:
            version = _end_of_command(events, len(events) if event is None else event)
            at = events[version - 1].event.at
        elif not (version := _count_until(events, at)):
            began = events[0].event.at.isoformat()
            raise Refused("invalid_argument", f"The run began later, at {began}. Give that time.")
        uow = UnitOfWork(partial(self._stream, at, {run_id: version}))
        run = uow.get(RUN, run_id)
        return self._view(uow, at, run.user, run.session, run_id)

    def of_session(self, user: str, session: str, at: datetime | None) -> Replay:
        calls_id = memory_id(user, session)
        if not (self._history(plan_id(user, session)) or self._history(calls_id)):
            raise no_such_session(user, session)
        uow = UnitOfWork(partial(self._stream, at, {}))
        then = self._view(uow, at or self._now, user, session, None)

        def events(id_: str) -> Iterator[Event]:
            found = self._history(id_)
            return (each.event for each in found[: _count_until(found, at) if at else None])

        then.judged = of_session(events(calls_id), cache(lambda id_: of_run(events(id_))))
        of_its_run = [uow.get(RUN, then.run.id).facts] if then.run else []
        then.facts = by_name(uow.get(MEMORY, calls_id).facts, *of_its_run)
        return then

    def _view(
        self, uow: UnitOfWork, at: datetime, user: str, session: str, run_id: str | None
    ) -> Replay:
        context = SessionContext(user, session)
        now = context.state(uow)
        run_id = run_id or now.plan.run_id
        run = lookup.view_of(uow, run_id) if run_id else None
        events, event = (self._history(run_id), uow.seen[run_id].version) if run_id else ([], 0)
        return Replay(
            at,
            user,
            session,
            planning.listed(context, uow),
            replies.reminder(now),
            run,
            event,
            len(events),
            list(of_run(each.event for each in events[:event]).values()),
        )

    def _stream(
        self,
        at: datetime | None,
        versions: dict[str, int],
        kind: Aggregate[Any],
        stream_id: str,
        exists: bool,
    ) -> Stream[Any]:
        events = self._history(stream_id)
        if exists and not events:
            raise BrokenChain(stream_id, 1, MISSING)
        version = versions.get(stream_id) or (_count_until(events, at) if at else len(events))
        return fold(empty(kind, stream_id), events[: max(version, exists)])


def no_such_session(user: str, session: str) -> Refused:
    return Refused(
        "no_such_session",
        f"{user} has no session {session}. `bythebook runs` shows users and their sessions.",
    )


def _count_until(events: list[Recorded], at: datetime) -> int:
    """Up to the last event by then, and not the first after: writers' clocks may disagree."""
    return next((n for n in range(len(events), 0, -1) if events[n - 1].event.at <= at), 0)


def _end_of_command(events: list[Recorded], number: int) -> int:
    """A command's events share one time and one commit, so no state between them ever existed."""
    if not isinstance(number, int) or not 1 <= number <= len(events):
        raise Refused("invalid_argument", f"The run's events are numbered 1 to {len(events)}.")
    while number < len(events) and events[number].event.at == events[number - 1].event.at:
        number += 1
    return number


@dataclass
class Provenance(View):
    name: str
    version: int
    content_hash: str
    added_by: str  # the operator who added this version, or accepted its proposal
    added_at: datetime
    added_via: str
    proposed_by: str | None
    text: str  # the document that ran, in the protocol format
    current_version: int
    diff: str  # unified, from the version that ran to the current one
    source: SourceFile | None = None
    owner: str | None = None  # of a personal protocol, which may have a shared namesake

    @property
    def headline(self) -> str:
        how = f"proposed by {self.proposed_by} and accepted" if self.proposed_by else "added"
        whose = f" of {self.owner}'s personal protocol" if self.owner else ""
        return f"Version {self.version}{whose}, {how} by {self.added_by} via {self.added_via}"


def provenance(archive: Archive, run: ProtocolRun) -> Provenance:
    published = history.versions(archive, run.protocol_id)
    history.check_frozen(run.id, run, published)
    ran, current = published[run.version], published[max(published)]
    text = wiring.formats.write(run.protocol)
    diff = difflib.unified_diff(
        text.splitlines(),
        wiring.formats.write(current.document).splitlines(),
        f"version {ran.version}",
        f"version {current.version}",
        lineterm="",
    )
    today = {"current_version": current.version, "diff": "\n".join(diff)}
    return Provenance.of(ran, ran.origin, text=text, **today)
