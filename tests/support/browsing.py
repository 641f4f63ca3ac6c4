"""Two ways to use the pages: as a browser with no script would, and in Chromium itself."""

import os
import re
import shutil
from contextlib import contextmanager
from html.parser import HTMLParser

from bythebook.adapters.web import site
from support.postgres import installed

HOW_TO_INSTALL = (
    "These tests need Chromium or Chrome on PATH. Install it (apt-get install chromium), or set "
    "$BYTHEBOOK_TEST_CHROMIUM to the program."
)


class Html(HTMLParser):
    """A response's elements, each with its attributes, and its text."""

    def __init__(self, response):
        super().__init__()
        self.status, self.path = response.status_code, response.url.path
        self.elements, self._texts = [], []
        self.feed(response.text)
        self.raw = "".join(self._texts)
        self.text = " ".join(self.raw.split())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self._texts.append(data)

    def all(self, tag, attribute):
        return [
            attrs[attribute] for name, attrs in self.elements if name == tag and attribute in attrs
        ]

    def field(self, name):
        return next(attrs["value"] for _, attrs in self.elements if attrs.get("name") == name)

    def links(self, pattern):
        return [href for href in self.all("a", "href") if re.match(pattern, href)]


class Visitor:
    """Keeps cookies and follows redirects. With no role, it does not sign in."""

    def __init__(self, server, person="ops", role="operator"):
        self.http = server.http(role=None)
        if role:
            self.token = server.token(person, role)
            assert self.post("/sign-in", token=self.token).path != "/sign-in"

    def get(self, path, **query):
        return Html(self.http.get(path, params=query or None, follow_redirects=True))

    def csrf(self):
        return self.get("/sign-in").field("csrf")

    def post(self, path, **form):
        """A form about a run says that its page was up to date, unless it is given `shown`."""
        if (about := re.match(r"/runs/[^/]+", path)) and "shown" not in form:
            fields = (attrs for _, attrs in self.get(about[0]).elements)
            form["shown"] = next((f["value"] for f in fields if f.get("name") == "shown"), "")
        return Html(self.http.post(path, data={"csrf": self.csrf()} | form, follow_redirects=True))


def find_chromium():
    named = os.environ.get("BYTHEBOOK_TEST_CHROMIUM")
    names = [named] if named else ["chromium", "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def chromium():
    """The system's own. It can reach no host but this one."""
    from playwright.sync_api import sync_playwright

    program = installed(find_chromium, "chromium", HOW_TO_INSTALL)
    alone = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=["--disable-gpu", *alone]) as it,
    ):
        yield it


def sign_in(page, server, path=None, person="ops"):
    page.context.request.get(site.sign_in_link(server.app, person))
    if path:
        page.goto(path)


def settled(locator):
    """A button takes no click for a moment after it appears. This skips that moment."""
    locator.evaluate("it => it.getAnimations().forEach(each => each.finish())")
    return locator


def press(within, name):
    settled(within.get_by_role("button", name=name, exact=True).first).click()


def go(page, name):
    page.get_by_role("link", name=name).first.click()
