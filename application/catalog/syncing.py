"""Taking another store's shared entries. A conflict becomes a proposal, never an overwrite."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from bythebook.catalog import versions
from bythebook.domain.catalog import entries, lineage, proposals
from bythebook.domain.catalog.entries import ENTRY, Entry, Origin
from bythebook.domain.catalog.proposals import PROPOSAL
from bythebook.domain.errors import Refused
from bythebook.domain.events import EventMetadata, derived_id
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.catalog import Entry as Version
from bythebook.projections.catalog import Synced
from bythebook.runtime import Actor, Runtime

if TYPE_CHECKING:
    from bythebook.catalog.catalog import Catalog


def pull(runtime: Runtime, actor: Actor, target: "Catalog", source: "Catalog") -> Iterator[Synced]:
    """Each entry is a commit of its own, so a sync that is cut short can simply be repeated.

    The source is read through its public methods, so it may be a server.
    """
    here = {entry.id: entry for entry in target.list(retired=True)}
    for theirs in (entry for entry in source.list(retired=True) if entry.owner is None):
        ours = here.get(theirs.id)
        if theirs.retired:
            if ours and not ours.retired:
                yield Synced(theirs.name, "kept", "it is retired in the other store")
        elif ours is None or ours.content_hash != theirs.content_hash:
            yield from _pull_entry(runtime, actor, source.history(theirs.id))


def _pull_entry(runtime: Runtime, actor: Actor, theirs: list[Version]) -> list[Synced]:
    outcomes: list[Synced | None] = []
    newest = theirs[-1]
    # The source's own ids are not used: a wrong one would name some other stream of ours.
    target = entries.entry_id(newest.document.name, None)

    def decide(uow: UnitOfWork, metadata: EventMetadata) -> Synced | None:
        entry = uow.find(ENTRY, target)
        ours = versions.history(runtime.repository, target)[: entry.version] if entry else []
        news = lineage.news([v.content_hash for v in ours], [v.content_hash for v in theirs])
        if news is None or (news and entry and entry.retired):
            return _propose(uow, entry, newest, metadata)
        for position in news:
            copied = entries.publish(
                entry, theirs[position].document, None, metadata, Origin(synced=True)
            )
            entry = uow.record(ENTRY, target, copied)
        if not (news and entry):
            return None
        return Synced(entry.name, "updated" if ours else "added", f"version {entry.version}")

    try:
        runtime.command(actor, lambda uow, caller: outcomes.append(decide(uow, caller.metadata)))
    except Refused as refusal:
        return [Synced(newest.name, "kept", str(refusal))]
    return [outcome for outcome in outcomes[-1:] if outcome]


def _propose(
    uow: UnitOfWork, entry: Entry | None, theirs: Version, metadata: EventMetadata
) -> Synced:
    """Each of their versions is proposed once, so a rejected one does not come back."""
    new_id = derived_id("sync", theirs.id, str(theirs.version), theirs.content_hash)
    proposal = uow.find(PROPOSAL, new_id) or uow.record(
        PROPOSAL, new_id, proposals.propose(new_id, entry, theirs.document, metadata, synced=True)
    )
    detail = f"both stores changed it; proposal {new_id[:8]} is {proposal.status}"
    return Synced(theirs.name, "kept" if proposal.verdict else "proposed", detail, new_id)
