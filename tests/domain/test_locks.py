"""Whether the agent may make a tool call now."""

import pytest

from bythebook.domain.calls import locks, recording, standing
from bythebook.domain.calls.locks import Cause, Denial, Permit, Rule
from bythebook.domain.calls.patterns import ToolCall
from bythebook.domain.calls.recording import Report
from bythebook.domain.calls.standing import StandingLocks
from bythebook.domain.catalog import entries
from bythebook.domain.documents import Skill
from bythebook.domain.run import starting
from support.rules import ACT, Run, after, document, entry_of

NONE = StandingLocks({})
PAYS = {"unlocks": ["Bash(pay *)"]}
PAYS_ONCE = PAYS | {"done_by": ["Bash(pay *)"]}
NO_PAYING = {"forbids": ["Bash(pay *)"]}
ORDER = {"params": {"order": {}}, "given": {"order": "77"}}


def bash(line):
    return ToolCall("Bash", {"command": line})


def verdict(run, line="pay", catalog=NONE):
    return locks.judge(run and run.state, catalog, bash(line))


def begin(run, line="pay"):
    report = Report(bash(line), "Bash", line, line, "host")
    run.do(recording.before, report, verdict(run, line))
    return report


def catalog_of(*published, catalog=NONE):
    for entry in map(entry_of, published):
        catalog = after(catalog, standing.follow(catalog, entry, ACT))
    return catalog


def always(name, *steps):
    return document(*steps, name=name, locks="always")


@pytest.mark.parametrize("steps", [["One"], [PAYS], ["One", PAYS], [NO_PAYING]])
def test_no_rule_is_about_any_other_call(steps):
    assert verdict(Run(*steps), "echo pay") is None


def test_a_call_is_locked_before_its_step_and_after_it():
    run = Run("One", "Two", PAYS, "Four")
    assert verdict(run) == Denial(Cause.LOCKED, "s3")
    run.work("s1", "s2")
    assert verdict(run) == Permit("s3", ())
    run.work("s3")
    assert verdict(run) == Denial(Cause.LOCKED, None)


def test_a_heading_unlocks_for_every_step_inside_it():
    run = Run(PAYS | {"steps": [{"title": "A"}, {"title": "B"}]})
    first, second = run.step_ids
    assert verdict(run) == Permit(first, ())
    run.work(first)
    assert verdict(run) == Permit(second, ())


def test_a_call_waits_for_its_step_s_approval():
    run = Run(PAYS | {"approval": True})
    assert not locks.can_work_on(run.state, "s1")
    assert verdict(run) == Denial(Cause.HELD, "s1")
    run.answer("approve")
    assert verdict(run) == Permit("s1", ())


def test_a_call_waits_for_its_step_s_delay():
    run = Run(PAYS | {"wait": 60})
    assert verdict(run) == Denial(Cause.HELD, "s1")
    run.go_on(60)
    assert verdict(run) == Permit("s1", ())


def test_a_hold_on_another_step_holds_the_call_too():
    run = Run(PAYS | {"parallel": "g"}, {"parallel": "g", "approval": True})
    assert verdict(run) == Denial(Cause.HELD, "s1")


def test_nothing_is_unlocked_while_the_run_is_paused():
    run = Run(PAYS)
    run.do(starting.pause, "Lunch")
    assert verdict(run) == Denial(Cause.HELD, "s1")


def test_nothing_is_unlocked_after_a_step_has_failed():
    run = Run({"parallel": "g"}, PAYS | {"parallel": "g"})
    run.mark("s1", "failed")
    assert isinstance(verdict(run), Denial)


def test_a_call_that_also_closes_its_step_is_made_once():
    run = Run(PAYS_ONCE)
    assert verdict(run) == Permit("s1", ("s1",))
    begin(run)
    assert verdict(run) == Denial(Cause.REPEAT, "s1")


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        ("failed", Permit("s1", ("s1",))),
        ("ok", Denial(Cause.REPEAT, "s1")),
        ("unknown", Denial(Cause.REPEAT, "s1")),
    ],
)
def test_it_is_made_again_only_if_it_failed(outcome, expected):
    run = Run(PAYS_ONCE | {"check": "true"})
    run.do(recording.after, NONE, begin(run), outcome, None)
    assert verdict(run) == expected


