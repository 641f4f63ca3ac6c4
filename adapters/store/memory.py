"""A throwaway store: SQLite with no file. It lasts as long as this object."""

import threading
from collections.abc import Callable
from pathlib import Path

from bythebook.adapters.store.sqlite import Sqlite, T, _Connection, _upgrade


class InMemory(Sqlite):
    """Each connection would have a database of its own, so all threads share one."""

    def __init__(self) -> None:
        super().__init__(Path(":memory:"), timeout=60)
        self._in_use = threading.RLock()
        self._db = self._open("file::memory:")
        _upgrade(self._db)

    def with_connection(self, work: Callable[[_Connection], T]) -> T:
        with self._in_use:
            return work(self._db)

    def close(self) -> None:
        super().close()
        self._db.close()
