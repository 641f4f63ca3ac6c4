"""Groups of people, which an approval can name."""

from bythebook.domain import groups
from bythebook.domain.groups import Groups
from support.rules import ACT, after, names

NOBODY, ANA = Groups({}), ACT
TEAMS = Groups({"dba": ("Ben", "cho"), "ops": ("ben",)})


def changed(known, name, add=(), remove=()):
    return after(known, groups.change(known, name, add, remove, ANA))


def test_a_group_begins_with_its_first_member():
    known = changed(changed(NOBODY, "dba", ["Ben"]), "ops", ["ben"])
    assert changed(known, "dba", ["cho"]) == TEAMS


def test_a_group_s_name_is_the_same_in_any_case_and_with_its_at_sign():
    assert changed(NOBODY, " @DBA ", ["ben"]).members == {"dba": ("ben",)}


def test_a_person_is_the_same_in_any_case():
    assert (TEAMS.of("BEN"), TEAMS.of("cho"), TEAMS.of("eve")) == ({"dba", "ops"}, {"dba"}, set())


def test_a_person_leaves_one_group_and_the_others_stay():
    assert changed(TEAMS, "dba", remove=["BEN"]).members == {"dba": ("cho",), "ops": ("ben",)}


def test_only_a_change_is_recorded():
    assert list(groups.change(TEAMS, "dba", ["BEN"], ["eve"], ANA)) == []
    assert list(groups.change(NOBODY, "dba", [], ["eve"], ANA)) == []


def test_a_person_who_is_named_twice_joins_or_leaves_once():
    events = groups.change(TEAMS, "dba", ["eve", "EVE"], ["ben", "BEN", "cho", "eve"], ANA)
    assert [(*names([event]), event.person) for event in events] == [
        ("MemberAdded", "eve"),
        ("MemberRemoved", "ben"),
        ("MemberRemoved", "cho"),
        ("MemberRemoved", "eve"),
    ]


def test_a_change_is_put_in_the_same_words_in_any_order_and_case():
    for add in (["eve", "Dee"], ["dee", "EVE"]):
        words = groups.in_words(groups.change(TEAMS, "dba", add, ["ben"], ANA))
        assert words == "add 'dee' to @dba, add 'eve' to @dba, remove 'ben' from @dba"
