"""Replaying recorded calls through the real judge, on a store in memory.

A call that is refused never happened: its recorded result sets no fact, and no limit counts it.
One that needs approval is reported, and taken to have had it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import NamedTuple

from bythebook.adapters.hosts.hooks.outcomes import CallEnd
from bythebook.adapters.transcripts import files
from bythebook.adapters.transcripts.calls import Call, Conversation
from bythebook.domain.documents import Policy
from bythebook.engine import Engine
from bythebook.session import Session
from bythebook.simulation.sandbox import Sandbox


class Recorded(NamedTuple):
    file: str
    session: str
    records: Iterable[files.Record]


class Objection(NamedTuple):
    file: str
    call: int  # counted from 1 in its file
    tool: str
    rule: int | None  # counted from 1; None if the call could not be judged at all
    reason: str


class _Moment(NamedTuple):
    time: datetime
    session: Session
    place: tuple[str, int]  # the call's file and number
    call: Call
    ended: CallEnd | None


def recorded_in(paths: Sequence[str]) -> Iterator[Recorded]:
    """Claude Code keeps each sub-agent's calls in a file of its own, and they share its facts."""
    parents = {
        str(child): path
        for path in paths
        for child in sorted(Path(path.removesuffix(".jsonl")).glob("subagents/**/agent-*.jsonl"))
    }
    for path in dict.fromkeys([*paths, *parents]):
        for number, records in enumerate(files.conversations(path)):
            yield Recorded(path, f"{parents.get(path, path)} {number}", records)


def replay(policy: Policy, recorded: Iterable[Recorded]) -> tuple[int, list[Objection]]:
    """How many calls there were, and those that would not simply have been allowed.

    All share one store, in the order of their times, as limits count across sessions.
    """
    rules = [r.model_copy(update={"approval": "user"}) if r.approval else r for r in policy.rules]
    enforced = policy.model_copy(update={"mode": "enforce", "rules": tuple(rules), "examples": ()})
    objections, made = list[Objection](), set[Call]()
    with Sandbox() as sandbox:
        moments = sorted(_moments(sandbox.engine, recorded), key=lambda moment: moment.time)
        sandbox.engine.catalog.add(enforced)
        for sandbox.clock.time, session, place, call, ended in moments:
            id_, tool, args, cwd = str(id(call)), call.tool, call.args, call.cwd
            if ended is None:
                verdict = session.judge(tool, args, call_id=id_, cwd=cwd, asking="prompt")
                if verdict.decision != "deny":
                    made.add(call)
                if verdict.decision != "allow":
                    said = "It needs approval." if call in made else verdict.text or ""
                    rule = verdict.rule.number if verdict.rule else None
                    reason = said.removeprefix("Refused: ")
                    objections.append(Objection(*place, call.name, rule, reason))
            elif call in made:
                session.after_tool(tool, args, ended.ok, ended.result, call_id=id_, cwd=cwd)
    return len({moment.call for moment in moments}), sorted(objections)


def _moments(engine: Engine, recorded: Iterable[Recorded]) -> Iterator[_Moment]:
    now, sessions = datetime.now(UTC), dict[str, Session]()
    numbers = defaultdict[str, Iterator[int]](lambda: count(1))
    for file, name, records in recorded:
        conversation, places = Conversation(records), dict[Call, tuple[str, int]]()
        if name not in sessions:
            id_ = f"recorded-{len(sessions)}"
            sessions[name] = engine.session(id_, folder=conversation.folder, watched=True)
        has_result = {call for _, call, ended in conversation.moments if ended}
        for time, call, ended in conversation.moments:
            places[call] = places.get(call) or (file, next(numbers[file]))
            yield (moment := _Moment(time or now, sessions[name], places[call], call, ended))
            if call not in has_result:  # it may have had its effect at once
                yield moment._replace(ended=CallEnd(None))
