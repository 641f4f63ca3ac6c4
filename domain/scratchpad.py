"""An agent's notes to its later self.

They have a stream of their own, so that no snapshot of a busy plan repeats them.
"""

from typing import Annotated, NamedTuple

from bythebook.domain.errors import Refused
from bythebook.domain.events import (
    Aggregate,
    Decision,
    Erasable,
    Event,
    EventMetadata,
    FreeText,
    derived_id,
)

MOST_BYTES = 24_000


class Notes(NamedTuple):
    text: str = ""


SCRATCHPAD = Aggregate("Scratchpad", Notes, Notes())


def scratchpad_id(plan_id: str) -> str:
    return derived_id("scratchpad", plan_id)


class Written(Event, topic="Scratchpad.Written"):
    """The agent has replaced its notes."""

    text: FreeText

    def mutate(self, _: Notes) -> Notes:
        return Notes(self.text)


class Appended(Event, topic="Scratchpad.Appended"):
    """The agent has added to its notes."""

    text: Annotated[str, Erasable("")]

    def mutate(self, notes: Notes) -> Notes:
        return Notes(notes.text + self.text)


class Cleared(Event, topic="Scratchpad.Cleared"):
    """The agent has emptied its notes."""

    def mutate(self, _: Notes) -> Notes:
        return Notes()


def write(notes: Notes, text: str, metadata: EventMetadata) -> Decision:
    """Models often send the old text back with a line added. Only that line is stored."""
    size = len(text.encode())
    if size > MOST_BYTES:
        raise Refused(
            "too_large",
            f"The scratchpad would hold {size:,} bytes; the limit is {MOST_BYTES:,}. Write a "
            "shorter version, and keep long material in a file.",
        )
    if text == notes.text:
        return
    if not text:
        yield Cleared(**metadata)
    elif notes.text and text.startswith(notes.text):
        yield Appended(**metadata, text=text.removeprefix(notes.text))
    else:
        yield Written(**metadata, text=text)
