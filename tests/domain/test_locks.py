"""Whether the agent may make a tool call now."""

import pytest

from bythebook.domain.catalog import entries
from bythebook.domain.documents import Skill
from bythebook.domain.guard import book, reading, rules, standing
from bythebook.domain.guard.book import Book, RunRules
from bythebook.domain.guard.judge import without_store
from bythebook.domain.run import starting
from support.guard import GROUP, ORDER, PAYS, PAYS_ONCE, Chat, policy, watched
from support.rules import ACT, PASSED, Run, after, document, entry_of

NO_PAYING = {"forbids": ["Bash(pay *)"]}
PAYS_ORDER = {"unlocks": ["Bash(pay {{ order }})"]}
APPROVED = {"approval": True}
NO_RUN = "no_run", None


def always(name, *steps, **fields):
    return document(*steps, name=name, locks="always", **fields)


@pytest.mark.parametrize("steps", [["One"], [PAYS], ["One", PAYS], [NO_PAYING]])
def test_no_rule_is_about_any_other_call(steps):
    assert watched(*steps).weigh("echo pay")[1] == reading.Reading()


def test_a_call_is_locked_before_its_step_and_after_it():
    chat = watched("One", "Two", PAYS, "Four")
    assert chat.verdict() == ("locked", "s3")
    chat.run.work("s1", "s2")
    assert chat.verdict() == ("permit", "s3")
    chat.run.work("s3")
    assert chat.verdict() == ("locked", None)


def test_a_heading_unlocks_for_every_step_inside_it():
    chat = watched(PAYS | {"steps": [{"title": "A"}, {"title": "B"}]})
    first, second = chat.run.step_ids
    assert chat.verdict() == ("permit", first)
    chat.run.work(first)
    assert chat.verdict() == ("permit", second)


def test_a_call_waits_for_its_step_s_approval():
    chat = watched(PAYS | APPROVED)
    assert not book.can_work_on(chat.run.state, "s1")
    assert not book.can_work_on(chat.run.state._replace(holds=()), "s1")
    assert chat.verdict() == ("held", "s1")
    chat.run.answer("approve")
    assert chat.verdict() == ("permit", "s1")


def test_a_call_waits_for_its_step_s_delay():
    chat = watched(PAYS | {"wait": 60})
    assert chat.verdict() == ("held", "s1")
    chat.run.go_on(60)
    assert chat.verdict() == ("permit", "s1")


def test_a_hold_on_another_step_holds_the_call_too():
    assert watched(PAYS | GROUP, GROUP | APPROVED).verdict() == ("held", "s1")


def test_nothing_is_unlocked_while_the_run_is_paused():
    chat = watched(PAYS)
    chat.run.do(starting.pause, "Lunch")
    assert chat.verdict() == ("held", "s1")


def test_nothing_is_unlocked_after_a_step_has_failed():
    chat = watched(GROUP, PAYS | GROUP)
    chat.run.mark("s1", "failed")
    assert chat.cause() in ("held", "locked")


def test_a_call_that_also_closes_its_step_is_made_once():
    chat = watched(PAYS_ONCE)
    assert chat.begin()
    assert chat.verdict() == ("repeat", "s1")


@pytest.mark.parametrize(
    ("line", "outcome", "expected"),
    [
        ("pay", "failed", "permit"),
        ("pay", "withdrawn", "permit"),
        ("pay", "ok", "repeat"),
        ("pay", "unknown", "repeat"),
        ("pay && mail", "failed", "repeat"),
    ],
)
def test_it_is_made_again_only_if_it_plainly_failed(line, outcome, expected):
    chat = watched(PAYS_ONCE | {"check": "true"})
    assert chat.make(line, outcome)
    assert chat.verdict() == (expected, "s1")


@pytest.mark.parametrize("line", ["pay a; pay b", "for x in a b; do pay $x; done"])
def test_it_is_not_made_twice_in_one_line(line):
    assert watched(PAYS_ONCE).verdict(line) == ("not_alone", "s1")
    assert watched(PAYS).verdict(line) == ("permit", "s1")


