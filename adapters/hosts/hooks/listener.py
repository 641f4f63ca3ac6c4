"""Answering hooks inside the MCP server, on a Unix socket that only its user can reach."""

import json
import threading
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer

from bythebook.adapters.hosts import memos
from bythebook.adapters.hosts.hooks.answers import answer
from bythebook.adapters.hosts.hooks.relay import READY, HookQuestion
from bythebook.engine import Engine


class _Listener(ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 64  # a host starts the hooks of a batch of calls all at once


@contextmanager
def listening(name: str, engine: Engine) -> Iterator[None]:
    """Enter it before any other thread starts, since it changes the working folder for a moment."""

    class Handler(StreamRequestHandler):
        def handle(self) -> None:
            # Given `null`, the hook tries for itself on a new connection to the store, and reports
            # what goes wrong. So one of ours that has died in silence opens no gate.
            reply = None
            with suppress(Exception):
                self.wfile.write(READY)
                reply = answer(engine, HookQuestion.from_bytes(self.rfile.read()))
            with suppress(OSError):
                self.wfile.write(json.dumps(reply).encode())

    path = Path(memos.folder(), name)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        with chdir(path.parent):  # a socket's path may have only about 100 bytes
            listener = _Listener(name, Handler)
        path.chmod(0o600)
        ours = path.stat().st_ino
    except OSError:
        yield  # hooks are slower without us, and no less right
        return
    # It never polls, and ends with the process.
    threading.Thread(target=listener.serve_forever, args=(None,), daemon=True).start()
    try:
        yield
    finally:
        with suppress(OSError):
            if path.stat().st_ino == ours:  # the host may have started our successor already
                path.unlink()
