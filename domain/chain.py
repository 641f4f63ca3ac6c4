"""The hashes that make a stream tamper-evident. They are part of the store format."""

from hashlib import sha256
from struct import Struct

FORMAT_TAG = b"bythebook.link.1"
SALT_BYTES = 16
NO_LINK = b""  # what a stream's first event follows

_length = Struct(">I").pack


def link(stream_id: str, version: int, topic: str, state: bytes, previous: bytes) -> bytes:
    """SHA-256 over six parts, each preceded by its length as four big-endian bytes."""
    hashed = b""
    for part in FORMAT_TAG, stream_id.encode(), b"%d" % version, topic.encode(), state, previous:
        hashed += _length(len(part)) + part
    return sha256(hashed).digest()


def text_digest(free_text: bytes) -> bytes:
    """What an event's state holds in place of its free text, which begins with a random salt."""
    return sha256(free_text).hexdigest().encode()
