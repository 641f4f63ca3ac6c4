"""What earlier runs did to the world is not repeated unasked, though the protocol was edited."""

import pytest

from bythebook.domain.progress import Outcome, SkipCause
from bythebook.domain.run import (
    carrying,
    effects,
    ending,
    execution,
    holds,
    marks,
    redo,
    rollback,
    steps,
)
from bythebook.domain.run.events import Continued, Restored
from support.guard import PAYS, PAYS_ONCE, watched
from support.rules import ACT, FAILED, OTHER_ID, PASSED, RUN_ID, Run, document, refused

THIRD_ID = "33333333-cccc-8ccc-accc-cccccccccccc"
PAY, SHIP = {"title": "Pay", "run": "pay"}, {"title": "Ship", "run": "ship"}
EDITED = {"description": "In other words"}
UNDO = {"undo": {"title": "Refund"}}
RAINS = {"if": "It rains"}


def first_run(*titled, **fields):
    return Run(*titled, id=OTHER_ID, **fields)


def execute(run, result=PASSED):
    """Runs the current step's command, and returns its idempotency key."""
    (step,) = run.current
    run.take_lease()
    run.attempt(step, result)
    key = run.progress_of(step).execution.id
    if result is PASSED:
        run.mark(step)
    if run.lease:  # a hold would have ended it
        run.crash()
    run.epoch = None
    return key


def do_all(run):
    return [execute(run) for _ in list(run.open_steps)]


def continuing(first, *titled, id=RUN_ID, others=(), **fields):
    """The first run is cancelled if it is still open."""
    if first.running:
        first.do(ending.cancel, "Not now")
    run, earlier = Run(*titled, id=id, earlier=first.state, **fields), first.state

    def take_over(state, caller):
        yield from (events := list(carrying.carry_over(state, earlier, caller, others)))
        for event in events:
            state = event.mutate(state)
        yield from effects.left_by(earlier, state, caller)

    run.do(take_over)
    return run


def rolled_back(run):
    run.fail()
    while run.running:
        run.work(*run.current)
    return run


def is_repeat(run):
    return [hold.kind for hold in run.holds] == ["repeat"]


@pytest.mark.parametrize(
    ("edited", "is_asked"),
    [
        (PAY | EDITED, True),
        (PAY | {"title": "Settle"}, True),
        (PAY | {"run": "pay --now"}, True),
        (PAY | {"idempotent": True}, False),
        (SHIP, False),
    ],
)
def test_a_step_that_was_done_is_known_again_by_its_title_or_its_command(edited, is_asked):
    execute(first := first_run(PAY, "After"))
    assert is_repeat(continuing(first, edited)) == is_asked


def test_a_command_is_known_again_whatever_its_white_space():
    execute(first := first_run(PAY | {"run": "pay >> ledger"}))
    assert is_repeat(continuing(first, {"title": "Settle", "run": "pay  >>ledger\n"}))


def looped(step, **lists):
    for name, items in lists.items():
        step = {"title": f"Each {name}", "for_each": {name: list(items)}, "steps": [step]}
    return step


@pytest.mark.parametrize(
    ("old", "new", "is_asked"),
    [
        ({}, {"who": "a"}, True),
        ({"who": "a"}, {}, True),
        ({"who": "a"}, {"who": "a", "day": "m"}, True),
        ({"who": "a", "day": "m"}, {"day": "m"}, True),
        ({"who": "a"}, {"who": "b"}, False),
        ({"who": "a"}, {"who": "b", "day": "m"}, False),
        ({"who": "a", "day": "m"}, {"who": "b", "day": "m"}, False),
    ],
)
def test_a_step_is_known_again_in_a_loop_more_or_less_but_not_for_another_item(old, new, is_asked):
    execute(first := first_run(looped(PAY, **old), "After"))
    assert is_repeat(continuing(first, looped(PAY | EDITED, **new))) == is_asked


def test_an_attempt_that_was_killed_is_not_forgotten_for_a_later_one_that_plainly_failed():
    first = first_run(step := PAY | {"retries": 1})
    first.take_lease()
    first.attempt("s1", FAILED._replace(exit_code=137))
    first.attempt("s1", FAILED)
    first.fail()
    assert is_repeat(continuing(first, step))


