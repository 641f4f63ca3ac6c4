"""Taking another store's shared entries. A conflict becomes a proposal, never an overwrite."""

from collections.abc import Callable, Iterator
from functools import partial

from bythebook.catalog import versions
from bythebook.dispatch import Dispatcher, Transaction
from bythebook.domain.catalog import entries, lineage, proposals
from bythebook.domain.catalog.entries import ENTRY, Entry, Origin
from bythebook.domain.catalog.proposals import PROPOSAL
from bythebook.domain.errors import Refused
from bythebook.domain.events import EventMetadata, derived_id
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.catalog import Entry as Version
from bythebook.projections.catalog import Listing, Synced


def pull(
    dispatcher: Dispatcher,
    target: list[Listing],
    source: list[Listing],
    history: Callable[[str], list[Version]],
) -> Iterator[Synced]:
    """Each entry is a commit of its own, so a sync that is cut short can simply be repeated."""
    here = {entry.id: entry for entry in target}
    for theirs in (entry for entry in source if entry.owner is None):
        ours = here.get(theirs.id)
        if theirs.retired:
            if ours and not ours.retired:
                yield Synced(theirs.name, "kept", "it is retired in the other store")
        elif ours is None or ours.content_hash != theirs.content_hash:
            pull = partial(_pull_entry, dispatcher, history(theirs.id))
            try:
                yield from filter(None, [dispatcher.commit(pull).outcome])
            except Refused as refusal:
                yield Synced(theirs.name, "kept", str(refusal))


def _pull_entry(dispatcher: Dispatcher, theirs: list[Version], tx: Transaction) -> Synced | None:
    uow, metadata, newest = tx.uow, tx.metadata, theirs[-1]
    # The source's own ids are not used: a wrong one would name some other stream of ours.
    target = entries.entry_id(newest.document.name, None)
    entry = uow.find(ENTRY, target)
    ours = versions.history(dispatcher.repository, target)[: entry.version] if entry else []
    news = lineage.news([v.content_hash for v in ours], [v.content_hash for v in theirs])
    if news is None or (news and entry and entry.retired):
        return _propose(uow, entry, newest, metadata)
    for position in news:
        origin = Origin(synced=True, source=theirs[position].source)
        copied = entries.publish(entry, theirs[position].document, None, metadata, origin)
        entry = uow.record(ENTRY, target, copied)
    if not (news and entry):
        return None
    return Synced(entry.name, "updated" if ours else "added", f"version {entry.version}")


def _propose(
    uow: UnitOfWork, entry: Entry | None, theirs: Version, metadata: EventMetadata
) -> Synced:
    """Each of their versions is proposed once, so a rejected one does not come back."""
    new_id = derived_id("sync", theirs.id, str(theirs.version), theirs.content_hash)
    made = proposals.propose(
        new_id, entry, theirs.document, metadata, synced=True, source=theirs.source
    )
    proposal = uow.find(PROPOSAL, new_id) or uow.record(PROPOSAL, new_id, made)
    detail = f"both stores changed it; proposal {new_id[:8]} is {proposal.status}"
    return Synced(theirs.name, "kept" if proposal.verdict else "proposed", detail, new_id)
