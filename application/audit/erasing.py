"""Removing free text for good, so that the chain stays whole, and naming where it may live on."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import pairwise
from typing import Any, Literal, NamedTuple, TypeVar

from bythebook import wiring
from bythebook.audit import drift, history, listing
from bythebook.audit.archive import Archive, events_of
from bythebook.audit.listing import Filter
from bythebook.dispatch import Dispatcher
from bythebook.domain import erasure
from bythebook.domain.attachments import ATTACHMENT
from bythebook.domain.catalog.entries import Published
from bythebook.domain.catalog.proposals import PROPOSAL, ProposalStatus
from bythebook.domain.errors import StoreUnavailable
from bythebook.domain.events import Aggregate, Erased, Event, EventMetadata
from bythebook.domain.guard.holds import CALL_HOLD
from bythebook.domain.plan.events import StepInserted
from bythebook.domain.plan.state import PLAN, plan_id
from bythebook.domain.run.events import HandedOver, HoldOpened, Started
from bythebook.domain.run.state import RUN, ProtocolRun, RunStatus
from bythebook.domain.scratchpad import scratchpad_id
from bythebook.domain.text import one_line
from bythebook.persistence.mapper import MAPPER, Pending, Recorded, decode
from bythebook.persistence.repository import Repository
from bythebook.persistence.store import Query
from bythebook.persistence.streams import fold
from bythebook.projections.tables import EntryRow, ProposalRow, rows_of
from bythebook.projections.views import View
from bythebook.sessions.streams import streams_of

T = TypeVar("T")
E = TypeVar("E", bound=Event)


@dataclass
class Remnant(View):
    """A place that may still hold some of the text."""

    kind: Literal["run", "session", "proposal", "entry"]
    id: str
    user: str  # whose it is, or who wrote it


class Owner(NamedTuple):
    user: str
    session: str


class _Search:
    """Finds where erased text may live on, and which of those runs it went on to.

    It follows ids and times, which an erasure keeps, and compares no text. So it gives the same
    answer when it is repeated, and it follows a trail through streams that were erased before.
    """

    def __init__(self, repository: Repository, archive: Archive) -> None:
        self._repository = repository
        self._archive = archive

    def of_runs(self, run_ids: list[str]) -> tuple[list[Remnant], list[str]]:
        owners = [owner for run_id in run_ids for owner in self._owners(run_id)]
        since = min((self._run(each).started_at for each in run_ids), default=None)
        return self._found(run_ids, owners, since)

    def of_session(self, owner: Owner) -> tuple[list[Remnant], list[str]]:
        """The runs that it handed over hold what it wrote in them."""
        return self._found(self._runs_of(owner), [owner], since=None)

    def _found(
        self, run_ids: list[str], owners: list[Owner], since: datetime | None
    ) -> tuple[list[Remnant], list[str]]:
        origins = _reached(run_ids, self._carried_from)
        takers = self._takers(origins)
        later = _reached(run_ids, takers.__getitem__)
        runs = sorted(filter(self._holds_text, _reached(origins, takers.__getitem__)))
        sessions = sorted(filter(self._has_notes, _reached(owners, self._given_scratchpad)))
        copies = [
            *(Remnant("run", run_id, self._run(run_id).user) for run_id in runs),
            *(Remnant("session", each.session, each.user) for each in sessions),
            *self._documents({each.user for each in owners}, since),
        ]
        return copies, [run_id for run_id in runs if run_id in later]

    # Runs share text when one is carried over from another, or is held for its interrupted step.

    def _carried_from(self, run_id: str) -> Iterable[str]:
        return filter(None, [self._run(run_id).carried_from])

    def _takers(self, run_ids: Iterable[str]) -> defaultdict[str, list[str]]:
        """For each run of these runs' protocols, the runs that took text from it."""
        takers = defaultdict(list)
        unfinished = (run for run in map(self._run, run_ids) if run.status is not RunStatus.DONE)
        for protocol_id in {run.protocol_id for run in unfinished}:
            for events in listing.histories(self._repository, Filter(protocol_id)):
                start = next(events)
                assert isinstance(start, Started)
                steps = (e.inherited_from for e in events if isinstance(e, HoldOpened))
                for giver in filter(None, [start.carried_from, *(s.run_id for s in steps if s)]):
                    takers[giver].append(start.run_id)
        return takers

    # A session has its own notes on a run, and a hand-over can copy its scratchpad.

    def _owners(self, run_id: str) -> list[Owner]:
        (start,) = self._events(run_id, Started)
        moves = self._events(run_id, HandedOver)
        return [Owner(start.by, start.session), *(Owner(m.user, m.session) for m in moves)]

    def _runs_of(self, owner: Owner) -> list[str]:
        plans = [id_ for id_, kind in streams_of(self._repository, *owner).items() if kind is PLAN]
        return [event.run_id for plan in plans for event in self._events(plan, StepInserted)]

    def _given_scratchpad(self, owner: Owner) -> Iterator[Owner]:
        """The events of one command share their time, which tells a copy from an agent's note."""
        for run_id in self._runs_of(owner):
            moves = self._events(run_id, HandedOver)
            for (giver, taker), move in zip(pairwise(self._owners(run_id)), moves, strict=False):
                writes = self._events(scratchpad_id(plan_id(*taker)), Event)
                if giver == owner and any(write.at == move.at for write in writes):
                    yield taker

    def _has_notes(self, owner: Owner) -> bool:
        streams = streams_of(self._repository, *owner)
        return any(self._holds_text(id_) for id_, kind in streams.items() if kind is not RUN)

    # A document is in the chain for good, and records its author but not the session.

    def _documents(self, users: set[str], since: datetime | None) -> Iterator[Remnant]:
        entries: dict[str, str] = {}
        select = self._repository.store.select
        for row in select(Query(ProposalRow, [("proposed_at >= ?", since)] if since else [])):
            proposal = self._repository.load(PROPOSAL, row.id).state
            if proposal and proposal.proposed_by in users and not proposal.synced:
                yield Remnant("proposal", proposal.id, proposal.proposed_by)
                if proposal.status is ProposalStatus.ACCEPTED:
                    entries[proposal.entry_id] = proposal.proposed_by
        for user in sorted(users):
            for entry in select(Query(EntryRow, [("owner = ?", user)])):
                if not since or any(e.at >= since for e in self._events(entry.id, Published)):
                    entries[entry.id] = user
        yield from (Remnant("entry", *each) for each in entries.items())

    def _run(self, run_id: str) -> ProtocolRun:
        return history.load_run(self._archive, run_id)

    def _events(self, stream_id: str, kind: type[E]) -> list[E]:
        events = map(decode, events_of(self._archive, stream_id))
        return [event for event in events if isinstance(event, kind)]

    def _holds_text(self, stream_id: str) -> bool:
        rows = (row for row in events_of(self._archive, stream_id) if row.topic != Erased.TOPIC)
        return any(json.loads(row.free_text or "{}").keys() - {"salt"} for row in rows)


