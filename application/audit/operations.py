"""The operations on the record: finding runs, reading one, verifying, and erasing."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Annotated, Any

from pydantic import Field

from bythebook import wiring
from bythebook.audit import (
    attached,
    erasing,
    exporting,
    feed,
    filters,
    history,
    listing,
    logs,
    provenance,
    verifying,
)
from bythebook.audit.archive import Archive, Progress, no_progress
from bythebook.audit.replay import Past, Replay, no_such_session
from bythebook.audit.verdict import Verdict
from bythebook.dispatch.dispatcher import Dispatcher
from bythebook.dispatch.operation import Id, Name, Operation, Text
from bythebook.dispatch.policy import READERS
from bythebook.domain.attachments import ATTACHMENT
from bythebook.domain.errors import BrokenChain, Refused, stop_at
from bythebook.domain.events import Aggregate
from bythebook.domain.run.state import RUN
from bythebook.persistence.mapper import decode
from bythebook.projections import calls, stats, timeline
from bythebook.runs import attention, lookup
from bythebook.runs.step_runner import mask_for
from bythebook.sessions.attaching import File
from bythebook.sessions.streams import streams_of


def archive_of(dispatcher: Dispatcher) -> Archive:
    return wiring.archive_of(dispatcher.repository.store)


class ListRuns(Operation):
    """Newest first; with `open_for`, oldest first. An agent is given its own person's only."""

    protocol: str | None = None
    version: int | None = None
    status: str | None = None
    user: str | None = Field(default=None, description="Who started it, has it or has had it.")
    session: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    param: list[str] = Field(default=[], description="As name=value. Repeat it for each.")
    approved_by: str | None = None
    held: bool | None = None
    deviated: bool | None = None
    open_for: timedelta | None = Field(default=None, description="Such as PT2H.")
    after: Id | None = None
    limit: int = lookup.DEFAULT_PAGE

    def handle(self, dispatcher: Dispatcher) -> listing.RunPage:
        wanted = filters.Filter(**{n: v for n, v in self if n in filters.Filter._fields})
        if self.user not in (None, dispatcher.user):
            dispatcher.policy.require(dispatcher.user, *READERS)
        if not dispatcher.policy.sees_all_runs:
            wanted = wanted._replace(owner=dispatcher.user)
        if self.open_for is not None:
            wanted = filters.left_open(wanted, dispatcher.clock.now(), self.open_for)
        after = self.after and dispatcher.run_id(self.after)
        oldest_first = self.open_for is not None
        attention.see_to_all(dispatcher)
        return listing.page(dispatcher.repository, wanted, after, self.limit, oldest_first)


class ReadLog(Operation):
    run_id: Id
    since: int = Field(default=0, description="Only the entries after this number.")

    def handle(self, dispatcher: Dispatcher) -> list[timeline.LogEntry]:
        archive, id_ = archive_of(dispatcher), dispatcher.run_id(self.run_id)
        return logs.read(dispatcher.repository, archive, id_, self.since)


class ListCalls(Operation):
    """The agent's own tool calls during a run, in order."""

    run_id: Id

    def handle(self, dispatcher: Dispatcher) -> list[calls.Call]:
        rows = history.of_run(archive_of(dispatcher), dispatcher.run_id(self.run_id))
        return calls.calls(map(decode, rows))


class ReadAttachment(Operation):
    """A file of a run, by its name or its SHA-256, which may be shortened."""

    run_id: Id
    which: Annotated[str, Name("attachment's name")]

    def handle(self, dispatcher: Dispatcher) -> File:
        archive, id_ = archive_of(dispatcher), dispatcher.run_id(self.run_id)
        return attached.read(archive, history.load_run(archive, id_), self.which)


class ReadProvenance(Operation):
    """The document that ran, who published it, and its diff against today's."""

    run_id: Id

    def handle(self, dispatcher: Dispatcher) -> provenance.Provenance:
        archive, id_ = archive_of(dispatcher), dispatcher.run_id(self.run_id)
        return provenance.of_run(archive, history.load_run(archive, id_))


class ReplayRun(Operation):
    """A run and its session, just after the log's entry number `event`, or at a time."""

    run_id: Id
    event: int | None = None
    at: datetime | None = None

    def handle(self, dispatcher: Dispatcher) -> Replay:
        if self.event is not None and self.at is not None:
            raise Refused("invalid_argument", "Give an event or a time, not both.")
        past = Past(dispatcher.clock.now(), archive_of(dispatcher))
        return past.of_run(
            dispatcher.run_id(self.run_id), self.event, filters.moment(self.at, "at")
        )


