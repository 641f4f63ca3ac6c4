"""A catalog entry: one name, and every version that it has had (A1, I5)."""

import unicodedata
from datetime import datetime
from typing import NamedTuple

from bythebook.domain.documents import Document, Protocol, Skill, content_hash
from bythebook.domain.errors import Refused
from bythebook.domain.events import Act, Aggregate, Decision, Event, derived_id


class Entry(NamedTuple):
    """An entry at one version. Earlier versions are earlier states of its stream."""

    id: str
    owner: str | None  # with none, it is shared
    version: int
    content_hash: str
    document: Document
    added_by: str
    added_at: datetime

    @property
    def kind(self) -> str:
        return self.document.kind

    @property
    def name(self) -> str:
        return self.document.name


ENTRY = Aggregate("Entry", Entry)


def name_key(name: str) -> str:
    """Names are the same whatever their case, spacing or Unicode form (C2)."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def entry_id(name: str, owner: str | None) -> str:
    """Derived from the name, so that a name is unique with no lock and alike in every store."""
    return derived_id("entry", owner or "", name_key(name))


class Published(Event, topic="Entry.Published"):
    entry_id: str
    owner: str | None = None
    version: int
    content_hash: str
    document: Document

    def mutate(self, _: Entry | None) -> Entry:
        return Entry(
            self.entry_id,
            self.owner,
            self.version,
            self.content_hash,
            self.document,
            self.by,
            self.at,
        )


def publish(
    entry: Entry | None, document: Protocol | Skill, owner: str | None, act: Act
) -> Decision:
    """Unchanged content makes no new version."""
    if entry and entry.kind != document.kind:
        raise Refused(
            "kind_changed",
            f'"{entry.name}" is a {entry.kind}, and an entry\'s kind never changes. Give the '
            f"{document.kind} another name.",
        )
    digest = content_hash(document)
    if entry is None or entry.content_hash != digest:
        yield Published(
            **act,
            entry_id=entry_id(document.name, owner),
            owner=owner,
            version=entry.version + 1 if entry else 1,
            content_hash=digest,
            document=document,
        )
