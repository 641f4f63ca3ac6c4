"""Whether a call's arguments or result include what a pattern gives."""

import json
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal

from bythebook.domain.calls import globs
from bythebook.domain.calls.globs import Values
from bythebook.domain.text import maybe_json

_OPPOSITES = {True: ("false", "no", "off", "0"), False: ("true", "yes", "on", "1")}


def includes(given: object, wanted: object, values: Values, *, exact: bool) -> bool:
    """Surely. A list must be equal if `exact`, and otherwise may hold more."""
    found = maybe_json(given)
    if isinstance(wanted, Mapping):
        return isinstance(found, dict) and all(
            key in found and includes(found[key], each, values, exact=exact)
            for key, each in wanted.items()
        )
    if isinstance(wanted, list | tuple):
        if not isinstance(found, list) or ((exact or not wanted) and len(found) != len(wanted)):
            return False
        return all(
            any(
                includes(item, each, values, exact=exact)
                for item in ([found[at]] if exact else found)
            )
            for at, each in enumerate(wanted)
        )
    glob = globs.filled(_text(wanted), values)
    if isinstance(given, float | Decimal) or isinstance(wanted, float):
        with suppress(ArithmeticError):
            return Decimal(_text(given)) == Decimal(glob)
    return globs.matches(glob, _text(given))


def may_include(given: object, wanted: object, values: Values) -> bool:
    """False only if it plainly has another value. A tool may have a default, or convert a type."""
    found = maybe_json(given)
    if isinstance(wanted, Mapping) and isinstance(found, dict):
        return all(may_include(found.get(key), each, values) for key, each in wanted.items())
    if isinstance(wanted, list | tuple):
        return any(may_include(given, each, values) for each in wanted) if wanted else not found
    if isinstance(found, list):
        return not found or any(may_include(each, wanted, values) for each in found)
    text, glob = _text(given).strip().casefold(), globs.filled(_text(wanted), values).casefold()
    if isinstance(wanted, bool):
        return text not in _OPPOSITES[wanted]
    with suppress(ArithmeticError):
        return Decimal(text.lstrip("#")) == Decimal(glob)
    is_comparable = isinstance(wanted, str) and (
        isinstance(given, str) or (type(given) in (int, float) and not globs.is_literal(glob))
    )
    if given is None or not text or not (is_comparable or wanted is None):
        return True
    return any(globs.matches(glob, each.strip()) for each in [text, *text.split(",")])


def _text(value: object) -> str:
    """Models send 77 and true as readily as "77" and "true"."""
    return json.dumps(value) if value is None or isinstance(value, bool) else str(value)
