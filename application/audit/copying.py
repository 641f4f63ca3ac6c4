"""Copying a store's events, byte for byte and in the feed's order, to another store.

So the target is always a prefix of the source. That is how a copy resumes with no notes of its
own, how it tells another history, and why checkpoints and feed cursors hold for the copy too.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from bythebook import wiring
from bythebook.audit import drift, verifying
from bythebook.audit.archive import Archive, OnProgress, no_progress, reported
from bythebook.audit.verdict import Verdict
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.events import Erased
from bythebook.domain.ids import copy_mark
from bythebook.persistence.store import ChainedEvent, Query, Store
from bythebook.projections.tables import RunRow
from bythebook.projections.views import View

PATIENCE_SECONDS = 30.0
_PAGE = 1000
_FOR_GOOD = 1e10  # seconds


@dataclass
class Copied(View):
    events: int  # those that this call copied
    already_there: int
    behind: bool  # the source has been written to since
    verdict: Verdict  # on the target


def copy(source: Archive, store: Store, progress: OnProgress) -> Copied:
    target = wiring.archive_of(store)
    events = _in_order(source, "Copying", progress)
    already_there, copied = _shared(_in_order(target), events), 0
    while page := list(islice(events, _PAGE)):
        _append(target, page)
        copied += len(page)
    drift.rebuild(store, target, progress)
    for run in store.select(Query(RunRow, [("status <> ?", "done")])):
        store.beat(copy_mark(run.id), _FOR_GOOD)
    verdict = verifying.Verifier(target, progress, store).verify()
    if verdict.erased_streams:
        target.scrub()
    again = _in_order(source, "Comparing", progress)
    _shared(_in_order(target), again)
    return Copied(copied, already_there, next(again, None) is not None, verdict)


def _shared(target: Iterator[ChainedEvent], source: Iterator[ChainedEvent]) -> int:
    """Reads the source as far as the target goes."""
    count = 0
    for held in target:
        original = next(source, None)
        if original is None or original.link != held.link:
            raise Refused(
                "other_history",
                f"The target holds history that the source does not, from stream "
                f"{held.originator_id}, version {held.originator_version}. Copy to an empty store.",
            )
        count += 1
    return count


def _append(target: Archive, events: list[ChainedEvent]) -> None:
    """An erasure must also take the text that an earlier copy brought."""
    start = 0
    for number, event in enumerate(events):
        if event.topic == Erased.TOPIC:
            target.add_events(events[start:number])
            target.erase(event, ())
            start = number + 1
    target.add_events(events[start:])


def _in_order(
    archive: Archive, doing: str = "", progress: OnProgress = no_progress
) -> Iterator[ChainedEvent]:
    return reported(_pages(archive), doing, archive.size(), progress)


def _pages(archive: Archive) -> Iterator[list[ChainedEvent]]:
    last, deadline = None, time.monotonic() + PATIENCE_SECONDS
    while True:
        page, held_back = archive.feed(last, _PAGE)
        if page:
            yield page
            last, deadline = page[-1], time.monotonic() + PATIENCE_SECONDS
        if len(page) == _PAGE:
            continue
        if not held_back:
            return
        if time.monotonic() > deadline:
            raise StoreUnavailable(
                "A transaction that is still open on the Postgres server hides the latest events. "
                "Copy again when it has ended, and it carries on from here."
            )
        time.sleep(0.02)
