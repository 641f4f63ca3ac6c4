"""The record as an auditor uses it. Upkeep of the store takes the database itself."""

from collections.abc import Callable, Mapping
from contextlib import closing
from datetime import datetime, timedelta
from typing import Annotated, Any

from pydantic import Field

from bythebook import lookup, wiring
from bythebook.audit import (
    attesting,
    copying,
    drift,
    erasing,
    exporting,
    feed,
    history,
    judged,
    listing,
    verifying,
)
from bythebook.audit.archive import Archive, Chains, OnProgress, no_progress
from bythebook.audit.feed import FeedPage
from bythebook.audit.replay import Past, Provenance, Replay, no_such_session, provenance
from bythebook.audit.served import ServedChains
from bythebook.audit.verdict import Checkpoint, FilePath, Verdict
from bythebook.dispatch import (
    ALL_BUT_APPROVERS,
    OPERATORS,
    READERS,
    Facade,
    Id,
    Name,
    Reason,
    Sent,
    Transport,
    Unsent,
    operation,
)
from bythebook.dispatch.policy import RUN_READERS
from bythebook.domain import parameters
from bythebook.domain.errors import BrokenChain, Refused, stop_at
from bythebook.domain.run.state import RUN
from bythebook.projections import stats
from bythebook.projections.calls import Call
from bythebook.projections.stats import ProtocolStats
from bythebook.projections.timeline import LogEntry
from bythebook.runs import attention
from bythebook.runs.operator import Operator
from bythebook.sessions.attaching import File
from bythebook.sessions.streams import streams_of


def _pairs(_: Transport, params: object) -> list[str]:
    if not isinstance(params, Mapping):
        raise Refused("invalid_argument", "`params` maps parameters' names to their values.")
    return [f"{name}={parameters.as_text(name, value)}" for name, value in params.items()]


_PAIRS = Annotated[list[str], Field(description="As name=value. Repeat it for each.")]
Params = Annotated[Mapping[str, object] | None, Sent(_pairs, _PAIRS, "param")]
Told = Annotated[OnProgress, Unsent()]
SessionId = Annotated[str, Name("session id")]
User = Annotated[str | None, Name("user")]


