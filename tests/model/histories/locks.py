"""Which calls are locked, in a run and with none, and an agent that tries them all the same."""

import re

from model.histories import laws
from model.histories.protocols import values_in


def spelled(world, tool, node):
    """The call as the agent makes it, and whether it has the value that its due step would."""
    pattern = str(node["unlocks"] or node["done_by"]) if tool.startswith("act") else ""
    name = re.search(r"{{ (\w+) }}", pattern)
    due = [step for step in world.due() if world.node(step) is node]
    right = values_in(due[0].text).get(name[1]) if name and due else None
    value = world.dice.mostly([right or "a", "b" if right == "a" else "a"]) if name else "now"
    call = ("Bash", {"command": f"{tool} {value}"}) if "Bash" in pattern else (tool, {"x": value})
    return call, not name or value == right


def judge_permit(world, tool, node, has_its_value):
    """The engine has let a call through. Returns the step whose work it is, if there is one."""
    due = [step for step in world.due() if node in world.node(step).covering]
    if not _is_open(world):
        assert not (why := why_locked_with_no_run(world, tool, node)), f"A call was made, {why}."
        world.reached["law", "a call is free with no run"] += 1
    elif tool.startswith("peek"):
        assert node.parent, "A call was made that the protocol forbids."
        assert not (due and _is_reached(world)), "A call was made that its step forbids."
    elif node["unlocks"]:
        assert due, "A locked call was made outside its step."
        assert has_its_value, "A locked call was made for another value."
        world.reached["law", "a locked call is let through"] += 1
        # A heading's call is no second attempt at the step inside it.
        tried = world.node(due[0]) is not node and world.journal.attempts(
            due[0].run_id, due[0].step_id
        )
        if not tried and (node["parallel"] or not any(world.node(s)["parallel"] for s in due)):
            laws.judge_work(world, due[0])
    is_work = has_its_value and tool.startswith("act")
    return next((step for step in due if world.node(step) is node and is_work), None)


def judge_refusal(world, tool, node, has_its_value):
    """With no run, a call is refused only for a reason, and no lock lasts for ever."""
    if _is_open(world):
        is_due = any(world.node(step) is node for step in world.due())
        world.reached["law", "another value is refused"] += is_due and not has_its_value
    elif why := why_locked_with_no_run(world, tool, node):
        world.reached["law", f"a call is refused {why}"] += 1
    else:
        may_be_kept = world.session_id in world.journal.not_surely_heard
        has_asked = world.runs and _asks_within(node)  # a rejection keeps a heading's lock too
        assert may_be_kept or has_asked, "A call was refused that nothing locks."


def why_locked_with_no_run(world, tool, node):
    main, journal, is_act = world.nodes["Main"], world.journal, tool.startswith("act")
    if not (node["unlocks"] if is_act else node["name"]):
        return None
    is_the_mains = not any(each.under == "uses" for each in node.lineage)
    if main["locks"] == "always":
        return "though it is always locked"
    opts_out = is_the_mains and main["locks"] == "run"
    if is_act and _is_behind_approval(node.keys) and not opts_out:
        return "though it is behind an approval"
    if world.session_id in journal.unheard and (is_act or node is main):
        return "before the user has written"
    if is_act and is_the_mains and _was_last_rejected(world, node):
        return "after a rejection"
    return None


def _was_last_rejected(world, node):
    """In this session, in a run that has ended, and nobody has approved it since."""
    answers = [
        each
        for each in world.journal.entries
        if getattr(each, "hold", None) and each.hold.kind == "confirmation"
        if each.choice in ("approve", "reject")
        if node in world.node(each.hold).covering
    ]
    last = answers[-1] if answers else None
    is_rejected = last and last.choice == "reject"
    return is_rejected and world.runs[last.run_id].session == world.session_id


def _is_behind_approval(keys):
    inner = keys.get("steps") or keys.get("one_of") or ()
    return bool(keys.get("approval") or (inner and all(map(_is_behind_approval, inner))))


def _asks_within(node):
    return "approval" in str(node.keys) or "uses" in str(node.keys)


def _is_open(world):
    return world.run and world.run.status == "running"


def _is_reached(world):
    """An open step is not yet current while a condition before it is undecided."""
    run = world.run
    return not (run.question or run.holds or run.next_action in ("decide", "fail"))
