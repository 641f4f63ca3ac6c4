"""The hashes that make a stream tamper-evident. They are part of the store format."""

from hashlib import sha256

FORMAT_TAG = b"bythebook.link.1"
SALT_BYTES = 16
NO_LINK = b""  # what a stream's first event follows


def link(stream_id: str, version: int, topic: str, state: bytes, previous: bytes) -> bytes:
    """SHA-256 over six parts, each preceded by its length as four big-endian bytes."""
    parts = (FORMAT_TAG, stream_id.encode(), b"%d" % version, topic.encode(), state, previous)
    return sha256(b"".join([len(part).to_bytes(4) + part for part in parts])).digest()


def text_digest(free_text: bytes) -> bytes:
    """What an event's state holds in place of its free text, which begins with a random salt."""
    return sha256(free_text).hexdigest().encode()
