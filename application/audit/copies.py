"""Finding where the text of an erased run or session may live on, so that it can be named.

The search follows ids and times, which an erasure keeps, and compares no text. So it gives the
same answer when it is repeated, and it follows a trail through streams that were erased before.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Literal, NamedTuple, TypeVar

from bythebook.audit import history, listing
from bythebook.audit.archive import Archive, events_of, no_progress
from bythebook.audit.filters import Filter
from bythebook.domain.catalog.entries import Published
from bythebook.domain.catalog.proposals import PROPOSAL, ProposalStatus
from bythebook.domain.events import Erased, Event
from bythebook.domain.plan.events import StepInserted
from bythebook.domain.plan.state import PLAN, plan_id
from bythebook.domain.run.events import HandedOver, HoldOpened, Started
from bythebook.domain.run.state import RUN, ProtocolRun, RunStatus
from bythebook.domain.scratchpad import scratchpad_id
from bythebook.persistence.mapper import decode
from bythebook.persistence.repository import Repository
from bythebook.persistence.store import Query
from bythebook.projections.tables import EntryRow, ProposalRow
from bythebook.projections.views import View
from bythebook.sessions.streams import streams_of

T = TypeVar("T")
E = TypeVar("E", bound=Event)


@dataclass
class Copy(View):
    """A place that may still hold some of the text."""

    kind: Literal["run", "session", "proposal", "entry"]
    id: str
    user: str  # whose it is, or who wrote it


class Owner(NamedTuple):
    user: str
    session: str


class Found(NamedTuple):
    copies: list[Copy]
    quoted_by: list[str]  # those of the runs that the text went on to


class Search:
    def __init__(self, repository: Repository, archive: Archive) -> None:
        self._repository = repository
        self._archive = archive

    def of_runs(self, run_ids: list[str]) -> Found:
        owners = [owner for run_id in run_ids for owner in self._owners(run_id)]
        since = min((self._run(each).started_at for each in run_ids), default=None)
        return self._found(run_ids, owners, since)

    def of_session(self, owner: Owner) -> Found:
        """The runs that it handed over hold what it wrote in them."""
        return self._found(self._runs_of(owner), [owner], since=None)

    def _found(self, run_ids: list[str], owners: list[Owner], since: datetime | None) -> Found:
        origins = _reached(run_ids, self._carried_from)
        takers = self._takers(origins)
        later = _reached(run_ids, takers.__getitem__)
        runs = sorted(filter(self._holds_text, _reached(origins, takers.__getitem__)))
        sessions = sorted(filter(self._has_notes, _reached(owners, self._given_scratchpad)))
        copies = [
            *(Copy("run", run_id, self._run(run_id).user) for run_id in runs),
            *(Copy("session", each.session, each.user) for each in sessions),
            *self._documents({each.user for each in owners}, since),
        ]
        return Found(copies, [run_id for run_id in runs if run_id in later])

    # Runs share text when one is carried over from another, or is held for its interrupted step.

    def _carried_from(self, run_id: str) -> Iterable[str]:
        return filter(None, [self._run(run_id).carried_from])

    def _takers(self, run_ids: Iterable[str]) -> defaultdict[str, list[str]]:
        """For each run of these runs' protocols, the runs that took text from it."""
        takers = defaultdict(list)
        unfinished = (run for run in map(self._run, run_ids) if run.status is not RunStatus.DONE)
        for protocol_id in {run.protocol_id for run in unfinished}:
            wanted = Filter(protocol_id)
            for events in listing.histories(
                self._repository, self._archive, wanted, None, no_progress
            ):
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

    def _documents(self, users: set[str], since: datetime | None) -> Iterator[Copy]:
        entries: dict[str, str] = {}
        select = self._repository.store.select
        for row in select(Query(ProposalRow, [("proposed_at >= ?", since)] if since else [])):
            proposal = self._repository.load(PROPOSAL, row.id).state
            if proposal and proposal.proposed_by in users and not proposal.synced:
                yield Copy("proposal", proposal.id, proposal.proposed_by)
                if proposal.status is ProposalStatus.ACCEPTED:
                    entries[proposal.entry_id] = proposal.proposed_by
        for user in sorted(users):
            for entry in select(Query(EntryRow, [("owner = ?", user)])):
                if not since or any(e.at >= since for e in self._events(entry.id, Published)):
                    entries[entry.id] = user
        yield from (Copy("entry", *each) for each in entries.items())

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
