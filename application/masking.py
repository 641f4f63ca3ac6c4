"""Keeping secrets out of text that is shown or stored.

A command may wrap, colour, quote or cut what it prints. So text is also searched with all such
layout taken out, and a long enough piece of a secret counts as the secret.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote

from bythebook import credentials
from bythebook.credentials import Span
from bythebook.domain import parameters
from bythebook.domain.errors import BrokenChain, Refused, StoreUnavailable
from bythebook.domain.lazy import cached_property

MASK = "***"

_PIECE = 12  # characters; a shorter piece of a secret may be anybody's word
_SHORTEST_LAID_OUT = 6  # a shorter secret is looked for only as it is written
_SHORTEST_TELLING = 4  # less than this says nothing: a flag's value, or the start of any word
_CONTEXT = 4096  # characters, in which a private key fits

_HELD_IN = ("BYTHEBOOK_TOKEN", "BYTHEBOOK_WEBHOOK_SECRET", "PGPASSWORD")
_TOKEN = re.compile(r"btb_[0-9a-f]{12,64}")
_TOKEN_BEGUN = re.compile(r"(?:b|bt|btb|btb_[0-9a-f]{0,11})\Z")
_URL = re.compile(r"\w[\w+.-]*://(?:[^:/@]*(?::(?P<password>[^/]*))?@)?[^/?]*(?P<rest>.*)")
_PASSWORD = re.compile(r"password\s*=\s*(?:'((?:\\.|[^'\\])*)'|([^\s&]+))")

# Spaces and controls, quotes, what stands for a space in a URL, and the rules of a table.
_LAYOUT = dict.fromkeys([*range(0x21), *b"\x7f\xa0\"'\\+|", *range(0x2500, 0x2580)])
_ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\([A-Z])|\\[nrt]|%([0-9a-fA-F]{2})|\\u([0-9a-fA-F]{4})"
)
_ESCAPE_BEGUN = re.compile(r"(?:\x1b(?:\[[0-?]*|\()?|%[0-9a-fA-F]?|\\(?:u[0-9a-fA-F]{0,3})?)\Z")


class Keyring:
    """An engine's secrets: its own credentials, and the secret parameters in its environment.

    `declared` gives the variables that any protocol has as a secret parameter. It asks the store,
    so it is called only once the value of some parameter's variable turns up in a text.
    """

    def __init__(self, db: str, token: str, declared: Callable[[], Collection[str]]) -> None:
        self._own = {*_passwords(db), token}
        self._declared = declared
        self._read: tuple[object, frozenset[str], dict[str, str]] = (None, frozenset(), {})

    def now(self, *more: str) -> "Secrets":
        """These too are secret."""
        # Going through os.environ decodes each name. Comparing the dict behind it costs nothing.
        raw = getattr(os.environ, "_data", os.environ)
        if raw != self._read[0]:
            self._read = dict(raw), *self._from(dict(os.environ))
        _, held, variables = self._read
        if held or variables or more:
            return Secrets(held.union(more), variables, self._declared)
        return _UNDECLARED

    def _from(self, environment: Mapping[str, str]) -> tuple[frozenset[str], dict[str, str]]:
        held = self._own | _passwords(environment.get("BYTHEBOOK_DB", ""))
        held.update(environment.get(name, "") for name in _HELD_IN)
        prefix = parameters.variable("")
        return (
            frozenset(value for value in held if len(value) >= _SHORTEST_TELLING),
            {name: value for name, value in environment.items() if name.startswith(prefix)},
        )


class Secrets:
    """Finds the `values`, those `variables` that are `declared`, and what looks like a secret."""

    def __init__(
        self,
        values: Iterable[str] = (),
        variables: Mapping[str, str] = {},
        declared: Callable[[], Collection[str]] = tuple,
    ) -> None:
        self._known = [(_known(value), "") for value in values if value]
        self._known += [(_known(value), name) for name, value in variables.items() if value]
        self._ask = declared

    @cached_property
    def reach(self) -> int:
        """How much of the text before it a secret needs in order to be found."""
        return _CONTEXT + max((len(known.value) for known, _ in self._known), default=0)

    def mask(self, text: str) -> str:
        return masked(text, spans) if (spans := self.spans(text)) else text

    def mask_sure(self, text: str) -> str:
        """For text that a wrong guess would spoil."""
        return masked(text, self.spans(text, guess=False))

    def mask_data(self, value: Any, is_secret: bool = False) -> Any:
        """JSON-like data, in which a key such as `password` also marks what is under it."""
        if isinstance(value, str) and not is_secret:
            return self.mask(value)
        if isinstance(value, Mapping):
            is_pair = credentials.is_name(str(value.get("name", "")))  # as headers may be listed
            return {
                self.mask_data(key): self.mask_data(
                    each,
                    is_secret
                    or credentials.is_under(str(key), each)
                    or (is_pair and key == "value"),
                )
                for key, each in value.items()
            }
        if isinstance(value, list | tuple):
            is_pair = (
                len(value) == 2
                and isinstance(value[0], str)
                and "-" in value[0][1:]
                and credentials.is_name(value[0])
            )
            return [
                self.mask_data(
                    each, is_secret or _is_secret_option(before) or (is_pair and bool(before))
                )
                for before, each in zip([None, *value], value, strict=False)
            ]
        if is_secret and credentials.is_value(str(value)):
            return MASK
        return self.mask(value) if isinstance(value, str) else value

    def found_in(self, text: str) -> bool:
        """Whether it surely holds one."""
        return bool(self.spans(text, guess=False))

    def spans(self, text: str, guess: bool = True) -> list[Span]:
        """Where they are, in order. Those that touch are one."""
        if not (has_sign := credentials.may_be_in(text)) and not self._known:
            return []
        bare = _bare(text)
        found, laid_out = [], [token.span() for token in _TOKEN.finditer(bare)]
        for known, variable in self._known:
            written, pieces = known.written_in(text), known.pieces_in(bare)
            if (written or pieces) and self._counts(variable):
                found += written
                laid_out += pieces
        if laid_out:
            places = _places(text)
            found += [(places[start][0], places[end - 1][1]) for start, end in laid_out]
        found += credentials.spans(text, guess) if has_sign else ()
        joined: list[Span] = []
        for start, end in sorted(found):
            if joined and start <= joined[-1][1]:
                joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
            else:
                joined.append((start, end))
        return joined

    def undecided(self, text: str) -> int:
        """Where an ending begins that more text could make into a known secret."""
        secrets = [known for known, variable in self._known if self._counts(variable)]
        start = max(len(text) - self.reach, 0)
        tail = _ESCAPE_BEGUN.sub("", text[start:])
        cut = len(text) if text.endswith("%") else start + len(tail)
        bare = _bare(tail)
        token = _TOKEN_BEGUN.search(bare)
        lengths = [_begun(bare, form[:least]) for each in secrets for form, least in each.forms]
        if length := max([len(token[0]) if token else 0, *lengths]):
            places = _places(tail)
            # A line or a prompt that merely ends in a secret's first letter is not kept waiting.
            if length >= _SHORTEST_TELLING or places[-1][1] == len(tail):
                cut = start + places[-length][0]
        return min([cut, *(len(text) - _begun(text, each.value) for each in secrets)])

    def _counts(self, variable: str) -> bool:
        return not variable or self._declared is None or variable in self._declared

    @cached_property
    def _declared(self) -> Collection[str] | None:
        """None if the store cannot say, and then every variable counts."""
        with suppress(BrokenChain, Refused, StoreUnavailable):
            return self._ask()
        return None


class _Known:
    def __init__(self, value: str) -> None:
        self.value = value
        self.forms = set(_bare_forms(value))

    def written_in(self, text: str) -> list[Span]:
        return [(at, at + len(self.value)) for at in _finds(text, self.value)]

    def pieces_in(self, bare: str) -> list[Span]:
        return [span for form, least in self.forms for span in _shared(bare, form, least)]


_known = lru_cache(maxsize=256)(_Known)
_UNDECLARED = Secrets()


def _is_secret_option(item: object) -> bool:
    return isinstance(item, str) and item.startswith("--") and credentials.is_name(item)


def masked(text: str, spans: Iterable[Span]) -> str:
    pieces, at = [], 0
    for start, end in spans:
        pieces.append(text[at:start])
        at = end
    return MASK.join([*pieces, text[at:]])


def _passwords(url: str) -> set[str]:
    found = [quoted or plain for quoted, plain in _PASSWORD.findall(url)]
    if (parts := _URL.match(url)) and parts["password"]:
        found.append(parts["password"])
    return {form for password in found for form in (password, unquote(password))}


def _bare_forms(secret: str) -> Iterator[tuple[str, int]]:
    """What to look for, each with the length of the shortest piece that counts."""
    parts = {secret, *secret.splitlines()}
    if url := _URL.fullmatch(secret):  # whose scheme and host are in much harmless text
        yield _bare(secret), len(_bare(secret))
        parts = _passwords(secret) | ({url["rest"]} if len(url["rest"]) >= _PIECE else set())
    for part in parts:
        forms = {_bare(part), part.translate(_LAYOUT)}
        with suppress(UnicodeEncodeError):
            forms.add(_bare(quote(part)))
        yield from ((f, min(len(f), _PIECE)) for f in forms if len(f) >= _SHORTEST_LAID_OUT)


def _bare(text: str) -> str:
    return _ESCAPE.sub(_unescaped, text).translate(_LAYOUT)


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(code, 16)) if (code := escape[1] or escape[2]) else ""


def _places(text: str) -> list[Span]:
    """Where each character of `_bare(text)` came from."""
    places: list[Span] = []
    at = 0
    for escape in [*_ESCAPE.finditer(text), None]:
        end = escape.start() if escape else len(text)
        places += [(i, i + 1) for i in range(at, end) if ord(text[i]) not in _LAYOUT]
        if escape:
            places += [escape.span()] * len(_unescaped(escape).translate(_LAYOUT))
            at = escape.end()
    return places


def _shared(text: str, secret: str, least: int) -> Iterator[Span]:
    """Stretches of `least` characters that are in both.

    Each holds one of the secret's whole half-stretches, so only those are searched for.
    """
    half = least // 2
    for anchor in {secret[at : at + half] for at in range(0, len(secret) - half + 1, half)}:
        for at in _finds(text, anchor):
            for start in range(max(at + half - least, 0), min(at, len(text) - least) + 1):
                if text[start : start + least] in secret:
                    yield start, start + least


def _finds(text: str, piece: str) -> Iterator[int]:
    at = -1
    while (at := text.find(piece, at + 1)) >= 0:
        yield at


def _begun(text: str, secret: str) -> int:
    """How much of the secret, short of all, the text ends with."""
    tail = text[max(len(text) - len(secret) + 1, 0) :]
    return next(
        (len(tail) - at for at in _finds(tail, secret[0]) if secret.startswith(tail[at:])), 0
    )