def test_the_hold_names_the_run_and_is_asked_once():
    execute(first := first_run(PAY))
    run = continuing(first, PAY | EDITED)
    assert run.holds[0].reason == (
        'Step s1 "Pay" may be a repeat. It was done in run 22222222, or may have been, and not '
        "undone there. Answer done to go on without it."
    )
    run.answer("retry", "It was refunded")
    assert (run.holds, run.current) == ((), ["s1"])


def test_its_approver_is_told_before_anybody_is_asked_about_the_repeat():
    execute(first := first_run(PAY))
    run = continuing(first, PAY | {"approval": True})
    assert run.held == [("confirmation", "s1")]
    assert "It was done in run 22222222" in run.holds[0].reason
    run.answer("approve")
    assert is_repeat(run)


@pytest.mark.parametrize(
    ("result", "is_asked"),
    [
        *((FAILED._replace(exit_code=code), False) for code in (None, 1, 125, 128)),
        *((FAILED._replace(exit_code=code), True) for code in (-9, 124, 129)),
        (FAILED._replace(outcome=Outcome.NOT_BEGUN), False),
        (FAILED._replace(outcome=Outcome.TIMED_OUT), True),
    ],
)
def test_a_command_that_was_cut_short_may_have_had_its_effect(result, is_asked):
    first = first_run(PAY)
    execute(first, result)
    assert effects.may_have_happened(first.fail(), "s1") == is_asked


@pytest.mark.parametrize(
    ("status", "cause", "is_asked"),
    [
        ("done", None, True),
        ("skipped", SkipCause.ALREADY_DONE, True),
        ("skipped", SkipCause.NOT_APPLICABLE, False),
    ],
)
def test_what_was_done_by_hand_is_not_repeated_by_a_command(status, cause, is_asked):
    first = first_run("Pay", "After")
    first.mark("s1", status, cause=cause)
    assert is_repeat(continuing(first, PAY)) == is_asked


def test_a_command_that_was_waived_or_is_harmless_leaves_nothing():
    first = first_run(PAY | {"idempotent": True}, SHIP)
    execute(first)
    first.do(steps.waive, "s2", "Not needed")
    assert list(effects.standing(first.state)) == []


def test_an_effect_is_known_two_runs_later_whether_or_not_it_was_carried_over():
    for between in (PAY, SHIP):
        execute(first := first_run(PAY, "After"))
        second = continuing(first, between, "After")
        assert bool(second.effects) == (between is SHIP)
        third = continuing(second, PAY | EDITED, id=THIRD_ID)
        assert "done in run 22222222" in third.holds[0].reason
        assert (third.first_run_id, third.carried_from) == (OTHER_ID, RUN_ID)


def test_each_item_of_a_loop_is_an_effect_of_its_own():
    execute(first := first_run(PAY | {"for_each": {"to": ["a", "b"]}}))
    run = continuing(first, PAY | {"for_each": {"to": ["b", "a"]}})
    assert run.holds == ()
    execute(run)
    assert is_repeat(run)


def test_a_step_of_a_rollback_is_not_taken_for_one_of_the_work():
    recovery = [{"title": "Pay"}]
    first = rolled_back(first_run("One", on_failure=recovery))
    assert continuing(first, PAY).holds == ()


def test_a_run_is_continued_only_once():
    (first := first_run()).fail()
    first.happen(Continued(**ACT, run_id=RUN_ID))
    with refused("cannot_continue", "Run 22222222 was already continued by run 11111111,"):
        Run(earlier=first.state)


# Undos


def test_what_was_undone_is_done_again_unasked_and_under_a_new_key():
    first = first_run(PAY | UNDO, "After")
    key = execute(first)
    run = continuing(rolled_back(first), PAY | UNDO)
    assert (run.holds, run.undos_inherited) == ((), ())
    assert execute(run) != key


