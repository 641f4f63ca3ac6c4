"""What is refused in a protocol's flow: unset values, dead branches, clashes and sizes."""

import pytest

from bythebook.domain import validation
from bythebook.domain.documents import Skill
from support.rules import document
from support.validating import (
    DEV,
    LIVE,
    TWICE,
    assert_one_fault,
    faults,
    gives,
    protocol,
    reads,
    step,
)


@pytest.mark.parametrize(
    "steps",
    [
        [gives(), reads()],
        [reads(), gives({"default": ""}, if_="Maybe")],
        [gives(check='test "$PARAM_X"', undo=reads())],
        [gives(if_=LIVE), reads(if_=LIVE)],
        [gives(if_=LIVE), gives(if_=DEV), reads()],
        [step(if_="Maybe", steps=[gives(), reads()])],
        [step(one_of=[gives(if_="A"), step(steps=[gives()])]), reads()],
        [step(one_of=[gives(if_=f"Case {n}") for n in range(40)]), reads()],
        [step(one_of=[step(if_=LIVE), gives()]), reads(if_=DEV)],
        [step(one_of=[step(if_="A", uses="Elsewhere"), gives()]), reads()],
        [gives(for_each={"db": ["a"]}), reads()],
        [step(for_each={"db": "dbs"}, steps=[gives(), reads()])],
        [step(repeat={"until": {"value": "x", "is": ["a"]}, "max": 2}, steps=[gives()]), reads()],
        [gives(parallel="g"), step(parallel="g", if_=LIVE), reads()],
        [step(uses="Elsewhere"), reads(), step(for_each={"db": "x"})],
        [
            step(for_each={"x": ["a"]}, if_={"value": "x", "is": ["a"]}),
            reads(for_each={"x": "dbs"}),
        ],
        [
            gives(),
            step(
                if_={"value": "x", "is": ["a"]},
                steps=[gives(), step(if_={"value": "x", "is": ["b"]})],
            ),
        ],
    ],
)
def test_a_value_that_every_path_sets_may_be_used(steps):
    assert faults(protocol(*steps)) == []


@pytest.mark.parametrize(
    ("steps", "where"),
    [
        ([reads(), gives()], "0.title"),
        ([gives(run="ls $PARAM_X")], "0.run"),
        ([gives(if_="Maybe"), reads(if_="Maybe")], "1.title"),
        ([gives(if_=LIVE), reads(if_=DEV)], "1.title"),
        ([step(one_of=[gives(if_="A"), step()]), reads()], "1.title"),
        ([step(one_of=[gives(if_="A"), reads()])], "0.one_of.1.title"),
        ([step(one_of=[gives(for_each={"db": "dbs"})]), reads()], "1.title"),
        ([gives(for_each={"db": "dbs"}), reads()], "1.title"),
        ([gives(for_each={"db": ["a", "b"]}, if_="Is {{ db }} up?"), reads()], "1.title"),
        ([step(repeat=TWICE, steps=[reads(), gives()])], "0.steps.0.title"),
        ([gives(parallel="g"), reads(parallel="g")], "1.title"),
        ([gives(parallel="g", undo=step()), step(parallel="g", undo=reads())], "1.undo.title"),
        ([step(steps=[gives()], undo=reads())], "0.undo.title"),
        ([step(undo=gives()), reads()], "1.title"),
        ([step(uses="Elsewhere", if_="Maybe"), reads(), gives()], "1.title"),
    ],
)
def test_an_output_that_some_path_leaves_unset_is_refused(steps, where):
    assert_one_fault(protocol(*steps), f"steps.{where}", "`x` may be unset")


@pytest.mark.parametrize(
    ("keys", "where"),
    [
        ({"description": "{{x}}"}, "description"),
        ({"check": "test ${PARAM_X}"}, "check"),
        ({"run": "echo $((PARAM_X + 1))"}, "run"),
        ({"if": "Is {{ x }} up?"}, "if"),
        ({"if": {"check": "test $PARAM_X"}}, "if.check"),
        ({"if": {"value": "x", "is": ["a"]}}, "if.value"),
        ({"repeat": {"until": {"value": "x", "is": ["a"]}, "max": 2}}, "repeat.until.value"),
        ({"for_each": {"db": "x"}}, "for_each.db"),
        ({"uses": "Other", "with": {"a": "{{ x }}"}}, "with.a"),
        ({"unlocks": ["Bash(rm {{ x }})"]}, "unlocks.0"),
        ({"done_by": [{"tool": "t", "result": {"a": ["{{ x }}"]}}]}, "done_by.0.result.a.0"),
        ({"approval": {"pins": ["{{ x }}"]}}, "approval.pins.0"),
    ],
)
def test_every_way_to_use_a_value_counts(keys, where):
    assert faults(protocol(gives(), step(**keys))) == []
    assert_one_fault(protocol(gives(if_="Maybe"), step(**keys)), f"steps.1.{where}", "unset")


