"""A history with an event of every type, which leaves work open for a later release to finish.

Nothing in it comes from the machine: the clock, the folder, the runner and the worker's name are
made up, and the tokens' secrets are thrown away.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from bythebook import CommandResult, Engine, HistoryEntry, Refused, TaskReport
from bythebook.adapters.processes import LocalProcesses
from bythebook.dispatch.policy import CallerPolicy
from bythebook.domain.sign_ins import Claims
from bythebook.following import Follower
from bythebook.persistence import snapshots
from bythebook.sign_ins import SignIns
from golden import flow_story, policy_story
from support.helpers import protocol, refused

FOLDER = "/srv/shop"
METER = "meter"  # who makes one stream long enough for a snapshot
SETUP = {"model": "m"}
HISTORY = [HistoryEntry("human", "Ship it"), HistoryEntry("reasoning", "Hm")]
ARTIFACT = {"name": "Notes", "path": "notes.txt", "type": "text", "description": "What changed"}

RELEASE = protocol(
    {"title": "Tell {{ who }}", "description": "In the channel."},
    {"title": "Build it", "check": "test -e built"},
    {"title": "Ship it", "approval": True},
    name="Release",
    description="Put a build live.",
    area="ops",
    triggers=["ship it"],
    tags=["shop"],
    params={"who": {"description": "Whom to tell", "pattern": ".+"}},
    preconditions=["The tests pass"],
    post_checks=["It is live"],
    on_blocked="Call Zoë.",
)
BACKUP = protocol(
    {"title": "Dump", "run": "dump", "retries": 1, "timeout": "5m", "idempotent": True},
    {"title": "Upload", "run": "upload", "role": "cloud", "wait_for": "bucket", "parallel": "out"},
    {"title": "Prune", "run": "prune", "parallel": "out"},
    name="Backup",
    params={"depth": {"description": "How much", "choices": ["all", "new"], "default": "all"}},
    post_checks=[{"title": "It restores", "check": "restore"}],
)
MIGRATE = protocol({"title": "Migrate", "run": "migrate"}, name="Migrate", exclusive=True)
SKILL = "---\nkind: skill\nname: Tone\ndescription: How we write.\n---\nBe brief; it's kind.\n"


def succeed(command):
    return CommandResult(0, f"{command.text}: ok")


def tell(db, clock):
    """Returns the finished run that is to be exported."""
    ends = {}  # how a command ends next time, if not well

    def runner(command):
        return ends.pop(command.text, None) or succeed(command)

    def restart():
        return Engine(db, user="ana", clock=clock, runner=runner)

    with patch.object(LocalProcesses, "identity", lambda _: "box/00000000 1 0"):
        with restart() as engine:
            _catalog(engine)
            run = _release(engine, ends)
            _erased(engine)
            _own_plan(engine.session("notes"))
            _handed_over(engine)
            _backup(engine, ends)
            _interrupted(engine, ends)
            _access(engine)
            flow_story.tell(engine, ends)
            policy_story.tell(engine, clock, FOLDER)
        with restart() as engine:
            engine.session("notes").restart_notice()
    return run


def _catalog(engine):
    catalog = engine.catalog
    for text in (protocol(name="Release"), BACKUP, MIGRATE):
        catalog.add(text)
    catalog.add(SKILL, personal=True)
    catalog.retire("Backup", "Too slow")
    catalog.add(BACKUP)
    proposals = engine.acting_as("bo").catalog
    catalog.accept(proposals.propose(RELEASE).id)
    catalog.reject(proposals.propose(protocol("Wing it", name="Release")).id, "No")
    proposals.propose(protocol("Look", name="Patrol"))


def _release(engine, ends):
    chat = engine.session("chat", folder=FOLDER)
    chat.start("Release", {"who": "Zoë"}, request_id="start-1")
    with refused("out_of_order"):
        chat.update(3, "done", "skipping ahead")
    chat.update(1, "in_progress", summary="Drafted", artifacts=[ARTIFACT])
    chat.give_feedback(1, "Be brief", by="bo")
    chat.tasks.record("host", [TaskReport("start", "t1", description="Post it")])
    chat.tasks.record("host", [TaskReport("update", "t1", "running")])
    chat.tasks.end_turn("host")
    chat.tasks.record("host", [TaskReport("notice", "t1", "completed", summary="Posted")])
    chat.tasks.settle()
    chat.update(1, "done", 'Zoë said "d\'accord" ✓\nat 10:02', summary="Told")
    ends["test -e built"] = CommandResult(1, "not there")
    with refused("check_failed"):
        chat.update(2, "done", "built, I think")
    chat.update(2, "done", "built")
    (hold,) = chat.status().holds
    engine.answer(hold.id, note="After lunch", by="bo")
    engine.answer(hold.id, "approve", note="Go", by="bo")
    chat.update(3, "done", "shipped")
    return chat.finish("It is live.")


def _erased(engine):
    chat = engine.session("private", folder=FOLDER)
    run = chat.start("Release", {"who": "Mr Private"})
    chat.update(1, "failed", "Mr Private is away")
    chat.fail("Mr Private cannot be reached")
    engine.audit.erase(run.id, "He asked")


def _own_plan(chat):
    Path(ARTIFACT["path"]).write_text("notes")
    chat.set_plan(["Read", {"title": "Write", "description": "A page"}], goal="A summary")
    chat.tasks.record("host", [TaskReport("start", "t2", description="Fetch")])
    chat.tasks.record("host", [TaskReport("notice", "t2", "killed")])
    chat.update(1, "done", "read", summary="Long", artifacts=[ARTIFACT])
    chat.update(2, "in_progress", needs_approval="May I?")
    chat.give_feedback(2, "Keep it short")
    chat.offers.rejected(HISTORY, "another set-up")
    chat.new_turn()
    chat.offers.accept(chat.offers.rejected(HISTORY, SETUP), HISTORY, SETUP)
    chat.scratchpad.clear(request_id="changes-nothing")
    chat.scratchpad.write("Draft")
    chat.scratchpad.clear()
    chat.scratchpad.write("One")
    chat.scratchpad.append(", two")
    chat.child("reader").set_plan(["Skim"])
    chat.tasks.record("host", [TaskReport("start", "t3", description="Proofread")])
    chat.tasks.end_turn("host", transcript=f"{FOLDER}/transcript")


def _handed_over(engine):
    """It is left waiting for approval, in bo's session."""
    chat = engine.session("early", folder=FOLDER, stop_cap=1)
    run = chat.start("Release", {"who": "the night shift"})
    chat.stop_nudge()
    chat.stop_nudge()
    chat.new_turn()
    chat.ask("Which channel?")
    chat.new_turn()
    chat.update(1, "skipped", "They know already")
    engine.waive(run.id, 2, "Built by hand", by="bo")
    engine.hand_over(run.id, "late", user="bo")


