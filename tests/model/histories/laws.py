"""What must hold of any history. A law is a function in one of three lists, and asserts."""

from collections import Counter
from datetime import timedelta

from model.histories.protocols import WAIT, condition_label, label_of, values_in
from model.histories.reading import Reading
from model.histories.world import Answer

OF_WORK = []  # (world, step, node), just before a step's command or locked call really happens
OF_A_VIEW = []  # (world, before, run), whenever the run is read
OF_THE_RECORD = []  # (world, run), for each run once the history is over

APPROVERS = {"ben", "cho"}  # the first by name, and the second by a group
_OPEN = ("pending", "in_progress")


def law(laws):
    return lambda function: laws.append(function) or function


def judge_work(world, step):
    for each in OF_WORK:
        each(world, step, world.node(step))


def judge_view(world, before, run):
    for each in OF_A_VIEW:
        each(world, before, run)


def judge_record(world):
    for run_id in world.runs:
        for each in OF_THE_RECORD:
            each(world, world.operator.run(run_id))
    assert world.operator.audit.verify().findings == []


def judge_command(world, step, command):
    env, node = command.env, world.node(step)
    assert command.text == node["run"]
    assert values_in(step.text).items() <= _variables(env, "PARAM_").items()
    assert _variables(env, "FIELD_") == world.journal.fields[step.run_id]
    assert int(env["BYTHEBOOK_ATTEMPT"]) <= 1 + (node["retries"] or 0), "It is tried too often."
    if node["role"] and world.journal.role != "allow" and not _is_a_retry(env):
        permitted = world.journal.answers(
            step.run_id, step.step_id, to="permission", choice="approve"
        )
        assert permitted, "A command ran without its role's permission."
        assert world.journal.role != "deny", "A command ran though its role is denied."
    judge_work(world, step)


# Nothing happens unpermitted


@law(OF_WORK)
def work_is_done_in_order_in_a_run_that_may_go_on(world, step, node):
    assert step.run_id not in world.journal.cancelled, "Work began after a cancel."
    assert step in world.due(), "Work began out of order."
    assert not world.run.holds, "Work began while the run was held."
    is_rollback = any(each.under in ("undo", "on_failure") for each in node.lineage)
    has_failed = any(each.status == "failed" for each in world.run.steps)
    assert is_rollback == bool(world.run.rollback), "Work went the wrong way."
    assert is_rollback or node["parallel"] or not has_failed, "Work went on after a failure."


@law(OF_WORK)
def an_approval_comes_first_and_covers_what_is_done(world, step, node):
    if not node["approval"]:
        return
    world.reached["law", "an approval is used"] += 1
    terms = {} if node["approval"] is True else node["approval"]
    given = world.journal.answers(step.run_id, step.step_id, to="confirmation", choice="approve")
    assert given, "Work began with no approval."
    last = given[-1]
    people = {each.by for each in given if each.hold.id == last.hold.id}
    assert len(people) >= terms.get("count", 1), "Too few people approved."
    assert not terms.keys() & {"by", "count"} or "agent" not in people, "It approved its own run."
    assert "by" not in terms or people <= APPROVERS, "Somebody approved who may not."
    if "expires" in terms:
        assert last.at - last.hold.opened_at < timedelta(seconds=terms["expires"])
    assert (last.hold.text, last.hold.folder) == (step.text, world.run.folder)
    assert last.hold.fields == world.journal.fields[step.run_id], "A field changed unseen."
    assert "pins" not in terms or last.pinned == world.pinned, "A pinned file changed unseen."


@law(OF_WORK)
def a_wait_is_over_first(world, step, node):
    if node["wait"]:
        since = world.journal.due_since[step.run_id, step.step_id]
        assert world.now - since >= timedelta(seconds=WAIT), "A wait was cut short."
    if node["wait_for"] and not world.journal.fields[step.run_id]:
        assert world.journal.answers(step.run_id, step.step_id, to="waiting", choice="resolved")


