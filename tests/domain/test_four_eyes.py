"""Acts that take two operators."""

import pytest

from bythebook.domain import four_eyes
from bythebook.domain.errors import Refused
from bythebook.domain.four_eyes import Acts
from bythebook.domain.run.guards import Caller
from support.guard import policy
from support.rules import act, after, at, document, names, refused

DAY = 24 * 60 * 60


def caller(by, seconds=0):
    return Caller(act(by, seconds), four_eyes=True)


def asked(known, by, what="retire it", about="Pay", seconds=0):
    """What is known after a request that is refused, as nobody else has made it."""
    with pytest.raises(Refused, match=f"two people to {what}") as caught:
        list(four_eyes.second(known, what, about, caller(by, seconds)))
    assert caught.value.code == "four_eyes"
    return after(known, caught.value.events)


def test_the_first_to_ask_is_refused_and_the_second_does_it_once():
    known = asked(Acts(), "ana")
    assert known.requests == (("ana", "retire it", "Pay", at(DAY)),)
    (seconded,) = four_eyes.second(known, "retire it", "Pay", caller("bob", DAY - 1))
    assert (seconded.by, seconded.act, seconded.asked_by) == ("bob", "retire it", "ana")
    assert seconded.mutate(known) == Acts()


@pytest.mark.parametrize("spelling", ["ana", "ANA", "@ana", " a na"])
def test_the_same_person_is_no_second_and_does_not_put_off_the_lapse(spelling):
    known = asked(Acts(), "ana")
    assert asked(known, spelling, seconds=60) == known


def test_a_request_lapses_after_a_day():
    known = asked(asked(Acts(), "ana"), "bob", seconds=DAY)
    assert known.requests == (("bob", "retire it", "Pay", at(2 * DAY)),)


def test_only_each_person_s_latest_request_stands():
    known = asked(asked(asked(Acts(), "ana"), "bob", "restore it"), "ana", "rename it")
    assert [each[:2] for each in known.requests] == [("bob", "restore it"), ("ana", "rename it")]


def test_to_second_an_act_is_to_drop_what_one_asked_for_before():
    known = asked(asked(asked(Acts(), "ana"), "bob", "restore it"), "cy", "rename it")
    known = after(known, four_eyes.second(known, "retire it", "Pay", caller("bob")))
    assert [each.by for each in known.requests] == ["cy"]


def test_a_person_withdraws_only_their_own_request():
    known = asked(asked(Acts(), "ana"), "bob", "restore it")
    events = list(four_eyes.withdraw(known, "Pay", caller("Ana")))
    assert (names(events), events[0].act) == (["Withdrawn"], "retire it")
    assert [each.by for each in after(known, events).requests] == ["bob"]


def test_a_request_about_one_control_has_nothing_to_do_with_another():
    known = asked(asked(asked(Acts(), "ana", about="Ship"), "bob"), "bob", "rename it", "Ship")
    assert list(four_eyes.withdraw(known, "Pay", caller("ana"))) == []
    known = after(known, four_eyes.second(known, "retire it", "Pay", caller("ana")))
    assert list(map(str, known.requests)) == ["ana asks to retire it", "bob asks to rename it"]


def test_what_binds_must_be_proposed():
    for binding in (policy(), document("One")):
        four_eyes.require_proposal(Caller(act()), binding)
        with refused("four_eyes", f"a {binding.kind} is not added directly"):
            four_eyes.require_proposal(caller("ana"), binding)
