"""A request that 0.1.0 carried out, and whose answer was lost, is not carried out again."""

import os
import subprocess
import sys

from support.helpers import events

REQUESTS = """
import sys
from bythebook import Engine

engine = Engine(sys.argv[1], user="ana")
steps = "[A, {title: B, run: 'true'}, {title: C, approval: true}, D]"
engine.catalog.add("---\\nname: P\\nparams: {n: {}}\\nsteps: " + steps + "\\n---")
chat, later = engine.session("chat"), engine.session("later")
chat.set_plan(["Mine", {"title": "Too", "description": "More"}], goal="Go", request_id="plan")
run = chat.start("P", {"n": 1}, after=0, request_id="start")
made = [{"name": "a", "path": "a.txt", "type": "text"}]
chat.update(1, "done", "seen", summary="Short", artifacts=made, request_id="update")
hold = chat.execute(request_id="execute").holds[0]
engine.answer(hold.id, "approve", note="Go", request_id="answer")
chat.call("todo", {"op": "update", "index": 3, "status": "done", "validation": "x"}, request_id="t")
chat.scratchpad.append("More", request_id="append")
chat.ask("Why?", request_id="ask")
engine.waive(run.id, 4, "Moot", request_id="waive")
engine.hand_over(run.id, "later", request_id="hand")
later.finish("Done", request_id="finish")
later.start("P", {"n": 2}, request_id="second")
later.cancel("No", request_id="cancel")
later.start("P", {"n": 3}, request_id="third")
later.fail("No", request_id="fail")
"""


def test_each_is_answered_from_its_first_result(db, released):
    script = [sys.executable, "-c", REQUESTS, db]
    subprocess.run(script, env=os.environ | {"PYTHONPATH": str(released)}, check=True)
    before = events(db)
    subprocess.run(script, check=True)
    assert events(db) == before
