"""Which changes to a document a reviewer is warned of."""

import pytest

from bythebook.domain.catalog.weakening import weakens
from bythebook.domain.documents import Step
from support.guard import policy
from support.rules import document


def rule(**keys):
    return policy({"tool": ["pay"], "require": "args.ok"} | keys).rules[0]


def limited(**keys):
    return rule(limit={"max": 5} | keys)


def asking(approval=True, **terms):
    return rule(approval=terms or approval)


def fact(**keys):
    return policy(facts={"paid": {"from": "pay"} | keys}).facts["paid"]


def step(**keys):
    return Step(title="Pay", **keys)


@pytest.mark.parametrize(
    ("strict", "loose"),
    [
        (rule(), None),
        (rule(tool=["pay", "refund"]), rule()),
        (rule(), rule(**{"if": "args.big"})),
        (rule(require="false"), rule()),
        (asking(), rule(require=None, approval=True)),
        (limited(), rule()),
        (limited(max=4), limited()),
        (limited(), limited(within=60)),
        (limited(within=61), limited(within=60)),
        (asking(), rule()),
        (asking("user"), rule()),
        (asking(by=["ana"]), asking()),
        (asking(by=["ana"]), asking(by=["ana", "bob"])),
        (asking(count=2), asking()),
        (asking(count=3), asking(count=2)),
        (asking(expires=60), asking()),
        (asking(expires=60), asking(expires=61)),
        (asking(pins=["a", "b"]), asking(pins=["a"])),
        (fact(), None),
        (step(approval=True), step()),
        (step(approval=True), None),
        (step(forbids=["a", "b"]), step(forbids=["a"])),
        (document("One", forbids=["a", "b"]), document("One", forbids=["a"])),
        (document("One", locks="always"), document("One")),
        (document("One", started_by=["ana"]), document("One")),
        (document("One", started_by=["ana"]), document("One", started_by=["ana", "bob"])),
        (document("One"), document("One", mode="observe")),
        (policy(), policy(mode="observe")),
        (policy(), policy(where="session.user == 'ana'")),
    ],
)
def test_a_change_weakens_one_way_and_not_the_other(strict, loose):
    assert weakens(strict, loose)
    assert not any([weakens(loose, strict), weakens(strict, strict), weakens(loose, loose)])


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (rule(), rule(require="args.fine")),
        (limited(), limited(per="args.id")),
        (limited(), limited(of="args.sum")),
        (limited(), rule(limit={"max": 5}, tool=["pay", "refund"])),
        (limited(), rule(limit={"max": 5}, **{"if": "args.big"})),
        (asking(), asking("user")),
        (asking(by=["ana"]), asking(by=["bob"])),
        (fact(), fact(value="true")),
        (step(unlocks=["pay"]), step()),
    ],
)
def test_in_doubt_it_may_weaken_either_way(one, other):
    assert weakens(one, other)
    assert weakens(other, one)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (rule(), rule(**{"else": "Not now."})),
        (asking(), asking(count=1)),
        (step(), step(description="With care")),
        (step(), None),
    ],
)
def test_other_words_for_the_same_weaken_nothing(one, other):
    assert not weakens(one, other)
    assert not weakens(other, one)
