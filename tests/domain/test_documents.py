"""What stored data rests on in a document: its repr, its hash and its ids."""

from datetime import date

from bythebook.domain.documents import Skill, Step, ValueCondition, content_hash, step_id
from support.rules import Run, document


def test_a_repr_has_every_key_of_the_first_release_and_a_later_one_only_if_it_is_set():
    first = (
        "title='T', description='', run=None, check=None, approval=False, retries=0, "
        "timeout=None, idempotent=False, parallel=None, role=None, wait_for=None"
    )
    assert repr(Step(title="T")) == f"Step({first})"
    assert repr(Step(title="T", wait=5)) == f"Step({first}, wait=5.0)"
    assert repr(Skill(kind="skill", name="S")).endswith("body='', kind='skill')")


def test_a_date_in_a_pattern_is_hashed_as_the_text_that_is_stored():
    def hashed(day):
        return content_hash(document({"done_by": [{"tool": "book", "args": {"on": day}}]}))

    assert hashed(date(2030, 1, 2)) == hashed("2030-01-02")


def test_a_step_has_the_same_id_in_its_document_as_in_a_run():
    assert (step_id(0), step_id(1)) == Run("One", "Two").step_ids


def test_a_condition_holds_for_the_values_that_it_lists_or_for_all_others():
    among, other = ValueCondition(value="x", is_=["a"]), ValueCondition(value="x", is_not=["a"])
    assert [among.holds_for(each) for each in "ab"] == [True, False]
    assert [other.holds_for(each) for each in "ab"] == [False, True]
