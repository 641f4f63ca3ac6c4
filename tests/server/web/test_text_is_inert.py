"""Whatever a user or an agent wrote stays text, on every page. The CSP is a second line."""

import re
from urllib.parse import urlsplit

import pytest

from support.browsing import Visitor
from support.helpers import protocol, refused

MARKUP = """"'></textarea></title></pre><script>ran=1</script><img src=x onerror=ran=1>"""
MARKDOWN = (
    f"{MARKUP}\n\n<script>ran=1</script>\n\n[a](javascript:ran=1) [b](JaVa&#83;cript:ran=1) "
    '<javascript:ran=1> [c](data:text/html,x) ![d](/pixel) [e](/ "x\\" onfocus=\\"ran=1")\n\n'
    '```"><script>\ncode\n```\n\n| a |\n|--:|\n| b |\n'
)


def marked(field):
    return f"{field}{MARKUP}"


@pytest.fixture
def written(engine):
    """Markup in every field that takes text. Gives the fields' names."""
    step = {"title": marked("title"), "description": marked("details") + MARKDOWN}
    gated = {
        "title": "{{ value }}",
        "description": MARKDOWN,
        "run": marked("command"),
        "check": marked("check"),
        "role": "deployer",
        "approval": True,
    }
    parameter = {"description": marked("parameter"), "default": marked("default")}
    text = protocol(
        step,
        gated,
        name=marked("name"),
        description=marked("description"),
        area=marked("area"),
        params={"value": parameter},
        preconditions=[marked("precondition")],
        post_checks=[marked("post-check")],
        on_blocked=marked("fallback"),
    )
    author = engine.acting_as(marked("author"), marked("channel"))
    entry = author.catalog.add(protocol(name=marked("name")))
    author.catalog.accept(author.catalog.propose(text + marked("body") + MARKDOWN).id)
    author.catalog.reject(author.catalog.propose(text).id, marked("rejection"))
    author.catalog.propose(text + marked("proposed"))

    session = engine.session(marked("session"), marked("user"), folder=marked("folder"))
    session.start(entry.id)
    session.ask(marked("question"))
    session.fail(marked("reason"))
    first, second = session.start(entry.id, {"value": marked("value")}).steps
    session.update(first.index, "done", marked("note"), summary=marked("summary"))
    with refused("held"):
        session.update(second.index, "in_progress")
    engine.answer(engine.holds()[0].id, note=marked("guidance"))
    author.catalog.retire(entry.id, marked("retirement"))
    return (
        "title details command check parameter default name description area precondition "
        "post-check fallback author channel body rejection proposed session user folder question "
        "reason value note summary guidance retirement"
    )


def crawl(visitor, *starts):
    """Every page that links lead to, once for each path and set of query fields."""
    waiting, seen = list(starts), set()
    while waiting:
        url = urlsplit(link := waiting.pop())
        shape = (
            url.path,
            *(re.findall(r"(\w+)=", url.query) if url.path != "/proposals" else [url.query]),
        )
        if shape not in seen and not url.path.endswith("/export"):
            seen.add(shape)
            page = visitor.get(link)
            yield link, page
            waiting += page.links("/") + [url.path + each for each in page.links(r"\?")]


def test_markup_in_any_field_is_shown_and_never_parsed(server, written):
    visitor, shown = Visitor(server, marked("visitor")), ""
    asked = [
        f"{path}{MARKUP}"
        for path in ("/?protocol=", "/catalog?q=", "/sign-in?next=", "/editor?entry=&x=")
    ]
    for link, page in crawl(visitor, "/", *asked, "/runs/<img src=x onerror=ran=1>"):
        assert page.status < 500, link
        shown += page.raw
        for tag, attributes in page.elements:
            assert not [name for name in attributes if re.match("on|style", name)], link
            source = attributes.get("src", attributes.get("href"))
            if tag in ("script", "img", "link"):
                assert (source or "").startswith("/static/"), link
            elif source is not None:
                assert re.match(r"/(?!/)|[#?]", source), link
    assert [field for field in written.split() if marked(field) not in shown] == []


def test_a_command_cannot_hide_behind_control_characters(ops, engine):
    engine.catalog.add(
        protocol({"title": "{{ x }}", "run": "ls $PARAM_X", "approval": True}, params={"x": {}})
    )
    engine.executor.run("Deploy", {"x": "safe\u202egnp.exe"})
    text = ops.get("/approvals").text
    assert "safe\\u202egnp.exe" in text
    assert "\u202e" not in text
