"""The hashes that make a stream tamper-evident. They are part of the store format."""

from functools import lru_cache
from hashlib import sha256
from struct import Struct

FORMAT_TAG = b"bythebook.link.1"
SALT_BYTES = 16
NO_LINK = b""  # what a stream's first event follows

_length = Struct(">I").pack


def link(stream_id: str, version: int, topic: str, state: bytes, previous: bytes) -> bytes:
    """SHA-256 over six parts, each preceded by its length as four big-endian bytes."""
    place = _of_stream(stream_id) + _of_event(version, topic)
    return sha256(place + _length(len(state)) + state + _length(len(previous)) + previous).digest()


def text_digest(free_text: bytes) -> bytes:
    """What an event's state holds in place of its free text, which begins with a random salt."""
    return sha256(free_text).hexdigest().encode()


@lru_cache(maxsize=256)
def _of_stream(stream_id: str) -> bytes:
    return _with_lengths(FORMAT_TAG, stream_id.encode())


@lru_cache(maxsize=4096)
def _of_event(version: int, topic: str) -> bytes:
    return _with_lengths(b"%d" % version, topic.encode())


def _with_lengths(first: bytes, second: bytes) -> bytes:
    return _length(len(first)) + first + _length(len(second)) + second
