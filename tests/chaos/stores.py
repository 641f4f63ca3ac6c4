"""The stores that chaos runs on, and the faults that each can suffer."""

import sqlite3
import time
from contextlib import ExitStack, closing
from pathlib import Path

from support.helpers import wait_until
from support.postgres import Postgres
from support.proxy import ANSWER, REQUEST, Proxy

PATIENCE = 300


class Store(ExitStack):
    """`faults` gives each its weight. `timeout` is the workers', which an outage must outlast."""

    def __init__(self, timeout):
        super().__init__()
        self.timeout = timeout


class Cluster(Store):
    """A primary and a synchronous standby, each also behind a proxy."""

    def __enter__(self):
        super().__enter__()
        self._primary = self.enter_context(Postgres())
        self._standby = self.enter_context(Postgres(standby_of=self._primary))
        ports = [self._primary.port, self._standby.port]
        self._proxies = {port: self.enter_context(Proxy(port)) for port in ports}
        self.db = _url(ports)
        self.urls = [self.db, _url(proxy.port for proxy in self._proxies.values())]
        self.faults = {
            "commit cut on its way in": (lambda: self._cut(REQUEST), 2),
            "acknowledgement cut": (lambda: self._cut(ANSWER), 4),
            "database restarted": (self._restart, 3),
            "standby promoted": (self._promote, 1),
            "database frozen": (self._freeze, 1),
        }
        return self

    def _cut(self, what):
        proxy = self._proxies[self._primary.port]
        before = proxy.cuts[what]
        proxy.cut(what)
        wait_until(lambda: proxy.cuts[what] > before, PATIENCE)

    def _restart(self):
        self._primary.stop()
        self._primary.start()

    def _freeze(self):
        with self._primary.frozen():
            time.sleep(self.timeout + 0.5)

    def _promote(self):
        """Like any failover manager, it promotes only a standby that has caught up."""
        ((written,),) = self._primary.execute("SELECT pg_current_wal_flush_lsn()")
        caught_up = f"SELECT sync_state FROM pg_stat_replication WHERE flush_lsn >= '{written}'"
        wait_until(lambda: self._primary.execute(caught_up) == [("sync",)], PATIENCE)
        old, self._primary = self._primary, self._standby
        old.destroy()
        self._primary.promote()
        self._standby = self.enter_context(Postgres(standby_of=self._primary, port=old.port))


class File(Store):
    def __enter__(self):
        self.db = str(Path("store.db").absolute())
        self.urls = [self.db]
        self.faults = {"file locked": (self._lock, 1)}
        return super().__enter__()

    def _lock(self):
        with closing(sqlite3.connect(self.db, timeout=PATIENCE, isolation_level=None)) as holder:
            holder.execute("BEGIN EXCLUSIVE")
            time.sleep(self.timeout + 0.5)


def _url(ports):
    hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
    return f"postgresql://postgres@{hosts}/postgres"


STORES = {"postgres": Cluster, "sqlite": File}
