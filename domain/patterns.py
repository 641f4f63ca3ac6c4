"""Matching a parameter's pattern in bounded time, since an agent picks the values.

The syntax is that of Python's `re`, which cannot be stopped once it backtracks. The `regex`
package reads the same syntax, and takes a timeout.
"""

import re

SECONDS = 0.1  # of processor time; a sound pattern takes 2 ms on the longest value
LARGEST = 20_000

_TOKEN = re.compile(r"(?s)\\.|\[\^?\]?(?:\\.|[^]\\])*+\]|\{(\d{1,10})(?:,\d*)?\}|.")


def matches(pattern: str, value: str) -> bool:
    """Whether all of the value matches. Raises `TimeoutError` if that cannot be told in time."""
    import regex  # slow to import, and most protocols have no pattern

    # The clock is the whole process's, so other threads are kept from running it down.
    return regex.fullmatch(pattern, value, timeout=SECONDS, concurrent=False) is not None


def is_too_large(pattern: str) -> bool:
    """Compiling has no timeout, and writes each repeat out as often as it must match."""
    groups, last = [0], 0  # the size of each open group so far, and of the latest item
    for token in _TOKEN.finditer(pattern[: LARGEST + 1]):
        if token[0] == "(":
            groups.append(0)
        elif token[0] == ")" and len(groups) > 1:
            last = groups.pop()
            groups[-1] += last
        else:
            is_repeat = token[1] or token[0] == "+"
            last = last * int(token[1] or 1) if is_repeat else 1
            groups[-1] += last
        if groups[-1] > LARGEST:
            return True
    return len(pattern) > LARGEST
