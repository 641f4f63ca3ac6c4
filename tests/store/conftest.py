import re
import uuid
from contextlib import closing
from pathlib import Path

import pytest

from bythebook import Engine, wiring
from support.helpers import sql
from support.pgbouncer import PgBouncer

OPERATIONS = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()
APPEND, ERASE = re.findall(r"(?s)```sql\n(.*?)```", OPERATIONS)


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    with PgBouncer(postgres) as pooler:
        yield pooler


@pytest.fixture
def owner(postgres):
    """The URL of a store, as the role that made its tables."""
    url = postgres.new_store()
    with Engine(url) as engine:
        engine.runs()
    return url


def role_of(owner, script):
    """The same store as a new role, which is given the rights in the docs' own words."""
    role, ((schema,),) = f"role_{uuid.uuid4().hex}", sql(owner, "SELECT current_schema()")
    sql(owner, re.sub("bythebook_app|bythebook_eraser", role, script).replace("public", schema))
    return owner.replace("//postgres@", f"//{role}@")


@pytest.fixture
def appender(owner):
    """It may only insert into and select from the events."""
    return role_of(owner, APPEND)


@pytest.fixture
def eraser(owner):
    return role_of(owner, APPEND + ERASE)


@pytest.fixture(params=["sqlite", "postgres", "pgbouncer", "appender"])
def any_db(request, tmp_path):
    """An empty store, by each way of reaching one that docs/operations.md supports."""
    if request.param == "sqlite":
        return str(tmp_path / "store.db")
    way = request.getfixturevalue(request.param)
    if request.param == "pgbouncer":
        return way.new_database()
    return way.new_store() if request.param == "postgres" else way


@pytest.fixture
def store(any_db):
    with closing(wiring.open_store(any_db, 30)) as opened:
        yield opened