def test_any_other_unlocked_call_may_be_made_again_and_again():
    chat = watched(PAYS | {"done_by": ["Bash(confirm)"]})
    chat.begin()
    assert chat.verdict() == ("permit", "s1")


def test_a_call_counts_against_each_current_step_that_it_would_close():
    members = [PAYS_ONCE | GROUP | more for more in ({"wait": 60}, {}, {})]
    chat = watched(PAYS | GROUP, *members)
    assert chat.verdict() == ("permit", "s3", "s4")
    chat.begin()
    assert chat.run.open_calls[0].once_only == ("s3", "s4")
    assert chat.cause() in ("held", "repeat")
    chat.run.go_on(60)
    assert chat.verdict() == ("permit", "s2")


def test_a_dry_run_needs_the_key_and_does_not_use_it():
    assert watched("One", PAYS_ONCE).verdict("pay --dry-run") == ("locked", "s2")
    chat = watched(PAYS_ONCE)
    assert chat.make("pay --dry-run")
    assert (chat.run.statuses, chat.verdict()) == (["pending"], ("permit", "s1"))


def test_a_dry_run_uses_the_key_of_a_step_that_asks_for_one():
    dry = ["Bash(pay --dry-run)"]
    assert watched({"unlocks": dry, "done_by": dry}).verdict("pay --dry-run") == ("permit", "s1")


def test_a_lock_with_a_parameter_in_it_is_on_every_value_and_opens_for_one():
    chat = watched("One", PAYS_ORDER, **ORDER)
    assert chat.verdict("pay 77") == chat.verdict("pay 78") == ("locked", "s2")
    chat.run.work("s1")
    assert chat.verdict("pay 77") == ("permit", "s2")
    assert chat.verdict("pay 78") == ("other_values", "s2")


@pytest.mark.parametrize("is_an_output", [False, True])
def test_it_is_not_on_what_the_value_can_never_be(is_an_output):
    order = {"order": {"pattern": "[0-9]+"}}
    if is_an_output:
        chat = watched({"outputs": order}, PAYS_ORDER)
    else:
        chat = watched("One", PAYS_ORDER, params=order, given={"order": "77"})
    assert (chat.cause("pay 78"), chat.cause("pay rent")) == ("locked", None)


def test_each_pass_of_a_loop_unlocks_only_its_own_item():
    chat = watched({"for_each": {"x": ["a", "b"]}, "unlocks": ["Bash(pay {{ x }})"]})
    first, second = chat.run.step_ids
    assert chat.verdict("pay a") == ("permit", first)
    assert chat.verdict("pay b") == chat.verdict("pay c") == ("other_values", first)
    chat.run.work(first)
    assert [chat.verdict(f"pay {x}") for x in "ab"] == [
        ("other_values", second),
        ("permit", second),
    ]


def test_a_call_about_another_value_is_not_the_one_that_closes_the_step():
    chat = watched(PAYS | {"done_by": ["Bash(pay {{ order }})"], "for_each": {"order": ["77"]}})
    assert [chat.begin(f"pay {order}") for order in (78, 77, 78, 77)] == [True, True, True, False]
    assert [call.once_only for call in chat.run.open_calls] == [(), chat.run.step_ids, ()]


def test_of_two_keys_the_one_that_fits_the_call_explains_its_refusal():
    chat = watched(PAYS_ORDER | GROUP, PAYS | GROUP | {"wait": 60}, **ORDER)
    assert chat.verdict("pay 78") == ("held", "s2")


def test_only_an_approved_step_opens_a_lock_that_is_behind_an_approval():
    chat = watched(PAYS, {"unlocks": ["Bash(pay all)"]} | APPROVED)
    assert chat.verdict("pay one") == ("permit", "s1")
    assert chat.verdict("pay all") == ("unapproved", "s1")


