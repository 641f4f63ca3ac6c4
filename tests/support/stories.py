"""Histories for an auditor to look into."""

from dataclasses import replace

from bythebook import HistoryEntry, TaskReport
from bythebook.dispatch.policy import CallerPolicy
from bythebook.domain.sign_ins import Claims
from bythebook.following import Follower
from bythebook.persistence import snapshots
from bythebook.sign_ins import SignIns
from support.helpers import policy, protocol, refused

RELEASE = protocol(
    "Tell {{ who }}",
    {"title": "Build it", "check": "echo built for $PARAM_WHO; test -e built"},
    {"title": "Ship it", "approval": True},
    name="Release",
    params={"who": {"description": "Whom to tell"}},
    post_checks=["It is live"],
)


def release(engine, folder, session="chat", who="Zoë Private", report="Live, says Zoë Private"):
    """One run with a refusal, a failed check, a passed one and an approval by bo."""
    engine.catalog.add(RELEASE)
    chat = engine.session(session, folder=folder)
    run = chat.start("Release", {"who": who})
    first = run.steps[0].index
    with refused("out_of_order"):
        chat.update(first + 2, "done", "skipping ahead")
    chat.update(first, "done", f"told {who}")
    (folder / "built").unlink(missing_ok=True)
    with refused("check_failed"):
        chat.update(first + 1, "done", "built, I think")
    (folder / "built").touch()
    chat.update(first + 1, "done", "built")
    engine.answer(chat.status().holds[0].id, "approve", by="bo", note=f"{who} agrees")
    chat.update(first + 2, "done", "shipped")
    return chat.finish(report)


def quick(engine, session="chat", name="Deploy", user=None, end="cancel"):
    """Starts a protocol, and ends it at once unless `end` is None."""
    chat = engine.session(session, user)
    run = chat.start(name)
    if end == "finish":
        for step in run.steps:
            chat.update(step.index, "done", "seen")
    return getattr(chat, end)("because") if end else run


def long_run(engine, session="long", note="a Private note"):
    """It is long enough to have a snapshot."""
    engine.catalog.add(protocol(*(f"Step {n}" for n in range(snapshots.INTERVAL + 2)), name="Long"))
    chat = engine.session(session)
    for step in chat.start("Long").steps:
        chat.update(step.index, "done", note)
    return chat.finish(note)


def everything(engine, folder):
    """Some of every kind of stream and row. All of its free text has the word Private in it."""
    run = release(engine, folder)
    long_run(engine, "chat")
    chat = engine.session("chat")
    for agent in (chat, chat.child("helper")):
        agent.set_plan(["A Private plan"], goal="A Private goal")
        agent.update(1, "done", "a Private check")
        agent.scratchpad.write("Private thoughts")
        agent.offers.rejected(
            [HistoryEntry("human", "Private"), HistoryEntry("reasoning")], "model"
        )
        agent.tasks.record("host", [TaskReport("start", "t1", description="A Private errand")])
        agent.tasks.end_turn("host", transcript="/home/Private/transcript")
    engine.catalog.add(protocol(name="Alone", exclusive=True))
    other = engine.session("other")
    other.start("Alone")
    other.update("s1", "done", "seen", attach=[("proof.txt", b"proof")])
    other.cancel("because")
    engine.catalog.accept(engine.catalog.propose(protocol(name="Proposed")).id)
    engine.set_role("ops", "allow")
    engine.change_group("dba", add=["bo"])
    engine.catalog.add(protocol({"title": "Pay", "unlocks": "pay"}, name="Pay", locks="always"))
    rule = {"tool": "give", "limit": {"max": 1}, "approval": True}
    engine.catalog.add(policy(rule, facts={"gift": {"from": "give"}}))
    chat.before_tool("give", {"to": "Private"})
    engine.answer(engine.holds()[-1].id, "approve", by="bo", note="a Private yes")
    guarding = replace(chat._transport, policy=CallerPolicy(guarded=("give",)))
    type(chat)(guarding).before_tool("give", {"to": "Private"})
    chat.after_tool("give", {"to": "Private"}, result="a Private gift")
    engine.tokens.create("bo", "auditor")
    sign_ins = SignIns(engine._transport)
    di = sign_ins.recognise(Claims("https://id.example", "7", "di", (), ("auditor",)), ())
    sign_ins.begin(di.name, di.role)
    strict = replace(engine._transport, policy=CallerPolicy(four_eyes=True))
    with refused("four_eyes"):
        engine._over(strict).change_group("dba", add=["di"])
    Follower(engine, "a reader")
    return run
