"""The passages of an original that a rewritten document does not seem to carry.

Only words are compared, so this shows a reviewer where to look, and proves nothing.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from bythebook.domain.documents import Binding, Document, Protocol, Step
from bythebook.projections import keys, search_terms

_SHARE_OF_WORDS = 0.6  # of a passage, that one place in the new document must have
_MOST_PLACES = 200  # a word that is in more than these tells no place from another

_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)
_FENCED = re.compile(r"^ *(?:```|~~~).*\n?", re.MULTILINE)
_MARKER = r" *(?:[-+*]|(?:[0-9]+|#)[.)]) +(?:\[[ xX]\] *)?"
_BREAK = re.compile(rf"(?:\A|\n){_MARKER}|\n *(?:[=~^-]{{3,}} *)?(?=\n)|\n(?= *[#|])")
_HEADING = re.compile(r"^(#{1,6} .*)", re.MULTILINE)
_SENTENCE_BREAK = re.compile(r"(?<=\D[.!?])\s+(?=[^a-z])|(?<=\u3002)")
_NOT_WORDING = re.compile(r"\]\([^()\s]*\)|^#+ \W*(?:\w+ )?[0-9.]+")  # a link, a heading's number
# A passage changes its meaning without these, however many of its other words are kept.
_QUALIFIERS = (
    re.compile(r"\b(?:not|no|never|don.t|avoid|without|forbids|unlocks)\b", re.IGNORECASE),
    re.compile(r"\b(?:if|only|unless|when|until|unlocks|approval)\b", re.IGNORECASE),
)


def not_carried(original: str, document: Document) -> list[str]:
    """A passage is carried if one place has most of its words, its numbers and its qualifiers."""
    places = list(_places(document))
    index = defaultdict(list)
    for number, place in enumerate(places):
        for mark in {*search_terms.present(place), *_qualifiers(place)}:
            index[mark].append(number)

    def is_carried(passage: str) -> bool:
        words = search_terms.sought(_NOT_WORDING.sub(" ", passage))
        needed = [*filter(str.isdigit, words), *_qualifiers(passage)]
        common = {mark for mark in (*words, *needed) if len(index[mark]) > _MOST_PLACES}
        hits = Counter(place for word in words if word not in common for place in index[word])
        fits = set(hits).intersection(*(index[mark] for mark in needed if mark not in common))
        best = max((hits[place] for place in fits), default=0)
        return best + len(common.intersection(words)) >= _SHARE_OF_WORDS * len(words)

    return [passage for passage in dict.fromkeys(_passages(original)) if not is_carried(passage)]


def _passages(text: str) -> Iterator[str]:
    """Each sentence, list item and line of code. A heading counts only if it sets a condition."""
    parts = _FENCED.split(_FRONT_MATTER.sub("", text.replace("\r\n", "\n")))
    for number, part in enumerate(parts):
        if number % 2:
            yield from filter(None, map(str.strip, part.splitlines()))
            continue
        for block in _BREAK.split(_HEADING.sub(r"\1\n", part)):
            line = " ".join(block.split())
            if not line.startswith("#") or _qualifiers(line):
                yield from filter(None, _SENTENCE_BREAK.split(line))


def _qualifiers(text: str) -> list[str]:
    return [pattern.pattern for pattern in _QUALIFIERS if pattern.search(text)]


def _places(document: Document) -> Iterator[str]:
    for name, key in keys.of(document).items():
        texts = key.value.split("\n\n") if isinstance(key.value, str) else key.value
        yield from (f"{name} {text}" for text in texts)
    yield from map(keys.inline, document.rules) if isinstance(document, Binding) else ()
    if isinstance(document, Protocol):
        for name, parameter in document.params.items():
            yield " ".join([name, *(key.inline for key in keys.of(parameter).values())])
        yield from _steps([*document.steps, *document.post_checks], "")
        yield from _steps(document.on_failure, "if it fails, roll back")


def _steps(steps: Sequence[Step], around: str) -> Iterator[str]:
    """The title and the condition of a step also hold for those inside it."""
    for step in steps:
        texts = {name: f"{name} {key.inline}" for name, key in keys.of(step).items()}
        yield " ".join([around, *texts.values()])
        heading = [
            text for name, text in texts.items() if name.partition(".")[0] in ("title", "if")
        ]
        inside = " ".join([around, *heading])
        yield from _steps([*step.steps, *step.one_of], inside)
        yield from _steps([step.undo] if step.undo else [], f"{inside} if it fails, roll back")