def _reached(starts: Iterable[T], onward: Callable[[T], Iterable[T]]) -> set[T]:
    """The starts, and all that can be reached from them."""
    reached: set[T] = set()
    waiting = list(starts)
    while waiting:
        if (each := waiting.pop()) not in reached:
            reached.add(each)
            waiting += onward(each)
    return reached


_TRIES = 20
_ADVICE = {
    "run": "Run {id:.8} shares some of it, so erase that too.",
    "session": "Session {id} of {user} has notes or facts that may repeat it. Erase that too.",
    "proposal": "Proposal {id:.8}, by {user}, may repeat it. A document cannot be erased.",
    "entry": "Catalog entry {id}, by {user}, may repeat it. It can be retired, but not erased.",
}


@dataclass
class Erasure(View):
    runs: list[str]
    streams: int  # those runs', and a session's own
    quoted_by: list[str]  # later runs that took over some of the text, and still hold it
    copies: list[Remnant] = field(default_factory=list)  # those, and all else that may hold some

    def advice(self) -> list[str]:
        """A sentence for each copy, which says what can be done about it."""
        return [
            f"Run {copy.id[:8]} took over some of it, so erase that too."
            if copy.id in self.quoted_by
            else _ADVICE[copy.kind].format(id=one_line(copy.id), user=one_line(copy.user))
            for copy in self.copies
        ]


def erase(
    here: Dispatcher,
    streams: Mapping[str, Aggregate[Any]],
    reason: str,
    session: tuple[str, str] | None = None,
) -> Erasure:
    """Each stream is one commit. If it is interrupted, the same call does the rest.

    `session` is the user and the session id, if the streams are a whole conversation's.
    """
    repository, metadata = here.repository, here.metadata()
    archive = wiring.archive_of(repository.store)
    runs = [stream_id for stream_id, kind in streams.items() if kind is RUN]
    files = [file for run in map(here.read_run, runs) for file in history.files_of(run)]
    holds = [id_ for run in runs for id_ in history.cited(events_of(archive, run)).holds]
    owned: dict[str, Aggregate[Any]] = dict.fromkeys(files, ATTACHMENT)
    owned.update(dict.fromkeys(holds, CALL_HOLD))
    streams = {**{id_: owned[id_] for id_ in repository.store.heads(list(owned))}, **streams}
    states = [repository.load(kind, stream_id).state for stream_id, kind in streams.items()]
    for state in states:
        erasure.erase(state, reason, metadata)  # a refusal must come before anything is gone
    for stream_id, kind in streams.items():
        _erase_stream(archive, stream_id, reason, metadata)
        repository.load(kind, stream_id)  # which drops the text from this engine's cache
    archive.scrub()
    for id_ in {*(here.read_run(run).session for run in runs), *(session or ())[1:]}:
        wiring.memo("background", id_).forget()  # a hook's note of the commands that go on
    search = _Search(repository, archive)
    copies, quoted_by = search.of_session(Owner(*session)) if session else search.of_runs(runs)
    return Erasure(runs, len(streams), quoted_by, copies)


def _erase_stream(archive: Archive, stream_id: str, reason: str, metadata: EventMetadata) -> None:
    for _ in range(_TRIES):
        rows = history.read(archive, stream_id)
        if isinstance(last := decode(rows[-1]), Erased) and last.reason == reason:
            return
        blank = fold(*history.begin(stream_id, [replace(row, free_text=None) for row in rows]))
        event = erasure.erase(blank.state, reason, metadata)
        pending = Pending(event, stream_id, blank.version + 1, blank.link)
        sealed = Recorded(event, MAPPER.to_stored_event(pending))
        after = fold(blank, [sealed])
        derived = [*rows_of(after.kind, after.state), *filter(None, [drift.snapshot_of(after)])]
        if archive.erase(sealed.row, derived):
            return
    raise StoreUnavailable("The session keeps changing. Erase it again once it is idle.")