def test_a_line_may_not_change_a_pinned_file_before_the_approved_call():
    chat = watched(PAYS | {"approval": {"pins": ["plan.txt"]}})
    pinned = chat.book.runs.keys[0]._replace(unusable=None)
    known = chat.book._replace(runs=chat.book.runs._replace(keys=(pinned,)))
    causes = [
        reading.read(chat.sight(line, known)).findings[0].cause
        for line in ("cat plan.txt && pay", "echo more >> plan.txt && pay")
    ]
    assert causes == [None, "not_alone"]
    chat = watched(PAYS | APPROVED)
    chat.run.answer("approve")
    assert chat.verdict("echo more >> plan.txt && pay") == ("permit", "s1")


def using(*steps, **fields):
    """A run whose second step uses a protocol, and gives it another order than its own."""
    used = {"Pay": document(*steps, name="Pay", params={"order": {}}, **fields)}
    return watched("One", {"uses": "Pay", "with": {"order": "5"}}, "Three", used=used, **ORDER)


def test_a_used_protocol_s_locks_hold_from_the_start_with_its_own_values():
    chat = using(PAYS_ORDER)
    inner = chat.run.step_ids[1]
    assert chat.verdict("pay 5") == ("locked", inner)
    chat.run.work("s1")
    assert chat.verdict("pay 5") == ("permit", inner)
    assert chat.verdict("pay 77") == ("other_values", inner)


def test_a_used_protocol_forbids_only_while_the_run_is_inside_it():
    chat = using("Inner", forbids=["Bash(pay {{ order }})"])
    assert chat.verdict("pay 5") is None
    chat.run.work("s1")
    assert chat.verdict("pay 5") == ("forbidden", "s2")
    assert chat.verdict("pay 77") is None
    chat.run.work(chat.run.step_ids[1])
    assert chat.verdict("pay 5") is None


def test_a_used_protocol_s_rules_hold_inside_it_and_its_facts_are_kept_from_the_start():
    own = policy({"tool": "Bash(pay *)", "require": "order == '5' && !seen"})
    seen = {"seen": {"from": ["Bash(look)"], "value": "true", "initial": False}}
    for looks, cause in ((False, None), (True, "required")):
        chat = using("Inner", rules=own.rules, facts=seen)
        chat.make("look" if looks else "ls")
        assert chat.cause() is None
        chat.run.work("s1")
        assert chat.cause() == cause


def test_whoever_starts_a_protocol_is_bound_by_its_rules_wherever_they_are():
    never = policy({"tool": "Bash(pay *)", "require": "false"}).rules
    assert watched("One", rules=never, where="false").cause() == "forbidden"


def test_what_the_protocol_forbids_no_step_unlocks():
    chat = watched(PAYS, forbids=["Bash(pay {{ order }})"], **ORDER)
    assert chat.verdict("pay 77") == ("forbidden", None)
    assert chat.verdict("pay 78") == ("permit", "s1")


def test_what_is_forbidden_is_said_before_what_is_only_locked():
    catalog = [policy({"tool": "Bash(pay *)", "require": "false"})]
    assert watched("One", PAYS, catalog=catalog).cause() == "forbidden"


def test_a_step_forbids_only_while_it_is_current():
    chat = watched("One", {"forbids": ["Bash(pay {{ x }})"], "for_each": {"x": ["a"]}}, "Three")
    assert chat.verdict("pay a") is None
    chat.run.work("s1")
    assert chat.verdict("pay a") == ("forbidden", chat.run.step_ids[1])
    assert chat.verdict("pay b") is None
    chat.run.work(chat.run.step_ids[1])
    assert chat.verdict("pay a") is None


def test_a_step_forbids_nothing_until_its_condition_holds():
    chat = watched(NO_PAYING | {"if": "Is it late?"})
    assert chat.verdict() is None
    chat.run.decide(True)
    assert chat.verdict() == ("forbidden", "s1")


def test_a_heading_forbids_while_a_condition_inside_it_is_open():
    chat = watched(NO_PAYING | {"steps": [{"title": "A", "if": "Is it late?"}]})
    assert chat.verdict() == ("forbidden", "s1")


