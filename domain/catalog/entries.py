"""A catalog entry: one name, and every version that it has had."""

import re
import unicodedata
from datetime import datetime
from typing import NamedTuple

from pydantic import Field

from bythebook.domain.documents import Document, Policy, Value, content_hash
from bythebook.domain.errors import Refused
from bythebook.domain.events import Aggregate, Decision, Event, EventMetadata, FreeText, derived_id


class SourceFile(Value):
    """The file in git that a document was read from, on the word of whoever added it."""

    commit: str = Field(pattern=r"^[0-9a-f]{7,64}$")
    path: str = Field(max_length=4096, pattern=r"^[^\x00]+$")  # from the repository's top
    dirty: bool  # the file was not as that commit has it

    def __str__(self) -> str:
        return f"{self.path} at commit {self.commit}{', modified' if self.dirty else ''}"


class Origin(NamedTuple):
    """Where a version came from, other than the hands of whoever added it."""

    proposal_id: str | None = None
    proposed_by: str | None = None
    synced: bool = False
    source: SourceFile | None = None


FIRST_HAND = Origin()


class Act(NamedTuple):
    """Who retired an entry or decided on a proposal."""

    by: str
    at: datetime
    via: str
    reason: str


class Entry(NamedTuple):
    """An entry at one version. Earlier versions are earlier states of its stream."""

    id: str
    owner: str | None  # with none, it is shared
    version: int
    content_hash: str
    document: Document
    added_by: str
    added_at: datetime
    added_via: str
    origin: Origin = FIRST_HAND
    retired: Act | None = None
    # When each of a policy's facts last changed its meaning, or began to see calls again.
    facts_since: dict[str, str] = {}  # noqa: RUF012
    gaps: int = 0  # how often it has stopped asking for an approval, so a held call could be made

    @property
    def kind(self) -> str:
        return self.document.kind

    @property
    def name(self) -> str:
        return self.document.name


ENTRY = Aggregate("Entry", Entry)
# Only an entry's id has the variant digit b, so a run's or a proposal's is never loaded as one.
ENTRY_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-8[0-9a-f]{3}-b[0-9a-f]{3}-[0-9a-f]{12}")


def name_key(name: str) -> str:
    """Names are the same whatever their case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def entry_id(name: str, owner: str | None) -> str:
    """Derived from the name, so that a name is unique with no lock and alike in every store."""
    plain = derived_id("entry", owner or "", name_key(name))
    return f"{plain[:19]}b{plain[20:]}"


class Published(Event, topic="Entry.Published"):
    """A new version of a protocol or a skill is in the catalog."""

    SCHEMA_VERSION = 2  # 0.1.0 drops keys that it does not know, so it must not read this

    entry_id: str
    owner: str | None = None
    version: int
    content_hash: str
    document: Document
    proposal_id: str | None = None
    proposed_by: str | None = None
    synced: bool = False
    source: SourceFile | None = None

    def mutate(self, before: Entry | None) -> Entry:
        return Entry(
            self.entry_id,
            self.owner,
            self.version,
            self.content_hash,
            self.document,
            self.by,
            self.at,
            self.via,
            Origin(self.proposal_id, self.proposed_by, self.synced, self.source),
            facts_since=self._facts_since(before),
            gaps=before.gaps + _stops_asking(before.document, self.document) if before else 0,
        )

    def _facts_since(self, before: Entry | None) -> dict[str, str]:
        """A fact goes on if it means what it did, and has missed no call in between."""
        if not isinstance(new := self.document, Policy):
            return {}
        since = dict.fromkeys(new.facts, str(self.version))
        if before and isinstance(old := before.document, Policy) and old.where == new.where:
            same = (name for name, fact in new.facts.items() if old.facts.get(name) == fact)
            since |= {name: before.facts_since[name] for name in same}
        return since


def _stops_asking(old: Document, new: Document) -> bool:
    if not (isinstance(old, Policy) and isinstance(new, Policy)):
        return False
    before, now = ([t for r in each.rules if r.approval for t in r.tool] for each in (old, new))
    return new.mode == "observe" or new.where != old.where or any(t not in now for t in before)


class Retired(Event, topic="Entry.Retired"):
    """The entry can no longer be found or started."""

    reason: FreeText = ""

    def mutate(self, entry: Entry) -> Entry:
        since = {name: f"{each}+" for name, each in entry.facts_since.items()}  # they miss calls
        act = Act(self.by, self.at, self.via, self.reason)
        return entry._replace(retired=act, facts_since=since, gaps=entry.gaps + 1)


class Restored(Event, topic="Entry.Restored"):
    """A retired entry is back in the catalog."""

    def mutate(self, entry: Entry) -> Entry:
        return entry._replace(retired=None)


def publish(
    entry: Entry | None,
    document: Document,
    owner: str | None,
    metadata: EventMetadata,
    origin: Origin = FIRST_HAND,
) -> Decision:
    """Unchanged content makes no new version. Either way, a retired entry comes back."""
    require_same_kind(entry, document)
    digest = content_hash(document)
    if entry is None or entry.content_hash != digest:
        yield Published(
            **metadata,
            **origin._asdict(),
            entry_id=entry_id(document.name, owner),
            owner=owner,
            version=entry.version + 1 if entry else 1,
            content_hash=digest,
            document=document,
        )
    elif entry.retired:
        yield Restored(**metadata)


def retire(entry: Entry, reason: str, metadata: EventMetadata) -> Decision:
    if not entry.retired:
        yield Retired(**metadata, reason=reason)


def require_seen(entry: Entry | None, document: Document, against: int) -> None:
    """`against` is the version that its author began from, or 0 for a new entry."""
    if entry and entry.version != against and entry.content_hash != content_hash(document):
        raise Refused(
            "stale_version",
            f'"{entry.name}" is at version {entry.version}, by {entry.added_by}, which this was '
            "not written against, so publishing could undo a change unseen. Compare the two, "
            "then publish again.",
        )


def require_same_kind(entry: Entry | None, document: Document) -> None:
    if entry and entry.kind != document.kind:
        raise Refused(
            "kind_changed",
            f'"{entry.name}" is a {entry.kind}, and an entry\'s kind never changes. Give the '
            f"{document.kind} another name.",
        )


def require_same_name(entry: Entry, document: Document) -> None:
    if name_key(entry.name) != name_key(document.name):
        raise Refused(
            "name_changed",
            f'This is called "{document.name}", so it cannot replace "{entry.name}": an entry\'s '
            "name never changes. Keep the name, or make it a new entry.",
        )


def require_no_shadow(shared: Entry | None, personal: Document) -> None:
    """A protocol wins its name, so another kind could never be loaded by it."""
    if shared and not shared.retired and shared.kind == "protocol":
        require_same_kind(shared, personal)


def require_new_skill(document: Document, namesakes: list[Entry]) -> None:
    """Creating must not replace what its author has never read."""
    require_skill(document)
    for entry in (entry for entry in namesakes if not entry.retired):
        require_skill(entry)
        if entry.content_hash != content_hash(document):
            raise Refused(
                "already_exists",
                f'There is already a skill "{entry.name}". Load it and update it, or use '
                "another name.",
            )


def require_skill(subject: Entry | Document) -> None:
    if subject.kind != "skill":
        raise Refused(
            "needs_proposal",
            f'"{subject.name}" is a {subject.kind}, which only a person can add or change. '
            'Propose it with skills {"op": "propose", "content": "..."}. Advice needs a name of '
            "its own, and `kind: skill` in its front matter.",
        )
