"""A verifier that follows docs/store-format.md, and shares no code with bythebook."""

import json
from hashlib import sha256

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


class Broken(Exception):
    pass


def require(condition, *where):
    if not condition:
        raise Broken(*where)


def link_of(stream, version, topic, state, previous):
    parts = [b"bythebook.link.1", stream.encode(), str(version).encode(), topic.encode()]
    return sha256(
        b"".join(len(p).to_bytes(4, "big") + p for p in [*parts, state, previous])
    ).digest()


def check_stream(stream, events):
    """Events are (version, topic, state, free_text, link)."""
    erased_before = max((e[0] for e in events if e[1] == "Stream.Erased"), default=0)
    previous = b""
    for number, (version, topic, state, text, link) in enumerate(events, 1):
        require(version == number, stream, number)
        require(link == link_of(stream, version, topic, state, previous), stream, number)
        require((text is None) == (version < erased_before), stream, number)
        digest = json.loads(state)["text_sha256"]
        require(text is None or sha256(text).hexdigest() == digest, stream, number)
        previous = link


def check_document(stream, streams):
    started = json.loads(streams[stream][0][2])
    text = json.dumps(
        started["protocol"], sort_keys=True, separators=(",", ":"), ensure_ascii=False
    )
    require(sha256(text.encode()).hexdigest() == started["content_hash"], stream, 1)
    entry = [json.loads(e[2]) for e in streams[started["protocol_id"]] if e[1] == "Entry.Published"]
    published = [(each["version"], each["content_hash"], each["document"]) for each in entry]
    ran = (started["version"], started["content_hash"], started["protocol"])
    require(ran in published, stream, 1)


def signed_heads(checkpoint, public_key):
    *lines, last = checkpoint.splitlines(keepends=True)
    message = b"bythebook.checkpoint.1" + sha256(b"".join(lines)).digest()
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key))
    key.verify(bytes.fromhex(json.loads(last)["signature"]), message)
    return [json.loads(line) for line in lines[1:]]


def verify(streams, heads=()):
    for stream, events in streams.items():
        check_stream(stream, events)
        if events[0][1] == "ProtocolRun.Started":
            check_document(stream, streams)
    for stream, version, link in heads:
        links = {event[0]: event[4].hex() for event in streams.get(stream, [])}
        require(links.get(version) == link, stream, version)


def streams_in_bundle(text):
    def event(e):
        free_text = None if e["free_text"] is None else e["free_text"].encode()
        return e["version"], e["topic"], e["state"].encode(), free_text, bytes.fromhex(e["link"])

    whole = json.loads(text)
    parts = [whole["run"], whole["entry"], *whole.get("used", []), *whole.get("attachments", [])]
    return {part["id"]: list(map(event, part["events"])) for part in parts}