def test_a_loop_forbids_between_its_passes_and_when_it_has_had_them_all():
    chat = watched(NO_PAYING | {"repeat": {"until": "Is it up?", "max": 1}}, "Two")
    chat.run.work(*chat.run.current)
    assert chat.cause() == "forbidden"
    chat.run.decide(False)
    assert chat.cause() == "forbidden"
    chat.run.answer("skip", "It will do")
    assert chat.verdict() is None


def test_a_rule_is_named_by_its_version_its_key_and_its_place_under_that():
    never = policy(*[{"tool": f"Bash({each})", "require": "false"} for each in "ef"]).rules
    steps = {"forbids": ["Bash(b)"]}, {"unlocks": ["Bash(c)"]}, {"unlocks": ["Bash(d)"]}
    chat = watched(*steps, forbids=["Bash(a)"], rules=never)
    named = [rule for each in "abcdef" for rule in chat.weigh(each)[2].rules]
    keys = ("forbids", "unlocks", "rule")
    assert list(map(str, named)) == [f"Deploy@1 {key} {n}" for key in keys for n in (1, 2)]
    assert {rule.entry_id for rule in named} == {chat.run.protocol_id}


def test_an_unlocked_command_takes_no_locked_one_with_it():
    mail = always("Mail", {"unlocks": ["Bash(mail *)"]})
    chat = watched(PAYS, {"unlocks": ["Bash(ship *)"]}, catalog=[mail])
    assert chat.verdict("cd shop && pay") == ("permit", "s1")
    assert chat.verdict("pay && ship") == ("locked", "s2")
    assert chat.verdict("pay; mail ana") == NO_RUN


def test_an_edit_is_unlocked_by_its_path():
    chat = watched({"unlocks": ["Edit(docs/**)"]})
    assert chat.verdict(("Write", {"file_path": "docs/a.md"})) == ("permit", "s1")


@pytest.mark.parametrize("line", ["pay", "drop", "peek", "refund"])
def test_a_protocol_that_observes_refuses_nothing(line):
    never = policy({"tool": "Bash(refund)", "require": "false"}).rules
    first = {"forbids": ["Bash(peek)"]}
    chat = watched(first, PAYS, forbids=["Bash(drop)"], rules=never, mode="observe")
    judgment = chat.weigh(line)[2]
    assert (judgment.decision, len(judgment.observed)) == ("allow", 1)


# Locks that stand with no run of their protocol open


@pytest.mark.parametrize("steps", [None, ["One"], [{"forbids": ["Bash(ship)"]}]])
def test_a_standing_lock_holds_where_its_protocol_is_not_running(steps):
    chat = Chat(always("Refund", PAYS), run=steps and Run(*steps))
    assert (chat.verdict("pay"), chat.verdict("ls")) == (NO_RUN, None)


@pytest.mark.parametrize(
    ("locks", "refused"), [("run", []), (None, ["pay"]), ("always", ["pay", "mail", "drop"])]
)
def test_which_locks_stand(locks, refused):
    mails = {"unlocks": ["Bash(mail)"], "forbids": ["Bash(peek)"]}
    chat = Chat(document(PAYS | APPROVED, mails, forbids=["Bash(drop)"], locks=locks))
    assert [line for line in ("pay", "mail", "drop", "peek") if chat.verdict(line)] == refused


@pytest.mark.parametrize(("where", "verdict"), [("ana", NO_RUN), ("bob", None)])
def test_a_standing_lock_holds_only_where_its_protocol_says(where, verdict):
    assert Chat(always("Refund", PAYS, where=f"session.user == '{where}'")).verdict() == verdict


