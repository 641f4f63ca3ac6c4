"""Compares the journal with the stored events, which it reads with plain SQL."""

import json
from collections import Counter

from bythebook import Engine
from chaos import journal
from support.helpers import sql

_TOPICS = {
    "start": "Started",
    "s1": "StepClosed",
    "s2": "StepClosed",
    "approve": "HoldAnswered",
    "finish": "Finished",
    "drive": "Finished",
}
_RUN_EVENTS = (
    "SELECT CAST(originator_id AS text), topic, state, free_text FROM bythebook_events"
    " WHERE topic LIKE 'ProtocolRun.%' AND topic NOT LIKE '%.Lease%'"
)


def judge(db):
    """Each kind of violation, with its instances. All must be empty."""
    readable = f"{db}?target_session_attrs=read-write" if "," in db else db
    recorded, sessions, commanded = Counter(), Counter(), set()
    for run, topic, state, text in sql(readable, _RUN_EVENTS):
        event, topic = json.loads(state) | json.loads(text), topic.partition(".")[2]
        recorded[run, topic, None] += 1
        if words := event.get("validation") or event.get("note") or event.get("report"):
            recorded[run, topic, words] += 1
        if topic == "Started":
            sessions[event["session"]] += 1
        if topic == "CommandStarted":
            commanded.add((run, event["step"]))
    acknowledged = [entry for entry in journal.entries() if "session" in entry]
    times = [recorded[e["run"], _TOPICS[e["command"]], e.get("words")] for e in acknowledged]
    due = {
        (e["run"], step) for e in acknowledged if e["command"] == "drive" for step in ("s1", "s2")
    }
    runs, effects = {run for run, _, _ in recorded}, journal.effects()
    with Engine(db, timeout=300) as engine:
        verdict = engine.audit.verify()
    return {
        "acknowledged commands lost": [
            e for e, n in zip(acknowledged, times, strict=True) if not n
        ],
        "commands recorded twice": [e for e, n in zip(acknowledged, times, strict=True) if n > 1]
        + [session for session, starts in sessions.items() if starts > 1],
        "side effects repeated": [effect for effect, n in effects.items() if n > 1],
        "side effects with no record": sorted(effects.keys() - commanded),
        "steps done with no side effect": sorted(due - effects.keys()),
        "runs left unfinished": [run for run in runs if not recorded[run, "Finished", None]],
        "findings of verify": [finding.to_dict() for finding in verdict.findings],
    }
