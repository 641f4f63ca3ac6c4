"""Making the projections and snapshots what the events say, while writers carry on.

Only wrong rows are written, and none over a writer's: a missing row goes in only if its id is
still free, and a wrong one changes only if it is still as it was before the events were read.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from bythebook.audit import drift
from bythebook.audit.archive import Archive, Progress, all_events
from bythebook.audit.verdict import Finding
from bythebook.domain.errors import BrokenChain
from bythebook.persistence.store import ChainedEvent, Store
from bythebook.persistence.streams import TEXT_GONE
from bythebook.projections.tables import Row
from bythebook.projections.views import View

_ROWS_AT_ONCE = 500


@dataclass
class Rebuilt(View):
    added: int = 0  # rows, like the next two
    corrected: int = 0
    removed: int = 0
    skipped: list[Finding] = field(default_factory=list)  # streams whose events are broken


def rebuild(store: Store, archive: Archive, progress: Progress) -> Rebuilt:
    rebuilt = _one_pass(store, archive, progress)
    if rebuilt.removed and rebuilt.added:  # a removed row may have held a missing one's id
        _one_pass(store, archive, progress)
    archive.reindex()
    return rebuilt


def _one_pass(store: Store, archive: Archive, progress: Progress) -> Rebuilt:
    rebuilt = Rebuilt()
    missing: list[Row] = []
    everything = all_events(archive, "Rebuilding projections", progress)
    for stream_id, events, stored in drift.by_stream(archive, everything):
        try:
            drifts = _drifts(store, archive, stream_id, events, stored)
        except BrokenChain as broken:
            rebuilt.skipped.append(Finding(broken.stream_id, broken.version, broken.problem))
            continue
        for old, new, _ in drifts:
            if old:
                archive.replace_row(old, new)
                rebuilt.corrected += new is not None
                rebuilt.removed += new is None
            elif new:
                missing.append(new)
                rebuilt.added += 1
        if len(missing) >= _ROWS_AT_ONCE:
            archive.add_rows(missing)
            missing = []
    archive.add_rows(missing)
    return rebuilt


def _drifts(
    store: Store,
    archive: Archive,
    stream_id: str,
    events: Iterable[ChainedEvent],
    stored: list[Row],
) -> list[drift.Drift]:
    stream, drifts = drift.compare(stream_id, events, stored)
    if stream.blank_at or any(each.stored for each in drifts):
        stream, drifts = drift.confirm(store, archive, stream_id)
    if stream.blank_at:  # a snapshot would hide it from the engine
        raise BrokenChain(stream_id, stream.blank_at, TEXT_GONE)
    return drifts
