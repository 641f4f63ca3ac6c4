"""The record as an auditor uses it. Each method is a thin caller of the modules beside it."""

from collections import deque
from datetime import datetime, timedelta

from bythebook import wiring
from bythebook.audit import feed, history, listing, provenance, verifying
from bythebook.audit.archive import Progress, no_progress
from bythebook.audit.feed import FeedPage
from bythebook.audit.listing import Filter, RunPage
from bythebook.audit.provenance import Provenance
from bythebook.audit.replay import Past, Replay
from bythebook.audit.verdict import Verdict
from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.run.state import RUN
from bythebook.ledger.mapper import decode
from bythebook.projections import stats, timeline
from bythebook.projections.stats import ProtocolStats
from bythebook.projections.timeline import LogEntry
from bythebook.runs import lookup
from bythebook.runtime import Actor, Runtime


class Audit:
    """Run ids may be shortened. Whatever is returned has `to_dict()`.

    `progress` is called now and then with what is being done, how many so far, and of how many.
    """

    def __init__(self, runtime: Runtime, actor: Actor) -> None:
        self._runtime = runtime
        self._actor = actor
        self._ledger = runtime.ledger
        self._archive = wiring.archive_of(runtime.ledger.store)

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
        return listing.page(self._ledger, wanted, after, limit, oldest_first=open_for is not None)

    def log(self, run_id: str) -> list[LogEntry]:
        """Everything that happened to a run, in order."""
        rows = history.of_run(self._archive, self._run_id(run_id))
        return list(timeline.entries(map(decode, rows)))

    def provenance(self, run_id: str) -> Provenance:
        """The document that ran, who published it, and its diff against today's."""
        found = self._run_id(run_id)
        return provenance.of_run(self._archive, self._ledger.view(lambda it: it.get(RUN, found)))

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
        return stats.stats(listing.histories(self._ledger, self._archive, wanted, last, progress))

    def feed(self, cursor: str | None = None, limit: int = feed.DEFAULT_PAGE) -> FeedPage:
        """The events after a cursor, or from the first. Following the cursors misses none."""
        return feed.page(self._ledger.store, self._archive, cursor, limit)

    def feed_end(self) -> str:
        """The cursor to begin from, for a reader that wants only what is yet to come."""
        return feed.cursor_of(self._archive.feed_end())

    # Whether it has been touched

    def verify(
        self,
        run_id: str | None = None,
        *,
        chain_only: bool = False,
        progress: Progress = no_progress,
    ) -> Verdict:
        """One run, or the whole store. A break is a finding, not an exception."""
        work = verifying.Verification(self._ledger.store, self._archive, progress)
        work.verdict.not_proven.append(verifying.NO_CHECKPOINT)
        if run_id is not None:
            work.run(self._run_id(run_id))
        else:
            deque(work.chains(), maxlen=0)
            if not chain_only:
                work.projections()
        return work.verdict

    def _run_id(self, given: str) -> str:
        return lookup.run_id(self._ledger, given)

    def _session(self, session: str, user: str | None) -> tuple[str, str]:
        name = self._actor.name if user is None else limits.name(user, "user")
        return name, limits.name(session, "session id")
