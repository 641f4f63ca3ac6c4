"""Hashes and derived ids are part of the store's format, so these values can never change."""

import struct
import uuid
from hashlib import sha256

import pytest

from bythebook.domain import chain, history, tokens
from bythebook.domain.attachments import attachment_id
from bythebook.domain.catalog.entries import entry_id
from bythebook.domain.documents import content_hash
from bythebook.domain.events import Event, derived_id
from bythebook.domain.history import HistoryEntry
from bythebook.domain.kinds import kind_of
from bythebook.domain.offers import offers_id
from bythebook.domain.plan.state import plan_id
from bythebook.domain.protocol_lock import lock_id_of
from bythebook.domain.run.events import Started
from bythebook.domain.scratchpad import scratchpad_id
from bythebook.domain.sub_agents import sub_agents_id
from bythebook.domain.tasks.state import board_id, task_id
from support.rules import document


def test_a_link_hashes_six_parts_each_after_its_length():
    parts = [b"bythebook.link.1", b"stream", b"12", b"Plan.Planned", b"{}", b"previous"]
    framed = b"".join(struct.pack(">I", len(part)) + part for part in parts)
    assert chain.link("stream", 12, "Plan.Planned", b"{}", b"previous") == sha256(framed).digest()
    assert chain.text_digest(b"text") == sha256(b"text").hexdigest().encode()


def test_a_content_hash_is_of_sorted_compact_json_without_defaults():
    canonical = '{"area":"é","kind":"protocol","name":"Deploy","steps":[{"title":"One"}]}'
    assert content_hash(document("One", area="é")) == sha256(canonical.encode()).hexdigest()


def test_a_token_is_known_by_the_sha256_of_its_secret():
    """No golden store can show this, since none comes with a secret."""
    assert tokens.digest_of("secret") == sha256(b"secret").hexdigest()


def test_a_derived_id_is_a_version_8_uuid_of_its_parts():
    digits = list(sha256(b"a\0b").hexdigest()[:32])
    digits[12], digits[16] = "8", "a"
    assert derived_id("a", "b") == str(uuid.UUID("".join(digits)))


def test_streams_are_found_by_what_they_are_about():
    assert plan_id("ana", "chat", "child") == derived_id("plan", "ana", "chat", "child")
    assert lock_id_of("abc") == derived_id("interlock", "abc")
    assert tokens.token_id("abc") == derived_id("token", "abc")
    assert sub_agents_id("ana", "chat") == derived_id("family", "ana", "chat")
    assert scratchpad_id("abc") == derived_id("scratchpad", "abc")
    assert offers_id("abc") == derived_id("offers", "abc")
    assert attachment_id("run", "abc") == derived_id("attachment", "run", "abc")
    assert board_id("abc") == derived_id("tasks", "abc")
    assert task_id("abc", "host", "ref") == derived_id("task", "abc", "host", "ref")


@pytest.mark.parametrize("owner", [None, "ana"])
def test_an_entry_s_id_is_of_its_owner_and_its_name_in_any_form(owner):
    plain = derived_id("entry", owner or "", "rotate logs")
    assert entry_id(" Ro\uff54ate   LOGS", owner) == plain[:18] + plain[18:].replace("-a", "-b", 1)


def test_a_conversation_s_digests_are_of_json():
    said = [HistoryEntry("call", "{}", "c1", "ls"), HistoryEntry("result", "a", "c1", "ls", "ok")]
    entries = b'[["call", "c1", "ls", "{}"], ["result", "c1", "ls", ""]]'
    assert history.fingerprint(said) == sha256(entries).hexdigest()
    outcomes = b'[["c1", "ls", null, "{}"], ["c1", "ls", "ok", "a"]]'
    assert history.outcomes(said) == sha256(outcomes).hexdigest()


def test_every_topic_names_its_event_and_its_kind_of_stream():
    assert "ProtocolRun.Started" in Event.BY_TOPIC
    for topic, event in Event.BY_TOPIC.items():
        kind, name = kind_of(topic), topic.partition(".")[0]
        assert topic == event.TOPIC
        assert kind is None if name == "Stream" else kind.name == name


def test_a_digest_does_not_depend_on_the_order_of_keys():
    assert history.digest([{"a": 1, "b": 2}]) == history.digest([{"b": 2, "a": 1}])


@pytest.mark.parametrize(
    ("session", "driver"),
    [("executor-1", "executor"), ("executor-server-1", "server"), ("my-executor-1", None)],
)
def test_an_earlier_run_s_driver_is_read_from_its_session_s_id(session, driver):
    assert Started.upcast({"session": session}, 2).get("driver") == driver
