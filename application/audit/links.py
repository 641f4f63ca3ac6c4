"""Following a stream's chain without reading its events, which is the quick part of a verify."""

from collections.abc import Iterable
from typing import NamedTuple

from bythebook.domain.errors import BrokenChain
from bythebook.domain.events import Erased
from bythebook.persistence.mapper import Columns, check_columns
from bythebook.persistence.store import NO_HEAD, Head
from bythebook.persistence.streams import TEXT_GONE


class Chain(NamedTuple):
    stream_id: str
    head: Head
    erased: bool


def follow(stream_id: str, rows: Iterable[Columns], signed: Head = NO_HEAD) -> Chain:
    """Raises `BrokenChain` unless the rows are one whole chain that passes through `signed`."""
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
    return Chain(stream_id, Head(version, link), erased)