def test_so_is_what_a_later_run_took_as_done_and_then_undid():
    key = execute(first := first_run(PAY, "After"))
    second = continuing(first, PAY | UNDO, "After")
    second.answer("done", "It was paid")
    third = continuing(rolled_back(second), PAY | {"title": "Settle"}, id=THIRD_ID)
    assert third.holds == ()
    assert execute(third) != key


def test_but_a_later_run_that_repeated_it_undoes_only_its_own():
    execute(first := first_run(PAY, "After"))
    second = continuing(first, PAY | UNDO, "After")
    second.answer("retry", "Pay again")
    execute(second)
    assert is_repeat(continuing(rolled_back(second), PAY, id=THIRD_ID))


def test_an_undo_that_is_left_is_owed_until_a_later_run_takes_it_on():
    execute(first := first_run(PAY | UNDO, "After"))
    second = continuing(first, SHIP)
    third = continuing(second, SHIP, id=THIRD_ID)
    for run in (second, third):
        owed = rollback.still_inherited(run.state)
        assert [each.title for each in owed] == ["Refund (of run 22222222)"]
    carried = continuing(first, PAY | UNDO, "After")
    assert rollback.still_inherited(carried.fail()) == []
    cancelled = continuing(first, PAY | UNDO, "After")
    cancelled.do(ending.cancel, "Not now")
    assert rollback.still_inherited(cancelled.state) == []


def test_an_undo_that_was_given_up_is_owed_too():
    execute(first := first_run(PAY | UNDO, "After"))
    first.fail()
    assert first.give_up().left == ("s1u",)
    assert len(continuing(first, SHIP).undos_inherited) == 1


# Idempotency keys


def keys_after_an_edit(before, after, **fields):
    """For each command of the second run, which of the first's has its key, if any."""
    first = first_run(*before, **fields)
    old = do_all(first)
    new = do_all(continuing(first, *after, **fields))
    return [old.index(key) if key in old else None for key in new]


def harmless(title, command, **more):
    return {"title": title, "run": command, "idempotent": True, **more}


@pytest.mark.parametrize(
    ("before", "after", "kept"),
    [
        (["A a", "B b"], ["B x", "A y"], [1, 0]),
        (["A a", "B b"], ["X b", "Y a"], [1, 0]),
        (["A a"], ["X x", "Y y"], [None, None]),
        (["A a", "A b"], ["X x", "A y", "A z"], [None, 0, 1]),
        (["A a", "B a"], ["X x", "Y a", "Z a"], [None, 0, 1]),
        (["A a"], ["X a", "Y a"], [0, None]),
    ],
)
def test_a_command_keeps_its_key_by_its_title_or_its_text(before, after, kept):
    written = ([harmless(*each.split()) for each in listed] for listed in (before, after))
    assert keys_after_an_edit(*written) == kept


def test_each_pass_keeps_the_key_of_its_own_item_though_that_comes_twice():
    before = harmless("A", "a", for_each={"to": ["x", "y", "x"]})
    after = harmless("A", "b", for_each={"to": ["y", "x", "x", "z"]})
    assert keys_after_an_edit([before], [after]) == [1, 0, 2, None]
    assert keys_after_an_edit([before], [after | {"title": "B", "run": "a"}]) == [1, 0, 2, None]


def test_a_used_protocol_s_command_keeps_its_key_only_for_the_same_arguments():
    def call(title, name):
        return {"title": title, "uses": "Sub", "with": {"name": name}}

    def sub(title):
        return {"Sub": document(harmless(title, "a"), name="Sub", params={"name": {}})}

    first = first_run(call("One", "x"), call("Two", "y"), used=sub("A"))
    old = do_all(first)
    new = do_all(continuing(first, call("1", "x"), call("Two", "z"), used=sub("B")))
    assert (new[0], new[1] in old) == (old[0], False)


def test_a_key_outlasts_a_run_that_never_came_to_its_step():
    key = execute(first := first_run(harmless("A", "a")))
    third = continuing(continuing(first, "Other"), harmless("A", "b"), id=THIRD_ID)
    assert execute(third) == key


# Conditions


def answered_again(first, answer, *titled):
    run = continuing(first, *titled)
    run.decide(answer, "I looked again")
    return run