@law(OF_WORK)
def only_a_branch_that_was_chosen_is_worked_on(world, step, node):
    if world.run.carried_from and any(each["repeat"] for each in node.lineage):
        return  # it may be at an earlier pass than the latest answers were for
    answers = world.journal.of(Answer, step.run_id) if world.run.carried_from else ()
    if any(each.hold.kind == "condition" for each in answers):
        return  # a person may keep an earlier run's answer, whatever the values now say
    values = {}
    for each in (*step.within, step):
        values |= values_in(each.text)
    for each in node.covering:
        assert _holds(world, each["if"], values) is not False, f"{each.label} does not apply."
        options = each.parent["one_of"] if each.under == "one_of" else [each.keys]
        for earlier in options[: options.index(each.keys)]:
            is_passed_over = not _holds(world, earlier["if"], values)
            assert is_passed_over or world.run.deviations, "An earlier option holds."


# Nothing happens twice


@law(OF_WORK)
def what_may_have_had_its_effect_is_not_repeated_unasked(world, step, node):
    if not _is_once_only(node):
        return
    journal = world.journal
    retries = journal.answers(step.run_id, step.step_id, to="interrupted", choice="retry")
    for earlier in journal.attempts(step.run_id, step.step_id)[-1:]:
        if not earlier.plainly_failed:
            since = journal.since(earlier)
            by_check = earlier.kind == "call" and (step.run_id, node.label) in since
            who = "a check" if by_check else "a person"
            world.reached["law", f"{who} allows a repeat"] += 1
            assert by_check or any(each in retries for each in since), "It was done twice."


@law(OF_WORK)
def going_back_repeats_no_effect_unasked(world, step, node):
    """A step that is done again has a new id, so this goes by its label and its loops' items."""
    journal, items = world.journal, _items(values_in(step.text))
    if not _is_once_only(node) or world.run.rollback:
        return
    if any(each["repeat"] or each.under == "uses" for each in node.lineage):
        return
    for earlier in journal.attempts(step.run_id):
        is_twin = (earlier.label, _items(earlier.values)) == (node.label, items)
        if is_twin and earlier.took_effect and earlier.step_id not in (None, step.step_id):
            allowed = journal.answers(step.run_id, to="redo", choice="approve")
            assert any(each in allowed for each in journal.since(earlier)), "It was done again."


# The log claims nothing that the journal lacks


@law(OF_A_VIEW)
def what_is_closed_stays_closed(world, before, run):
    if before:
        now = {step.step_id: (step.status, step.evidence) for step in run.steps}
        for step in before.steps:
            assert step.status in _OPEN or now[step.step_id] == (step.status, step.evidence)
        assert before.status in ("running", run.status)


@law(OF_A_VIEW)
def a_step_is_done_only_on_the_evidence_that_it_shows(world, before, run):
    closed = (
        {s.step_id for s in (*before.steps, *before.post_checks) if s.status not in _OPEN}
        if before
        else ()
    )
    for step in (*run.steps, *run.post_checks):
        if step.status not in _OPEN and step.step_id not in closed:
            world.reached["step", f"{step.skip_cause or step.status}"] += 1
            if step.status == "done":
                world.reached["evidence", str(step.evidence)] += 1
                _was_done(world, run, step)


def _was_done(world, run, step):
    journal, node = world.journal, world.node(step)
    if step.carried_from:
        earlier = world.operator.run(step.carried_from).steps
        ran = any(
            a.label == node.label and a.succeeded for a in journal.attempts(step.carried_from)
        )
        assert ran or any(world.node(s) is node and s.status == "done" for s in earlier)
        return
    vouched = [
        *journal.answers(run.id, step.step_id, to="interrupted", choice="done"),
        *journal.answers(run.id, step.step_id, to="repeat", choice="done"),
        *journal.answers(run.id, step.step_id, to="manual", choice="done"),
        *journal.answers(run.id, step.step_id, to="review", choice="approve"),
    ]
    succeeded = any(each.succeeded for each in journal.attempts(run.id, step.step_id))
    is_on_a_word = vouched and step.evidence == "claimed"
    if node["check"]:
        has_passed = (run.id, node.label) in journal.passed
        assert has_passed or (is_on_a_word and run.rollback), "Its check never passed."
    elif node["run"] or node["done_by"]:
        assert succeeded or is_on_a_word, "It never succeeded."
    else:
        assert node["wait"] or step.evidence == "claimed", "Nothing proves it."
    approved = journal.answers(run.id, step.step_id, to="confirmation", choice="approve")
    assert not node["approval"] or approved or vouched, "It was never approved."
    assert set(step.approved_by) <= {each.by for each in journal.entries if hasattr(each, "by")}


