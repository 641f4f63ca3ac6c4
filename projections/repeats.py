"""Whether a model needs the reminder, or has been told all of it already."""

import re
from collections.abc import Iterable

_HEADING = re.compile(r"PROTOCOL ACTIVE: .*\brun [0-9a-f-]{8,}")
_NEXT = re.compile(r"\bNext: .*")
# The list of steps, and the notes on its length, follow from the replies that the model has had.
_OVERVIEW = re.compile(r"\d+\. \[|\(")


def is_news(reminder: str, history: Iterable[str]) -> bool:
    """Whether to append the reminder to a conversation with these texts, oldest first.

    It is news if they hold no reminder of this run, lack a line of it, or end in other advice.
    """
    told = "\n".join(history)
    return not (
        is_reminded_of_the_run(reminder, [told])
        and _NEXT.findall(told)[-1:] == _NEXT.findall(reminder)[-1:]
        and all(_OVERVIEW.match(line) or line in told for line in reminder.splitlines()[1:])
    )


def is_reminded_of_the_run(reminder: str, history: Iterable[str]) -> bool:
    heading = _HEADING.match(reminder)
    return any((heading[0] if heading else reminder) in text for text in history)
