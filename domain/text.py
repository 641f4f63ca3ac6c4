"""Keeping users' text as text when it is set among our own lines."""

import json
import re
from contextlib import suppress
from decimal import Decimal

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_JSON_BEGINS = re.compile(r'\s*[{["\d\-tfnNI]')  # an exception costs far more than this
_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")
_C1_CONTROL = re.compile(r"[\x7f-\x9f]")


def printable(text: str) -> str:
    """The text with its line breaks and tabs, and every other control character made visible."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def printable_json(text: str) -> str:
    """JSON lets some control characters through, and a terminal acts on them."""
    return _C1_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def one_line(text: str, width: int = 200) -> str:
    """The text on a single line of at most `width` characters, so that it cannot forge another."""
    line = text if text.isprintable() else printable(" ".join(text.split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def quoted(text: str) -> str:
    """The text with every line marked as somebody else's."""
    return "\n".join(f"  | {line}" for line in printable(text).splitlines())


def encodable(text: str) -> str:
    """The text with `?` for each half of a surrogate pair, which UTF-8 cannot hold."""
    return text.encode(errors="replace").decode()


def as_number(value: object) -> Decimal | None:
    """The finite number that the value is, or that a tool would read it as."""
    with suppress(ArithmeticError):
        if type(value) in (str, int, float) and (number := Decimal(str(value))).is_finite():
            return number
    return None


def as_text(value: object) -> str:
    """7, 7.0 and "7" are one, as a model sends any of them."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True, default=str)


def one_spelling(value: object) -> str:
    """A tool may take 100, "0100" and " 100.0" for one id, so limits and facts must too."""
    if isinstance(value, list):
        return str([*map(one_spelling, value)])
    text = as_text(value).strip().casefold()
    text = text.replace("-", "") if _UUID.fullmatch(text) else text
    number = as_number(text) if len(text) <= 200 and "e" not in text else None
    return str(int(number)) if number is not None and number == int(number) else text


def maybe_json(value: object) -> object:
    """The data that the value spells if it is JSON text, and otherwise the value itself."""
    if isinstance(value, bytes) or (isinstance(value, str) and _JSON_BEGINS.match(value)):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
