"""When free text may be erased, and how a reader of the feed keeps its place."""

from bythebook.domain import bookmarks, erasure
from bythebook.domain.bookmarks import Bookmark
from bythebook.domain.plan import rules
from bythebook.domain.run import ending
from support.rules import ACT, Run, after, planned, refused


def test_erasing_needs_a_reason_and_no_open_run():
    run, free = Run(), planned("a")
    for state in (run.state, after(free, rules.insert(free, run.state, None, ACT))):
        with refused("run_open", "Run 11111111 is"):
            erasure.erase(state, "Asked to", ACT)
    run.do(ending.cancel, "No time")
    for state in (run.state, free):
        assert erasure.erase(state, "Asked to", ACT).reason == "Asked to"
    with refused("reason_required"):
        erasure.erase(free, " ", ACT)


def test_a_bookmark_moves_only_from_where_its_reader_found_it():
    moved = after(Bookmark(), bookmarks.move(Bookmark(), None, "b", ACT))
    assert moved.cursor == "b"
    assert list(bookmarks.move(moved, None, "a", ACT)) == []
