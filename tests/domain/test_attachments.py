"""Files that are kept as evidence."""

from hashlib import sha256

import pytest

from bythebook.domain import attachments
from bythebook.domain.attachments import Attachment
from bythebook.domain.events import Erased
from bythebook.domain.run import steps
from support.rules import ACT, RUN_ID, Run

PIECE = 96 * 1024


def test_a_run_knows_a_file_by_its_name_size_and_digest():
    run, digest = Run(), attachments.digest_of(b"log")
    run.do(steps.attach, "s1", "a.log", 3, digest)
    assert digest == sha256(b"log").hexdigest()
    assert run.attachments == (
        Attachment(name="a.log", size=3, sha256=digest, step_id="s1", by="ana", at=run.now),
    )


def test_the_same_file_is_attached_to_a_step_once():
    run = Run()
    files = [("s1", "a", "1"), ("s1", "a", "2"), ("s1", "b", "1"), ("s2", "a", "1")]
    for step, name, digest in files * 2:
        run.do(steps.attach, step, name, 3, digest)
    assert [(each.step_id, each.name, each.sha256) for each in run.attachments] == files


@pytest.mark.parametrize(("size", "count"), [(0, 1), (1, 1), (PIECE, 1), (PIECE + 1, 2)])
def test_a_file_is_stored_in_pieces_and_comes_back_whole(size, count):
    content = (bytes(range(251)) * 400)[:size]
    pieces = list(attachments.store(RUN_ID, content, ACT))
    assert [piece.run_id for piece in pieces] == [RUN_ID] * count
    assert attachments.joined(pieces) == content


def test_an_erased_file_has_no_bytes():
    (piece,) = attachments.store(RUN_ID, b"log", ACT)
    erased = [piece.model_copy(update={"content": ""}), Erased(**ACT, reason="Asked to")]
    assert attachments.joined(erased) == b""