def test_the_locks_of_a_used_protocol_stand_with_those_of_one_that_locks_always():
    used = entry_of(document(PAYS, name="Pay", forbids=["Bash(drop)"], where="false"))
    chat = Chat()
    chat.shelf = rules.Shelf(
        entries=tuple(rules.standing(entry_of(always("Refund", {"uses": "Pay"})), [used]))
    )
    assert [str(*chat.weigh(line)[2].rules) for line in ("pay", "drop")] == [
        "Pay@1 unlocks 1",
        "Pay@1 forbids 1",
    ]


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"by": ["bob", "cy"], "count": 2}, "permit"),
        ({"by": ["bob", "cy", "di"], "count": 2}, "permit"),
        ({"by": ["bob", "cy", "eve"], "count": 2}, "no_run"),
        ({"by": ["bob", "cy"]}, "no_run"),
        ({"count": 2}, "no_run"),
    ],
)
@pytest.mark.parametrize("under_a_heading", [False, True])
def test_another_protocol_must_ask_as_many_people_and_no_others(terms, cause, under_a_heading):
    strict = {"approval": {"by": ["bob", "cy", "di"], "count": 2}}
    step = PAYS | ({"steps": [strict | {"title": "Pay"}]} if under_a_heading else strict)
    chat = watched(PAYS | {"approval": terms}, catalog=[document(step, name="Refund")])
    for by in ("bob", "cy")[: terms.get("count", 1)]:
        chat.run.answer("approve", by=by)
    assert chat.cause() == cause


def test_a_run_unlocks_a_standing_lock_for_its_own_values_alone():
    chat = watched(PAYS_ORDER, catalog=[always("Deploy", PAYS_ORDER)], **ORDER)
    assert chat.verdict("pay 77") == ("permit", "s1")
    for line in ("pay 78", "pay 77 && pay 78"):
        assert chat.verdict(line) == ("other_values", "s1")


@pytest.mark.parametrize(
    ("step", "fields", "verdict"),
    [
        (PAYS, {}, NO_RUN),
        (PAYS, {"locks": "always"}, ("unapproved", "s1")),
        (PAYS | APPROVED, {"locks": "run"}, NO_RUN),
        (PAYS | APPROVED, {"mode": "observe"}, NO_RUN),
        (PAYS | APPROVED, {}, ("permit", "s1")),
    ],
)
def test_another_protocol_opens_a_standing_lock_only_if_it_is_as_strict(step, fields, verdict):
    chat = watched(step, catalog=[document(PAYS | APPROVED, name="Refund")], **fields)
    if chat.run.holds:
        chat.run.answer("approve")
    assert chat.verdict() == verdict


@pytest.mark.parametrize(
    ("name", "mode", "cause"),
    [
        ("Deploy", "enforce", None),
        ("Deploy", "observe", "forbidden"),
        ("Ban", "enforce", "forbidden"),
    ],
)
def test_a_run_narrows_what_its_own_protocol_forbids_always_to_its_values(name, mode, cause):
    forbids = {"forbids": ["Bash(pay {{ order }})"]}
    catalog = [always(name, "One", params={"order": {}}, **forbids)]
    assert Chat(*catalog).cause("pay 78") == "forbidden"
    chat = watched("One", catalog=catalog, mode=mode, **forbids, **ORDER)
    assert (chat.cause("pay 77"), chat.cause("pay 78")) == ("forbidden", cause)


def test_what_a_later_version_forbids_always_binds_an_open_run():
    chat = watched("One", forbids=["Bash(drop)"], catalog=[always("Deploy", "One", **NO_PAYING)])
    assert chat.cause() == "forbidden"


@pytest.mark.parametrize(
    "published", [document(PAYS), always("Deploy", "One"), Skill(kind="skill", name="Pay")]
)
def test_other_documents_have_no_standing_locks(published):
    assert list(rules.standing(entry_of(published))) == []


@pytest.mark.parametrize(
    ("published", "binds", "moves"),
    [
        (always("Refund", PAYS), True, 1),
        (policy(), True, 1),
        (document(PAYS), False, 1),
        (document("One", **NO_PAYING), False, 1),
        (document({"uses": "Pay"}), False, 1),
        (document("One"), False, 0),
        (Skill(kind="skill", name="Pay"), False, 0),
    ],
)
def test_standing_locks_follow_the_catalog(published, binds, moves):
    entry = entry_of(published)
    retired = after(entry, entries.retire(entry, "Replaced", ACT))
    assert (standing.binds(entry), standing.binds(retired)) == (binds, False)
    for before, now in ((None, entry), (entry, retired)):
        changes = list(standing.follow(before, now, ACT))
        assert [each.protocol_id for each in changes] == [entry.id] * moves
        assert after(3, changes) == 3 + moves


