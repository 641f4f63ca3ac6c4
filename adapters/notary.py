"""Checkpoints and attestations, and the Ed25519 key that signs them, in PEM as OpenSSL has it.

A checkpoint has a header line, a line for each stream's head, and a signature. It is written and
read a line at a time, as a store may have millions of streams.
"""

import hashlib
import json
import os
import re
import shutil
import stat
import tempfile
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain, islice, pairwise
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat
from platformdirs import user_config_path, user_state_path

from bythebook.adapters.files import FilePath, explaining_errors, read_bytes, reading, replacing
from bythebook.audit.verdict import Heads, Signed
from bythebook.domain.errors import Refused
from bythebook.persistence.store import Head

FORMAT = "bythebook.checkpoint.1"
_IN_TOTO = "application/vnd.in-toto+json"
_OPENING = json.dumps({"format": FORMAT}).encode()[:-1]


class FileNotary:
    def __init__(self, key: FilePath | None) -> None:
        self._key = default_key_path() if key is None else Path(key)

    def read(self, path: FilePath, public_key: FilePath | None) -> Signed:
        with explaining_errors():
            at, signer = _check_signature(Path(path))
            trusted = self._trusted(public_key)
        if trusted not in (None, signer):
            whose = "the key that you gave" if public_key else f"this machine's key, {self._key}"
            raise Refused(
                "wrong_key",
                f"{path} was signed with the key {signer}, which is not {whose}. If you trust "
                "its signer, verify with their public key. To sign with this key from now on, "
                "make a fresh checkpoint.",
            )
        return Signed(at, signer, trusted is not None, lambda: _heads(Path(path)))

    def last(self, store: str, out: FilePath) -> FilePath | None:
        return next((path for path in (_kept(store), Path(out)) if _is_filled(path)), None)

    def sign(self, store: str, out: FilePath, heads: Heads, at: datetime, by: str) -> str:
        with explaining_errors():
            if _is_filled(Path(out)):
                _require_checkpoint(Path(out))  # so that no other file is lost
            key, digest = private_key(self._key), hashlib.sha256()
            signer = in_hex(key.public_key())
            header = {"format": FORMAT, "at": at.isoformat(), "by": by, "public_key": signer}
            entries = ([id_, head.version, head.link.hex()] for id_, head in heads)
            with replacing(Path(out)) as file:
                for line in map(_line, chain([header], entries)):
                    digest.update(line)
                    file.write(line)
                file.write(_line({"signature": key.sign(_message(digest.digest())).hex()}))
            _kept(store).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(_kept(store)) as kept, reading(out) as written:
                shutil.copyfileobj(written, kept)
        return signer

    def sign_statement(self, statement: object, out: FilePath) -> None:
        """In a DSSE envelope, whose signature covers the payload's type and both lengths."""
        payload = json.dumps(statement).encode()
        with explaining_errors():
            if _is_filled(Path(out)) and _IN_TOTO.encode() not in read_bytes(out, 100):
                raise Refused("unusable_file", f"{out} is no attestation. Name a new file.")
            key = private_key(self._key)
            signed = f"DSSEv1 {len(_IN_TOTO)} {_IN_TOTO} {len(payload)} ".encode() + payload
            signature = b64encode(key.sign(signed)).decode()
            envelope = {
                "payloadType": _IN_TOTO,
                "payload": b64encode(payload).decode(),
                "signatures": [{"keyid": in_hex(key.public_key()), "sig": signature}],
            }
            with replacing(out) as file:
                file.write(_line(envelope))

    def _trusted(self, given: FilePath | None) -> str | None:
        if given is not None:
            return in_hex(public_key(given))
        return in_hex(private_key(self._key).public_key()) if self._key.exists() else None


def _check_signature(path: Path) -> tuple[datetime, str]:
    """Returns when it was signed, and with which key."""
    _require_checkpoint(path)
    with reading(path) as file:
        first = last = file.readline()
        digest = hashlib.sha256()
        for line in file:
            digest.update(last)
            last = line
    try:
        header, signature = json.loads(first), bytes.fromhex(json.loads(last)["signature"])
        signer = Ed25519PublicKey.from_public_bytes(bytes.fromhex(header["public_key"]))
        signer.verify(signature, _message(digest.digest()))
        return datetime.fromisoformat(header["at"]), in_hex(signer)
    except (InvalidSignature, ValueError, KeyError, TypeError):
        raise _not_as_signed(path) from None


def _heads(path: Path) -> Iterator[tuple[str, Head]]:
    with explaining_errors(), reading(path) as file:
        previous = ""
        for line, _ in pairwise(islice(file, 1, None)):
            try:
                stream_id, version, link = json.loads(line)
                in_order, head = stream_id > previous, Head(int(version), bytes.fromhex(link))
            except (ValueError, TypeError):
                in_order = False
            if not in_order:
                raise _not_as_signed(path)
            yield (previous := stream_id), head


def _not_as_signed(path: Path) -> Refused:
    return Refused(
        "bad_signature",
        f"The checkpoint {path} is not as it was signed, and proves nothing. Use another copy.",
    )


def _require_checkpoint(path: Path) -> None:
    with reading(path) as file:
        if file.read(len(_OPENING)) != _OPENING:
            raise Refused(
                "invalid_checkpoint",
                f"{path} is not a checkpoint that this release can read. Name another file.",
            )


def _is_filled(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _kept(store: str) -> Path:
    name = hashlib.sha256(os.fsencode(store)).hexdigest()[:32]
    return user_state_path("bythebook") / "checkpoints" / name


def _line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"


def _message(digest: bytes) -> bytes:
    return FORMAT.encode() + digest


def default_key_path() -> Path:
    named = os.environ.get("BYTHEBOOK_KEY")
    return Path(named) if named else user_config_path("bythebook") / "checkpoint.key"


def private_key(path: Path) -> Ed25519PrivateKey:
    """Made at first use, with its public half beside it."""
    if not path.exists():
        _create(path)
    if stat.S_IMODE(path.stat().st_mode) & 0o077:
        raise Refused("invalid_key", f"Others can read the key {path}. Run chmod 600 on it.")
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        key = serialization.load_pem_private_key(read_bytes(path), password=None)
        if isinstance(key, Ed25519PrivateKey):
            return key
    raise Refused("invalid_key", f"{path} is not an Ed25519 private key in PEM, with no password.")


def public_key(given: str | os.PathLike[str]) -> Ed25519PublicKey:
    """From its 64 hex digits, or from a PEM file."""
    if isinstance(given, str) and re.fullmatch(r"[0-9a-fA-F]{64}", given):
        return Ed25519PublicKey.from_public_bytes(bytes.fromhex(given))
    with suppress(ValueError, UnsupportedAlgorithm):
        key = serialization.load_pem_public_key(read_bytes(given))
        if isinstance(key, Ed25519PublicKey):
            return key
    raise Refused("invalid_key", f"{given} is not an Ed25519 public key. Give the .pub file.")


def in_hex(key: Ed25519PublicKey) -> str:
    return key.public_bytes_raw().hex()


def _create(path: Path) -> None:
    key = Ed25519PrivateKey.generate()
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, serialization.NoEncryption())
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A temporary file is its owner's alone, and a link cannot replace a key that won a race.
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft, suppress(FileExistsError):
        draft.write(secret)
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, path)
        public = key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        path.with_name(f"{path.name}.pub").write_bytes(public)
