"""The one reader: streams as events, states, files and logs, with every link checked."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple, get_args
from weakref import WeakKeyDictionary

from eventsourcing.application import LRUCache

from bythebook.audit.archive import Chains, events_of
from bythebook.domain import attachments
from bythebook.domain.attachments import Attachment, attachment_id
from bythebook.domain.calls.record import RuleId
from bythebook.domain.catalog.entries import Entry
from bythebook.domain.documents import Binding, content_hash
from bythebook.domain.errors import BrokenChain, Refused
from bythebook.domain.events import Aggregate, Erased
from bythebook.domain.guard import memory
from bythebook.domain.kinds import kind_of
from bythebook.domain.run.events import CallBegan, CallRefused
from bythebook.domain.run.instances import UsedProtocol
from bythebook.domain.run.state import RUN, ProtocolRun
from bythebook.persistence.mapper import Columns, Recorded, check_columns, columns_of, decode
from bythebook.persistence.repository import Repository
from bythebook.persistence.store import NO_HEAD, ChainedEvent, Head
from bythebook.persistence.streams import TEXT_GONE, Stream, empty, fold
from bythebook.projections.timeline import LogEntry, entries


def follow(stream_id: str, rows: Iterable[Columns], signed: Head = NO_HEAD) -> tuple[Head, bool]:
    """Raises `BrokenChain` unless the rows are one whole chain that passes through `signed`.

    Gives its head, and whether it was erased. It decodes no event, and so is quick.
    """
    version, link = NO_HEAD
    signed_version, erasure = signed.version, Erased.TOPIC
    erased, blank_at, text_at = False, 0, 0
    for row in rows:
        check_columns(row, version, link)
        _, version, topic, _, free_text, link = row
        if version == signed_version and link != signed.link:
            problem = "the chain up to here is not the one that the checkpoint signed"
            raise BrokenChain(stream_id, version, problem)
        if topic == erasure:
            if text_at:
                raise BrokenChain(stream_id, text_at, "its text was erased, but is there")
            erased, blank_at = True, 0
        if free_text is None:
            blank_at = blank_at or version
        elif not text_at:
            text_at = version
    if blank_at:
        raise BrokenChain(stream_id, blank_at, TEXT_GONE)
    if version < signed_version:
        gone = "the stream ends early" if version else "the whole stream is gone"
        problem = f"{gone}: the checkpoint signed it up to version {signed_version}"
        raise BrokenChain(stream_id, version + 1, problem)
    return Head(version, link), erased


Frozen = ProtocolRun | UsedProtocol

STREAM_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

GONE = "the run log lists it, but it is missing"

_OF_NO_KIND: Aggregate[Any] = Aggregate("Stream", object)


def read(
    archive: Chains, stream_id: str, rows: Iterable[ChainedEvent] | None = None
) -> list[ChainedEvent]:
    """A whole stream, or `BrokenChain`. `rows` are its own, if they have been fetched."""
    whole = list(events_of(archive, stream_id) if rows is None else rows)
    try:
        follow(stream_id, map(columns_of, whole))
    except BrokenChain:  # an erasure may have come between two pages
        follow(stream_id, map(columns_of, whole := list(events_of(archive, stream_id))))
    return whole


def of_run(archive: Chains, run_id: str) -> list[ChainedEvent]:
    if rows := read(archive, run_id):
        return rows
    raise BrokenChain(run_id, 1, GONE)


def recorded(rows: Iterable[ChainedEvent]) -> Iterator[Recorded]:
    return (Recorded(decode(row), row) for row in rows)


def begin(stream_id: str, rows: Iterable[ChainedEvent]) -> tuple[Stream[Any], Iterator[Recorded]]:
    """An empty stream of the kind that the rows are, and the history to fold into it."""
    rows, seen = iter(rows), []
    kind = None
    for row in rows:
        seen.append(row)
        if kind := kind_of(row.topic):
            break
    return empty(kind or _OF_NO_KIND, stream_id), recorded(chain(seen, rows))


def folded(stream: Stream[Any], events: Iterable[Recorded]) -> Stream[Any]:
    try:
        return fold(stream, events)
    except (AttributeError, LookupError, TypeError, ValueError):  # only a forged chain gets here
        raise BrokenChain(stream.id, 1, "its events make no sense in this order") from None


def load_run(archive: Chains, run_id: str, rows: Iterable[ChainedEvent] = ()) -> ProtocolRun:
    run = folded(*begin(run_id, list(rows) or of_run(archive, run_id))).state
    if not isinstance(run, ProtocolRun):
        raise BrokenChain(run_id, 1, "it is not a run")
    return run


def versions(archive: Chains, entry_id: str) -> dict[int, Entry]:
    """Those of an entry's versions whose content hash is really that of their document."""
    stream, events = begin(entry_id, read(archive, entry_id))
    found = {}
    for event in events:
        entry = (stream := folded(stream, [event])).state
        if isinstance(entry, Entry) and content_hash(entry.document) == entry.content_hash:
            found[entry.version] = entry
    return found