def test_every_lock_is_in_force_while_the_store_is_away_even_at_its_own_step():
    shop = policy(
        {"tool": "Bash(count)", "limit": {"max": 9}},
        {"tool": "Bash(ask)", "approval": True},
        {"tool": ["Bash(read)", "Bash(mail)"], "require": "seen"},
        {"tool": "Bash(ls)", "require": "true"},
        facts={"seen": {"from": "look", "initial": True}},
    )
    trial = policy({"tool": "Bash(ls)", "require": "false"}, name="Trial", mode="observe")
    catalog = [always("Mail", {"unlocks": ["Bash(mail)"]}), shop, trial]
    step = PAYS | {"forbids": ["Bash(ship {{ order }})"]}
    chat = watched(step, forbids=["Bash(drop)"], catalog=catalog, **ORDER)
    known = Book("ana", chat.shelf, RunRules(chat.book.runs.sources))

    def against(line):
        grounds = without_store(known, reading.read(chat.sight(line, known)))
        assert all(each.rule.id == each.objection.rule for each in grounds)
        return [each.objection.cause for each in grounds]

    assert {line: against(line) for line in ("mail", "pay", "ship 77", "drop", "count", "ask")} == {
        "mail": ["unevaluable", "locked"],
        "pay": ["locked"],
        "ship 77": ["forbidden"],
        "drop": ["forbidden"],
        "count": ["held"],
        "ask": ["held"],
    }
    assert against("ship 78") == against("ls") == []


def test_the_book_s_tag_moves_with_whatever_a_reading_depends_on():
    chat = watched(NO_PAYING, "Two", PAYS | APPROVED, {"done_by": ["Bash(check)"]})
    tags = [chat.book.runs.tag]
    for step in ("s1", "s2", None, "s3"):
        chat.run.work(step) if step else chat.run.answer("approve")
        tags.append(chat.book.runs.tag)
    assert len(set(tags)) == 5
    chat.make("ls")
    assert chat.book.runs.tag == tags[-1]


def test_a_protocol_s_rule_is_about_the_calls_for_its_own_values():
    own = policy({"tool": "Bash(pay {{ order }})", "require": "order != 77"})
    chat = watched("One", rules=own.rules, **ORDER)
    assert [chat.cause(line) for line in ("pay 77", "pay 78")] == ["required", None]


def test_the_book_has_its_run_s_folder_and_says_which_run_brings_each_rule():
    used = {"Sub": document(NO_PAYING, name="Sub", forbids=["drop"])}
    runs = watched({"uses": "Sub"}, used=used).book.runs
    assert (runs.folder, {each.run_id for each in runs.sources}) == ("/srv", {runs.run_id})


def test_runs_of_one_version_share_its_compiled_rules_and_other_versions_do_not():
    first, second, other = (watched(s).book.runs.sources[-1].rules for s in (PAYS, PAYS, PAYS_ONCE))
    assert first is second
    assert first is not other


def test_a_heading_s_own_approval_is_what_its_lock_asks_for():
    heading = PAYS | {"approval": {"count": 2}, "steps": [{"title": "Pay"}]}
    pay = document(heading)
    assert [each.count for each in rules.lock_of(pay.steps[0], pay, pay).terms] == [2]


def test_each_part_of_a_line_uses_its_own_key():
    chat = watched(PAYS | GROUP, {"unlocks": ["Bash(ship)"]} | GROUP)
    assert chat.verdict("pay && ship") == ("permit", "s1", "s2")


@pytest.mark.parametrize(("pin", "cause"), [("HEAD", "other_values"), ("a.sql", "permit")])
def test_an_approval_of_the_project_s_commit_opens_nothing_in_a_submodule(pin, cause):
    chat = watched(PAYS | {"approval": {"pins": [pin]}})
    chat.run.go_on(works=True, checks={("s1", "pins"): PASSED})
    chat.run.answer("approve")
    assert [chat.cause(f"cd {each} && pay") for each in ("api", "lib")] == ["permit", cause]
