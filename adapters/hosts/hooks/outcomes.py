"""How a tool call ended. Each host says so in its own way, and calls some failures a success.

None means that it is not known, as of a command that went on in the background.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from bythebook.adapters import files
from bythebook.adapters.hosts.hooks.event import Event, is_ours
from bythebook.adapters.hosts.hooks.hosts import CLAUDE_CODE, CODEX, COPILOT, GEMINI, Host
from bythebook.adapters.hosts.payloads import fields, items, text_of, words

_TAIL_BYTES = 4_000_000  # of Codex's transcript, where a call's record also holds its output
_LATE_CALLS = 16
_CUT_OFF = re.compile(r"timed out|connection closed|transport closed|aborted", re.IGNORECASE)
_NOT_MADE = re.compile(r"permission|doesn't want to proceed|denied|blocked", re.IGNORECASE)
_MOVED_TO_THE_BACKGROUND = re.compile(r'MCP tool "[^"]*" .{0,80}\bbackground\b')
_COPILOT_EXIT = re.compile(r"<(?:shellId: \S+ completed|exited) with exit code (-?\d+)>\s*\Z")
_GEMINI_WRAPPER = re.compile(r"\A<untrusted_context>\n|\n</untrusted_context>\Z")
_GEMINI_FAILURE = re.compile(
    r"\n(?:Exit Code|Signal): .*(?:\n(?:Background PIDs|Process Group PGID): .*)*\Z"
)


class Outcome(NamedTuple):
    ok: bool | None
    result: object = None


def outcome(event: Event) -> Outcome:
    if event.name == "PostToolUseFailure":
        was_cut_off = event.fields.get("is_interrupt") or _is_cut_off(event.text("error"))
        return Outcome(None if was_cut_off else False)
    return _READERS[event.host](event)


def our_replies(event: Event) -> list[str]:
    """What our own tools said in the call, or the batch, that has just ended."""
    if event.kind == "after_tool" and event.is_our_tool:
        return [words(outcome(event).result)]
    calls = [each for each in event.each("tool_calls") if is_ours(words(each.get("tool_name")))]
    return [text_of(each.get("tool_response")) for each in calls]


def ended_lately(event: Event) -> Iterator[tuple[str, Callable[[], Outcome | None]]]:
    """The ids of calls that have their results, and how each ended if no hook was told."""
    for call in event.each("tool_calls"):
        yield words(call.get("tool_use_id")), partial(_of_a_batch, call)
    if not event.host.tells_of_failures:
        transcript = event.text("transcript_path")
        for result in islice(_codex_records(transcript, '_call_output"'), _LATE_CALLS):
            call_id = words(result.get("call_id"))
            yield call_id, partial(_of_a_codex_result, transcript, result)


def _of_a_batch(call: Mapping[str, Any]) -> Outcome:
    return Outcome(False if _NOT_MADE.search(text_of(call.get("tool_response"))) else None)


def _of_a_codex_result(transcript: str, result: Mapping[str, Any]) -> Outcome | None:
    """None for a command that goes on. Its hook comes when it ends."""
    if "Process running with session ID" in str(result.get("output"))[:300]:
        return None
    item = _codex_item(transcript, words(result.get("call_id")))
    is_unsure = item.get("status") == "completed" or _is_cut_off(result.get("output"))
    return Outcome(None if is_unsure else False)


def _is_cut_off(error: object) -> bool:
    """Such a call may have had its effect."""
    return bool(_CUT_OFF.search(str(error)[:300]))


def _of_claude_code(event: Event) -> Outcome:
    response = event.fields.get("tool_response")
    got = fields(response)
    goes_on = got.get("backgroundTaskId") or got.get("status") == "async_launched"
    goes_on = goes_on or _MOVED_TO_THE_BACKGROUND.match(text_of(response))
    if goes_on or got.get("interrupted") or event.tool == "Monitor":
        return Outcome(None)
    if event.script:  # it explains an exit code that it does not count as an error, such as grep's
        return Outcome(not got.get("returnCodeInterpretation"), _value(got.get("stdout")))
    return Outcome(True, _value(response))


def _of_codex(event: Event) -> Outcome:
    """Its hook gets a command's output, and only its transcript has the exit code."""
    response = event.fields.get("tool_response")
    status = _codex_item(event.text("transcript_path"), event.call_id).get("status")
    if status is None and event.script:
        return Outcome(None)
    is_ok = status in (None, "completed") and not fields(response).get("isError")
    return Outcome(is_ok, _value(response))


def _of_gemini(event: Event) -> Outcome:
    got = fields(event.fields.get("tool_response"))
    parts = [part.get("text") for part in items(got.get("llmContent"))] or [got.get("llmContent")]
    text = "\n".join(_GEMINI_WRAPPER.sub("", words(part)) for part in parts)
    if _is_cut_off(got.get("error")):
        return Outcome(None)
    if not event.script:
        return Outcome(not got.get("error"), _value(text))
    if not text.startswith("Output: "):  # it was cancelled, or goes on
        return Outcome(None)
    is_ok = not (got.get("error") or _GEMINI_FAILURE.search(text))
    return Outcome(is_ok, _value(got.get("returnDisplay")))


def _of_copilot(event: Event) -> Outcome:
    got = fields(event.fields.get("tool_result"))
    text = words(got.get("text_result_for_llm"))
    if not event.script:
        return Outcome(got.get("result_type") == "success", _value(text))
    ended = _COPILOT_EXIT.search(text)
    return Outcome(ended[1] == "0", _value(text[: ended.start()])) if ended else Outcome(None)


_READERS: dict[Host, Callable[[Event], Outcome]] = {
    CLAUDE_CODE: _of_claude_code,
    CODEX: _of_codex,
    GEMINI: _of_gemini,
    COPILOT: _of_copilot,
}


def _value(response: object) -> object:
    """What the tool returned, out of MCP's envelope, and as data if its text begins with JSON."""
    got = fields(response)
    if got.get("structuredContent"):
        return got["structuredContent"]
    if not (text := text_of(got["content"] if items(got.get("content")) else response)):
        return response
    if text.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            return json.JSONDecoder().raw_decode(text.lstrip())[0]
    return text


def _codex_item(transcript: str, call_id: str) -> Mapping[str, Any]:
    ended = (
        each for each in _codex_records(transcript, call_id) if each["type"] == "item_completed"
    )
    found = (fields(each.get("item")) for each in ended)
    return next((item for item in found if item.get("id") == call_id), {})


def _codex_records(transcript: str, text: str) -> Iterator[Mapping[str, Any]]:
    """The latest that hold the text, newest first."""
    lines = []
    with suppress(OSError, ValueError), files.reading(transcript, regular=True) as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        lines = file.read().split(b"\n")
    for line in reversed(lines):
        if text.encode() in line:
            with suppress(ValueError):  # the first and the last may be torn
                yield {"type": "", **fields(fields(json.loads(line)).get("payload"))}
