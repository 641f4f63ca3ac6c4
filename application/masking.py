"""Keeping secrets out of text that is shown or stored.

A command may wrap, colour, quote or cut what it prints. So text is also searched with all such
layout taken out, and a long enough piece of a secret counts as the secret.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from urllib.parse import quote, unquote

from bythebook.domain import parameters

MASK = "***"

Span = tuple[int, int]

_PIECE = 12  # characters; a shorter piece of a secret may be anybody's word
_SHORTEST_LAID_OUT = 6  # a shorter secret is looked for only as it is written
_SHORTEST_TELLING = 4  # less than this says nothing: a flag's value, or the start of any word

_STORE = b"BYTHEBOOK_DB"
_HELD_IN = (  # variables whose names begin so
    parameters.variable("").encode(),
    *(b"BYTHEBOOK_TOKEN", b"BYTHEBOOK_WEBHOOK_SECRET", b"PGPASSWORD", _STORE),
)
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

_remembered: set[str] = set()


def remember_url(url: str) -> None:
    """From now on, this process masks the password in a store's URL or connection string."""
    _remembered.update(_passwords(url))


def secrets(*more: str) -> "Secrets":
    """These, and every secret that the process holds now."""
    # Only a secret parameter is read from the environment, whichever protocol declares it.
    # Every command comes here, and the names are quicker to go through as bytes.
    names = [name for name in os.environb if name.startswith(_HELD_IN)]
    held = [*_remembered]
    for name, value in ((name, os.fsdecode(os.environb.get(name, b""))) for name in names):
        held += _passwords(value) if name == _STORE else [value]
    return _secrets(frozenset([*more, *(v for v in held if len(v) >= _SHORTEST_TELLING)]))


class Secrets:
    def __init__(self, values: Iterable[str]) -> None:
        self._written = {value for value in values if value}
        self._bare = {form for value in self._written for form in _bare_forms(value)}
        self.reach = 1024 + max(map(len, self._written), default=0)  # the context that one needs

    def mask(self, text: str) -> str:
        return masked(text, self.spans(text))

    def found_in(self, text: str) -> bool:
        return bool(self.spans(text))

    def spans(self, text: str) -> list[Span]:
        """Where they are, in order. Those that touch are one."""
        bare = _bare(text)
        found = [token.span() for token in _TOKEN.finditer(bare)]
        found += [span for form, least in self._bare for span in _shared(bare, form, least)]
        if found:
            places = _places(text)
            found = [(places[start][0], places[end - 1][1]) for start, end in found]
        found += [(at, at + len(each)) for each in self._written for at in _finds(text, each)]
        joined: list[Span] = []
        for start, end in sorted(found):
            if joined and start <= joined[-1][1]:
                joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
            else:
                joined.append((start, end))
        return joined

    def undecided(self, text: str) -> int:
        """Where an ending begins that more text could make into a secret."""
        start = max(len(text) - self.reach, 0)
        tail = _ESCAPE_BEGUN.sub("", text[start:])
        cut = len(text) if text.endswith("%") else start + len(tail)
        bare, token = _bare(tail), _TOKEN_BEGUN.search(_bare(tail))
        lengths = [_begun(bare, form[:least]) for form, least in self._bare]
        if length := max([len(token[0]) if token else 0, *lengths]):
            places = _places(tail)
            # A line or a prompt that merely ends in a secret's first letter is not kept waiting.
            if length >= _SHORTEST_TELLING or places[-1][1] == len(tail):
                cut = start + places[-length][0]
        return min([cut, *(len(text) - _begun(text, each) for each in self._written)])


_secrets = lru_cache(maxsize=8)(Secrets)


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
