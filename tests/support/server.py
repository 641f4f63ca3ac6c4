"""A team server on loopback: in a thread of the test's, or as a process of its own."""

import json
import threading
from contextlib import ExitStack, contextmanager

import httpx2

from bythebook import Engine
from bythebook.adapters.server import serving
from bythebook.adapters.server.app import create_app
from bythebook.adapters.server.settings import Settings
from support.helpers import spawn


class Served(ExitStack):
    """Use it as a context manager. Its clients are closed with it."""

    def __init__(self, engine, **settings):
        super().__init__()
        listener = serving.listen("127.0.0.1", 0)
        self.engine, self.url = engine, serving.url_of(listener)
        self.app = create_app(engine, Settings(self.url, **settings))
        ready = threading.Event()
        server = serving.Server(self.app, ready.set)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        assert ready.wait(60)
        self.callback(thread.join)
        self.callback(setattr, server, "should_exit", True)

    def token(self, person="ana", role="agent", **rights):
        return self.engine.tokens.create(person, role, **rights)[0]

    def remote(self, person="ana", role="agent", reports_checks=False, **options):
        token = self.token(person, role, reports_checks=reports_checks)
        return self.enter_context(Engine(self.url, token=token, **options))

    def http(self, person="ana", role="agent", **rights):
        """With no role, it has no token."""
        headers = {"Authorization": f"Bearer {self.token(person, role, **rights)}"} if role else {}
        client = httpx2.Client(base_url=self.url, headers=headers, trust_env=False, timeout=60)
        return self.enter_context(client)


@contextmanager
def server_process(db, *options, **popen):
    """Gives the process and its URL."""
    process = spawn("serve", "--db", db, "--port", 0, "--json", *options, **popen)
    with process:
        try:
            printed = ""
            while not printed.endswith("\n}\n"):
                line = process.stdout.readline()
                assert line, printed
                printed += line
            yield process, json.loads(printed)["url"]
        finally:
            process.kill()