@pytest.mark.parametrize(
    ("fields", "where"),
    [
        ({"on_failure": [reads()]}, "on_failure.0.title"),
        ({"on_blocked": "Remove {{ x }}"}, "on_blocked"),
        ({"forbids": ["Edit({{ x }})"]}, "forbids.0"),
    ],
)
def test_what_is_needed_from_the_start_cannot_count_on_an_output(fields, where):
    assert_one_fault(protocol(gives(), **fields), where, "`default`")
    assert faults(protocol(gives({"default": "none"}), **fields)) == []


def test_a_post_check_sees_the_outputs_that_every_path_gives():
    assert faults(protocol(gives(), post_checks=[reads()])) == []
    assert_one_fault(
        protocol(gives(if_=DEV), post_checks=[reads()]), "post_checks.0.title", "unset"
    )


@pytest.mark.parametrize(
    ("keys", "where", "words"),
    [
        ({"one_of": [step(), step(if_="A")]}, "one_of.1", "has no `if`"),
        ({"one_of": [step(if_="A"), step(if_="A")]}, "one_of.1.if", "never holds"),
        ({"one_of": [step(if_=DEV), step(if_=DEV)]}, "one_of.1.if", "never holds"),
        ({"one_of": [step(if_=DEV), step(if_=LIVE), step()]}, "one_of.2", "cover every value"),
        ({"one_of": [step(if_=DEV), step(steps=[step(if_=DEV)])]}, "one_of.1.steps.0.if", "never"),
        (
            {"if": LIVE, "steps": [step(if_=DEV, steps=[step(if_=DEV)])]},
            "steps.0.if",
            "never holds",
        ),
        (
            {"if": {"value": "env", "is": ["lvie"]}},
            "if",
            "never 'lvie'. The choices are: dev, live",
        ),
        ({"if": {"value": "env", "is_not": ["dev", "live"]}}, "if", "never holds"),
        ({"for_each": {"x": ["a"]}, "if": {"value": "x", "is": ["b"]}}, "if", "never 'b'"),
        ({"if": {"value": "dbs", "is": ["{{ env }}"]}}, "if", "never filled in"),
        ({"if": {"value": "key", "is": ["a"]}}, "if.value", "is secret"),
        ({"for_each": {"x": "key"}}, "for_each.x", "is secret"),
        ({"uses": "Other", "with": {"a": "{{ key }}"}}, "with.a", "is secret"),
        ({"unlocks": ["Bash(rm {{ y }})"]}, "unlocks.0", "no parameter"),
        ({"outputs": {"env": {}}}, "outputs.env", "both a parameter and an output"),
        ({"outputs": {"ENV": {}}}, "outputs.ENV", "would both be $PARAM_ENV"),
        ({"for_each": {"env": ["a"]}}, "for_each.env", "both a parameter and a loop variable"),
        (
            {"for_each": {"x": "dbs"}, "steps": [step(for_each={"x": "dbs"})]},
            "steps.0.for_each.x",
            "around this one",
        ),
        ({"steps": [step(for_each={"x": "dbs"}), reads()]}, "steps.1.title", "only inside"),
        ({"steps": [gives({"default": "a"}), gives({"default": "b"})]}, "steps.1.outputs.x", "two"),
        ({"steps": [gives(parallel="g"), gives(parallel="g")]}, "steps.1.outputs.x", "Two steps"),
        ({"steps": [step(parallel="g"), step(), step(parallel="g")]}, "steps.2.parallel", "split"),
        ({"steps": [step()], "uses": "Other"}, "uses", "both `steps` and `uses`"),
        ({"steps": [step()], "approval": True}, "approval", "is a heading"),
        ({"uses": "Other", "timeout": 5}, "timeout", "is a heading"),
        ({"uses": "{{ env }}"}, "uses", "never filled in"),
        ({"with": {"a": "b"}}, "with", "without `uses`"),
        ({"repeat": TWICE, "for_each": {"x": "dbs"}}, "repeat", "both `for_each` and `repeat`"),
        ({"for_each": {"x": "dbs", "y": "dbs"}}, "for_each", "one variable"),
        ({"repeat": TWICE, "parallel": "g"}, "parallel", "A loop cannot"),
        ({"one_of": [step(parallel="g")]}, "one_of.0.parallel", "An option"),
        ({"one_of": [step(for_each={"x": "dbs"}, if_="{{ x }}?")]}, "one_of.0.if", "only inside"),
        ({"undo": step(steps=[step(undo=step())])}, "undo.steps.0.undo", "never undone"),
        ({"uses": "deploy"}, "uses", 'a cycle: "Deploy" uses "deploy"'),
    ],
)
def test_a_step_that_the_engine_could_not_honour_is_refused(keys, where, words):
    assert_one_fault(protocol(step(**keys)), f"steps.0.{where}", words)


