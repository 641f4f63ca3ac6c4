"""A policy with a limit and an approval, and an agent whose calls overlap, fail and never start.

The policy binds beside whatever run there is. Its laws read only their own ledger.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from bythebook import Refused
from support.helpers import policy

MOST, WINDOW, SMALL, EXPIRES = 4, 3000, 1, 7200
POLICY = policy(
    {
        "tool": "spend",
        "limit": {"max": MOST, "of": "args.sum", "per": "args.pot", "within": WINDOW},
    },
    {"tool": "spend", "if": f"args.sum > {SMALL}", "approval": {"by": ["ben"], "expires": EXPIRES}},
)
# How a call ends: what the host then says, and whether it has really had its effect.
ENDS = {
    "succeeds": ({"ok": True}, True),
    "fails": ({"ok": False}, False),
    "times out": ({"ok": None}, True),
    "never starts": ({"made": False}, False),
    "is never heard of again": (None, True),
}


@dataclass(eq=False)
class Permit:
    """The engine has let a call through. Until its end, it may yet have its effect."""

    session: str
    args: dict
    at: datetime
    call_id: str
    end: str | None = None

    @property
    def may_have_effect(self):
        return self.end is None or ENDS[self.end][1]


@dataclass
class Ledger:
    permits: list = field(default_factory=list)
    approvals: list = field(default_factory=list)  # the session, arguments and time of each
    last: tuple = ("chat", {"pot": "a", "sum": 2})  # the call that was last tried


def ask_to_spend(world):
    """It is a retry of the last call, or a new one in the run's session or in another."""
    dice, ledger = world.dice, world.ledger
    if dice.one_in(3):
        args = {"pot": dice.mostly("ab"), "sum": dice.any([1, 2, 3])}
        ledger.last = dice.mostly([world.session_id, "another"]), args
    (session, args), call_id = ledger.last, f"call-{len(world.story)}"

    def spend(session, args):
        if refusal := world.engine.session(session).before_tool("spend", args, call_id=call_id):
            is_full = "has a limit" in refusal
            raise Refused("over_the_limit" if is_full else "call_not_approved", refusal)

    refusal = world.do(spend, session, args)
    if not refusal:
        ledger.permits.append(permit := Permit(session, args, world.now, call_id))
        world.reached["law", "calls overlap"] += [p.end for p in ledger.permits].count(None) > 1
        no_limit_is_passed(world, permit)
        no_approval_is_used_twice(world, permit)
    elif refusal == "over_the_limit":
        only_what_may_have_happened_counts(world, args)


def end_a_call(world):
    order = world.dice.mostly([-1, 1])
    for permit in [each for each in world.ledger.permits if each.end is None][::order][:1]:
        permit.end = world.dice.any(list(ENDS))
        world.story.append(f"{permit.call_id} {permit.end}.")
        world.reached["outcome", f"a counted call {permit.end}"] += 1
        if said := ENDS[permit.end][0]:
            agent = world.engine.session(permit.session)
            world.do(agent.after_tool, "spend", permit.args, call_id=permit.call_id, **said)


def answer_a_call(world):
    dice = world.dice
    for hold in [each for each in world.operator.holds() if each.kind == "call"][-1:]:
        choice, by = dice.mostly(["approve", "reject"]), dice.mostly(["ben", "agent"])
        if not world.do(world.operator.answer, hold.id, choice, by=by):
            assert by == "ben", "Somebody answered who may not."
            world.reached["answer", f"call: {choice}"] += 1
            if choice == "approve":
                world.ledger.approvals.append((hold.session, hold.args, world.now))


def no_limit_is_passed(world, permit):
    assert _spent(world, permit.args["pot"]) <= MOST, "A limit was passed."


def only_what_may_have_happened_counts(world, args):
    """After a crash, the engine may have counted a call that nobody was told to make."""
    if not world.has_crashed:
        assert _spent(world, args["pot"]) + args["sum"] > MOST, (
            "A call within its limit was refused."
        )


def no_approval_is_used_twice(world, permit):
    if permit.args["sum"] <= SMALL:
        return
    call, ledger = (permit.session, permit.args), world.ledger
    given = [at for *approved, at in ledger.approvals if tuple(approved) == call]
    used = [p for p in ledger.permits if (p.session, p.args) == call and p.end != "never starts"]
    world.reached["law", "a call's approval is used"] += 1
    assert len(used) <= len(given), "A call was made with no approval of its own."
    assert permit.at - given[-1] < timedelta(seconds=EXPIRES), "Its approval had expired."


def the_log_has_each_call_and_no_false_end(world):
    for session in {each.session for each in world.ledger.permits}:
        ends = [each.end for each in world.ledger.permits if each.session == session]
        calls = world.operator.audit.calls(session=session)
        logged = [c.outcome for c in calls if c.tool == "spend" and c.outcome != "refused"]
        assert len(logged) >= len(ends), "A call went unrecorded."
        for outcome, end in (
            ("ok", "succeeds"),
            ("failed", "fails"),
            ("withdrawn", "never starts"),
        ):
            assert logged.count(outcome) <= ends.count(end), f"The log says {outcome} falsely."


def _spent(world, pot):
    since = world.now - timedelta(seconds=WINDOW)
    recent = (each for each in world.ledger.permits if each.at > since and each.may_have_effect)
    return sum(each.args["sum"] for each in recent if each.args["pot"] == pot)
