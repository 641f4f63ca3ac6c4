"""Text as search terms. They are made here, so that both databases find the same entries.

Indexed terms are stored: after a change to this file, a store's tables must be rebuilt.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

_WORD_CHARACTERS = 40
_INDEXED_BYTES = 200_000  # for each of four columns; a Postgres tsvector holds 1 MiB in all
# Scripts that put no space between words, or join particles to them: Thai, Lao, Myanmar, Khmer,
# kana, Han and Hangul. With no dictionary, their words are found by pairs of characters.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\U00020000-\U000323af"
)
# Accents, Hebrew and Arabic vowel points, and joiners: people leave them out when they search.
_OPTIONAL = "[\xad\u0300-\u036f\u05b0-\u05bc\u064b-\u0652\u200c\u200d\ufe00-\ufe0f]"
_FILLERS = (
    "a an and are as at be by can could do does for from how i in is it me my of on or our "
    "please s should that the this to we what when with you your"
)


def indexed(texts: Iterable[str], also: Iterable[str] = ()) -> str:
    """What goes into one column of the index: each term once, separated by spaces."""
    return " ".join([*also, *present("\n".join(texts))])[:_INDEXED_BYTES]


def of_triggers(terms: Iterable[str]) -> list[str]:
    """Marked, so that matching a message never reads the entries that merely use its words."""
    return [f"zqt{term}" for term in dict.fromkeys(terms)]


def present(text: str) -> list[str]:
    """Every term by which the text can be found."""
    return _spelled(_terms(_words(text), singles=True))


def sought(text: str) -> list[str]:
    """The terms to look for. Words such as "the" count only if there are no others."""
    words, fillers = _words(text), _FILLERS.split()
    return _spelled(_terms([word for word in words if word not in fillers] or words, singles=False))


def _words(text: str) -> list[str]:
    bare = re.sub(_OPTIONAL, "", unicodedata.normalize("NFKD", text).casefold())
    whole = unicodedata.normalize("NFC", bare)
    # Not \w, which would break an Indic word at each of its vowel signs.
    gaps = {ord(c): " " for c in set(whole) if unicodedata.category(c)[0] not in "LMN"}
    return whole.translate(gaps).split()


def _terms(words: Iterable[str], singles: bool) -> Iterator[str]:
    for word in dict.fromkeys(words):
        parts = [word] if word.isascii() else _unspaced().split(word)
        yield from (_stem(part[:_WORD_CHARACTERS]) for part in parts[::2] if part)
        for run in parts[1::2]:
            yield from run if singles or len(run) == 1 else ()
            yield from (run[start : start + 2] for start in range(len(run) - 1))


@cache
def _unspaced() -> re.Pattern[str]:
    """Slow to compile, and most text never needs it."""
    return re.compile(f"([{_UNSPACED}]+)")


@lru_cache(maxsize=4096)
def _stem(word: str) -> str:
    """Drops common English endings, so that rotate, rotates, rotating and rotation are one."""
    word = re.sub(r"(?<=..)ie[sd]$", "y", word)
    word = re.sub(r"(?<=..[^su])s$", "", word)
    word = re.sub(r"(?<=...)(ing|ed)$", "", word)
    word = re.sub(r"(?<=....)(ment|ion)$|(?<=...)e$", "", word)
    return re.sub(r"(?<=..)([bdglmnprt])\1$", r"\1", word)


def _spelled(terms: Iterable[str]) -> list[str]:
    """In ASCII letters and digits, which no locale splits and no query language acts on."""
    return [
        term if term.isascii() else "".join(c if c.isascii() else f"zq{ord(c):x}z" for c in term)
        for term in dict.fromkeys(terms)
    ]
