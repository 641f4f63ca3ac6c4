"""What can happen to a run at any moment, whether or not it is the right one.

A move is a function of the world, and its weight says how often it is picked. It makes each
choice with `world.dice`, the usual option first, and calls the engine through `world.do`.
"""

from pathlib import Path

from bythebook import Refused
from model.histories import policy
from model.histories.protocols import WAIT, condition_label, label_of
from model.histories.world import CRASHED

NOTE = "As it happened."
MOVES = []
MEANWHILE = []  # those that others may also make while a command runs
MOST_RUNS = 3


def move(weight, *, meanwhile=False):
    def register(function):
        MOVES.extend([function] * weight)
        MEANWHILE.extend([function] * meanwhile)
        return function

    return register


# People who do what the run needs, and say only what is true


@move(40)
def go_on(world):
    run, agent = world.run, world.agent
    if run.status != "running":
        start(world)
    elif run.holds and world.dice.one_in(4):
        answer_anyhow(world)
    elif run.holds:
        _answer_truthfully(world, run.holds[0])
    elif run.paused is not None:
        world.do(agent.resume)
    elif run.question:
        decide(world)
    else:
        _take_the_next_action(world, run, agent)


def _take_the_next_action(world, run, agent):
    due = [step for step in world.due() if step.command or run.next_action != "execute"]
    if run.next_action == "fail":
        world.do(agent.fail, NOTE)
    elif run.next_action in ("decide", "wait"):
        world.do(agent.status)
    elif not due:
        world.do(agent.finish, NOTE)
    elif run.next_action == "sleep" or _work_on(world, world.dice.any(due)) == "waiting":
        world.sandbox.clock.advance(WAIT)
        world.do(agent.status)


def _work_on(world, step):
    """Returns the code of the last refusal, if there was one."""
    node, agent = world.node(step), world.agent
    is_done = any(each.succeeded for each in world.journal.attempts(step.run_id, step.step_id))
    if node["run"]:
        refusal = world.do(agent.execute)
        if refusal != "nothing_to_execute" and not is_done:
            return refusal
    has_a_call = world.watched and (node["done_by"] or node["unlocks"])
    if has_a_call and not is_done and world.call(f"act_{node.label}") != "call_refused":
        return None
    refusal = world.do(agent.update, step.step_id, "done", NOTE, outputs=world.outputs(node))
    return world.call(f"act_{node.label}") if refusal == "call_required" else refusal


def _answer_truthfully(world, hold):
    if hold.kind == "waiting" and hold.field:
        set_a_field(world, hold.field)
        world.do(world.operator.sweep)
        return
    choices = hold.choices
    if hold.kind == "interrupted":
        attempts = world.journal.attempts(hold.run_id, hold.step_id)
        is_done = any(each.took_effect for each in attempts)
        choices = [each for each in choices if (each == "done") == is_done] or choices
    elif hold.kind == "blocked":
        choices = choices[::-1]
    elif hold.kind == "condition" and "but said" in hold.reason:  # a retry would find the same
        choices = ["yes", "no", "retry", "fail"]
    is_even = hold.kind in ("question", "condition", "blocked", "deviation", "redo", "repeat")
    choice = (world.dice.any if is_even else world.dice.mostly)(choices)
    so_far = hold.approvals if choice == "approve" else (*hold.approvals, *hold.guidance)
    agreed = any(each.by == "ben" for each in so_far)
    _answer(world, hold, choice, world.dice.mostly(["cho" if agreed else "ben", "ben"]))


def _answer(world, hold, choice, by):
    outputs = {name: world.dice.any("ab") for name in hold.asks_for} if choice == "done" else None
    label = world.journal.unclear if hold.kind == "condition" else condition_label(hold.reason)
    if "but said" in hold.reason:
        label = _changed_condition(world, hold)
    refusal = world.answer(hold, choice, by, outputs)
    if not refusal and choice in ("yes", "no"):
        world.journal.conditions[hold.run_id, label].append(choice == "yes")


def _changed_condition(world, hold):
    """An `until` belongs to a pass, whose id ends in its number."""
    node = world.nodes[label_of(hold.reason.split('"')[1])]
    is_until = node["repeat"] and "-" in hold.step_id.rpartition(".")[2]
    return condition_label(node["repeat"]["until"] if is_until else node["if"])


@move(1)
def start(world):
    dice, last = world.dice, world.run
    if len(world.runs) < MOST_RUNS:
        params = {"env": dice.any("ab"), "items": dice.any(["a", "a,b"])}
        if last and dice.one_in(2):
            params = last.params
        from_run = last.id if last and dice.one_in(3) else None
        world.do(world.agent.start, "Main", params, from_run=from_run)


@move(6)
def run_the_executor(world):
    world.do(world.engine.executor.resume, world.run.id, unattended=world.dice.one_in(2))


@move(2)
def execute_through_the_tool(world):
    def call(tool, arguments):
        result = world.agent.call(tool, arguments)
        assert result.code != "internal_error", result.text
        if not result.ok:
            raise Refused(result.code, result.text)

    world.do(call, "protocol", {"op": "execute"})


@move(1)
def decide(world):
    if world.run.next_action == "decide":  # it would answer a question that the journal never saw
        return
    answer, question = world.dice.any([True, False]), world.run.question
    if world.do(world.agent.decide, answer, NOTE) in (None, CRASHED) and question:
        world.journal.conditions[world.run.id, condition_label(question)].append(answer)


# An agent that does not follow the protocol


