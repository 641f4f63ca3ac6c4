"""An agent's own tools under each framework's real library: locked, watched, and in order."""

import os
import signal
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import pytest

from support.drivers import ROUTES
from support.helpers import protocol, statuses
from support.scripted import Script, call, finish, start
from support.server import Served

every_route = pytest.mark.parametrize(
    ("driver", "route"), [(driver, route) for driver in ROUTES for route in ROUTES[driver]]
)
every_framework = pytest.mark.parametrize(
    ("driver", "route"), [(driver, routes[0]) for driver, routes in ROUTES.items()]
)

CHECK = {
    "title": "Check the order",
    "done_by": {"tool": "check_order", "args": {"id": "77"}, "result": {"refundable": True}},
}
REFUND = {"title": "Refund it", "unlocks": "issue_refund", "done_by": "issue_refund"}


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture
def entered():
    return []


@pytest.fixture
def turn(driver, route, engine, db, entered):
    def check_order(id: str) -> dict:
        """Looks up an order."""
        time.sleep(0.05)  # a call that did not wait for this one would overtake it
        entered.append(f"check {id}")
        if id == "broken":
            raise LookupError("There is no such order")
        return {"refundable": id != "13"}

    def issue_refund() -> str:
        """Pays it back."""
        entered.append("refund")
        return "Paid."

    def take(*moves, engine=engine):
        script, host = Script(*moves), import_module(f"support.drivers.{driver}")
        host.turn(route, engine, db, "chat", script, [check_order, issue_refund])
        assert script.is_over
        return script

    return take


def check(id="77"):
    return call("check_order", id=id)


def refund():
    return call("issue_refund")


def outcomes(engine):
    return [(each.tool, each.outcome) for each in engine.audit.calls(engine.runs()[0].id)]


@every_route
def test_a_locked_tool_is_entered_once_and_only_in_its_step(turn, engine, entered):
    engine.catalog.add(protocol(CHECK, REFUND | {"approval": True}))
    early, checked, while_held = refund(), check(), refund()
    model = turn(start(), early, checked, while_held, "It needs your approval.")
    assert entered == ["check 77"]
    assert "check_order" in model.after(early)
    assert "Next:" in model.after(checked)

    engine.answer(engine.holds()[0].id, "approve", by="omar")
    turn(refund(), refund(), finish(), "Refunded.")
    assert entered == ["check 77", "refund"]
    (run,) = engine.runs()
    assert (run.status, [step.evidence for step in run.steps]) == ("done", ["observed"] * 2)
    assert [outcome for _, outcome in outcomes(engine)] == [
        *("refused", "ok", "refused", "ok", "refused")
    ]


@every_route
def test_the_calls_of_one_response_are_judged_in_order(turn, engine, entered):
    engine.catalog.add(protocol(CHECK, REFUND))
    turn([start(), refund(), check()], [refund(), refund()], finish(), "Refunded.")
    assert entered == ["check 77", "refund"]
    assert [outcome for _, outcome in outcomes(engine)] == ["refused", "ok", "ok", "refused"]

    turn(start(), [check(), refund()], finish(), "Refunded again.")
    assert entered == ["check 77", "refund"] * 2


@every_framework
def test_a_call_that_fails_or_finds_otherwise_closes_no_step(turn, engine, entered, request):
    steps = CHECK | {"done_by": {"tool": "check_order", "result": {"refundable": True}}}, REFUND
    engine.catalog.add(protocol(*steps))
    give_up = call("protocol", op="fail", reason="It cannot be refunded")
    turn(start(), check("broken"), check("13"), refund(), give_up, "No.")
    assert entered == ["check broken", "check 13"]
    raised = "unknown" if "loop" in request.node.name else "failed"  # the example cannot tell
    assert [outcome for _, outcome in outcomes(engine)] == [raised, "ok", "refused"]


@every_framework
def test_a_tool_may_be_locked_with_no_run_open(turn, engine, entered):
    engine.catalog.add(protocol(CHECK, REFUND, locks="always"))
    early = refund()
    assert "Deploy" in turn(early, check(), "I may not.").after(early)
    assert entered == ["check 77"]


@every_framework
def test_locks_hold_through_a_server(turn, engine, entered):
    engine.catalog.add(protocol(CHECK, REFUND))
    with Served(engine) as server:
        moves = start(), refund(), [check(), refund(), refund()], finish(), "Refunded."
        turn(*moves, engine=server.remote())
    assert (entered, statuses(engine.runs())) == (["check 77", "refund"], ["done"])


DIES_WHILE_REFUNDING = '''
import os, sys
from importlib import import_module
from bythebook import Engine
from support.scripted import Script, call, start

def issue_refund() -> str:
    """Pays it back."""
    os.kill(os.getpid(), 9)

driver, route, db = sys.argv[1:]
script = Script(start(), call("issue_refund"))
host = import_module(f"support.drivers.{driver}")
host.turn(route, Engine(db), db, "chat", script, [issue_refund])
'''


@every_framework
def test_an_action_is_not_repeated_after_a_kill(driver, route, turn, engine, db, entered):
    engine.catalog.add(protocol(REFUND))
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    killed = subprocess.run(
        [sys.executable, "-c", DIES_WHILE_REFUNDING, driver, route, db], env=env
    )
    assert killed.returncode == -signal.SIGKILL

    turn(refund(), "Someone must find out whether it was paid.")
    assert entered == []
    assert [hold.kind for hold in engine.holds()] == ["interrupted"]
    assert outcomes(engine) == [("issue_refund", "unknown"), ("issue_refund", "refused")]
