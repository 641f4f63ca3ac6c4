"""How a tool call ended. Each host says so in its own way, and calls some failures a success.

None means that it is not known.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from bythebook.adapters import files
from bythebook.adapters.hosts.claude_code.messages import read_notices
from bythebook.adapters.hosts.claude_code.transcripts import read_transcript
from bythebook.adapters.hosts.endings import after_exit, after_failure
from bythebook.adapters.hosts.hooks.event import Event, is_ours
from bythebook.adapters.hosts.hooks.hosts import CLAUDE_CODE, CODEX, COPILOT, GEMINI, Host
from bythebook.adapters.hosts.payloads import fields, items, text_of, words
from bythebook.domain.calls import results

_TAIL_BYTES = 4_000_000  # of a transcript, where a call's record also holds its output
_LATE_CALLS = 16
# Of a call that the user stopped half way, Claude Code says what it says of one that was declined.
_MAYBE_MADE = re.compile(r"doesn't want to proceed|interrupted", re.IGNORECASE)
_NOT_MADE = re.compile(r"permission|denied|blocked|rejected by|\A\[bythebook\] ", re.IGNORECASE)
_DECLINED_ON_GEMINI = re.compile(r"Reason: User denied execution|denied by policy")
_EXIT_CODE = re.compile(r"(?:\AExit code|\nExit Code:|exited with code) (-?\d{1,9})")
_MOVED_TO_THE_BACKGROUND = re.compile(r'MCP tool "[^"]*" .{0,80}\bbackground\b')
_COPILOT_EXIT = re.compile(r"<(?:shellId: (\S+) completed|exited) with exit code (-?\d+)>\s*\Z")
_COPILOT_GOES_ON = re.compile(r"<command [^<>]*shellId: ([^\s>]+)[^<>]*>\s*\Z")
_GEMINI_WRAPPER = re.compile(r"\A<untrusted_context>\n|\n</untrusted_context>\Z")
_GEMINI_FAILURE = re.compile(
    r"\n(?:Exit Code|Signal): .*(?:\n(?:Background PIDs|Process Group PGID): .*)*\Z"
)


class CallEnd(NamedTuple):
    ok: bool | None
    result: object = None
    made: bool = True
    goes_on: str = ""  # the host's name for a command that it will tell the end of later


NOT_MADE = CallEnd(False, made=False)
TOLD_AGAIN = CallEnd(None)  # Gemini CLI asks the user to widen its sandbox, and tries once more


def outcome(event: Event) -> CallEnd:
    if event.name == "PostToolUseFailure":
        return CallEnd(None if event.fields.get("is_interrupt") else _failed(event.text("error")))
    return _READERS[event.host](event)


def our_replies(event: Event) -> list[str]:
    """What our own tools said in the call, or the batch, that has just ended."""
    if event.kind == "after_tool" and event.is_our_tool:
        return [words(results.data(outcome(event).result))]
    calls = [each for each in event.each("tool_calls") if is_ours(words(each.get("tool_name")))]
    return [text_of(each.get("tool_response")) for each in calls]


def ended_lately(event: Event) -> Iterator[tuple[Event, Callable[[str], CallEnd | None]]]:
    """Calls that have their results, and how each ended, given when it began, if no hook heard."""
    transcript = event.text("transcript_path")
    for call in event.each("tool_calls"):
        yield event.of_call(call), partial(_of_a_batch, call)
    if event.host is CODEX:
        for result in islice(_codex_records(transcript, '_call_output"'), _LATE_CALLS):
            call = {"tool_use_id": result.get("call_id")}
            yield event.of_call(call), partial(_of_a_codex_result, transcript, result)
    if event.host is GEMINI:
        lines = islice(_records(transcript, '"toolCalls"'), _LATE_CALLS)
        for made in (each for line in lines for each in items(line.get("toolCalls"))):
            call = {"tool_name": made.get("name"), "tool_input": made.get("args")}
            yield event.of_call(call), partial(_of_a_gemini_record, made)


def ended_in_the_background(event: Event) -> Iterator[tuple[str, CallEnd]]:
    """Commands, by what `goes_on` was."""
    if event.host is CLAUDE_CODE and not event.tool:  # a notice may reach only the transcript
        told = read_notices(event.text("prompt")), read_transcript(event.text("transcript_path"))
        for report in (each for each in chain(*told) if each.kind == "notice"):
            found = re.search(r"exit code (-?\d+)\)?\Z", report.summary)
            code = int(found[1]) if found else 0 if report.status == "completed" else None
            yield report.ref, CallEnd(after_exit(code))
    text = words(fields(event.fields.get("tool_result")).get("text_result_for_llm"))
    if event.tool in ("Bash", "read_bash", "write_bash") and (ended := _COPILOT_EXIT.search(text)):
        shell = ended[1] or words(fields(event.arguments).get("shellId"))
        # A new command in a shell of the same name says nothing of the old one.
        yield shell, CallEnd(None) if event.tool == "Bash" else _exited(ended)


def _of_a_batch(call: Mapping[str, Any], _: str) -> CallEnd:
    said = text_of(call.get("tool_response"))
    return NOT_MADE if _NOT_MADE.search(said) and not _MAYBE_MADE.search(said) else CallEnd(None)


def _of_a_codex_result(transcript: str, result: Mapping[str, Any], _: str) -> CallEnd | None:
    """None for a command that goes on. Its hook comes when it ends."""
    if "Process running with session ID" in (said := str(result.get("output")))[:300]:
        return None
    if "rejected by user" in said[:100]:
        return NOT_MADE
    item = _codex_item(transcript, words(result.get("call_id")))
    return CallEnd(None if item.get("status") == "completed" else _failed(said))


def _of_a_gemini_record(made: Mapping[str, Any], began: str) -> CallEnd | None:
    """Calls have no ids here, so a record from before the call began is of an earlier one."""
    is_over = made.get("status") in ("cancelled", "error")
    if not is_over or words(made.get("timestamp"))[: len(began)] < began:
        return None
    return NOT_MADE if _DECLINED_ON_GEMINI.search(str(made.get("result"))[:400]) else CallEnd(None)


def _failed(said: str) -> bool | None:
    code = _EXIT_CODE.search(said)
    return after_exit(int(code[1]) or 1, said) if code else after_failure(said)


def _of_claude_code(event: Event) -> CallEnd:
    response = event.fields.get("tool_response")
    got = fields(response)
    if task := words(got.get("backgroundTaskId")):
        return CallEnd(None, goes_on=task)
    is_moved = got.get("status") == "async_launched" or _MOVED_TO_THE_BACKGROUND.match(
        text_of(response)
    )
    if is_moved or got.get("interrupted") or event.tool == "Monitor":
        return CallEnd(None)
    if event.script:  # it explains an exit code that it does not count as an error, such as grep's
        return CallEnd(not got.get("returnCodeInterpretation"), _value(got.get("stdout")))
    return CallEnd(True, _value(response))


def _of_codex(event: Event) -> CallEnd:
    """Its hook gets a command's output, and only its transcript has the exit code."""
    response = event.fields.get("tool_response")
    item = _codex_item(event.text("transcript_path"), event.call_id)
    if event.script and item.get("status") != "completed":
        return CallEnd(after_exit(item.get("exit_code", 1 if item else None) or None, response))
    is_ok = item.get("status") in (None, "completed") and not fields(response).get("isError")
    return CallEnd(is_ok or after_failure(response), _value(results.data(response)))


