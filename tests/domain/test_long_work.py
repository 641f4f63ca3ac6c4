"""What helps an agent through long work: focus, notes on steps, feedback and the scratchpad."""

from bythebook.domain import scratchpad, sub_agents
from bythebook.domain.plan import focus, gate, rules
from bythebook.domain.progress import Artifact
from bythebook.domain.run import ending, steps
from bythebook.domain.scratchpad import Notes
from bythebook.domain.sub_agents import SubAgents
from support.rules import ACT, Run, after, drafts, marked, names, planned, refused

GROUP = {"parallel": "g"}
LOG, NEW_LOG, PLOT = (Artifact(name=n, path=p, type="file") for n, p in ("la", "lb", "pc"))


def test_the_current_step_is_the_first_that_is_open():
    plan = marked(marked(planned("abc"), 0, "done"), 1, "failed")
    assert focus.position(plan, None) == 3
    assert focus.position(marked(plan, 2, "skipped"), None) == 0


def test_a_run_stays_at_a_failed_step_and_at_its_last_until_it_ends():
    run, broken = Run(), Run()
    plan = after(plan := planned("ab"), rules.insert(plan, run.state, 1, ACT))
    positions = []
    for step in run.step_ids:
        positions.append(focus.position(plan, run.state))
        run.mark(step)
    assert [*positions, focus.position(plan, run.state)] == [2, 3, 4, 4]
    broken.mark("s1", "failed")
    assert (focus.position(plan, broken.state), focus.run_in_hand(broken.state)) == (2, {})


def test_the_steps_in_hand_are_those_begun_or_else_the_next():
    plan = marked(planned("abcd"), 0, "done")
    assert list(focus.own_in_hand(plan)) == [1]
    plan = marked(marked(plan, 3, "in_progress", 2), 2, "in_progress", 1)
    assert list(focus.own_in_hand(plan)) == [2, 3]
    assert focus.latest(focus.own_in_hand(plan)) == 3
    assert focus.latest(focus.own_in_hand(marked(plan, 2, "in_progress", 3))) == 2
    assert focus.latest({}) is None


def test_a_step_that_was_put_back_is_not_the_latest():
    run = Run(GROUP, GROUP)
    run.mark("s2", "in_progress")
    run.mark("s2", "pending")
    assert focus.latest(focus.run_in_hand(run.state)) == "s1"


def test_an_attempt_s_summary_and_artifacts_last_until_they_are_replaced():
    run = Run()
    run.mark("s1", "in_progress", "", "halfway")
    run.mark("s1", "in_progress", "", "", (LOG,))
    assert (run.progress[0].summary, run.progress[0].artifacts) == ("halfway", (LOG,))
    run.mark("s1", "in_progress", "", "", (PLOT,))
    run.mark("s1", "done", "seen", "", (NEW_LOG,))
    assert (run.progress[0].summary, run.progress[0].artifacts) == ("halfway", (NEW_LOG, PLOT))


def test_a_run_s_step_that_needs_approval_is_held_for_review():
    run = Run()
    run.mark("s1", "in_progress", "", "", (), "May I?")
    (hold,) = run.holds
    assert (hold.kind, hold.step_id, hold.reason) == ("review", "s1", "May I?")
    assert hold.asked_by_agent


def test_an_own_step_that_needs_approval_waits_until_the_user_replies():
    plan = marked(planned("abc"), 1, "in_progress", needs_approval="May I?")
    assert plan.own[1].progress.needs_approval == "May I?"
    assert not gate.has_work(plan, None)
    assert gate.has_work(marked(plan, 2, "in_progress"), None)
    begun = marked(planned("abc"), 1, "in_progress")
    assert after(plan, gate.begin_turn(plan, ACT)) == begun
    assert marked(plan, 1, "in_progress") == begun


def test_a_run_with_every_step_closed_still_blocks_a_stop():
    run = Run("One")
    run.mark("s1")
    assert gate.has_work(planned(""), run.state)


def test_feedback_is_never_compared_and_a_kept_step_keeps_its_own():

    def replanned(plan, titles, *feedback):
        given = [d._replace(feedback=f) for d, f in zip(drafts(titles), feedback, strict=True)]
        events = list(rules.replan(plan, given, None, ACT))
        return after(plan, events), len(events)

    plan, _ = replanned(marked(planned("abc"), 0, "done"), "abc", "1", "2", "3")
    assert plan.own[0].progress.status == "done"
    assert replanned(plan, "abc", "1", None, "3") == (plan, 0)
    plan, recorded = replanned(plan, "abxy", None, "", "3", "")
    assert ([own.progress.feedback for own in plan.own], recorded) == (["1", "", "3", ""], 3)


def test_feedback_goes_to_one_open_step_and_stays_with_it():
    plan = after(plan := planned("ab"), rules.give_feedback(plan, 1, "Slower", ACT))
    assert marked(plan, 1, "done").own[1].progress.feedback == "Slower"
    assert list(rules.give_feedback(plan, 1, "Slower", ACT)) == []

    run = Run()
    run.do(steps.give_feedback, "s1", "Slower")
    assert run.do(steps.give_feedback, "s1", "Slower") == []
    run.mark("s1")
    assert run.progress[0].feedback == "Slower"
    with refused("step_closed"):
        run.do(steps.give_feedback, "s1", "Late")
    run.do(ending.cancel, "No time")
    with refused("run_closed"):
        run.do(steps.give_feedback, "s2", "Late")


def test_a_goal_stays_until_another_is_given():
    plan = after(plan := planned("a"), rules.set_goal(plan, "Ship it", ACT))
    assert plan.goal == "Ship it"
    assert [*rules.set_goal(plan, "Ship it", ACT), *rules.set_goal(plan, None, ACT)] == []


def test_the_scratchpad_stores_only_what_changed():
    notes, stored = Notes(), []
    for text in ("a", "aba", "aba", "ba", ""):
        events = list(scratchpad.write(notes, text, ACT))
        notes = after(notes, events)
        stored += [(*names([event]), getattr(event, "text", "")) for event in events]
        assert notes.text == text
    assert stored == [("Written", "a"), ("Appended", "ba"), ("Written", "ba"), ("Cleared", "")]


def test_the_scratchpad_holds_24_000_bytes():
    assert names(scratchpad.write(Notes(), "€" * 8_000, ACT)) == ["Written"]
    with refused("too_large", "24,001", "24,000"):
        list(scratchpad.write(Notes(), "€" * 8_000 + "a", ACT))


def test_a_sub_agent_joins_its_family_once():
    known = SubAgents()
    for path in [("a",), ("a", "b"), ("a",)]:
        known = after(known, sub_agents.join(known, path, ACT))
    assert known.children == (("a",), ("a", "b"))