class ReplaySession(Operation):
    session: Annotated[str, Name("session id")]
    user: Annotated[str | None, Name("user")] = None
    at: datetime | None = None

    def handle(self, dispatcher: Dispatcher) -> Replay:
        past = Past(dispatcher.clock.now(), archive_of(dispatcher))
        at = filters.moment(self.at, "at")
        return past.of_session(self.user or dispatcher.user, self.session, at)


class Stats(Operation):
    """It reads every event of the runs that it counts. `last` counts only the newest."""

    protocol: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    last: int | None = None
    progress: Progress = Field(default=no_progress, exclude=True)
    on_damage: Callable[[BrokenChain], None] = Field(default=stop_at, exclude=True)

    def handle(self, dispatcher: Dispatcher) -> list[stats.ProtocolStats]:
        wanted = filters.Filter(self.protocol, since=self.since, until=self.until)
        repository, archive = dispatcher.repository, archive_of(dispatcher)
        return stats.stats(
            listing.histories(repository, archive, wanted, self.last, self.progress, self.on_damage)
        )


class ReadFeed(Operation):
    """Every event after a cursor, or from the first. Following the cursors misses none."""

    cursor: Id | None = None
    limit: int = feed.DEFAULT_PAGE

    def handle(self, dispatcher: Dispatcher) -> feed.FeedPage:
        store = dispatcher.repository.store
        return feed.page(store, archive_of(dispatcher), self.cursor, self.limit)


class FeedEnd(Operation):
    """The cursor for a reader that wants only what is yet to come."""

    def handle(self, dispatcher: Dispatcher) -> str:
        return feed.cursor_of(archive_of(dispatcher).feed_end())


class FindCursor(Operation):
    """The cursor of the event with this place in the feed, counted from 1."""

    number: int

    def handle(self, dispatcher: Dispatcher) -> str:
        return feed.cursor_at(archive_of(dispatcher), self.number)


class Verify(Operation):
    """A server gives its own word. For proof against it, hash its stored rows yourself."""

    run_id: Id | None = None
    chain_only: bool = False
    signed: Any = Field(default=None, exclude=True)
    progress: Progress = Field(default=no_progress, exclude=True)

    def handle(self, dispatcher: Dispatcher) -> Verdict:
        store, archive = dispatcher.repository.store, archive_of(dispatcher)
        id_ = None if self.run_id is None else dispatcher.run_id(self.run_id)
        return verifying.verify(store, archive, id_, self.signed, self.chain_only, self.progress)


class Export(Operation):
    """A bundle that can be verified elsewhere, or a report in markdown or html."""

    run_id: Id
    format: str = "bundle"

    def handle(self, dispatcher: Dispatcher) -> str:
        store, id_ = dispatcher.repository.store, dispatcher.run_id(self.run_id)
        return exporting.export(store, archive_of(dispatcher), id_, self.format)


class Erasing(Operation):
    """It rewrites rows, which no commit does, so it is no `Command`."""

    reason: Annotated[str, Text("reason")]

    def erase(
        self,
        dispatcher: Dispatcher,
        streams: dict[str, Aggregate[Any]],
        owner: tuple[str, str] | None = None,
    ) -> erasing.Erasure:
        runs = [dispatcher.read_run(id_) for id_, kind in streams.items() if kind is RUN]
        files = [id_ for run in runs for id_ in attached.streams_of(run)]
        stored = dispatcher.repository.store.events.heads(files)
        streams = {**dict.fromkeys(stored, ATTACHMENT), **streams}
        reason = self.masked(mask_for(*(each for run in runs for each in run.protocols))).reason
        repository, archive = dispatcher.repository, archive_of(dispatcher)
        return erasing.erase(repository, archive, streams, reason, dispatcher.metadata(), owner)


class Erase(Erasing):
    """Removes an ended run's free text for good."""

    run_id: Id

    def handle(self, dispatcher: Dispatcher) -> erasing.Erasure:
        return self.erase(dispatcher, {dispatcher.run_id(self.run_id): RUN})


class EraseSession(Erasing):
    """A whole conversation: its runs, plan, scratchpad and tasks, and its sub-agents'."""

    session: Annotated[str, Name("session id")]
    user: Annotated[str | None, Name("user")] = None

    def handle(self, dispatcher: Dispatcher) -> erasing.Erasure:
        owner = self.user or dispatcher.user, self.session
        if not (streams := streams_of(dispatcher.repository, *owner)):
            raise no_such_session(*owner)
        return self.erase(dispatcher, streams, owner)