def _of_gemini(event: Event) -> CallEnd:
    got = fields(event.fields.get("tool_response"))
    parts = [part.get("text") for part in items(got.get("llmContent"))] or [got.get("llmContent")]
    text = "\n".join(_GEMINI_WRAPPER.sub("", words(part)) for part in parts)
    if fields(error := got.get("error")).get("type") == "sandbox_expansion_required":
        return TOLD_AGAIN
    if not event.script:
        return CallEnd(not error or after_failure(error), _value(text))
    if not text.startswith("Output: ") or "\nSignal: " in text[-200:]:  # it was stopped, or goes on
        return CallEnd(None)
    is_ok = not (error or _GEMINI_FAILURE.search(text)) or _failed(f"{text}\n{error or ''}")
    return CallEnd(is_ok, _value(got.get("returnDisplay")))


def _of_copilot(event: Event) -> CallEnd:
    got = fields(event.fields.get("tool_result"))
    text = words(got.get("text_result_for_llm"))
    if event.host.tools.get(event.tool) != "Bash":
        return CallEnd(got.get("result_type") == "success" or after_failure(text), _value(text))
    if not event.script:  # it typed into another command, whose exit code this would be
        return CallEnd(None)
    if ended := _COPILOT_EXIT.search(text):
        return _exited(ended)
    return CallEnd(None, goes_on=going[1] if (going := _COPILOT_GOES_ON.search(text)) else "")


def _exited(ended: re.Match[str]) -> CallEnd:
    output = ended.string[: ended.start()]
    return CallEnd(after_exit(int(ended[2]), output), _value(output))


_READERS: dict[Host, Callable[[Event], CallEnd]] = {
    CLAUDE_CODE: _of_claude_code,
    CODEX: _of_codex,
    GEMINI: _of_gemini,
    COPILOT: _of_copilot,
}


def _value(response: object) -> object:
    """A host may add words of its own after a result's JSON."""
    with suppress(ValueError, RecursionError):
        if (text := text_of(response).lstrip()).startswith("{"):
            return json.JSONDecoder().raw_decode(text)[0]
    return text_of(response) or response


def _codex_item(transcript: str, call_id: str) -> Mapping[str, Any]:
    ended = (
        each for each in _codex_records(transcript, call_id) if each["type"] == "item_completed"
    )
    found = (fields(each.get("item")) for each in ended)
    return next((item for item in found if item.get("id") == call_id), {})


def _codex_records(transcript: str, text: str) -> Iterator[Mapping[str, Any]]:
    return ({"type": "", **fields(line.get("payload"))} for line in _records(transcript, text))


def _records(transcript: str, text: str) -> Iterator[Mapping[str, Any]]:
    """The latest lines that hold the text, newest first."""
    lines = []
    with suppress(OSError, ValueError), files.reading(transcript, regular=True) as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        lines = file.read().split(b"\n")
    for line in reversed(lines):
        if text.encode() in line:
            with suppress(ValueError):  # the first and the last may be torn
                yield fields(json.loads(line))