@move(6, meanwhile=True)
def mark_a_step(world):
    dice, step = world.dice, _a_step(world)
    status = dice.any(["done", "done", "skipped", "skipped", "in_progress", "pending", "failed"])
    cause = dice.mostly(["not_applicable", "already_done", None]) if status == "skipped" else None
    outputs = dice.mostly([world.outputs(world.node(step)), None, {"unknown": "x"}])
    note = dice.mostly([NOTE, NOTE, ""])
    world.do(world.agent.update, step.step_id, status, note, cause=cause, outputs=outputs)


@move(8)
def call_a_tool(world):
    """It is a locked or a forbidden call, of this step or of another."""
    near = [each for step in world.due() for each in world.node(step).covering]
    tools = _tools(near) if world.dice.one_in(2) else []
    if world.watched and (tools := tools or _tools(world.nodes.values())):
        world.call(world.dice.any(tools))


@move(3)
def get_out_of_the_run_and_call_anyway(world):
    """It is stopped, or its approval is rejected, and then the user may write."""
    dice, run = world.dice, world.run
    asking = [hold for hold in run.holds if hold.kind == "confirmation"]
    tools = _tools(each for step in world.due() for each in world.node(step).covering)
    if not (world.watched and (tools or run.status != "running")):
        return
    _answer(world, asking[0], "reject", "ben") if asking else stop(world)
    for _ in range(2):
        world.look()
        world.call(dice.any(tools)) if tools else call_a_tool(world)
        world.new_turn()


def _tools(nodes):
    nodes = list(nodes)
    acts = [f"act_{each.label}" for each in nodes if each["unlocks"] or each["done_by"]]
    return acts + [tool for each in nodes for tool in each["forbids"] or ()]


@move(4, meanwhile=True)
def try_a_command(world):
    agent, words = world.agent, world.dice.mostly([NOTE, ""])
    tries = [(agent.finish, words), (agent.execute,), (agent.pause, words), (agent.resume,)]
    world.do(*world.dice.any([*tries, (agent.reminder,), (agent.stop_nudge,)]))


@move(3)
def go_back(world):
    closed = [step for step in reversed(world.run.steps) if step.status in ("done", "skipped")]
    world.journal.redone |= {world.run.id} if closed else set()
    world.do(world.agent.redo, world.dice.any(closed or world.run.steps).step_id, NOTE)


@move(6)
def skip_the_step(world):
    for step in world.due()[:1]:
        cause = world.dice.mostly(["already_done" if step.check else "not_applicable", None])
        world.do(world.agent.update, step.step_id, "skipped", NOTE, cause=cause)


@move(1)
def ask(world):
    dice, agent = world.dice, world.agent
    options = dice.any([{}, {"review": True}, {"field": "ticket"}])
    world.do(agent.ask, dice.mostly(["May I?", ""]), **options)
    if dice.one_in(2):
        world.new_turn()


@move(5, meanwhile=True)
def spend(world):
    """Under the policy, whatever the run is doing."""
    answer, end = policy.answer_a_call, policy.end_a_call
    for usual in (answer, end):
        world.dice.mostly([usual, policy.ask_to_spend, answer, end])(world)
        policy.ask_to_spend(world)


# The world


@move(2, meanwhile=True)
def set_a_field(world, name="ticket"):
    value = world.dice.any("ab")
    if not world.do(world.operator.set_field, world.run.id, name, value) and name == "ticket":
        world.journal.fields[world.run.id][name] = value


@move(2)
def edit_the_pinned_file(world):
    world.story.append("The pinned file changes.")
    world.pin(f"{world.pinned}, edited")


@move(1)
def let_time_pass(world):
    hours = world.dice.any([1, 24 * 365])
    world.story.append(f"{hours} hours pass.")
    world.sandbox.clock.advance(hours * 3600)
    world.do(world.operator.sweep)


@move(2, meanwhile=True)
def stop(world):
    how, run_id = world.dice.mostly(["fail", "cancel"]), world.run.id
    if world.dice.one_in(2):
        refusal = world.do(getattr(world.agent, how), NOTE)
    else:
        refusal = world.do(getattr(world.operator, how), run_id, NOTE)
    if how == "cancel" and not refusal:
        world.journal.cancelled.add(run_id)


# An operator who overrides the protocol


@move(8)
def answer_anyhow(world):
    dice = world.dice
    answered = [each.hold for each in world.journal.entries if hasattr(each, "hold")]
    if holds := world.run.holds or answered[-1:]:
        hold = dice.any(holds)
        by = dice.mostly(["ben", "cho", "agent", "a stranger"])
        _answer(world, hold, dice.any([*hold.choices, *hold.choices, "maybe"]), by)


@move(1)
def waive(world):
    world.do(world.operator.waive, world.run.id, _a_step(world).step_id, NOTE)


@move(2)
def change_the_setting(world):
    run, operator = world.run, world.operator
    change = world.dice.any(["role", "folder", "session", "note"])
    if change == "role":
        set_the_role(world)
    elif change == "folder":
        link = Path(world.folder, "again")  # another name for it, so the pinned file is there too
        link.is_symlink() or link.symlink_to(".")
        world.do(operator.move, run.id, f"{run.folder}/again")
    elif change == "note":
        world.do(operator.note, run.id, NOTE)
    elif not world.do(operator.hand_over, run.id, f"{world.session_id}+"):
        world.session_id += "+"


def set_the_role(world):
    world.journal.role = world.dice.any(["allow", "ask", "ask", "deny"])
    world.do(world.operator.set_role, "ops", world.journal.role)


def _a_step(world):
    return world.dice.any(world.dice.mostly([world.due() or world.run.steps, world.run.steps]))