@pytest.mark.parametrize(("then", "now"), [("yes", "no"), ("no", "yes")])
def test_only_a_person_overturns_an_answer_that_an_earlier_run_acted_on(then, now):
    first = first_run(RAINS | {"title": "Cover"}, "Two", "Three")
    first.decide(then == "yes")
    first.work(*first.current)
    reworded = {"title": "Cover", "if": "It pours"}
    assert answered_again(first, then == "yes", reworded).holds == ()
    run = answered_again(first, now == "yes", reworded)
    assert run.held == [("condition", "s1")]
    assert f"says {now}, but said {then} in run 22222222, " in run.holds[0].reason
    assert run.holds[0].reason.endswith("I looked again")


def reject(run):
    run.answer("reject", "No")


@pytest.mark.parametrize(
    ("step", "act", "is_held"),
    [
        ({}, lambda run: None, False),
        ({}, lambda run: run.mark("s1", "in_progress"), True),
        ({}, lambda run: run.mark("s1", "skipped", cause=SkipCause.ALREADY_DONE), True),
        (UNDO, lambda run: (run.work("s1"), rolled_back(run)), False),
        ({"approval": True}, reject, True),
        ({"approval": True}, lambda run: run.answer("approve"), False),
    ],
)
def test_it_acted_on_it_if_it_left_work_or_was_refused(step, act, is_held):
    first = first_run(RAINS | {"title": "Cover"} | step, "After")
    first.decide(True)
    act(first)
    assert bool(answered_again(first, False, {"title": "Cover", "if": "It pours"}).holds) == is_held


def test_a_condition_is_known_again_by_its_place_and_another_is_not_taken_for_it():
    first = first_run("One", RAINS | {"title": "Cover"}, "After")
    first.work("s1")
    first.decide(True)
    first.work("s2")
    assert answered_again(first, False, "One", RAINS | {"title": "Hide"}).holds
    assert not answered_again(first, False, RAINS | {"title": "Hide"}).holds


def test_a_loop_that_had_not_ended_may_end_and_one_that_had_is_not_taken_up_again():
    for has_ended in (False, True):
        first = first_run({"title": "Try", "repeat": {"until": "It works", "max": 3}}, "After")
        first.work(*first.current)
        first.decide(has_ended)
        run = continuing(first, {"title": "Try", "repeat": {"until": "It is up", "max": 3}})
        run.work(*run.current)
        run.decide(not has_ended)
        assert bool(run.holds) == has_ended


# Other runs, copies of the store and early calls


def paying_protocol(*more):
    return document(PAY | UNDO, *more, name="Sub", params={"order": {}})


def by_itself(order):
    """A run of the used protocol alone, which has paid."""
    other = Run(PAY | UNDO, "After", id=THIRD_ID, name="Sub", params={"order": {}}, given=order)
    execute(other)
    return other


@pytest.mark.parametrize(("order", "is_asked"), [("7", True), ("8", False)])
@pytest.mark.parametrize("loop", [{}, {"for_each": {"shop": ["a"]}}])
def test_another_run_may_have_done_a_part_of_the_work(order, is_asked, loop):
    call = {"uses": "Sub", "with": {"order": "7"}} | loop
    run = Run(call, used={"Sub": paying_protocol()})
    run.do(carrying.done_meanwhile, [by_itself({"order": order}).state])
    assert is_repeat(run) == is_asked
    assert all("run 33333333" in hold.reason for hold in run.holds)


def test_a_run_of_the_whole_may_have_done_a_part_inside_a_loop():
    call = {"uses": "Sub", "with": {"order": "{{ each }}"}, "for_each": {"each": ["7", "8"]}}
    execute(whole := first_run(call, used={"Sub": paying_protocol()}))
    for order in ("7", "8"):
        run = Run(PAY, name="Sub", params={"order": {}}, given={"order": order})
        run.do(carrying.done_meanwhile, [whole.state])
        assert is_repeat(run) == (order == "7")


