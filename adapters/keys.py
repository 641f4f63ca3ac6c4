"""The Ed25519 key that signs checkpoints, as PEM files that OpenSSL reads too."""

import os
import re
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat
from platformdirs import user_config_path

from bythebook.adapters.files import read_bytes
from bythebook.domain.errors import Refused


def default_path() -> Path:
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
