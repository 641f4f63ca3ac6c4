"""What validation says of unset outputs, held against a walk of every path."""

import itertools

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from bythebook.domain.documents import PLACEHOLDER, Step, ValueCondition
from support.validating import DEV, LIVE, TWICE, faults, gives, protocol, reads, step

conditions = st.sampled_from(
    [None, None, "Maybe", LIVE, DEV, *({"value": "y", key: ["a"]} for key in ("is", "is_not"))]
)
loops = st.sampled_from([{}, {}, {}, {"repeat": TWICE}, {"for_each": {"db": "dbs"}}])
works = st.sampled_from([gives(), gives(), reads(), step(outputs={"y": {"default": "a"}})])


def flows(depth):
    bodies = works
    if depth:
        inner = st.lists(flows(depth - 1), min_size=1, max_size=2)
        bodies |= st.builds(step, steps=inner) | st.builds(step, one_of=inner)
    return st.builds(lambda body, if_, loop: body | loop | {"if": if_}, bodies, conditions, loops)


def outcomes(steps, states):
    """Runs every path. A state is (env, whether x is set, y), and an unset use fails the test."""
    for each in steps:
        states = taken(each, where(each.if_, states, True)) | where(each.if_, states, False)
    return states


def where(condition, states, holds):
    if isinstance(condition, ValueCondition):
        tested = 0 if condition.value == "env" else 2
        return {state for state in states if condition.holds_for(state[tested]) == holds}
    return states if holds or condition else set()


def taken(each: Step, states):
    once = one_pass(each, states)
    again = one_pass(each, once) if each.repeat or each.for_each else set()
    return once | again | (states if each.for_each else set())


def one_pass(each, states):
    assert not PLACEHOLDER.search(each.title) or all(is_set for _, is_set, _ in states)
    if each.one_of:
        after = set()
        for option in each.one_of:
            after |= taken(option, where(option.if_, states, True))
            states = where(option.if_, states, False)
        return after
    return outcomes(
        each.steps,
        {
            (env, is_set or "x" in each.outputs, new)
            for env, is_set, y in states
            for new in ("ab" if "y" in each.outputs else y)
        },
    )


def test_no_path_through_an_accepted_protocol_uses_an_unset_output():
    walked = []

    @settings(max_examples=100)
    @given(st.lists(flows(2), min_size=1, max_size=3), conditions)
    def walk(steps, last):
        declared = step(if_="Maybe", outputs={"x": {}})
        checked = protocol(*steps, reads(if_=last), declared)
        assume(not faults(checked))
        outcomes(checked.steps, set(itertools.product(["dev", "live"], [False], "a")))
        walked.append(checked)

    walk()
    assert len(walked) >= 100
