"""People whom a provider vouches for, and the tokens that end with them."""

from datetime import timedelta

import pytest

from bythebook.domain import sign_ins, tokens
from bythebook.domain.errors import Refused
from bythebook.domain.limits import NAME_CHARACTERS
from bythebook.domain.sign_ins import PEOPLE, PEOPLE_ID, Began, Claims, Ended, People, Person
from bythebook.domain.tokens import TOKEN
from support.rules import ACT, act, after, at, refused

ISSUER, NOBODY, WEEK = "https://id.example/realm", People({}), 7 * 24 * 60 * 60
ANA = Claims(ISSUER, "1", "Ana", ("Ops", "@dba"), ("operator",))


def signed_in(claims=ANA, people=NOBODY, grants=(), seconds=0):
    return after(people, sign_ins.recognise(people, claims, grants, act(seconds=seconds)))


def latest(people):
    return [*people.by_identity.values()][-1]


def turned_away(claims, people):
    with pytest.raises(Refused, match="Ana has no role") as caught:
        signed_in(claims, people)
    assert caught.value.code == "forbidden"
    return after(people, caught.value.events)


def test_a_sign_in_lasts_until_its_person_signs_out():
    began = Began(**ACT, person="bob", role="agent", groups=("a",), token_id="t", ends_at=at(9))
    assert began.mutate(None) == ("bob", "agent", ("a",), "t", at(9), False)
    assert Ended(**ACT).mutate(began.mutate(None)).has_ended
    assert sign_ins.sign_in_id("digest") == "03e07fb2-14b1-83bb-a677-61c8561232ac"


@pytest.mark.parametrize(
    ("changes", "lives"),
    [
        ({}, True),
        ({"role": "approver"}, False),
        ({"groups": ("ops",)}, False),
        ({"role": "approver", "token_id": "t"}, True),
        ({"role": None}, True),
    ],
)
def test_a_sign_in_from_the_provider_lasts_while_its_rights_are_the_person_s(changes, lives):
    given = Began(**ACT, person="Ana", role="operator", groups=("dba", "ops"), ends_at=at(9))
    assert signed_in().still_vouch_for(given.mutate(None)._replace(**changes)) is lives


def test_a_person_has_what_the_provider_says():
    people = signed_in()
    assert people.named("ANA") == [Person(ISSUER, "1", "Ana", "operator", ("dba", "ops"), at(0))]
    assert (people.groups_of("ana"), people.groups_of("bob")) == ({"dba", "ops"}, set())


@pytest.mark.parametrize(
    ("grants", "role"),
    [
        ([("agent", "*")], "agent"),
        ([("auditor", "ANA"), ("approver", "bob")], "auditor"),
        ([("agent", "*"), ("approver", "@OPS")], "approver"),
    ],
)
def test_grants_replace_the_provider_s_roles_and_the_strongest_counts(grants, role):
    assert latest(signed_in(grants=grants)).role == role


def test_whoever_has_no_role_is_refused_and_only_its_loss_is_recorded():
    demoted = ANA._replace(roles=("admin",))
    assert turned_away(demoted, NOBODY) == NOBODY
    people = turned_away(demoted, signed_in())
    assert latest(people).role is None
    with pytest.raises(Refused) as caught:
        signed_in(demoted, people)
    assert not caught.value.events


def test_a_name_stays_with_its_first_holder():
    people = signed_in(ANA._replace(name="Anna"), signed_in())
    people = signed_in(ANA._replace(subject="2", name="ANA"), people)
    assert [each.name for each in people.by_identity.values()] == ["Ana", "id.example/2"]


@pytest.mark.parametrize("name", ["", " ", "@ops", "a\nb", "a" * (NAME_CHARACTERS + 1)])
def test_a_name_that_is_not_plain_gives_way_to_the_provider_s_id(name):
    assert latest(signed_in(ANA._replace(name=name))).name == "id.example/1"


@pytest.mark.parametrize("name", ["a", "a" * NAME_CHARACTERS])
def test_any_other_is_kept(name):
    assert latest(signed_in(ANA._replace(name=f" {name} "))).name == name


def test_somebody_with_no_name_that_can_be_used_is_refused():
    with refused("forbidden", "no name"):
        signed_in(ANA._replace(name="", subject="\n"))


def token(name, life=None, **terms):
    life = life and timedelta(seconds=life)
    return after(None, tokens.issue(name, "ana", "agent", False, "", ACT, life=life, **terms))


def as_it_stands(own, *others, people=NOBODY):
    streams = {(TOKEN, each.id): each for each in others} | {(PEOPLE, PEOPLE_ID): people}
    return sign_ins.as_it_stands(own, lambda *key: streams[key])


def test_a_token_lives_until_it_expires_or_is_revoked():
    brief, lasting = token("a", 60), as_it_stands(token("b"))
    assert [brief.lives(at(seconds)) for seconds in (59, 60)] == [True, False]
    assert lasting.lives(at(WEEK * 1000))
    assert not after(lasting, tokens.revoke(lasting, ACT)).lives(at(0))


def test_its_life_is_more_than_nothing_and_at_most_a_hundred_years():
    def issue(life):
        return list(tokens.issue("a", "ana", "agent", False, "", ACT, life=life))

    century, moment = timedelta(days=36_500), timedelta(seconds=1)
    assert all(map(issue, [moment, century]))
    for life in (timedelta(0), century + moment):
        with refused("invalid_argument", "100 years"):
            issue(life)


def test_a_token_ends_with_any_that_led_to_it():
    first = token("a", 60)
    second = token("b", made_with=first.id)
    third = token("c", 90, made_with=second.id)
    assert as_it_stands(third, first, second) == third._replace(expires_at=at(60))
    revoked = after(first, tokens.revoke(first, act(seconds=5)))
    assert as_it_stands(third, revoked, second).revoked_at == at(5)


@pytest.mark.parametrize(
    ("role", "life", "ends"), [("agent", None, 5 + WEEK), ("agent", 60, 60), ("auditor", None, 5)]
)
def test_one_that_was_made_by_single_sign_on_ends_a_week_after_the_last_sign_in(role, life, ends):
    people = signed_in(ANA._replace(roles=(role,)), seconds=5)
    own = token("a", life, by_single_sign_on=True)
    assert as_it_stands(own, people=people).expires_at == at(ends)
    assert as_it_stands(token("b"), people=people).expires_at is None
