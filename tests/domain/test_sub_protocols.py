"""Protocols that use other protocols."""

from bythebook.domain.run import answers, steps
from support.rules import PASSED, Run, document, entry_of, refused

BACKUP = document(
    {"title": "Dump {{ name }} as {{ kind }}", "outputs": {"file": {}}},
    "Copy {{ file }}",
    post_checks=[{"title": "It is there", "check": "ls"}],
    name="Backup",
    params={"name": {"pattern": r"\w+"}, "kind": {"default": "sql"}},
)
USED = {"used": {"Backup": BACKUP}}
CALL = {"title": "Back up", "uses": "Backup", "with": {"name": "{{ db }}"}}
DB = {"params": {"db": {"default": "shop"}}}
FIND = {"title": "Find", "outputs": {"db": {}}}


def test_its_steps_and_its_post_checks_are_steps_of_the_run():
    run = Run(CALL, "After", post_checks=["Up"], **USED, **DB)
    assert (run.step_ids, run.post_check_ids) == (("s1.1", "s1.2", "s1.p1", "s2"), ("p1",))
    assert run.protocols == [run.protocol, BACKUP]


def test_the_log_names_its_version_and_hash_and_what_it_was_given():
    run = Run(CALL, **USED, **DB)
    entered = run.last("ProtocolEntered", "step", "name", "version", "content_hash", "params")
    given = {"name": "shop", "kind": "sql"}
    assert entered == ("s1", "Backup", 1, entry_of(BACKUP).content_hash, given)


def test_it_sees_only_its_own_parameters_and_outputs():
    run = Run(FIND, {"for_each": {"n": ["1"]}} | CALL, **USED)
    run.mark("s1", outputs={"db": "shop"})
    assert run.values("s2-1.1") == {"name": "shop", "kind": "sql"}


def test_the_steps_inside_its_headings_are_its_own_too():
    sub = document({"steps": [{"title": "In {{ name }}"}]}, name="Backup", params={"name": {}})
    assert Run(CALL, used={"Backup": sub}, **DB).to_do == ["In shop"]


def test_its_secrets_are_not_shown():
    sub = document("Log in with {{ key }}", name="Sub", params={"key": {"secret": True}})
    assert Run({"uses": "Sub"}, used={"Sub": sub}).to_do == ["Log in with [secret]"]


def test_before_it_is_entered_its_steps_show_what_it_would_be_given():
    run = Run("First", CALL, **USED, **DB)
    assert (run.arguments, run.values("s2.1")) == ({}, {"name": "shop", "kind": "sql"})


def test_once_it_is_entered_its_parameters_do_not_change():
    sub = document({"outputs": {"db": {}}}, "Use {{ name }}", name="Backup", params={"name": {}})
    run = Run(FIND, CALL, used={"Backup": sub})
    run.mark("s1", outputs={"db": "shop"})
    run.mark("s2.1", outputs={"db": "copy"})
    assert run.to_do == ["Use shop"]


def test_its_outputs_can_be_used_in_it_and_after_it():
    run = Run(CALL, "Send {{ file }}", **USED, **DB)
    run.mark("s1.1", outputs={"file": "a.sql"})
    assert run.to_do == ["Copy a.sql", "It is there", "Send a.sql"]


def test_the_defaults_of_its_outputs_hold_in_it_and_after_it():
    sub = document({"outputs": {"file": {"default": "none"}}}, name="Sub")
    run = Run({"uses": "Sub"}, {"outputs": {"db": {"default": "shop"}}}, used={"Sub": sub})
    assert run.values("s1.1") == {"file": "none"}
    assert run.values("s2") == {"file": "none", "db": "shop"}


def test_a_second_use_does_not_see_the_outputs_of_the_first():
    run = Run(CALL, CALL, **USED, **DB)
    run.mark("s1.1", outputs={"file": "a.sql"})
    run.work("s1.2")
    run.mark("s1.p1", checks={"s1.p1": PASSED})
    run.do(steps.waive, "s2.1", "Moot")
    assert run.held == [("waiting", "s2.2")]


def test_its_post_checks_must_pass_before_the_run_goes_on():
    run = Run(CALL, "After", **USED, **DB)
    run.mark("s1.1", outputs={"file": "a.sql"})
    run.work("s1.2")
    with refused("out_of_order", "It is there"):
        run.mark("s2")


def test_a_value_that_it_does_not_accept_holds_the_run():
    run = Run(FIND, CALL, **USED)
    run.mark("s1", outputs={"db": "two words"})
    assert (run.held, run.arguments) == ([("waiting", "s2")], {})
    assert 'Step s2 "Back up" cannot begin. name must match' in run.holds[0].reason


def test_it_is_not_entered_while_a_value_for_it_is_missing():
    run = Run(FIND, CALL, **USED)
    run.do(steps.waive, "s1", "Moot")
    assert (run.held, run.holds[0].field) == ([("waiting", "s2")], "db")
    run.do(answers.set_field, "db", "shop")
    assert run.arguments["s2"]["name"] == "shop"


def test_a_used_protocol_is_given_the_item_of_its_pass():
    run = Run({"for_each": {"db": ["shop", "blog"]}} | CALL, **USED)
    assert run.arguments == {"s1-1": {"name": "shop", "kind": "sql"}}
    assert run.title("s1-2.1") == "Dump blog as sql"
