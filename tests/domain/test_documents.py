"""What stored data rests on in a document: its repr, its hash and its ids."""

from datetime import date

from bythebook.domain.documents import ValueCondition, content_hash, step_id
from support.rules import Run, document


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
