"""Moves and laws for what comes after a failure: the rollback, and the runs that continue it."""

from model.histories.laws import OF_THE_RECORD, OF_WORK, _is_once_only, _items, law
from model.histories.moves import NOTE, move
from model.histories.protocols import label_of, values_in
from model.histories.world import Answer

MOST_RUNS = 5
_ROLLBACK = ("undo", "on_failure")


@move(6)
def go_on_from_a_run(world):
    """The run may have been continued already, and a step that was done may have been edited."""
    has_effects = any(each.took_effect for each in world.journal.attempts(world.run.id))
    if world.run.status == "running" and has_effects and world.dice.one_in(4):
        world.do(world.operator.cancel, world.run.id, NOTE)
    if world.run.status == "running" or len(world.runs) >= MOST_RUNS:
        return
    earlier = world.dice.mostly(list(world.runs.values())[::-1])
    done = [world.node(step) for step in earlier.steps if step.status == "done"]
    if done and world.dice.one_in(2):
        edited = world.dice.any(done)
        edited.keys["description"] = f"Edited after run {len(world.runs)}"
        world.story.append(f"{edited.label} is edited.")
        world.sandbox.crash_at_commit(None)
        world.publish()
    world.do(world.agent.start, "Main", earlier.params, from_run=earlier.id)


@move(1, meanwhile=True)
def give_the_rollback_up(world):
    world.do(world.operator.fail, world.run.id, NOTE, give_up=True)


@law(OF_WORK)
def a_continuation_repeats_no_effect_unasked(world, step, node):
    """A step of a `repeat` is meant to be done again, so its label does not tell it apart."""
    if not _is_once_only(node) or world.run.rollback or any(n["repeat"] for n in node.lineage):
        return
    journal, earlier = world.journal, _continued(world, world.run)
    items = _items_around(step)
    for attempt in (each for run in earlier for each in journal.attempts(run.id)):
        twin = next(
            (s for s in world.runs[attempt.run_id].steps if s.step_id == attempt.step_id), None
        )
        if not (twin and attempt.took_effect and attempt.label == node.label):
            continue
        if _items_around(twin) != items or any(_undoes(world, run, node) for run in earlier):
            continue
        world.reached["law", "a continuation repeats an effect"] += 1
        leave = {("repeat", "retry"), ("interrupted", "retry"), ("redo", "approve")}
        answers = (each for each in journal.since(attempt) if isinstance(each, Answer))
        assert any(
            (each.hold.kind, each.choice) in leave
            and (each.hold.kind == "redo" or label_of(each.hold.text or node.label) == node.label)
            for each in answers
        ), "A continuation did it again."


@law(OF_THE_RECORD)
def no_run_is_continued_twice(world, run):
    assert sum(each.carried_from == run.id for each in world.runs.values()) <= 1


@law(OF_THE_RECORD)
def a_rollback_is_done_only_if_all_of_it_was(world, run):
    for step in _rollback_of(world, run) if run.rollback == "done" else ():
        is_left_out = step.step_id not in [each.step_id for each in run.deviations]
        assert step.status == "done" or (step.status == "skipped" and is_left_out)
        assert step.skip_cause != "abandoned", "An undo was passed over."


@law(OF_THE_RECORD)
def a_rollback_tries_every_undo_unless_it_is_given_up(world, run):
    if run.rollback != "failed" or "given up" in run.reason:
        return
    steps = _rollback_of(world, run)
    refusals = [a for a in world.journal.of(Answer, run.id) if a.choice in ("reject", "fail")]
    troubled = [world.node(s) for s in steps if s.status == "failed" or _may_expire(world.node(s))]
    troubled += [world.nodes[label_of(each.hold.text)] for each in refusals if each.hold.text]
    for step in steps:
        if step.skip_cause == "abandoned" and all(each.hold.text for each in refusals):
            assert _part(world.node(step)) in map(_part, troubled), "An undo was never tried."
    ends = [step.status for step in steps]
    went_on = "failed" in ends and "done" in ends[ends.index("failed") :]
    world.reached["law", "a rollback goes on after a failure"] += went_on


@law(OF_THE_RECORD)
def a_waiver_takes_as_many_people_as_the_approval(world, run):
    """Only the operator waives by command, so the second must have answered skip."""
    for step in run.steps:
        terms = world.node(step)["approval"]
        if step.skip_cause == "waived" and isinstance(terms, dict) and "count" in terms:
            answers = world.journal.of(Answer, run.id, step.step_id)
            skips = {each.by for each in answers if each.choice == "skip"}
            # Whoever would leave it out by answering a condition has agreed too.
            skips |= {a.by for a in world.journal.of(Answer, run.id) if a.hold.kind == "condition"}
            waives = f"waive({run.id!r}, {step.step_id!r}" in "".join(world.story)
            assert len(skips) + waives >= terms["count"], "One person got past the step."


def _continued(world, run):
    earlier = world.runs.get(run.carried_from)
    return [earlier, *_continued(world, earlier)] if earlier else []


def _items_around(step):
    return [_items(values_in(each.text)) for each in (*step.within, step)]


def _rollback_of(world, run):
    return [step for step in run.steps if _part(world.node(step))]


def _part(node):
    """The undo, or the step of `on_failure`, that it belongs to."""
    return next((each for each in node.lineage if each.under in _ROLLBACK), None)


def _undoes(world, run, node):
    done = (
        s for s in _rollback_of(world, run) if s.status == "done" or s.skip_cause == "already_done"
    )
    parts = (_part(world.node(step)) for step in done)
    return any(each.under == "undo" and each.parent in node.lineage for each in parts)


def _may_expire(node):
    return isinstance(node["approval"], dict) and "expires" in node["approval"]