def test_any_other_unlocked_call_may_be_made_again_and_again():
    run = Run(PAYS | {"done_by": ["Bash(confirm)"]})
    begin(run)
    assert verdict(run) == Permit("s1", ())


def test_a_call_counts_against_each_current_step_that_it_would_close():
    member = {"parallel": "g"}
    run = Run(PAYS | member, *[PAYS_ONCE | member | more for more in ({"wait": 60}, {}, {})])
    assert verdict(run) == Permit("s3", ("s3", "s4"))
    begin(run)
    assert verdict(run) == Denial(Cause.HELD, "s1")
    run.go_on(60)
    assert verdict(run) == Permit("s2", ("s2",))


def test_a_lock_with_a_parameter_in_it_is_on_that_value_alone():
    run = Run("One", {"unlocks": ["Bash(pay {{ order }})"]}, **ORDER)
    assert verdict(run, "pay 77") == Denial(Cause.LOCKED, "s2")
    assert verdict(run, "pay 78") is None


def test_each_pass_of_a_loop_unlocks_only_its_own_item():
    run = Run({"for_each": {"x": ["a", "b"]}, "unlocks": ["Bash(pay {{ x }})"]})
    first, second = run.step_ids
    assert verdict(run, "pay a") == Permit(first, ())
    assert verdict(run, "pay b") == Denial(Cause.LOCKED, second)
    assert verdict(run, "pay c") == Denial(Cause.LOCKED, None)


def test_a_call_about_another_value_is_not_the_one_that_closes_the_step():
    run = Run(PAYS | {"done_by": ["Bash(pay {{ order }})"], "for_each": {"order": ["77"]}})
    (step,) = run.step_ids
    assert verdict(run, "pay 77") == Permit(step, (step,))
    assert verdict(run, "pay 78") == Permit(step, ())


def using(*steps, **fields):
    """A run whose second step uses a protocol, and gives it another order than its own."""
    used = {"Pay": document(*steps, name="Pay", params={"order": {}}, **fields)}
    return Run("One", {"uses": "Pay", "with": {"order": "5"}}, "Three", used=used, **ORDER)


def test_a_used_protocol_s_locks_hold_from_the_start_with_its_own_values():
    run = using({"unlocks": ["Bash(pay {{ order }})"]})
    inner = run.step_ids[1]
    assert verdict(run, "pay 5") == Denial(Cause.LOCKED, inner)
    run.work("s1")
    assert verdict(run, "pay 5") == Permit(inner, ())
    assert verdict(run, "pay 6") == Denial(Cause.LOCKED, None)


def test_a_used_protocol_forbids_only_while_the_run_is_inside_it():
    run = using("Inner", forbids=["Bash(pay {{ order }})"])
    assert verdict(run, "pay 5") is None
    run.work("s1")
    assert verdict(run, "pay 5") == Denial(Cause.FORBIDDEN, "s2")
    assert verdict(run, "pay 77") is None
    run.work(run.step_ids[1])
    assert verdict(run, "pay 5") is None


def test_what_the_protocol_forbids_no_step_unlocks():
    run = Run(PAYS, forbids=["Bash(pay {{ order }})"], **ORDER)
    assert verdict(run, "pay 77") == Denial(Cause.FORBIDDEN, None)
    assert verdict(run, "pay 78") == Permit("s1", ())


def test_a_step_forbids_only_while_it_is_current():
    run = Run("One", {"forbids": ["Bash(pay {{ x }})"], "for_each": {"x": ["a"]}}, "Three")
    assert verdict(run, "pay a") is None
    run.work("s1")
    assert verdict(run, "pay a") == Denial(Cause.FORBIDDEN, run.step_ids[1])
    assert verdict(run, "pay b") is None
    run.work(run.step_ids[1])
    assert verdict(run, "pay a") is None