def frozen_in(run: ProtocolRun) -> list[Frozen]:
    """Its own protocol, and those that it uses."""
    return [run, *run.used.values()]


def check_frozen(run_id: str, frozen: Frozen, published: dict[int, Entry]) -> None:
    entry, ran = published.get(frozen.version), (frozen.content_hash, frozen.protocol)
    if entry is None or (entry.content_hash, entry.document) != ran:
        what = "the protocol that ran" if isinstance(frozen, ProtocolRun) else "a protocol it uses"
        raise BrokenChain(run_id, 1, f"{what} is not version {frozen.version} of its catalog entry")


class Cited(NamedTuple):
    """What a run's or a session's calls name, each with the first event that does."""

    rules: dict[RuleId, int]
    holds: dict[str, int]
    runs: dict[str, int]  # these have the text of a session's calls

    @property
    def entries(self) -> set[str]:
        return {rule.entry_id for rule in self.rules}


_CALLS = CallBegan | CallRefused | memory.Began | memory.CallRefused
_CALLS_TOPICS = {each.TOPIC for each in get_args(_CALLS)}


def cited(rows: Iterable[ChainedEvent]) -> Cited:
    found = Cited({}, {}, {})
    for row in rows:
        if row.topic in _CALLS_TOPICS and isinstance(call := decode(row), _CALLS):
            at = row.originator_version
            for rule in call.rules:
                found.rules.setdefault(rule, at)
            for hold_id in call.holds:
                found.holds.setdefault(hold_id, at)
            if isinstance(call, memory.Began | memory.CallRefused) and call.in_run:
                found.runs.setdefault(call.in_run.run_id, at)
    return found


def is_published(rule: RuleId, published: dict[int, Entry]) -> bool:
    document = published[rule.version].document if rule.version in published else None
    if not isinstance(document, Binding) or document.name != rule.entry:
        return False
    return rule.key != "rules" or 1 <= rule.number <= len(document.rules)


def files_of(run: ProtocolRun) -> dict[str, Attachment]:
    return {attachment_id(run.id, each.sha256): each for each in run.attachments}


def file(archive: Chains, run: ProtocolRun, which: str) -> tuple[str, bytes]:
    found = _find(run, which)
    content = content_of(archive, attachment_id(run.id, found.sha256), found)
    if content is None:
        raise Refused("erased", "The file was erased with its run. The log still has its digest.")
    return found.name, content


def content_of(archive: Chains, stream_id: str, expected: Attachment) -> bytes | None:
    """None once it is erased."""
    if not (rows := read(archive, stream_id)):
        raise BrokenChain(stream_id, 1, f"the file attached to step {expected.step_id} is missing")
    if rows[0].free_text is None:
        return None
    try:
        content = attachments.joined(map(decode, rows))
    except ValueError:
        raise BrokenChain(stream_id, 1, "it cannot be read") from None
    if attachments.digest_of(content) != expected.sha256:
        problem = f"it is not the file that was attached to step {expected.step_id}"
        raise BrokenChain(stream_id, 1, problem)
    return content


def _find(run: ProtocolRun, which: str) -> Attachment:
    found = [each for each in run.attachments if each.name == which] or [
        each for each in run.attachments if which and each.sha256.startswith(which.lower())
    ]
    if not found:
        raise Refused(
            "no_such_attachment",
            f"Run {run.id[:8]} has no attachment {which!r:.80}. Its log lists those that it has.",
        )
    if len({each.sha256 for each in found}) > 1:
        raise Refused(
            "ambiguous_id", f"More than one attachment is {which!r:.80}. Give its SHA-256."
        )
    return found[0]


def used_entries(run: ProtocolRun) -> list[str]:
    return sorted({each.protocol_id for each in run.used.values()} - {run.protocol_id})


_MOST_FOLLOWERS = 64

# An entry is worded from the run as it then was, so each follower's place is kept: by run and by
# the number of the last entry that it was given.
_PLACES: WeakKeyDictionary[Repository, LRUCache[tuple[str, int], Stream[Any]]] = WeakKeyDictionary()


def log(repository: Repository, archive: Chains, run_id: str, since: int) -> list[LogEntry]:
    if not 0 <= since < 2**31:
        raise Refused("invalid_argument", "`since` is the number of an entry of the log, or 0.")
    if not since:
        return list(entries(each.event for each in _whole(archive, run_id)))
    if not (new := list(repository.streams.history(run_id, since))):
        return []
    places = _PLACES.setdefault(repository, LRUCache(_MOST_FOLLOWERS))
    try:
        before = places.get((run_id, since), evict=True)
        after = folded(before, new)
    except (KeyError, BrokenChain):  # the store may have been restored from a backup
        after = None
    if after is None or after.erased or after.blank_at:
        whole = _whole(archive, run_id)
        before, new = folded(empty(RUN, run_id), whole[:since]), whole[since:]
        after = folded(before, new)
    places.put((run_id, after.version), after)
    return list(entries((each.event for each in new), before.state, since))


def _whole(archive: Chains, run_id: str) -> list[Recorded]:
    return list(recorded(of_run(archive, run_id)))
