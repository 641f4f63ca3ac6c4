"""docs/store-format.md is enough to verify a store, a bundle and a checkpoint."""

import re
from pathlib import Path

import pytest

from bythebook.domain import chain
from bythebook.domain.events import Event
from bythebook.domain.kinds import KINDS
from support import independent
from support.helpers import protocol, sql
from support.stories import everything, quick
from support.tampering import edit, forge

PAGE = (Path(__file__).parents[2] / "docs/store-format.md").read_text()


def streams_in(db):
    columns = "originator_id, originator_version, topic, state, free_text, link"
    streams = {}
    for stream, *event in sql(db, f"SELECT {columns} FROM bythebook_events ORDER BY 1, 2"):
        streams.setdefault(str(stream), []).append(event)
    return streams


def test_an_independent_verifier_agrees(engine, db, tmp_path):
    run = everything(engine, tmp_path)
    step = {
        "title": 'Déployer "发布" \\ 🚀',
        "description": "a\n\tb",
        "run": "true",
        "timeout": "90s",
    }
    engine.catalog.add(protocol(step))
    erased = quick(engine, "odd")
    key = engine.audit.checkpoint("signed").public_key
    heads = independent.signed_heads(Path("signed").read_bytes(), key)
    assert [head[0] for head in heads] == sorted(streams_in(db))
    engine.audit.erase(erased.id, "why")

    independent.verify(streams_in(db), heads)
    for each in (run, erased):
        bundled = independent.streams_in_bundle(engine.audit.export(each.id))
        independent.verify(bundled, [head for head in heads if head[0] in bundled])

    forge(db, "free_text", b"agrees", b"objects", run.id, 8)
    independent.verify(streams_in(db))
    with pytest.raises(independent.Broken, match=f"{run.id}', 10"):
        independent.verify(streams_in(db), heads)
    edit(db, "free_text", b"told", b"sold", run.id, 3)
    with pytest.raises(independent.Broken, match=f"{run.id}', 3"):
        independent.verify(streams_in(db))


def test_the_example_on_the_page_is_right():
    given = dict(re.findall(r"(?m)^(stream|topic|free_text|state|link) +(\S.*)$", PAGE))
    parts = given["stream"], 2, given["topic"], given["state"].encode(), b"\xab" * 32
    assert independent.link_of(*parts).hex() == chain.link(*parts).hex() == given["link"]
    assert chain.text_digest(given["free_text"].encode()).decode() in given["state"]


def test_the_page_names_every_kind_of_stream_and_only_real_fields():
    assert [name for name in KINDS if f"`{name}`" not in PAGE] == []
    rows = re.findall(r"(?m)^\| `(\w+\.\w+)`[^|]*\|(.*)$", PAGE)
    assert len(rows) > 5
    for topic, cells in rows:
        assert set(re.findall(r"`(\w+)`", cells)) <= set(Event.BY_TOPIC[topic].model_fields)