def test_what_another_run_has_undone_since_is_not_carried_over():
    call, used = {"uses": "Sub", "with": {"order": "7"}}, {"Sub": paying_protocol()}
    first = first_run("One", call, "After", used=used)
    first.work("s1")
    execute(first)
    other = rolled_back(by_itself({"order": "7"})).state
    run = continuing(first, "One", call, "After", used=used, others=[other])
    assert run.to_do == ["Pay", "After"]


def test_in_a_copy_of_the_store_each_effect_is_asked_about_until_one_was_not_reached():
    run = Run("One", PAY, SHIP, PAY)
    run.happen(Restored(**ACT))
    run.work("s1")
    assert "This store is a copy" in run.holds[0].reason
    run.answer("done", "It was paid")
    assert run.held == [("repeat", "s3")]
    run.answer("retry", "It was not shipped")
    execute(run)
    assert (run.holds, run.restored) == ((), False)


@pytest.mark.parametrize(("step", "held"), [(PAYS_ONCE, [("repeat", "s2")]), (PAYS, [])])
def test_a_step_whose_one_call_was_made_ahead_of_its_lock_is_asked_about_once(step, held):
    chat = watched("One", step)
    chat.end("pay")
    chat.run.work("s1")
    assert chat.run.held == held
    for hold in chat.run.holds:
        assert "ahead of its lock" in hold.reason
        chat.run.answer("retry", "Pay again")
    assert chat.run.holds == ()


@pytest.mark.parametrize(
    ("edited", "choice", "is_asked_again"),
    [([PAY], "retry", False), ([PAY, PAY], "retry", False), ([PAY, PAY], "done", True)],
)
def test_an_interruption_that_was_answered_for_is_asked_again_only_if_no_step_was_closed(
    edited, choice, is_asked_again
):
    first = first_run({"steps": [PAY]})
    first.interrupt("s1.1")
    run = continuing(first, "New", *edited)
    run.do(carrying.inherit, [(first.state, "s1.1")])
    run.answer(choice, "I looked")
    run.work("s1")
    assert is_repeat(run) == is_asked_again


def test_a_person_s_answer_to_the_question_is_confirmed_once_before_it_overturns_another():
    first = first_run(RAINS | {"title": "Cover"}, "After")
    first.decide(True)
    first.work("s1")
    run = continuing(first, {"title": "Cover", "if": "It pours"}, "After")
    run.do(holds.need_person, [])
    run.answer("no", "It is dry")
    assert run.held == [("condition", "s1")]
    run.answer("no", "It is dry")
    assert run.to_do == ["After"]


def test_every_effect_is_handed_on_and_every_key_but_that_of_what_was_undone():
    first = first_run(PAY, SHIP, harmless("Mail", "mail") | UNDO, "After")
    paid, _, mailed = (execute(first) for _ in range(3))
    run = continuing(rolled_back(first), harmless("Mail", "mail"), PAY | EDITED, SHIP | EDITED)
    assert execute(run) not in (mailed, "")
    run.answer("retry", "Pay again")
    assert execute(run) == paid
    assert is_repeat(run)


def test_a_step_that_has_no_key_to_keep_gets_one_of_its_own():
    execute(first := first_run(PAY))
    keys = do_all(continuing(first, harmless("A", "a"), harmless("B", "b")))
    assert len(set(keys)) == 2


@pytest.mark.parametrize("is_continued", [False, True])
def test_a_step_that_is_done_again_unasked_keeps_its_key(is_continued):
    run = first_run(harmless("A", "a"), harmless("B", "b"), "After")
    keys = [execute(run), execute(run)]
    if is_continued:
        run = continuing(run, harmless("A", "a"), harmless("B", "b"), "After")
    for step in ("s1", "s1r1"):
        run.do(redo.redo, step, "Once more")
        assert [execute(run), execute(run)] == keys


def test_one_that_an_operator_has_agreed_to_repeat_gets_a_new_one():
    key = execute(first := first_run(PAY))
    run = continuing(first, PAY, "After")
    with refused("held"):
        run.do(redo.redo, "s1", "Once more")
    run.answer("approve")
    assert execute(run) != key


