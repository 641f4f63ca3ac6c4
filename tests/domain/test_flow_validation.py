"""What is refused in a protocol's flow: unset values, dead branches, clashes and sizes."""

import pytest

from bythebook.domain import validation
from bythebook.domain.documents import Skill
from bythebook.domain.validation import size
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

A, B = {"value": "x", "is": ["a"]}, {"value": "x", "is": ["b"]}


def assert_refused(checked, where, words, **used):
    assert_one_fault(checked, where, words, **used)
    assert "None" not in faults(checked, **used)[0][1]


@pytest.mark.parametrize(
    "steps",
    [
        [gives(), reads()],
        [reads(), gives({"default": ""}, if_="Maybe")],
        [gives(if_="Maybe"), reads(), gives({"default": ""})],
        [reads(), gives({"default": ""}), gives(), gives({"default": ""})],
        [gives(), step(if_=A, outputs={"y": {}}), step("{{ y }}", if_=A)],
        [gives(parallel="g"), step(outputs={"y": {}}, parallel="g"), reads()],
        [gives(), gives()],
        [
            step(
                for_each={"x": "dbs"},
                if_=A,
                steps=[step(for_each={"y": "dbs"}, if_=B | {"value": "y"})],
            )
        ],
        [gives(if_=DEV), step(if_=LIVE, one_of=[gives(if_="A"), gives()]), reads()],
        [gives({"choices": ["a"]}), gives({"choices": ["b"]}), step(if_=A), step(if_=B)],
        [gives({"choices": ["a"]}), gives(), step(if_=B)],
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
        ([step(undo=gives()), step(undo=reads())], "1.undo.title"),
        ([gives(for_each={"db": "dbs"}), reads(for_each={"db": "dbs"})], "1.title"),
        (
            [step(one_of=[gives(if_="A"), step()]), step(one_of=[reads(if_="A")])],
            "1.one_of.0.title",
        ),
        (
            [
                step(if_=LIVE, steps=[gives(if_={"value": "dbs", "is": ["a"]})]),
                gives(if_=DEV),
                reads(),
            ],
            "2.title",
        ),
        (
            [
                gives(for_each={"db": ["a", "b"]}, if_={"value": "db", "is": ["a"]}),
                reads(for_each={"db": ["a", "b"]}, if_={"value": "db", "is": ["a"]}),
            ],
            "1.title",
        ),
        ([step(uses="Elsewhere", if_="Maybe"), reads(), gives()], "1.title"),
    ],
)
def test_an_output_that_some_path_leaves_unset_is_refused(steps, where):
    assert_refused(protocol(*steps), f"steps.{where}", "`x` may be unset")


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
    assert_refused(protocol(gives(if_="Maybe"), step(**keys)), f"steps.1.{where}", "unset")


@pytest.mark.parametrize(
    ("fields", "where"),
    [
        ({"on_failure": [reads()]}, "on_failure.0.title"),
        ({"on_blocked": "Remove {{ x }}"}, "on_blocked"),
        ({"forbids": ["Edit({{ x }})"]}, "forbids.0"),
    ],
)
def test_what_is_needed_from_the_start_cannot_count_on_an_output(fields, where):
    assert_refused(protocol(gives(), **fields), where, "`default`")
    assert faults(protocol(gives({"default": "none"}), **fields)) == []


@pytest.mark.parametrize(
    ("checked", "where", "advice"),
    [
        (protocol(reads(), gives()), "steps.0.title", "have an earlier step give it"),
        (protocol(step(undo=reads()), gives()), "steps.0.undo.title", "put the `undo` on the step"),
        (protocol(gives(), on_failure=[reads()]), "on_failure.0.title", "use it in an `undo`"),
        (protocol(gives(), preconditions=["{{ x }}"]), "preconditions.0", "when the run starts"),
    ],
)
def test_the_advice_on_an_unset_output_fits_the_place(checked, where, advice):
    assert_refused(checked, where, advice)