class Audit(Facade):
    """Run ids may be shortened. Whatever is returned has `to_dict()`.

    `progress` is called now and then with what is being done, how many so far, and of how many.
    """

    # What happened

    @operation("GET /runs", ALL_BUT_APPROVERS, name="list_runs")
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
        params: Params = None,
        approved_by: str | None = None,
        held: bool | None = None,
        deviated: bool | None = None,
        open_for: timedelta | None = None,
        after: Id | None = None,
        limit: int = lookup.DEFAULT_PAGE,
        details: bool = False,
    ) -> listing.RunPage:
        """Newest first. `since` and `until` bound the start, and `after` is a page's `next`.

        `user` started it, has it or has had it. With `open_for`, the runs that have been running
        for at least so long, oldest first. An agent's token is given its own person's only.
        `details` adds each run's parameters, deviations, report and source.
        """
        here, oldest_first = self._here, open_for is not None
        if user not in (None, here.user):
            here.policy.require(here.user, *READERS)
        wanted = listing.Filter(
            protocol=protocol,
            version=version,
            status=status,
            user=user,
            session=session,
            since=since,
            until=until,
            param=list(params or ()),
            approved_by=approved_by,
            held=held,
            deviated=deviated,
            owner=None if here.policy.sees_all_runs else here.user,
        )
        if open_for is not None:
            wanted = listing.left_open(wanted, here.clock.now(), open_for)
        after = after and here.run_id(after)
        attention.see_to_all(here)
        found = listing.page(here.repository, wanted, after, limit, oldest_first)
        if details:
            listing.add_details(here.repository, found.items)
        return found

    @operation(
        "GET /runs/{run_id}/log",
        RUN_READERS,
        name="run_log",
        order=lambda entry: f"{entry.number:010}",
    )
    def log(self, run_id: Id, *, since: int = 0) -> list[LogEntry]:
        """Everything that happened to a run, in order, or only after the entry number `since`."""
        return history.log(self._here.repository, self._archive, self._here.run_id(run_id), since)

    def calls(
        self, run_id: str | None = None, *, session: str | None = None, user: str | None = None
    ) -> list[Call]:
        """The agent's own tool calls during a run or, of a session's, those that a rule was about.

        `user` is needed only if several people have a session of that name.
        """
        if (run_id is None) == (session is None):
            raise Refused("invalid_argument", "Give either a run's id, or a session.")
        return self._run_calls(run_id) if run_id else self._session_calls(session or "", user)

    @operation("GET /runs/{run_id}/calls", RUN_READERS)
    def _run_calls(self, run_id: Id) -> list[Call]:
        """The agent's own tool calls during a run, in order."""
        return list(judged.of_run(self._archive, self._here.run_id(run_id)).values())

    @operation("GET /sessions/{session}/calls", ALL_BUT_APPROVERS)
    def _session_calls(self, session: SessionId, user: str | None = None) -> list[Call]:
        """Each call of a session that a rule was about, in a run or not."""
        return judged.of_session(self._here, self._archive, session, user)

    @operation("GET /refusals", READERS)
    def refusals(
        self,
        name: str | None = None,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> list[judged.Refusals]:
        """What each rule of an entry, or of any, has refused or would have, by session."""
        period = listing.moment(since, "since"), listing.moment(until, "until")
        return judged.refusals(self._here, self._archive, name, *period)

    @operation("GET /runs/{run_id}/attachments/{which}", RUN_READERS)
    def attachment(self, run_id: Id, which: Annotated[str, Name("attachment's name")]) -> File:
        """The `name` and `content` of a run's file, by its name or its SHA-256."""
        run = history.load_run(self._archive, self._here.run_id(run_id))
        return File(*history.file(self._archive, run, which))

    @operation("GET /runs/{run_id}/provenance", RUN_READERS)
    def provenance(self, run_id: Id) -> Provenance:
        """The document that ran, who published it, and its diff against today's."""
        run = history.load_run(self._archive, self._here.run_id(run_id))
        return provenance(self._archive, run)

    @operation("GET /runs/{run_id}/replay", READERS)
    def replay(self, run_id: Id, *, event: int | None = None, at: datetime | None = None) -> Replay:
        """A run and its session, just after the log's entry number `event`, or at a time."""
        if event is not None and at is not None:
            raise Refused("invalid_argument", "Give an event or a time, not both.")
        past = Past(self._here.clock.now(), self._archive)
        return past.of_run(self._here.run_id(run_id), event, listing.moment(at, "at"))

    @operation("GET /sessions/{session}/replay", READERS)
    def replay_session(
        self, session: SessionId, user: User = None, *, at: datetime | None = None
    ) -> Replay:
        past = Past(self._here.clock.now(), self._archive)
        return past.of_session(user or self._here.user, session, listing.moment(at, "at"))

    @operation("GET /stats", READERS, slow=True)
    def stats(
        self,
        protocol: str | None = None,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        last: int | None = None,
        progress: Told = no_progress,
        on_damage: Annotated[Callable[[BrokenChain], None], Unsent()] = stop_at,
    ) -> list[ProtocolStats]:
        """It reads every event of the runs that it counts. `last` counts only the newest."""
        wanted = listing.Filter(protocol, since=since, until=until)
        found = listing.histories(self._here.repository, wanted, last, progress, on_damage)
        return stats.stats(found, self._here.clock.now())

    @operation("GET /feed", READERS, name="read_feed")
    def feed(self, cursor: Id | None = None, limit: int = feed.DEFAULT_PAGE) -> FeedPage:
        """The events after a cursor, or from the first. Following the cursors misses none."""
        return feed.page(self._here.repository.store, self._archive, cursor, limit)

    @operation("GET /feed/end", READERS, key="cursor")
    def feed_end(self) -> str:
        """The cursor to begin from, for a reader that wants only what is yet to come."""
        return feed.cursor_of(self._archive.feed_end())

    @operation("GET /feed/cursor", READERS, key="cursor")
    def _find_cursor(self, number: int) -> str:
        """The cursor of the event with this place in the feed, counted from 1."""
        return feed.cursor_at(self._archive, number)

    # Whether it has been touched

    def verify(
        self,
        run_id: str | None = None,
        *,
        checkpoint: FilePath | None = None,
        public_key: FilePath | None = None,
        chain_only: bool = False,
        progress: OnProgress = no_progress,
    ) -> Verdict:
        """One run, or the whole store. A break is a finding, not an exception.

        `public_key` is a PEM file or 64 hex digits; by default, this machine's own.
        """
        signed = verifying.signed(checkpoint, public_key)
        if signed and self._transport.server:
            # A server that could rewrite the record could also lie about the comparison.
            id_ = run_id and self._whole_id(run_id)
            return verifying.Verifier(self._chains(), progress).verify(id_, signed)
        return self._verify(run_id, chain_only, signed, progress)

    @operation("GET /verify", READERS, slow=True)
    def _verify(
        self,
        run_id: Id | None = None,
        chain_only: bool = False,
        signed: Annotated[Any, Unsent()] = None,
        progress: Told = no_progress,
    ) -> Verdict:
        """A server gives its own word. For proof against it, hash its stored rows yourself."""
        verifier = verifying.Verifier(self._archive, progress, self._here.repository.store)
        id_ = None if run_id is None else self._here.run_id(run_id)
        return verifier.verify(id_, signed, chain_only)

    def attest(
        self,
        protocol: str,
        commit: str,
        *,
        other_approver: bool = False,
        out: FilePath | None = None,
        key: FilePath | None = None,
    ) -> attesting.Attestation:
        """Whether a run of the protocol vouches for a commit. If one does, `out` is signed proof.

        With `other_approver`, somebody who did not ask for it or work on it must have approved.
        """
        if key is not None and out is None:
            raise Refused("invalid_argument", "A key signs a file. Name one too, with --out.")
        found = self._attest(protocol, commit, other_approver)
        if found.statement and out is not None:
            wiring.notary.FileNotary(key).sign_statement(found.statement, out)
        return found

    @operation("GET /attestation", READERS)
    def _attest(
        self, protocol: str, commit: str, other_approver: bool = False
    ) -> attesting.Attestation:
        """Whether a run of the protocol finished at the commit, and was all that it should be."""
        return attesting.attest(self._here, protocol, commit, other_approver)

    @property
    def _archive(self) -> Archive:
        return wiring.archive_of(self._here.repository.store)

    def _chains(self) -> Chains:
        return ServedChains(self._transport) if self._transport.server else self._archive

    def _whole_id(self, run_id: str) -> str:
        """A whole id is not looked up, so that a run which the server has dropped is a finding."""
        given = str(run_id).lower()
        return (
            given if history.STREAM_ID.fullmatch(given) else Operator(self._transport).run(given).id
        )

    def checkpoint(
        self,
        out: FilePath,
        *,
        key: FilePath | None = None,
        after: FilePath | None = None,
        fresh: bool = False,
        progress: OnProgress = no_progress,
    ) -> Checkpoint:
        """Signs every stream's head, if the store extends `after`, or else its last checkpoint.

        With `fresh`, it need extend none. The key is made at first use.
        """
        if fresh and after is not None:
            raise Refused("invalid_argument", "A fresh checkpoint follows no other. Choose one.")
        chains, notary, sender = self._chains(), wiring.notary.FileNotary(key), self._transport
        before = None if fresh else after or notary.last(chains.name(), out)
        last = None if before is None else notary.read(before, None)
        return verifying.Verifier(chains, progress).sign(
            notary, out, last, sender.clock.now(), sender.who()
        )

    @operation("GET /runs/{run_id}/export", READERS)
    def export(self, run_id: Id, format: str = "bundle") -> str:
        """A "bundle" for `verify_bundle`, or a report to read in "markdown" or "html"."""
        store, id_ = self._here.repository.store, self._here.run_id(run_id)
        return exporting.export(store, id_, format)

    @operation("GET /sessions/{session}/export", READERS)
    def export_session(self, session: SessionId, user: User = None) -> str:
        """A bundle of its calls that a rule was about, with their holds, rules and runs."""
        return exporting.export_session(self._archive, user or self._here.user, session)

    def export_runs(
        self, out: FilePath, *, progress: OnProgress = no_progress, **wanted: Any
    ) -> list[str]:
        """Writes one file for `verify_bundle`, of all that `runs` finds. Returns their ids."""
        ids = [run.id for run in listing.every(self.runs, **wanted)]
        lines = exporting.many(wanted, ids, self.export, progress)
        with wiring.files.explaining_errors(), wiring.files.replacing(out) as file:
            file.writelines(lines)
        return ids

    # An operator's upkeep

    @operation("POST /runs/{run_id}/erase", OPERATORS, slow=True)
    def erase(self, run_id: Id, reason: Reason) -> erasing.Erasure:
        """Removes an ended run's free text for good. Its structure stays, and still verifies."""
        run_id = self._here.run_id(run_id)
        self._commit(lambda tx: tx.require_second(f"erase run {run_id}"))
        return erasing.erase(self._here, {run_id: RUN}, reason)

    @operation("POST /sessions/{session}/erase", OPERATORS, slow=True)
    def erase_session(
        self, session: SessionId, reason: Reason, *, user: User = None
    ) -> erasing.Erasure:
        """A whole conversation: its runs, plan, scratchpad and tasks, and its sub-agents'."""
        owner = user or self._here.user, session
        if not (streams := streams_of(self._here.repository, *owner)):
            raise no_such_session(*owner)
        self._commit(lambda tx: tx.require_second(f"erase {owner[0]}'s session {session!r}"))
        return erasing.erase(self._here, streams, reason, owner)

    def copy(self, to: FilePath, *, progress: OnProgress = no_progress) -> copying.Copied:
        """To a store that is empty or holds an earlier copy, which is then verified."""
        source = self._archive
        with closing(wiring.open_store(to, copying.PATIENCE_SECONDS)) as store:
            return copying.copy(source, store, progress)

    def rebuild(self, *, progress: OnProgress = no_progress) -> drift.Rebuilt:
        """Makes the projections and snapshots what the events say. Writers may carry on."""
        return drift.rebuild(self._here.repository.store, self._archive, progress)
