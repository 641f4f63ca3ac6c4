"""Finding the conversations in a file of JSON, or of JSON lines."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from bythebook.adapters import files
from bythebook.adapters.hosts.payloads import fields, items
from bythebook.domain.errors import Refused
from bythebook.domain.text import one_line

Record = dict[str, Any]  # a message, an item, or a line of a host's transcript

_LISTS = ("messages", "input", "output")  # where a request or a response has them
_MOST_MIB = 256
_SPACE = re.compile(r"\s*")


def conversations(path: str) -> list[list[Record]]:
    """A file is one conversation, unless it holds several lists of messages."""
    content = _content(path)
    values = list(_values(path, content.decode(json.detect_encoding(content), "replace")))
    if len(values) == 1 and isinstance(values[0], list):
        values = values[0]
    found = [listed for listed in map(_listed, values) if listed] or [items(values)]
    if values and not any("role" in r or "type" in r for each in found for r in each):
        raise _unreadable(path, "It has no message with a `role` or a `type`.")
    return found


def _content(path: str) -> bytes:
    with files.explaining_errors(), files.reading(path) as file:
        pieces = list(islice(iter(lambda: file.read(2**20), b""), _MOST_MIB + 1))
    if len(pieces) > _MOST_MIB:
        cause = f"{one_line(path)} is larger than {_MOST_MIB} MiB."
        raise Refused("too_large", f"{cause} Split it into several files.")
    return b"".join(pieces)


def _values(path: str, text: str) -> Iterator[object]:
    decoder, at, count = json.JSONDecoder(), 0, 0
    while (at := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            if count and "\n" not in text[at:]:
                return  # a transcript's last line, which is still being written
            line = getattr(error, "lineno", text.count("\n", 0, at) + 1)
            raise _unreadable(path, f"Line {line} is not JSON.") from None
        count += 1
        yield value


def _listed(value: object) -> list[Record]:
    whole = {} if "call_id" in fields(value) else fields(value)  # a call's output is no response
    return items(value) or [record for key in _LISTS for record in items(whole.get(key))]


def _unreadable(path: str, cause: str) -> Refused:
    return Refused(
        "invalid_argument",
        f"{one_line(path)} is not a conversation. {cause} Give a list of OpenAI's or Anthropic's "
        "messages, or a transcript of Claude Code or Codex.",
    )