def _backup(engine, ends):
    """It is left waiting for permission, and has a snapshot."""
    engine.set_role("cloud", "ask")
    run = engine.session("night", folder=FOLDER).start("Backup")
    ends["dump"] = CommandResult(1, "locked")
    engine.executor.resume(run.id)
    engine.set_field(run.id, "bucket", "cold")
    engine.sweep()
    for number in range(snapshots.INTERVAL + 1 - len(engine.audit.log(run.id))):
        engine.set_field(run.id, "queue", str(number), by=METER)


def _interrupted(engine, ends):
    """A second run inherits the first one's doubt, and is left interrupted in its turn."""
    chat = engine.session("schema", folder=FOLDER)
    ends["migrate"] = CommandResult(None, cancelled=True)
    engine.executor.resume(chat.start("Migrate").id)
    chat.cancel("Not tonight")
    run = chat.start("Migrate")
    engine.answer(run.holds[0].id, "retry", note="It had not begun")
    ends["migrate"] = CommandResult(None, cancelled=True)
    engine.executor.resume(run.id)


def _access(engine):
    engine.tokens.create("bo", "agent", reports_checks=True, label="laptop")
    engine.tokens.revoke(engine.tokens.create("cy", "auditor")[1].id)
    sign_ins = SignIns(engine._transport)
    di = sign_ins.recognise(Claims("https://id.example", "7", "di", ("leads",), ("approver",)), ())
    sign_ins.end(sign_ins.begin(di.name, di.role, di.groups))
    strict = replace(engine._transport, policy=CallerPolicy(four_eyes=True))
    with suppress(Refused):
        engine._over(strict).change_group("leads", add=["eve"])
    engine._over(strict).change_group("leads", remove=["eve"])
    with suppress(Refused):
        engine._over(strict).change_group("leads", add=["di"])
    engine._over(strict).change_group("leads", add=["di"], by="ben")
    Follower(engine, "webhook https://example.org/hook")  # as `serve` does for a webhook