@pytest.mark.parametrize("loop", [{}, {"for_each": {"to": "names"}}])
@pytest.mark.parametrize("is_continued", [False, True])
@pytest.mark.parametrize(("names", "is_kept"), [("ann", True), ("zoe", False)])
def test_so_does_one_that_has_other_values(loop, is_continued, names, is_kept):
    titled = (
        {"title": "List", "outputs": {"names": {}}},
        harmless("A", "a $PARAM_NAMES") | loop,
        "After",
    )
    run = first_run(*titled)
    run.mark("s1", outputs={"names": "ann"})
    key = execute(run)
    run = continuing(run, *titled) if is_continued else run
    run.do(redo.redo, "s1", "Another list")
    run.mark("s1r1", outputs={"names": names})
    assert (execute(run) == key) is is_kept


def test_an_undo_that_is_owed_is_named_with_its_step_s_item():
    step = PAY | {"for_each": {"to": ["bob"]}, "undo": {"title": "Refund {{ to }}"}}
    execute(first := first_run(step, "After"))
    (owed,) = continuing(first, SHIP).undos_inherited
    assert owed.title == "Refund bob (of run 22222222)"


def test_an_undo_that_was_already_done_reverses_its_step_and_nothing_else():
    first = first_run(PAY | UNDO, SHIP, "After", on_failure=[{"title": "Tell"}])
    execute(first)
    execute(first)
    first.fail()
    first.mark("s1u", "skipped", cause=SkipCause.ALREADY_DONE)
    first.work(*first.current)
    assert rollback.reversed_steps(first.state) == {"s1", "s1u"}


def test_namesakes_under_a_heading_keep_their_own_keys():
    def under(*commands):
        return {"title": "All", "steps": [harmless("A", each) for each in commands]}

    assert keys_after_an_edit([under("a", "b")], [harmless("New", "n"), under("x", "y")]) == [
        None,
        0,
        1,
    ]


def test_the_marks_of_a_step_never_change_as_they_are_stored():
    run = Run({"undo": PAY}, "Two")
    run.work("s1")
    state = run.fail()
    stored = marks.likely(state, "s1u") + marks.of_key(state, "s1u")
    assert [each[:8] for each in stored] == [
        "3a5fb406",
        "e589482f",
        "7f0b9772",
        "d2ed4c3e",
        "32b82765",
    ]


def test_a_continuation_is_seen_though_the_run_that_it_continues_does_not_name_it():
    second = continuing(first := first_run(PAY), PAY)
    with refused("cannot_continue", "already continued by run 11111111"):
        continuing(first, PAY, id=THIRD_ID, others=[first.state, second.state])


@pytest.mark.parametrize(("who", "warns"), [("ann", False), ("zoe", True)])
def test_a_hold_says_when_the_earlier_effect_may_have_been_for_other_values(who, warns):
    def paying(name, **edits):
        used = {"Sub": document(PAY | edits, name="Sub", params={"who": {}})}
        return {"title": "Use", "uses": "Sub", "with": {"who": name}}, used

    step, used = paying("ann")
    first = first_run(step, SHIP, used=used)
    execute(first)
    step, used = paying(who, **EDITED)
    (hold,) = continuing(first, step, SHIP, used=used).holds
    assert ("for other values" in hold.reason) is warns


@pytest.mark.parametrize(
    ("step", "call", "is_held"),
    [
        (PAY | PAYS, "pay", True),
        (PAY | PAYS, None, False),
        (PAY | PAYS | {"idempotent": True}, "pay", False),
        (SHIP | PAYS, "pay", False),
    ],
)
def test_a_command_is_held_if_the_agent_has_made_it_as_a_call(step, call, is_held):
    chat = watched(step)
    assert not call or chat.make(call)
    chat.run.do(execution.take_lease, "lease", "host", epoch=None)
    assert (chat.run.held, chat.run.lease is None) == ([("repeat", "s1")] * is_held, is_held)
    if is_held:
        chat.run.answer("retry")
        chat.run.take_lease()


