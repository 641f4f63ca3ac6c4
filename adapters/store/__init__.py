"""The two stores, Postgres and SQLite. Each is a `SqlStore`, which has the SQL that they share."""

import os
import re
from pathlib import Path

from bythebook.adapters.store.sql_store import SqlStore
from bythebook.domain.errors import StoreUnavailable

_SCHEME = re.compile(r"([A-Za-z][\w+.-]*):/")
_MISTYPED_URL = re.compile(r"://|:[^/\\]*@")  # no file should be made, or named, after a password
_LIBPQ_KEYWORDS = re.compile(r"\b(host|dbname|user|password|service)\s*=")


def open_store(location: str | os.PathLike[str], timeout: float) -> SqlStore:
    """Nothing connects until the first call, and a driver is imported only if it is needed."""
    if isinstance(location, str):
        scheme = _SCHEME.match(location)
        if location.startswith(("postgresql://", "postgres://")) or (
            not scheme and _LIBPQ_KEYWORDS.search(location)
        ):
            from bythebook.adapters.store.postgres import Postgres

            return Postgres(location, timeout)
        if scheme or location.strip() in ("", ":memory:") or "\0" in location:
            # The rest of a URL is not repeated, as it may hold a password.
            given = f"a {scheme[1]}: URL" if scheme else repr(location)
            raise StoreUnavailable(
                f"A store is the path of a file or a postgresql:// URL, not {given}."
            )
    if _MISTYPED_URL.search(os.fspath(location)):
        raise StoreUnavailable(
            "The store's location looks like a mistyped URL. Give the path of a file, or text that "
            "begins with postgresql://."
        )
    from bythebook.adapters.store.sqlite import Sqlite

    return Sqlite(Path(location).expanduser().absolute(), timeout)
