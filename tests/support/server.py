"""A team server on loopback: in a thread of the test's, or as a process of its own."""

import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx2

from bythebook import Engine
from bythebook.adapters.app import create_app
from bythebook.adapters.server import serving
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

    def switch(self, engine, **settings):
        """Serves another store, or by other rules. A new server takes 0.3 s to warm up."""
        self.engine = engine
        self.app.state.access.__init__(engine, Settings(self.url, **settings))
        return self

    def token(self, person="ana", role="agent", **rights):
        return self.engine.tokens.create(person, role, **rights)[0]

    def remote(
        self, person="ana", role="agent", reports_checks=False, runs_commands=False, **options
    ):
        token = self.token(person, role, reports_checks=reports_checks, runs_commands=runs_commands)
        return self.enter_context(Engine(self.url, token=token, **options))

    def http(self, person="ana", role="agent", **rights):
        """With no role, it has no token."""
        headers = {"Authorization": f"Bearer {self.token(person, role, **rights)}"} if role else {}
        client = httpx2.Client(
            base_url=self.url, headers=headers, trust_env=False, timeout=60, verify=False
        )
        return self.enter_context(client)


@contextmanager
def server_processes(count, db, *options):
    """Gives each one's process and URL."""
    with ExitStack() as stack:
        processes = []
        for _ in range(count):
            process = stack.enter_context(spawn("serve", "--db", db, "--port", 0, *options))
            stack.callback(process.kill)
            processes.append(process)
        yield [(process, _announced_url(process)) for process in processes]


def _announced_url(process):
    line = process.stdout.readline()
    assert line.startswith("Serving on "), line
    return line.split()[2]


class Receiver(HTTPServer):
    """Keeps what is posted to it, and answers with the next of `statuses`, or else 200."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Receiving)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.for_apprise = self.url.replace("http://", "json://")
        self.requests, self.statuses = [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Receiving(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((dict(self.headers), body))
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("Location", self.server.url)
        self.end_headers()

    def log_message(self, *_):
        pass
