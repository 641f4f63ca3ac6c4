"""Events to rows and back. The free text goes into its own column, where it can be erased."""

import json
import os
from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple, cast

from eventsourcing.persistence import Mapper
from pydantic import ValidationError

from bythebook.domain import chain
from bythebook.domain.errors import BrokenChain, StoreUnavailable
from bythebook.domain.events import Erasable, Event
from bythebook.persistence.store import ChainedEvent

_DIGEST = slice(-66, -2)  # the text's digest is the last value in an event's state
_DIGEST_KEY = -len(b',"text_sha256":""}') - 64
_SALT_END = len(b'{"salt":""') + 2 * chain.SALT_BYTES
_ENVELOPE = ("schema", "salt", "text_sha256")

# What the chain covers, as a driver gives it. A verify has no time to make an object of each row.
Columns = tuple[str, int, str, bytes, bytes | None, bytes]
columns_of: Callable[[ChainedEvent], Columns] = attrgetter(
    "originator_id", "originator_version", "topic", "state", "free_text", "link"
)


class Pending(NamedTuple):
    """An event that is to be the next link of its stream's chain."""

    event: Event
    originator_id: str
    originator_version: int
    previous: bytes  # the link that it follows
    request_key: str | None = None


class Recorded(NamedTuple):
    """An event, and the row that holds it."""

    event: Event
    row: ChainedEvent

    @property
    def originator_id(self) -> str:
        return self.row.originator_id

    @property
    def originator_version(self) -> int:
        return self.row.originator_version


class ChainMapper(Mapper[str]):
    """Needs no transcoder: pydantic writes and reads the JSON, and topics are explicit."""

    def __init__(self) -> None:
        pass

    def to_stored_event(self, domain_event: Any) -> ChainedEvent:
        event, stream_id, version, previous, request_key = cast(Pending, domain_event)
        erasable, serializer = erasable_names(type(event)), event.__pydantic_serializer__
        public = serializer.to_json(event, exclude=erasable, exclude_defaults=True)[1:-1]
        private = serializer.to_json(event, include=erasable, exclude_defaults=True)[1:-1]
        salt = os.urandom(chain.SALT_BYTES).hex().encode()
        free_text = b'{"salt":"%b"%b%b}' % (salt, b"," if private else b"", private)
        digest = chain.text_digest(free_text)
        state = b'{"schema":%d,%b,"text_sha256":"%b"}' % (event.SCHEMA_VERSION, public, digest)
        link = chain.link(stream_id, version, event.TOPIC, state, previous)
        return ChainedEvent(stream_id, version, event.TOPIC, state, free_text, link, request_key)

    def to_domain_event(self, stored_event: Any) -> Recorded:
        return Recorded(decode(stored_event), stored_event)


MAPPER = ChainMapper()


def check_link(row: ChainedEvent, version: int, previous: bytes) -> None:
    """Raises `BrokenChain` unless the row is, untouched, what followed that version and link."""
    check_columns(columns_of(row), version, previous)


def check_columns(columns: Columns, version: int, previous: bytes) -> None:
    stream_id, number, topic, state, free_text, link = columns
    if number != version + 1:
        raise BrokenChain(stream_id, version + 1, "the event is missing")
    if link != chain.link(stream_id, version + 1, topic, state, previous):
        raise BrokenChain(stream_id, number, "the event does not match its link")
    if free_text is not None and chain.text_digest(free_text) != state[_DIGEST]:
        raise BrokenChain(stream_id, number, "the text does not match its digest")


def decode(row: ChainedEvent) -> Event:
    """Whatever a later release added may be a rule, so it is refused and never dropped."""
    kind = Event.BY_TOPIC.get(row.topic)
    if kind is None:
        raise _from_the_future(row)
    try:
        opening = b'{"schema":%d,' % kind.SCHEMA_VERSION
        if row.free_text and row.state.startswith(opening):
            public, private = row.state[len(opening) : _DIGEST_KEY], row.free_text[_SALT_END:]
            return kind.model_validate_json(b"{%b%b" % (public, private))
        fields = json.loads(row.state)
        fields |= json.loads(row.free_text) if row.free_text else blanks_of(kind)
        if fields["schema"] > kind.SCHEMA_VERSION:
            raise _from_the_future(row)
        for schema_version in range(fields["schema"], kind.SCHEMA_VERSION):
            fields = kind.upcast(fields, schema_version)
        return kind.model_validate({k: v for k, v in fields.items() if k not in _ENVELOPE})
    except (ValueError, KeyError, TypeError) as error:
        # The cause is dropped because a validation error quotes the free text.
        if isinstance(error, ValidationError) and _has_unknown_key(error):
            raise _from_the_future(row) from None
        raise BrokenChain(row.originator_id, row.originator_version, "it cannot be read") from None


def _has_unknown_key(error: ValidationError) -> bool:
    return any(each["type"] == "extra_forbidden" for each in error.errors())


@cache
def blanks_of(kind: type[Event]) -> dict[str, object]:
    """The fields that hold free text, and what each reads as once it is erased."""
    return {
        name: mark.blank
        for name, field in kind.model_fields.items()
        for mark in field.metadata
        if isinstance(mark, Erasable)
    }


@cache
def erasable_names(kind: type[Event]) -> set[str]:
    return set(blanks_of(kind))


def _from_the_future(row: ChainedEvent) -> StoreUnavailable:
    return StoreUnavailable(
        f"Stream {row.originator_id} has an event at version {row.originator_version} "
        f"({row.topic!r:.80}) that this release cannot read. Upgrade bythebook, or run "
        "`bythebook verify` if no newer release has used this store."
    )
