"""The record as an auditor uses it. Upkeep of the store takes the database itself."""

from collections.abc import Mapping
from contextlib import closing
from datetime import datetime, timedelta
from typing import Any

from bythebook import wiring
from bythebook.audit import bundles, copying, feed, operations, rebuilding, verifying
from bythebook.audit.archive import Chains, Progress, no_progress
from bythebook.audit.checkpoints import Checkpoint, FilePath
from bythebook.audit.copying import Copied
from bythebook.audit.erasing import Erasure
from bythebook.audit.feed import FeedPage
from bythebook.audit.history import STREAM_ID
from bythebook.audit.listing import RunPage, pages
from bythebook.audit.provenance import Provenance
from bythebook.audit.rebuilding import Rebuilt
from bythebook.audit.replay import Replay
from bythebook.audit.served import ServedChains
from bythebook.audit.verdict import Verdict
from bythebook.dispatch.dispatcher import local
from bythebook.dispatch.transport import Transport
from bythebook.domain import parameters
from bythebook.domain.errors import Refused
from bythebook.projections.calls import Call
from bythebook.projections.stats import ProtocolStats
from bythebook.projections.timeline import LogEntry
from bythebook.runs import lookup
from bythebook.runs.operator import GetRun
from bythebook.sessions.attaching import File

_COPY_TIMEOUT = 30.0


class Audit:
    """Run ids may be shortened. Whatever is returned has `to_dict()`.

    `progress` is called now and then with what is being done, how many so far, and of how many.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._send = transport.send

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
        params: Mapping[str, object] | None = None,
        approved_by: str | None = None,
        held: bool | None = None,
        deviated: bool | None = None,
        open_for: timedelta | None = None,
        after: str | None = None,
        limit: int = lookup.DEFAULT_PAGE,
    ) -> RunPage:
        """Newest first. `since` and `until` bound the start, and `after` is a page's `next`.

        `user` started it, has it or has had it. With `open_for`, the runs that have been running
        for at least so long, oldest first.
        """
        if not isinstance(params, Mapping | None):
            raise Refused("invalid_argument", "`params` maps parameters' names to their values.")
        wanted = operations.ListRuns(
            protocol=protocol,
            version=version,
            status=status,
            user=user,
            session=session,
            since=since,
            until=until,
            param=[f"{n}={parameters.as_text(n, value)}" for n, value in (params or {}).items()],
            approved_by=approved_by,
            held=held,
            deviated=deviated,
            open_for=open_for,
            after=after,
            limit=limit,
        )
        return self._send(wanted)

    def log(self, run_id: str, *, since: int = 0) -> list[LogEntry]:
        """Everything that happened to a run, in order, or only after the entry number `since`."""
        return self._send(operations.ReadLog(run_id=run_id, since=since))

    def calls(self, run_id: str) -> list[Call]:
        """The agent's own tool calls during a run, in order."""
        return self._send(operations.ListCalls(run_id=run_id))

    def attachment(self, run_id: str, which: str) -> File:
        """The `name` and `content` of a run's file, by its name or its SHA-256."""
        return self._send(operations.ReadAttachment(run_id=run_id, which=which))

    def provenance(self, run_id: str) -> Provenance:
        """The document that ran, who published it, and its diff against today's."""
        return self._send(operations.ReadProvenance(run_id=run_id))

    def replay(
        self, run_id: str, *, event: int | None = None, at: datetime | None = None
    ) -> Replay:
        """A run and its session, just after the log's entry number `event`, or at a time."""
        return self._send(operations.ReplayRun(run_id=run_id, event=event, at=at))

    def replay_session(
        self, session: str, user: str | None = None, *, at: datetime | None = None
    ) -> Replay:
        return self._send(operations.ReplaySession(session=session, user=user, at=at))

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
        wanted = operations.Stats(
            protocol=protocol, since=since, until=until, last=last, progress=progress
        )
        return self._send(wanted)

    def feed(self, cursor: str | None = None, limit: int = feed.DEFAULT_PAGE) -> FeedPage:
        """The events after a cursor, or from the first. Following the cursors misses none."""
        return self._send(operations.ReadFeed(cursor=cursor, limit=limit))

    def feed_end(self) -> str:
        """The cursor to begin from, for a reader that wants only what is yet to come."""
        return self._send(operations.FeedEnd())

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
        if signed and self._transport.server:
            # A server that could rewrite the record could also lie about the comparison.
            id_ = run_id and self._whole_id(run_id)
            return verifying.verify_chains(self._chains(), id_, signed, progress)
        wanted = operations.Verify(
            run_id=run_id, chain_only=chain_only, signed=signed, progress=progress
        )
        return self._send(wanted)

    def _chains(self) -> Chains:
        if self._transport.server:
            return ServedChains(self._transport)
        return operations.archive_of(local(self._transport))

    def _whole_id(self, run_id: str) -> str:
        """A whole id is not looked up, so that a run which the server has dropped is a finding."""
        given = str(run_id).lower()
        return given if STREAM_ID.fullmatch(given) else self._send(GetRun(run_id=given)).id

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
        chains, notary, sender = self._chains(), wiring.notary(key), self._transport
        before = None if fresh else after or notary.last(chains.name(), out)
        last = None if before is None else notary.read(before, None)
        return verifying.sign(chains, notary, out, last, sender.clock.now(), sender.who(), progress)

    def export(self, run_id: str, format: str = "bundle") -> str:
        """A "bundle" for `verify_bundle`, or a report to read in "markdown" or "html"."""
        return self._send(operations.Export(run_id=run_id, format=format))

    def export_runs(
        self, out: FilePath, *, progress: Progress = no_progress, **wanted: Any
    ) -> list[str]:
        """Writes one file for `verify_bundle`, of all that `runs` finds. Returns their ids."""
        found = pages(self.runs, **wanted | {"limit": lookup.LARGEST_PAGE})
        ids = [run.id for page in found for run in page.items]
        bundles.write_many(out, wanted, ids, self.export, progress)
        return ids

    # An operator's upkeep

    def erase(self, run_id: str, reason: str) -> Erasure:
        """Removes an ended run's free text for good. Its structure stays, and still verifies."""
        return self._send(operations.Erase(run_id=run_id, reason=reason))

    def erase_session(self, session: str, reason: str, *, user: str | None = None) -> Erasure:
        """A whole conversation: its runs, plan, scratchpad and tasks, and its sub-agents'."""
        return self._send(operations.EraseSession(session=session, reason=reason, user=user))

    def copy(self, to: FilePath, *, progress: Progress = no_progress) -> Copied:
        """To a store that is empty or holds an earlier copy, which is then verified."""
        source = operations.archive_of(local(self._transport))
        with closing(wiring.open_store(to, _COPY_TIMEOUT)) as store:
            return copying.copy(source, store, wiring.archive_of(store), _COPY_TIMEOUT, progress)

    def rebuild(self, *, progress: Progress = no_progress) -> Rebuilt:
        """Makes the projections and snapshots what the events say. Writers may carry on."""
        store = local(self._transport).repository.store
        return rebuilding.rebuild(store, wiring.archive_of(store), progress)
