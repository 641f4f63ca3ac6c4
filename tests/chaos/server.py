"""A real `bythebook serve --guard`, which comes back at the same address after a kill."""

import shlex
import sys
from pathlib import Path

from chaos.stores import PATIENCE
from support.helpers import spawn, wait_until
from support.postgres import free_port

_LOG = Path("server.log")
_TILL = "till=" + shlex.join([sys.executable, "-S", "-m", "chaos.till"])


class Server:
    def __init__(self, db):
        self._db, self._port, self._lives = db, free_port(), 0
        self.url = f"http://127.0.0.1:{self._port}"

    def __enter__(self):
        with _LOG.open("a") as log:
            options = "--db", self._db, "--port", self._port, "--guard", _TILL
            self._process = spawn("serve", *options, stdout=log)
        self._lives += 1
        wait_until(self._is_up, PATIENCE)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def kill(self):
        self.__exit__()
        self.__enter__()

    def _is_up(self):
        assert self._process.poll() is None, _LOG.read_text()
        return _LOG.read_text().count("Serving on ") == self._lives
