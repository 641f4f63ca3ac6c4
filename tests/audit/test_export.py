import json
from datetime import datetime
from html.parser import HTMLParser
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from bythebook import verify_bundle
from support.helpers import protocol, refused
from support.stories import RELEASE, quick
from support.tampering import forge, found

on_sqlite = pytest.mark.parametrize("db", ["sqlite"], indirect=True)

HOSTILE = "<script>x</script> ![i](//x) [a](b) *b* | `c` \\| &amp; \x1b[2J\n```\n# <img src=x>"


def saved(bundle):
    Path("run.json").write_text(bundle if isinstance(bundle, str) else json.dumps(bundle))
    return "run.json"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_a_bundle_verifies_with_no_store(engine, run):
    engine.audit.checkpoint("signed")
    path = saved(engine.audit.export(run.id))
    engine.catalog.add(RELEASE.replace("Ship", "Send"))
    engine.audit.checkpoint("later")
    engine.close()
    assert (verify_bundle(path).status, verify_bundle(path).events) == ("intact", 11)
    assert verify_bundle(path, checkpoint="signed").status == "intact"
    assert verify_bundle(path, checkpoint="later").ok


def test_a_bundle_is_json_that_keeps_its_text(engine):
    engine.catalog.add(protocol(name="Déployer 发布"))
    run = quick(engine, name="Déployer 发布", end=None)
    text = engine.audit.export(run.id)
    summary = json.loads(text)["summary"]
    assert (summary["ended_at"], "Déployer 发布" in text) == (None, True)
    assert datetime.fromisoformat(summary["started_at"]) == run.started_at


@on_sqlite
def test_any_change_to_a_bundle_is_found(engine, run):
    text = engine.audit.export(run.id)
    for old, new, version in [
        ("told Zoë", "sold Zoë", 3),
        ('"status": "done"', '"status": "x"', 10),
    ]:
        assert found(verify_bundle(saved(text.replace(old, new)))) == [(run.id, version)]
    for stream, index, at in [("run", 4, 5), ("run", 9, 10), ("entry", 0, 1)]:
        bundle = json.loads(text)
        del bundle[stream]["events"][index]
        assert found(verify_bundle(saved(bundle))) == [(bundle[stream]["id"], at)]


@on_sqlite
def test_a_forged_bundle_needs_the_checkpoint_and_an_erased_one_verifies(engine, db, run):
    engine.audit.checkpoint("signed")
    forge(db, "free_text", b"agrees", b"objects", run.id, 8)
    path = saved(engine.audit.export(run.id))
    assert verify_bundle(path).ok
    assert found(verify_bundle(path, checkpoint="signed")) == [(run.id, 10)]
    engine.audit.erase(run.id, "why")
    verdict = verify_bundle(saved(engine.audit.export(run.id)))
    assert (verdict.ok, verdict.erased_streams) == (True, 1)


@pytest.mark.parametrize("text", ["", "[]", '{"format": "bythebook.bundle.2"}', '"\\ud800"'])
def test_what_is_not_a_bundle_is_refused(text):
    with refused("invalid_bundle", "bythebook export"):
        verify_bundle(saved(text))


def test_a_report_answers_an_auditors_questions(engine, run):
    text = engine.audit.export(run.id, "markdown")
    assert text.startswith("# Release version 1: done\n")
    assert "Version 1, added by ana via library" in text
    assert "| s2 | Build it | done | proven | ana via library |  |" in text
    assert (
        "| s3 | Ship it | done | claimed | ana via library | approve, by bo via library |" in text
    )
    assert f"| Content hash | {run.content_hash} |" in text
    assert "10 events, chain intact" in text


@on_sqlite
def test_markup_stays_text_in_a_report(engine):
    line = HOSTILE.partition(" \x1b")[0]
    engine.catalog.add(protocol(line, name="<b>Bold</b>", params={"value": {}}))
    chat = engine.session("<i>chat</i>", "<u>ana</u>")
    run = chat.start("<b>Bold</b>", {"value": line})
    chat.update(1, "done", HOSTILE)
    chat.finish(HOSTILE)
    markdown = engine.audit.export(run.id, "markdown")
    ours = {"html", "meta", "title", "style", "h1", "h2", "p", "em", "strong", "pre", "code"}
    for html in (
        engine.audit.export(run.id, "html"),
        MarkdownIt().enable("table").render(markdown),
    ):
        page = Page(html)
        assert page.tags - ours == {"table", "thead", "tbody", "tr", "th", "td"}
        assert f"Parameter value\n{line}\n" in page.text
        assert HOSTILE.replace("\x1b", "\\x1b") in page.text
        assert "\x1b" not in html
