"""How much the engine takes, and the checks that text passes on its way in."""

import re

from bythebook.domain.errors import Refused

DOCUMENT_BYTES = 1024 * 1024
DOCUMENT_DEPTH = 32
PROTOCOL_STEPS = 1_000
PLAN_STEPS = 10_000
NOTE_BYTES = 64 * 1024
NAME_CHARACTERS = 200
OUTPUT_BYTES = 16 * 1024
SHELL_LINE_BYTES = 128 * 1024  # Linux passes no longer one to a shell
SHELL_LINE_WORDS = 30_000

FIELD_NAME = re.compile(r"[\w.-]{1,200}")

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def note(text: object, what: str) -> str:
    """Free text, such as a validation note, a report or a reason. It may be empty."""
    if (size := size_of(text, what)) > NOTE_BYTES:
        raise Refused(
            "too_large",
            f"The {what} is {size:,} bytes; the limit is {NOTE_BYTES:,} (64 KiB). Shorten it.",
        )
    assert isinstance(text, str)
    return text


def size_of(text: object, what: str) -> int:
    """In UTF-8 bytes."""
    if not isinstance(text, str):
        raise Refused("invalid_argument", f"The {what} must be text, not {type(text).__name__}.")
    try:
        return len(text.encode())
    except UnicodeEncodeError:
        raise Refused(
            "invalid_argument", f"The {what} is not valid Unicode. Send it as UTF-8."
        ) from None


def name(text: object, what: str) -> str:
    """An identifier, such as a session id or a user: one short line that is not blank."""
    if not isinstance(text, str) or not text.strip():
        raise Refused("invalid_argument", f"The {what} must be text that is not blank.")
    if len(text) > NAME_CHARACTERS:
        raise Refused(
            "too_large",
            f"The {what} has {len(text):,} characters; the limit is {NAME_CHARACTERS}. Shorten it.",
        )
    if _UNPRINTABLE.search(text):
        raise Refused("invalid_argument", f"The {what} must be one line of printable text.")
    return text


def field(text: object) -> str:
    """The name of a field. It is stored for good, so it must be a name and not free text."""
    if not isinstance(text, str) or not FIELD_NAME.fullmatch(text):
        raise Refused("invalid_argument", "A field's name is 1 to 200 letters, digits, _, - and .")
    return text
