"""A policy, the protocol of each kind of job, and what such a job must have done in the end."""

from typing import NamedTuple

from chaos import journal
from support.helpers import policy, protocol

_FILE = f'{journal.JOBS}/"$PARAM_JOB"'
TRAPS = {
    "worker killed in a loop": "try",
    "worker killed in an undo": "undo-b",
    "worker killed in a run to type again": "pay",
    "worker killed in a locked call": "refund",
}
CALL_TRAPS = {
    "worker killed in a counted call": "spend",
    "worker killed in an approved call": "wire",
    "guarded server killed before an effect": "till-before",
    "guarded server killed after an effect": "till-after",
}
POT = 10  # the most that all sessions together may spend from each


def _does(what, value="", **keys):
    trap = f"{journal.TRAPS}/{what}"
    command = (
        f'echo did {what} "$BYTHEBOOK_STEP" {value} >> {_FILE}\n'
        f'if [ -e {trap} ] && rm {trap}; then kill -9 "$WORKER_PID"; fi'
    )
    return {"title": f"Do {what}", "run": command, **keys}


class Kind(NamedTuple):
    steps: list
    effects: list[str]  # in this order
    status: str = "done"
    keys: dict | None = None


_A_AND_B = {"x": ["a", "b"]}
_TWICE = {"until": {"check": f"[ $(grep -c '^did try' {_FILE}) -ge 2 ]"}, "max": 3}
KINDS = {
    "Attended": Kind(["Look", {"title": "Decide", "approval": True}], []),
    "Looped": Kind(
        [_does("item-$PARAM_X", for_each=_A_AND_B), _does("try", repeat=_TWICE)],
        ["item-a", "item-b", "try", "try"],
    ),
    "Undone": Kind(
        [
            _does("item-$PARAM_X", for_each=_A_AND_B, undo=_does("undo-$PARAM_X")),
            {"title": "Break", "run": "exit 1"},
        ],
        ["item-a", "item-b", "undo-b", "undo-a", "alert"],
        "failed",
        {"on_failure": [_does("alert")]},
    ),
    "Locked": Kind(
        [
            {"title": "Check", "done_by": "check"},
            {"title": "Refund", "approval": True, "unlocks": "refund", "done_by": "refund"},
        ],
        ["refund"],
        keys={"locks": "always"},
    ),
    "Approved": Kind([_does("send", '"$FIELD_AMOUNT"', approval=True)], ["send"]),
    "Cancelled": Kind([_does("one"), _does("two"), "Wait"], ["one", "two"], "cancelled"),
    "Retyped": Kind([_does("pay")], ["pay"]),
    "Policed": Kind(["Wire it"], []),
    "Guarded": Kind(["Wire it"], []),
}


def add_to(catalog):
    limit = {"max": POT, "of": "args.sum", "per": "args.pot"}
    catalog.add(policy({"tool": "spend", "limit": limit}, {"tool": "wire", "approval": True}))
    for name, kind in KINDS.items():
        catalog.add(protocol(*kind.steps, name=name, params={"job": {}}, **kind.keys or {}))
