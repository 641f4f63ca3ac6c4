"""The part of the history that has flow, approvals and tool calls. It leaves no run open."""

from unittest.mock import patch

from bythebook import CommandResult
from bythebook.domain.ids import copy_mark
from bythebook.domain.run import watching
from support.helpers import protocol

FOLDER = "/srv/shop"
CHECKED = {"check": "is-ready"}

DRAIN = protocol({"title": "Drain {{ host }}", "run": "drain"}, name="Drain", params={"host": {}})
UPGRADE = protocol(
    {"title": "List the hosts", "outputs": {"hosts": {}}},
    {"title": "Warn", "if": "It is daytime"},
    {
        "title": "Upgrade {{ host }}",
        "for_each": {"host": "hosts"},
        "steps": [
            {"title": "Drain it", "uses": "Drain", "with": {"host": "{{ host }}"}},
            {"title": "Install", "run": "install", "undo": {"title": "Revert", "run": "revert"}},
        ],
    },
    {"title": "Settle", "wait": "1s"},
    {"title": "Retry", "run": "retry", "repeat": {"until": CHECKED, "max": 1}},
    {"title": "Announce", "one_of": [{"title": "Post", "if": CHECKED, "run": "post"}, "Mail"]},
    name="Upgrade",
    shell="bash",
    on_failure=[{"title": "Page", "run": "page"}],
)
REFUND = protocol(
    "Look at the order",
    {
        "title": "Refund it",
        "approval": {"by": ["bo", "@finance"], "count": 2, "expires": "4h"},
        "unlocks": "refund",
        "done_by": {"tool": "refund", "result": {"ok": True}},
    },
    name="Refund",
    forbids="Bash(git push *)",
    locks="always",
)
PAY = protocol({"title": "Pay", "run": "pay"}, name="Pay")
SIGN = protocol(
    {"title": "Sign", "approval": {"count": 2}}, "File", name="Sign", on_failure=["Call", "Write"]
)


def tell(engine, ends):
    for text in (DRAIN, UPGRADE, REFUND, PAY, SIGN):
        engine.catalog.add(text)
    _rolled_back(engine, ends)
    _refunded(engine)
    _paid(engine, ends)
    _given_up(engine)
    _restored(engine)


def _rolled_back(engine, ends):
    chat = engine.session("upgrade", folder=FOLDER)
    run = chat.start("Upgrade", requested_by="cy")
    engine.waive(run.id, 1, "The list is known", by="bo")
    chat.decide(False, "It is night")
    engine.set_field(run.id, "hosts", "web1, web2")
    ends["is-ready"] = CommandResult(1)
    (hold,) = engine.executor.resume(run.id).holds
    engine.answer(hold.id, "skip", note="It is ready enough", by="bo")
    ends["post"] = CommandResult(1, "no channel")
    assert engine.executor.resume(run.id).rollback == "done"
    engine.note(run.id, "The channel had been renamed")


def _refunded(engine):
    engine.change_group("finance", add=["cy", "di"], remove=["di"])
    chat = engine.session("refund", folder=FOLDER)
    run = chat.start("Refund")
    assert chat.before_tool("refund", {})
    chat.update(1, "done", "It is the wrong size", attach=[("label.txt", b"Size 9")])
    chat.redo(1, "That was another order")
    chat.update(2, "skipped", "There is no order", cause="not_applicable")
    chat.pause("The user is at lunch")
    chat.stop_nudge()
    chat.new_turn()
    chat.start("Drain", {"host": "web1"})
    chat.pause("The user is back")
    chat.resume(run.id)
    engine.cancel(chat.runs()[0].id, "It has drained by itself")
    for field in ("reason", "amount", None):
        for person in ("bo", "cy") if field != "reason" else ():
            engine.answer(chat.status().holds[0].id, "approve", by=person)
        if field:
            engine.set_field(run.id, field, "10", by="bo")
    with patch.object(watching, "CALLS_RECORDED", 0):
        chat.after_tool("Read", {"file_path": "orders.csv"})
    chat.before_tool("refund", {}, call_id="call-1")
    chat.after_tool("refund", {}, True, {"ok": True}, call_id="call-1")
    chat.finish("It is refunded.")


def _paid(engine, ends):
    first, second = (engine.session(name, folder=FOLDER) for name in ("pay", "pay again"))
    run = first.start("Pay")
    ends["pay"] = CommandResult(None, "no such folder", began=False)
    engine.executor.resume(run.id)
    engine.move(run.id, f"{FOLDER}/new")
    ends["pay"] = CommandResult(None, cancelled=True)
    engine.executor.resume(run.id)
    engine.answer(second.start("Pay").holds[0].id, "done", note="The bank has it")
    second.finish("Paid")
    first.cancel("The other run saw to it")
    third = first.start("Pay", from_run=run.id)
    engine.answer(third.holds[0].id, "done", note="The other run saw to it")
    first.finish("Paid")


def _given_up(engine):
    chat = engine.session("given up", folder=FOLDER)
    run = chat.start("Sign")
    for person in ("bo", "cy"):
        engine.waive(run.id, 1, "It is signed", by=person)
    chat.update(2, "skipped", "There is no time")
    chat.fail("It is too late")
    chat.update("f1", "failed", "Nobody answers")
    engine.fail(run.id, "It can wait", give_up=True)


def _restored(engine):
    run = engine.session("restored", folder=FOLDER).start("Drain", {"host": "web1"})
    engine._here.repository.store.beat(copy_mark(run.id), 60)
    engine.answer(engine.executor.resume(run.id).holds[0].id, "done", note="It is drained")
    engine.executor.resume(run.id)
