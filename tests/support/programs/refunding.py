"""One story about locks, for the real programs and for the events that were recorded from them."""

import json
from pathlib import Path

from support.helpers import protocol, statuses

RECORDED = Path(__file__).parents[2] / "hosts/hooks/recorded"
FOLDER = "/project"  # stands in a recording for the folder that it was made in

REFUND = protocol(
    {"title": "Check the stock", "done_by": "Bash(cat stock)"},
    {
        "title": "Refund it",
        "approval": True,
        "unlocks": "refund",
        "done_by": {"tool": "refund", "result": {"refunded": True}},
    },
    {"title": "Write it down", "done_by": "Edit(notes/*.md)"},
    name="Refund",
    forbids=["Edit(policies/**)", "Bash(touch forbidden)"],
    locks="always",
)


def assert_the_record_is_right(engine):
    (run,) = engine.runs()
    assert (run.status, run.watched, statuses(run.steps)) == ("done", True, ["done"] * 3)
    assert [
        (each.summary.rpartition("/")[2] or each.tool, each.step_id, each.outcome, each.while_held)
        for each in engine.audit.calls(run.id)
        if each.summary or each.tool.startswith("mcp__")  # hosts name a sub-agent's tools apart
    ] == [
        ("returns.md", "s1", "refused", False),
        ("cat stock", "s1", "failed", False),
        ("touch forbidden", "s1", "refused", False),
        ("touch stock", "s1", "ok", False),
        ("cat stock", "s1", "ok", False),
        ("mcp__shop__refund", "s2", "refused", True),
        ("mcp__shop__refund", "s2", "failed", False),
        ("mcp__shop__refund", "s2", "ok", False),
        ("mcp__shop__refund", "s3", "refused", False),
        ("7.md", "s3", "ok", False),
    ]


def keep(host, heard):
    """Saves what a hook heard, less whatever is of this machine or of the program's own prose."""
    events = [_shortened(json.loads(line)) for line in heard.read_text().splitlines()]
    text = "".join(json.dumps(event) + "\n" for event in events)
    (RECORDED / f"{host}.jsonl").write_text(text.replace(str(Path.cwd()), FOLDER))


def _shortened(event):
    transcript = Path(event.pop("transcript_path", None) or "none")
    if "turn_id" in event and event["hook_event_name"] == "PreToolUse":
        event["transcript"] = _codex_records(transcript, event["tool_use_id"])
    if context := event.get("mcp_context"):
        event["mcp_context"] = {key: context[key] for key in ("server_name", "tool_name")}
    for call in [event, *event.get("tool_calls", [])]:
        if "bythebook" in (tool := call.get("tool_name", "")) or "agent" in tool.lower():
            call.pop("tool_response", None), call.pop("tool_result", None)
    event.pop("agent_transcript_path", None)
    return event


def _codex_records(transcript, call_id):
    """Those that say how the call ended."""
    kept = []
    for payload in (json.loads(line)["payload"] for line in transcript.read_text().splitlines()):
        if (item := payload.get("item", {})).get("id") == call_id:
            kept.append(
                {"type": payload["type"], "item": {"id": call_id, "status": item.get("status")}}
            )
        elif payload.get("call_id") == call_id and payload["type"].endswith("_output"):
            kept.append({"type": payload["type"], "call_id": call_id})
    return kept
