"""The record as an auditor uses it. Each method is a thin caller of the modules beside it."""

from contextlib import closing
from datetime import datetime, timedelta

from bythebook import wiring
from bythebook.audit import (
    copying,
    erasing,
    exporting,
    feed,
    history,
    listing,
    provenance,
    rebuilding,
    verifying,
)
from bythebook.audit.archive import Progress, no_progress
from bythebook.audit.checkpoints import Checkpoint, FilePath
from bythebook.audit.copying import Copied
from bythebook.audit.erasing import Erasure
from bythebook.audit.feed import FeedPage
from bythebook.audit.listing import Filter, RunPage
from bythebook.audit.provenance import Provenance
from bythebook.audit.rebuilding import Rebuilt
from bythebook.audit.replay import Past, Replay, no_such_session
from bythebook.audit.verdict import Verdict
from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.events import EventMetadata
from bythebook.domain.run.state import RUN
from bythebook.persistence.mapper import decode
from bythebook.projections import stats, timeline
from bythebook.projections.stats import ProtocolStats
from bythebook.projections.timeline import LogEntry
from bythebook.runs import lookup
from bythebook.runtime import Actor, Runtime
from bythebook.sessions.streams import streams_of

_COPY_TIMEOUT = 30.0


class Audit:
    """Run ids may be shortened. Whatever is returned has `to_dict()`.

    `progress` is called now and then with what is being done, how many so far, and of how many.
    """

    def __init__(self, runtime: Runtime, actor: Actor) -> None:
        self._runtime = runtime
        self._actor = actor
        self._repository = runtime.repository
        self._store = runtime.repository.store
        self._archive = wiring.archive_of(self._store)

    # What happened

    def runs(
        self,
        *,
        protocol: str | None = None,
        version: int | None = None,
        status: str | None = None,
        user: str | None = None,
        session: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        open_for: timedelta | None = None,
        after: str | None = None,
        limit: int = lookup.DEFAULT_PAGE,
    ) -> RunPage:
        """Newest first. `since` and `until` bound the start, and `after` is a page's `next`.

        With `open_for`, the runs that have been running for at least so long, oldest first.
        """
        wanted = Filter(protocol, version, status, user, session, since, until)
        if open_for is not None:
            wanted = listing.left_open(wanted, self._runtime.clock.now(), open_for)
        return listing.page(
            self._repository, wanted, after, limit, oldest_first=open_for is not None
        )

    def log(self, run_id: str) -> list[LogEntry]:
        """Everything that happened to a run, in order."""
        rows = history.of_run(self._archive, self._run_id(run_id))
        return list(timeline.entries(map(decode, rows)))

    def provenance(self, run_id: str) -> Provenance:
        """The document that ran, who published it, and its diff against today's."""
        found = self._run_id(run_id)
        run = history.run_from(found, history.of_run(self._archive, found))
        return provenance.of_run(self._archive, run)

    def replay(
        self, run_id: str, *, event: int | None = None, at: datetime | None = None
    ) -> Replay:
        """A run and its session, just after the log's entry number `event`, or at a time."""
        if event is not None and at is not None:
            raise Refused("invalid_argument", "Give an event or a time, not both.")
        past = Past(self._runtime, self._archive)
        return past.of_run(self._run_id(run_id), event, listing.moment(at, "at"))

    def replay_session(
        self, session: str, user: str | None = None, *, at: datetime | None = None
    ) -> Replay:
        past = Past(self._runtime, self._archive)
        return past.of_session(*self._session(session, user), listing.moment(at, "at"))

    def stats(
        self,
        protocol: str | None = None,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        last: int | None = None,
        progress: Progress = no_progress,
    ) -> list[ProtocolStats]:
        """It reads every event of the runs that it counts. `last` counts only the newest."""
        wanted = Filter(protocol, since=since, until=until)
        return stats.stats(
            listing.histories(self._repository, self._archive, wanted, last, progress)
        )

    def feed(self, cursor: str | None = None, limit: int = feed.DEFAULT_PAGE) -> FeedPage:
        """The events after a cursor, or from the first. Following the cursors misses none."""
        return feed.page(self._store, self._archive, cursor, limit)

    def feed_end(self) -> str:
        """The cursor to begin from, for a reader that wants only what is yet to come."""
        return feed.cursor_of(self._archive.feed_end())

    # Whether it has been touched

    def verify(
        self,
        run_id: str | None = None,
        *,
        checkpoint: FilePath | None = None,
        public_key: FilePath | None = None,
        chain_only: bool = False,
        progress: Progress = no_progress,
    ) -> Verdict:
        """One run, or the whole store. A break is a finding, not an exception.

        `public_key` is a PEM file or 64 hex digits; by default, this machine's own.
        """
        signed = verifying.signed(checkpoint, public_key)
        found = None if run_id is None else self._run_id(run_id)
        return verifying.verify(self._store, self._archive, found, signed, chain_only, progress)

    def checkpoint(
        self,
        out: FilePath,
        *,
        key: FilePath | None = None,
        after: FilePath | None = None,
        fresh: bool = False,
        progress: Progress = no_progress,
    ) -> Checkpoint:
        """Signs every stream's head, if the store extends `after`, or else its last checkpoint.

        With `fresh`, it need extend none. The key is made at first use.
        """
        if fresh and after is not None:
            raise Refused("invalid_argument", "A fresh checkpoint follows no other. Choose one.")
        notary = wiring.notary(key)
        before = None if fresh else after or notary.last(self._archive.name(), out)
        last = None if before is None else notary.read(before, None)
        return verifying.sign(self._store, self._archive, notary, out, last, self._act(), progress)

    def export(self, run_id: str, format: str = "bundle") -> str:
        """A "bundle" for `verify_bundle`, or a report to read in "markdown" or "html"."""
        return exporting.export(self._store, self._archive, self._run_id(run_id), format)

    # An operator's upkeep

    def erase(self, run_id: str, reason: str) -> Erasure:
        """Removes an ended run's free text for good. Its structure stays, and still verifies."""
        streams = {self._run_id(run_id): RUN}
        return erasing.erase(self._repository, self._archive, streams, reason, self._act())

    def erase_session(self, session: str, reason: str, *, user: str | None = None) -> Erasure:
        """A whole conversation: its runs, plan, scratchpad and tasks, and its sub-agents'."""
        owner = self._session(session, user)
        if not (streams := streams_of(self._repository, *owner)):
            raise no_such_session(*owner)
        return erasing.erase(self._repository, self._archive, streams, reason, self._act(), owner)

    def copy(self, to: FilePath, *, progress: Progress = no_progress) -> Copied:
        """To a store that is empty or holds an earlier copy, which is then verified."""
        with closing(wiring.open_store(to, _COPY_TIMEOUT)) as store:
            target = wiring.archive_of(store)
            return copying.copy(self._archive, store, target, _COPY_TIMEOUT, progress)

    def rebuild(self, *, progress: Progress = no_progress) -> Rebuilt:
        """Makes the projections and snapshots what the events say. Writers may carry on."""
        return rebuilding.rebuild(self._store, self._archive, progress)

    def _act(self) -> EventMetadata:
        return self._runtime.metadata(self._actor)

    def _run_id(self, given: str) -> str:
        return lookup.run_id(self._repository, given)

    def _session(self, session: str, user: str | None) -> tuple[str, str]:
        name = self._actor.name if user is None else limits.name(user, "user")
        return name, limits.name(session, "session id")
