"""The engine's words, where they are meant for an agent or a terminal, put for a page."""

import re

from bythebook.domain.errors import Refused
from bythebook.domain.text import one_line

_BY_CODE = {
    "held": "This waits for a person. Answer the hold below, then do it again.",
    "stale_proposal": (
        "The entry got a new version while you were reading, so nothing was accepted. The changes "
        "below are now against that version: read them again."
    ),
    "stale_version": (
        "The entry got a new version while you were writing. Read what yours would undo, and "
        "confirm it under the text."
    ),
}
_SENTENCE_END = re.compile(r"(?<=\.) +(?=[A-Z`])")
_FOR_A_TERMINAL = re.compile(r"`bythebook |(?<![\w-])--[a-z]")
_SUGGESTED_COMMAND = re.compile(r"(?<=`)bythebook [^`\n]+(?=`)")


def quoted(text: str) -> str:
    return f"“{one_line(text, 150)}”"


def for_a_person(refusal: Refused) -> str:
    return _BY_CODE.get(refusal.code, refusal.message)


def with_store(message: str, db_option: str) -> str:
    """Without it, a command that a message suggests would open another store."""
    return _SUGGESTED_COMMAND.sub(lambda command: f"{command[0]} {db_option}", message)


def fix_in_the_editor(fix: str) -> str:
    """The editor's Convert stands in for the commands and flags that `lint` suggests."""
    sentences = _SENTENCE_END.split(fix)
    kept = [each for each in sentences if not _FOR_A_TERMINAL.search(each)]
    return fix if kept == sentences else " ".join([*kept, "Convert it, below, to correct it here."])