def test_a_parameter_that_only_a_rule_reads_is_used():
    checked = protocol(step(if_=LIVE, for_each={"x": "dbs"}, undo=step(run="rm $PARAM_KEY")))
    assert list(validation.unused_parameters(checked)) == []


def called(name, *steps, **fields):
    return document(*steps, name=name, **fields)


BACKUP = called("B", gives(), params={"db": {"choices": ["a"]}, "key": {"secret": True}})


def test_a_used_protocol_hands_on_its_outputs_and_those_of_what_it_uses():
    middle = called("M", step(uses="B@2", with_={"db": "a"}))
    outer = protocol(step(uses="M"), reads(), step(uses="M"))
    catalog = {"M": middle, "B@2": BACKUP}
    assert validation.used_by(outer, catalog.get) == catalog
    assert faults(outer, **catalog) == []


@pytest.mark.parametrize(
    ("keys", "used", "where", "words"),
    [
        ({}, BACKUP, "0.uses", "needs `db`"),
        ({"with": {"db": "a", "bd": "a"}}, BACKUP, "0.with.bd", "Its parameters are: db, key"),
        ({"with": {"db": "z"}}, BACKUP, "0.with.db", "must be one of: a"),
        ({"with": {"db": "a", "key": "k"}}, BACKUP, "0.with.key", "set $PARAM_KEY"),
        ({"with": {"db": "a"}, "if": "Maybe"}, BACKUP, "1.title", "unset"),
        ({}, called("B", gives(if_="Maybe")), "1.title", "unset"),
        ({}, called("B", gives(), step(outputs={"env": {}})), "0.uses", "both a parameter and"),
        ({}, called("B", gives(), step(if_=LIVE)), "0.uses", 'In "B": There is no parameter'),
        ({}, called("B", gives(), exclusive=True), "0.uses", "exclusive"),
        ({}, called("B", step(uses="B")), "0.uses", '"Deploy" uses "B" uses "B"'),
        ({}, Skill(kind="skill", name="B"), "0.uses", "is a skill"),
    ],
)
def test_a_used_protocol_must_fit(keys, used, where, words):
    assert_one_fault(protocol(step(uses="B", **keys), reads()), f"steps.{where}", words, B=used)


def test_a_rollback_cannot_use_a_protocol_that_rolls_back():
    used = called("B", step(undo=step()))
    outer = protocol("One", on_failure=[step(uses="B")])
    assert_one_fault(outer, "on_failure.0.uses", "never undone", B=used)


def nested(levels):
    return step(steps=[nested(levels - 1)]) if levels else step()


def chain(length, width):
    links = {f"L{n}": called(f"L{n}", *[step(uses=f"L{n + 1}")] * width) for n in range(1, length)}
    return links | {f"L{length}": called("Last", "One")}


def looping(items, steps):
    return step(for_each={"x": ["a"] * items}, steps=[step()] * steps)


@pytest.mark.parametrize(
    ("within", "beyond", "words"),
    [
        ((nested(8), {}), (nested(9), {}), "8 levels"),
        ((step(uses="L1"), chain(8, 1)), (step(uses="L1"), chain(9, 1)), "8 levels"),
        ((step(uses="L1"), chain(5, 10)), (step(uses="L1"), chain(8, 1000)), "10,000"),
        ((looping(1000, 1), {}), (looping(1001, 1), {}), "1,001 items"),
        ((looping(1000, 10), {}), (looping(1000, 11), {}), "10,000"),
        *(
            (
                (step(repeat={"until": "Done", "max": 1000}), {}),
                (step(repeat={"until": "Done", "max": most}, steps=[step()] * steps), {}),
                words,
            )
            for most, steps, words in [(1001, 1, "`max` is 1,001"), (1000, 11, "10,000")]
        ),
    ],
)
def test_a_limit_may_be_reached_and_not_passed(within, beyond, words):
    assert faults(document(within[0]), **within[1]) == []
    (found,) = validation.findings(document(beyond[0]), beyond[1])
    assert found.severity == "too_large"
    assert words in found.cause