@pytest.mark.parametrize(
    ("step", "result", "cause"),
    [
        (PAY, PASSED, "repeat"),
        (PAY | {"retries": 1}, FAILED, "permit"),
        (PAY | {"idempotent": True}, PASSED, "permit"),
        (SHIP, PASSED, "permit"),
    ],
)
def test_a_call_is_refused_if_the_engine_has_run_it_as_the_step_s_command(step, result, cause):
    chat = watched(step | PAYS)
    chat.run.take_lease()
    chat.run.attempt("s1", result)
    assert chat.cause("pay") == cause


def paying(variable="p", title="Pay {{ p }}", run="pay", names=("ann", "bob")):
    return {"title": title, "run": run, "for_each": {variable: list(names)}}


def nested(outer, inner):
    return {"title": "All", "for_each": outer, "steps": [PAY | {"for_each": inner}]}


@pytest.mark.parametrize(
    ("before", "now"),
    [
        ([nested({"a": ["eu"]}, {"p": ["ann"]})], nested({"p": ["ann"]}, {"a": ["eu"]})),
        ([paying(title="Pay  them")], paying(title="Pay them", run="send")),
        ([paying()], paying("who", "Pay {{who}}", "send")),
        ([PAY | {"title": "Pay ann"}], paying(run="send")),
    ],
)
def test_a_step_is_known_again_though_its_loops_are_written_otherwise(before, now):
    do_all(first := first_run(*before))
    assert [kind for kind, _ in continuing(first, now).held] == ["repeat"]


def test_a_title_that_does_not_name_its_item_holds_no_other_item():
    do_all(first := first_run(paying(title="Pay")))
    assert continuing(first, paying(title="Pay", names=["zoe"])).held == []


@pytest.mark.parametrize("kind", ["repeat", "interrupted"])
@pytest.mark.parametrize(("given", "kept"), [("42", "42"), ("", "")])
def test_a_default_does_not_stand_in_for_what_unseen_work_gave(kind, given, kept):
    step = PAY | {"outputs": {"id": {"default": ""}}}
    run = first_run(step, "After")
    run.interrupt("s1")
    if kind == "repeat":
        run.answer("retry")
        execute(run)
        run = continuing(run, step | EDITED, "After")
    with refused("outputs_required", "gave for: id."):
        run.answer("done")
    run.answer("done", outputs={"id": given})
    assert run.values()["id"] == kept


def test_a_step_that_gives_outputs_keeps_its_key_too():
    run = first_run(harmless("A", "a") | {"outputs": {"id": {"default": "1"}}}, "After")
    key = execute(run)
    run.do(redo.redo, "s1", "Once more")
    assert execute(run) == key


def test_a_step_with_done_by_that_plainly_failed_is_executed_with_no_hold():
    chat = watched(PAY | PAYS_ONCE)
    chat.make("pay", "failed")
    chat.run.take_lease()
    assert chat.run.held == []


def test_steps_by_hand_are_not_known_by_the_command_that_they_both_lack():
    first = first_run({"title": "Pay"} | PAYS, "After")
    first.work("s1")
    assert continuing(first, {"title": "Mail", "unlocks": ["mail"]}).held == []


def continued_with(to, step, note="first"):
    """The first run gave ann, and did the step. This one gives its values anew."""
    give = {"title": "Find", "outputs": {"to": {}, "note": {}}}
    first = first_run(give, step, "After")
    first.mark("s1", outputs={"to": "ann", "note": "first"})
    key = execute(first)
    run = continuing(first, give | EDITED, step, "After")
    run.mark("s1", outputs={"to": to, "note": note})
    return run, key


@pytest.mark.parametrize(
    ("to", "note", "is_kept"),
    [("ann", "first", True), ("ann", "other", True), ("bob", "first", False)],
)
def test_a_continuation_keeps_a_key_only_for_the_values_that_its_step_names(to, note, is_kept):
    run, key = continued_with(to, harmless("Pay {{ to }}", "pay"), note)
    assert (execute(run) == key) is is_kept


@pytest.mark.parametrize(("to", "warns"), [("ann", False), ("bob", True)])
def test_a_hold_says_so_too_when_a_value_that_its_step_names_has_changed(to, warns):
    run, _ = continued_with(to, PAY | {"run": "pay $PARAM_TO"}, "other")
    assert ("for other values" in run.holds[0].reason) is warns