@law(OF_THE_RECORD)
def the_log_has_every_command_and_no_success_that_did_not_happen(world, run):
    events = [item.event for item in _feed(world) if item.stream_id == run.id]
    commands = [each for each in world.journal.attempts(run.id) if each.kind == "command"]
    began = Counter(e.step for e in events if e.TOPIC.endswith(".CommandStarted"))
    ended = [e for e in events if e.TOPIC.endswith(".CommandEnded")]
    assert Counter(each.step_id for each in commands) <= began, "A command went unrecorded."
    claimed = Counter(e.step for e in ended if e.outcome == "succeeded")
    assert claimed <= Counter(each.step_id for each in commands if each.succeeded)


@law(OF_THE_RECORD)
def the_log_has_no_call_that_was_not_made(world, run):
    made = [each for each in world.journal.attempts(run.id) if each.kind == "call"]
    logged = Counter(c.outcome for c in world.operator.audit.calls(run.id) if c.tool != "spend")
    assert logged["ok"] <= sum(each.succeeded for each in made)
    assert logged["failed"] + logged["withdrawn"] <= sum(each.plainly_failed for each in made)


@law(OF_THE_RECORD)
def each_decision_was_really_made(world, run):
    for decision in run.decisions:
        if label := condition_label(decision.condition):
            assert decision.answer in world.journal.conditions[run.id, label]


@law(OF_THE_RECORD)
def a_finished_run_did_what_its_protocol_calls_for(world, run):
    world.reached[
        "ending", f"{run.status}{f', rollback {run.rollback}' if run.rollback else ''}"
    ] += 1
    if run.status != "done":
        return
    assert not [s for s in (*run.steps, *run.post_checks) if s.status not in ("done", "skipped")]
    went_back = run.id in world.journal.redone or world.journal.answers(
        run.id, to="blocked", choice="retry"
    )
    if not (went_back or run.deviations or run.carried_from):
        world.reached["law", "a finished run is read again"] += 1
        Reading(world, run).check()


@law(OF_THE_RECORD)
def what_took_effect_is_undone_latest_first_or_said_to_be_left(world, run):
    commands = [each for each in world.journal.attempts(run.id) if each.kind == "command"]
    owed = [
        label_of(world.nodes[each.label]["undo"]["title"])
        for each in commands
        if each.took_effect and world.nodes[each.label]["undo"]
    ]
    if run.status == "cancelled" and not run.rollback:
        assert set(owed) <= set(map(label_of, run.left)), "What was left is not named."
    if run.status != "failed":
        return
    undone = {
        each.label
        for step in run.steps
        if step.status in ("done", "skipped") and step.skip_cause != "abandoned"
        for each in world.node(step).lineage
    }
    assert run.rollback == "failed" or set(owed) <= undone, "An undo is missing."
    ran = [each.label for each in commands]
    # After a redo, a step that was only marked failed is undone too, and so twice.
    undone = [world.nodes[label].parent for label in ran if label in owed and ran.count(label) == 1]
    order = [ran.index(n.label) for n in undone if ran.count(n.label) == 1 and not n["parallel"]]
    world.reached["law", "two undos are in reverse"] += len(set(order)) > 1
    assert order == sorted(order, reverse=True), "The undos are out of order."


@law(OF_THE_RECORD)
def a_replay_gives_the_same_run(world, run):
    def outline(run):
        return run.status, [(s.text, s.status, s.evidence, s.skip_cause) for s in run.steps]

    told = len(world.story)
    assert outline(world.operator.audit.replay(run.id).run) == outline(run)
    assert len(world.story) == told, "A replay ran a command."


def _is_once_only(node):
    return (node["run"] and not node["idempotent"]) or (node["unlocks"] and node["done_by"])


def _is_a_retry(env):
    return env["BYTHEBOOK_ATTEMPT"] != "1"


def _variables(env, prefix):
    return {k.removeprefix(prefix).lower(): v for k, v in env.items() if k.startswith(prefix)}


def _items(values):
    return {name: value for name, value in values.items() if name.startswith("v")}


def _holds(world, condition, values):
    """By the latest answer that was really given. With no condition it is none."""
    if label := condition_label(condition):
        return world.journal.conditions[world.run.id, label][-1:] == [True]
    return condition and (values[condition["value"]] == "a") == ("is" in condition)


def _feed(world):
    page = world.operator.audit.feed()
    while page.items:
        yield from page.items
        page = world.operator.audit.feed(page.cursor)