def test_a_step_forbids_nothing_until_its_condition_holds():
    run = Run(NO_PAYING | {"if": "Is it late?"})
    assert verdict(run) is None
    run.decide(True)
    assert verdict(run) == Denial(Cause.FORBIDDEN, "s1")


def test_a_heading_forbids_while_a_condition_inside_it_is_open():
    run = Run(NO_PAYING | {"steps": [{"title": "A", "if": "Is it late?"}]})
    assert verdict(run) == Denial(Cause.FORBIDDEN, "s1")


def test_a_loop_forbids_between_its_passes_and_when_it_has_had_them_all():
    run = Run(NO_PAYING | {"repeat": {"until": "Is it up?", "max": 1}}, "Two")
    run.work(*run.current)
    assert verdict(run).cause is Cause.FORBIDDEN
    run.decide(False)
    assert verdict(run).cause is Cause.FORBIDDEN
    run.answer("skip", "It will do")
    assert verdict(run) is None


def test_an_unlocked_command_takes_no_locked_one_with_it():
    run = Run(PAYS, {"unlocks": ["Bash(ship *)"]})
    assert verdict(run, "cd shop && pay") == Permit("s1", ())
    assert verdict(run, "pay && ship") == Denial(Cause.LOCKED, "s2")
    catalog = catalog_of(always("Mail", {"unlocks": ["Bash(mail *)"]}))
    assert verdict(run, "pay; mail ana", catalog) == Denial(Cause.NO_RUN, protocol="Mail")


def test_an_edit_is_unlocked_by_its_path():
    run = Run({"unlocks": ["Edit(docs/**)"]})
    call = ToolCall("Write", {"file_path": "docs/a.md"})
    assert locks.judge(run.state, NONE, call) == Permit("s1", ())


@pytest.mark.parametrize("steps", [None, ["One"], [{"forbids": ["Bash(ship)"]}]])
def test_a_standing_lock_holds_where_its_protocol_is_not_running(steps):
    run, catalog = steps and Run(*steps), catalog_of(always("Refund", PAYS))
    assert verdict(run, "pay", catalog) == Denial(Cause.NO_RUN, protocol="Refund")
    assert verdict(run, "ls", catalog) is None


def test_a_run_unlocks_a_standing_lock_for_its_own_values_alone():
    step = {"unlocks": ["Bash(pay {{ order }})"]}
    run, catalog = Run(step, **ORDER), catalog_of(always("Deploy", step))
    assert verdict(run, "pay 77", catalog) == Permit("s1", ())
    for line in ("pay 78", "pay 77 && pay 78"):
        assert verdict(run, line, catalog) == Denial(Cause.LOCKED, protocol="Deploy")


@pytest.mark.parametrize(
    "published", [document(PAYS), always("Deploy", "One"), Skill(kind="skill", name="Pay")]
)
def test_other_documents_have_no_standing_locks(published):
    assert list(standing.follow(NONE, entry_of(published), ACT)) == []
    assert standing.locks_of(None) is None


def test_standing_locks_follow_the_catalog():
    refund, mail = always("Refund", PAYS), always("Mail", {"unlocks": ["Bash(mail)"]})
    catalog, entry = catalog_of(refund, mail), entry_of(refund)
    assert list(standing.follow(catalog, entry, ACT)) == []
    retired = after(entry, entries.retire(entry, "Replaced", ACT))
    catalog = after(catalog, standing.follow(catalog, retired, ACT))
    assert [each.name for each in catalog.by_protocol.values()] == ["Mail"]


def test_every_lock_is_in_force_while_the_store_is_away_even_at_its_own_step():
    catalog = catalog_of(always("Mail", {"unlocks": ["Bash(mail)"]}))
    assert locks.in_force(None, catalog) == [Rule("Bash(mail)", {})]
    run = Run(PAYS | {"forbids": ["Bash(ship {{ order }})"]}, forbids=["Bash(drop)"], **ORDER)
    rules = locks.in_force(run.state, catalog)
    lines = ["mail", "pay", "ship 77", "drop", "ship 78", "ls"]
    assert [line for line in lines if locks.any_catches(rules, bash(line))] == lines[:4]