def test_a_post_check_sees_the_outputs_that_every_path_gives():
    assert faults(protocol(gives(), post_checks=[reads()])) == []
    assert_refused(
        protocol(gives(if_=DEV), post_checks=[reads()]), "post_checks.0.title", "earlier step"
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
        ({"for_each": {"x": "key"}}, "for_each.x", 'Use "$PARAM_KEY"'),
        ({"approval": {"pins": ["{{ key }}"]}}, "approval.pins.0", "is secret"),
        ({"for_each": {"x": "DBS"}}, "for_each.x", "Write `dbs`."),
        ({"for_each": {"x": "Hosts"}}, "for_each.x", "Declare `Hosts`"),
        (
            {"steps": [gives({"choices": ["a"]}), gives({"choices": ["c"]}), step(if_=B)]},
            "steps.2.if",
            "The choices are: a, c",
        ),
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
    assert_refused(protocol(step(**keys)), f"steps.0.{where}", words)


def test_a_parameter_that_only_a_rule_reads_is_used():
    checked = protocol(step(if_=LIVE, for_each={"x": "dbs"}, undo=step(run="rm $PARAM_KEY")))
    assert list(validation.unused_parameters(checked)) == []
    until = protocol(step(repeat={"until": "Is {{ x }} up?", "max": 2}), params={"x": {}})
    assert list(validation.unused_parameters(until)) == []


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
    assert_refused(protocol(step(uses="B", **keys), reads()), f"steps.{where}", words, B=used)


def test_a_used_protocol_s_output_has_the_choices_of_all_its_steps():
    used = called("B", gives({"choices": ["a"]}), gives({"choices": ["b"]}))
    assert faults(protocol(step(uses="B"), step(if_=A), step(if_=B)), B=used) == []


def test_every_option_may_give_an_output_through_a_used_protocol():
    options = [step(if_=f"Case {n}", uses="B") for n in range(40)]
    outer = protocol(step(one_of=options), reads())
    assert faults(outer, B=called("B", gives())) == []


def test_a_protocol_that_is_not_at_hand_may_give_any_value():
    outer = protocol(step(uses="Elsewhere"), step(uses="B"), step(for_each={"db": "x"}))
    assert faults(outer, B=called("B", "One")) == []


def test_a_used_protocol_s_warnings_are_its_own():
    used = {"B": called("B", "Tell {{ nobody }}")}
    assert list(validation.findings(protocol(step(uses="B")), used)) == []


def test_a_used_protocol_s_output_has_the_default_that_any_of_its_steps_gives_it():
    used = called("B", gives({"default": "a"}, if_="Maybe"), gives(if_="Maybe"))
    assert faults(protocol(step(uses="B"), reads()), B=used) == []
    assert faults(protocol(reads(), gives({"default": "a"}), gives())) == []


@pytest.mark.parametrize("name", ["Undoes", "Uses"])
def test_a_rollback_cannot_use_a_protocol_that_rolls_back(name):
    used = {
        "Plain": called("Plain", "One"),
        "Undoes": called("Undoes", step(undo=step()), "Two"),
        "Uses": called("Uses", step(uses="Undoes"), step(uses="Plain")),
    }
    assert faults(protocol(step(uses=name), on_failure=[step(uses="Plain")]), **used) == []
    outer = protocol("One", on_failure=[step(uses=name)])
    assert_refused(outer, "on_failure.0.uses", "never undone", **used)


def nested(levels, key="steps"):
    return step(**{key: [nested(levels - 1, key)]}) if levels else step()


def chain(length, width):
    links = {f"L{n}": called(f"L{n}", *[step(uses=f"L{n + 1}")] * width) for n in range(1, length)}
    return links | {f"L{length}": called("Last", "One")}


def looping(items, steps):
    return step(for_each={"x": ["a"] * items}, steps=[step()] * steps)


@pytest.mark.parametrize(
    ("within", "beyond", "words"),
    [
        ((nested(8), {}), (nested(9), {}), "8 levels"),
        ((nested(8, "one_of"), {}), (nested(9, "one_of"), {}), "8 levels"),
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
    assert found.at[:2] == ("steps", 0)
    assert found.fix


@pytest.mark.parametrize(
    ("keys", "where"),
    [
        ({"steps": [looping(1001, 1)]}, "steps.0.for_each.x"),
        ({"one_of": [looping(1001, 1)]}, "one_of.0.for_each.x"),
        ({"undo": looping(1001, 1)}, "undo.for_each.x"),
        ({"repeat": {"until": "Done", "max": 1001}}, "repeat.max"),
        ({"uses": "B"}, "uses"),
    ],
)
def test_a_limit_is_reported_where_it_is_passed(keys, where):
    used = called("B", "One", looping(1001, 1))
    assert_refused(protocol(step(**keys)), f"steps.0.{where}", "1,001", B=used)


@pytest.mark.parametrize(
    ("counted", "count"),
    [
        (step(undo=step()), 2),
        (step(uses="Elsewhere"), 1),
        (step(one_of=[step(if_="A"), step()]), 2),
        (step(for_each={"x": "dbs"}), 1),
        (step(for_each={"x": "none"}), 1),
        (step(for_each={"x": "three"}), 3),
        (step(repeat={"until": "Done", "max": 1}), 1),
        (step(uses="B"), 1),
    ],
)
def test_each_step_counts_as_often_as_it_may_be_done(counted, count):
    used = {"B": called("B", step(for_each={"x": "three"}))}  # a value of its own, not yet known

    def fits(others):
        whole = document(looping(999, 10), *["More"] * others, counted)
        return not list(size.findings(whole, used, {"none": 0, "three": 3}))

    assert fits(10 - count)
    assert not fits(11 - count)
