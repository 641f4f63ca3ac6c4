"""A call that a host has had judged, and that the server's guard then takes over."""

from bythebook.domain.guard.handovers import HANDOVER, Announced, handover_id, waiting
from support.guard import Chat, policy
from support.rules import ACT


def announcing(times):
    chat = Chat(policy({"tool": "pay", "require": "true"}))
    for number in range(1, times + 1):
        chat.begin(("pay", {}), call_id=str(number))
        announced = Announced(**ACT, calls=chat.recorder.id, number=number)
        chat.record(HANDOVER, handover_id("ana", "digest"), [announced])
    return chat


def test_the_latest_call_that_has_not_ended_is_taken_over():
    chat = announcing(2)
    for number in (2, 1):
        memory, call = waiting(chat, "ana", "digest")
        assert (memory.session, call.number) == ("chat", number)
        chat.end(("pay", {}), call_id=str(number))
    assert waiting(chat, "ana", "digest") is None


def test_it_must_be_the_same_user_s_and_the_very_same_call():
    chat = announcing(1)
    assert waiting(chat, "bob", "digest") is waiting(chat, "ana", "another") is None


def test_only_the_last_sixteen_are_kept():
    kept = announcing(17).get(HANDOVER, handover_id("ana", "digest"))
    assert [number for _, number in kept] == list(range(2, 18))


def test_the_id_of_its_stream_never_changes():
    assert handover_id("ana", "digest") == "043bbd3f-ddaa-89e4-a9af-7f36b7da7657"
